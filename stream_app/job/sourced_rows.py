"""Rows from any number of blocks, each still knowing the message that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.records.blocks import Block, Source
from stream_app.records.rows import Rows

EXAMPLE, QUESTION, LABEL = range(3)


class Origin(NamedTuple):
    source: Source
    offset: int
    element: int
    """The record's place in a message that holds an array."""


@dataclass(frozen=True, eq=False)
class SourcedRows:
    rows: Rows
    sources: NDArray[np.object_]
    keys: NDArray[np.object_]
    """Message keys. Blocks carry them only when there are predictions to send."""

    def __len__(self) -> int:
        return len(self.sources)

    @classmethod
    def of(cls, block: Block) -> "SourcedRows":
        sources = np.empty(len(block), object)
        sources.fill(block.source)
        keys = np.empty(len(block), object) if block.keys is None else objects(block.keys)
        return cls(block.rows, sources, keys)

    @classmethod
    def concatenate(cls, parts: Sequence["SourcedRows"]) -> "SourcedRows":
        if len(parts) == 1:
            return parts[0]
        return cls(
            Rows.concatenate([part.rows for part in parts]),
            np.concatenate([part.sources for part in parts]),
            np.concatenate([part.keys for part in parts]),
        )

    def take(self, rows: NDArray[np.integer]) -> "SourcedRows":
        return SourcedRows(self.rows.take(rows), self.sources[rows], self.keys[rows])

    def extract(self, rows: NDArray[np.integer]) -> "SourcedRows":
        """One model's rows, sharing nothing with the rest, which they would keep in memory."""
        taken = self.take(rows)
        own = replace(
            taken.rows,
            batch=taken.rows.batch.compact().copy(),
            models=[self.rows.models[taken.rows.model_codes[0]]],
            model_codes=np.zeros(len(rows), np.int32),
        )
        return replace(taken, rows=own)

    @cached_property
    def kinds(self) -> NDArray[np.int8]:
        """A question has no target, and a label has an id and no features."""
        batch, ids = self.rows.batch, self.rows.ids
        kinds = np.where(batch.targets.counts() > 0, EXAMPLE, QUESTION).astype(np.int8)
        if ids:
            bare = np.flatnonzero((batch.features.counts() == 0) & (kinds == EXAMPLE))
            kinds[[row for row in bare.tolist() if ids[row] is not None]] = LABEL
        return kinds

    @cached_property
    def kind_list(self) -> list[int]:
        return self.kinds.tolist()

    def origin(self, row: int) -> Origin:
        return Origin(
            self.sources[row], int(self.rows.positions[row]), int(self.rows.elements[row])
        )


def objects(values: Sequence[Any]) -> NDArray[np.object_]:
    """A one-dimensional array, even of tuples."""
    return np.fromiter(values, object, len(values))
