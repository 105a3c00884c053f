"""A batch with each row's model, id and origin, and the records that became no row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import Batch, pick, starts_of

Id = str | int | None

NO_CHANGE, FIRST_CHANGE, LATER_CHANGE = range(3)
"""Whether a row comes from a database's change event. A later change may repeat a target that was
learned, so it counts only while a question with its id is waiting."""


class Refusal(NamedTuple):
    """A record that could not be read or learned, and why."""

    position: int
    """Its message in a fetch, its line in a file, or its row in a batch."""
    cause: str
    message: str
    element: int | None = 0
    """Its place in a message's array of records. None if the whole message was unreadable."""


def in_order(refusals: list[Refusal]) -> list[Refusal]:
    return sorted(refusals, key=lambda refusal: (refusal.position, refusal.element or 0))


@dataclass(frozen=True, eq=False)
class Rows:
    batch: Batch
    models: list[str]
    model_codes: NDArray[np.int32]
    """Each row's index into `models`."""
    positions: NDArray[np.int64]
    """Each row's message within a fetch, offset within a partition, or line within a file."""
    elements: NDArray[np.int32]
    """Its place in that message's array of records, else 0."""
    ids: list[Id] | None = None
    """None if no row has one."""
    changes: NDArray[np.int8] | None = None
    """None if every row is NO_CHANGE."""

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, rows: NDArray[np.integer]) -> "Rows":
        return Rows(
            self.batch.take(rows),
            self.models,
            self.model_codes[rows],
            self.positions[rows],
            self.elements[rows],
            self.ids and pick(self.ids, rows),
            None if self.changes is None else self.changes[rows],
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        parts = [part for part in parts if len(part)]
        if len(parts) == 1:
            return parts[0]
        models: dict[str, int] = {}
        codes = [np.empty(0, np.int32)]
        for part in parts:
            places = [models.setdefault(name, len(models)) for name in part.models]
            codes.append(np.array(places, np.int32)[part.model_codes])
        ids: list[Id] | None = None
        if any(part.ids for part in parts):
            ids = list(chain.from_iterable(part.ids or [None] * len(part) for part in parts))
        has_changes = any(part.changes is not None for part in parts)
        return cls(
            Batch.concatenate([part.batch for part in parts]),
            list(models),
            np.concatenate(codes),
            np.concatenate([np.empty(0, np.int64), *(part.positions for part in parts)]),
            np.concatenate([np.empty(0, np.int32), *(part.elements for part in parts)]),
            ids,
            np.concatenate([part.each_change() for part in parts]) if has_changes else None,
        )

    def each_change(self, span: slice = slice(None)) -> NDArray[np.int8]:
        if self.changes is None:
            return np.full(len(self.positions[span]), NO_CHANGE, np.int8)
        return self.changes[span]

    def for_model(self, name: str) -> "Rows":
        """The same rows, whatever model each names."""
        return replace(self, models=[name], model_codes=np.zeros_like(self.model_codes))

    def grouped(self) -> "Rows":
        """Each model's rows together, and still in their order."""
        return self.take(np.argsort(self.model_codes, kind="stable"))

    def spans(self) -> list[tuple[str, int, int]]:
        """The model, start and stop of each run of one model's rows."""
        if not len(self):
            return []
        starts = np.flatnonzero(np.diff(self.model_codes, prepend=-1))
        names = [self.models[code] for code in self.model_codes[starts].tolist()]
        return list(zip(names, starts.tolist(), [*starts[1:].tolist(), len(self)], strict=True))


def places_in(counts: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """For messages that hold these numbers of records, each record's message and element."""
    messages = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
    return messages, (np.arange(len(messages)) - starts_of(counts)[messages]).astype(np.int32)
