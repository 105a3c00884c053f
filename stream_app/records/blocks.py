"""What the blocks topic holds: blocks of input rows, and ticks of time. See also `commands`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from stream_app.records.batch import pick
from stream_app.records.rows import Rows

FORMAT = 3
ROUTING = "xxh3-64"
"""The hash of a model's name that picks its partition."""
NO_TIME = -1
"""As in Kafka, whose timestamps are milliseconds since 1970."""
LATEST_TIME = 2**52

EXAMPLE, QUESTION, LABEL = range(3)
"""The kinds of row. A question has no target, and a label has an id and no features."""

Times = NDArray[np.int64]


class Source(NamedTuple):
    topic: str
    topic_id: str
    partition: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


@dataclass(frozen=True, eq=False)
class Block:
    """Rows, each with the message that it came from."""

    rows: Rows
    """Their positions are offsets in their sources."""
    sources: list[Source]
    epochs: list[int]
    """The leader epoch of each source's rows, or -1. A source is listed once for each epoch."""
    source_codes: NDArray[np.int32]
    """Each row's index into `sources`."""
    keys: list[bytes | None] | None = None
    """Of the messages, if there are predictions to send."""
    timestamps: Times | None = None
    """Of the messages."""
    event_times: Times | None = None
    """If waits are durations, each row's time on the event clock, if it has one."""
    watermarks: Times | None = None
    """And how far the event clock had got with that row."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def offsets(self) -> NDArray[np.int64]:
        return self.rows.positions

    @property
    def elements(self) -> NDArray[np.int32]:
        return self.rows.elements

    @cached_property
    def kinds(self) -> NDArray[np.int8]:
        batch, ids = self.rows.batch, self.rows.ids
        kinds = np.where(batch.targets.counts() > 0, EXAMPLE, QUESTION).astype(np.int8)
        if ids:
            bare = (batch.features.counts() == 0) & (kinds == EXAMPLE)
            if None in ids:
                bare &= np.array([id_ is not None for id_ in ids])
            kinds[bare] = LABEL
        return kinds

    @cached_property
    def id_hashes(self) -> NDArray[np.int64]:
        """Of each row's id as text, or 0 if it has none. Checkpoints hold these."""
        ids, digest = self.rows.ids, xxhash.xxh3_64_intdigest
        if not ids:
            return np.zeros(len(self), np.int64)
        hashes = np.fromiter(map(digest, map(str.encode, map(str, ids))), np.uint64, len(ids))
        if (hashes == digest(b"None")).any():
            hashes[[id_ is None for id_ in ids]] = 0
        return hashes.view(np.int64)

    def times(self, rows: range) -> Times:
        """When these rows' messages were written."""
        if self.timestamps is None:
            return np.full(len(rows), NO_TIME)
        return self.timestamps[rows.start : rows.stop]

    @classmethod
    def empty(cls) -> "Block":
        return cls(Rows.concatenate([]), [], [], np.empty(0, np.int32))

    @classmethod
    def of(cls, rows: Rows, source: Source, epoch: int = -1) -> "Block":
        return cls(rows, [source], [epoch], np.zeros(len(rows), np.int32))

    @classmethod
    def from_fetch(
        cls,
        source: Source,
        rows: Rows,
        offsets: NDArray[np.int64],
        keys: list[bytes | None] | None = None,
        timestamps: Times | None = None,
        epoch: int = -1,
    ) -> "Block":
        """`offsets`, `keys` and `timestamps` are of the messages that the rows were read from."""
        messages = rows.positions
        return replace(
            cls.of(replace(rows, positions=offsets[messages]), source, epoch),
            keys=keys and pick(keys, messages),
            timestamps=None if timestamps is None else timestamps[messages],
        )

    def take(self, rows: NDArray[np.integer]) -> "Block":
        return Block(
            self.rows.take(rows),
            self.sources,
            self.epochs,
            self.source_codes[rows],
            self.keys and pick(self.keys, rows),
            *(None if times is None else times[rows] for times in self.time_columns),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Block"]) -> "Block":
        if len(parts) <= 1:
            return parts[0] if parts else cls.empty()
        places: dict[tuple[Source, int], int] = {}
        codes = [np.empty(0, np.int32)]
        for part in parts:
            listed = zip(part.sources, part.epochs, strict=True)
            own = [places.setdefault(each, len(places)) for each in listed]
            codes.append(np.array(own, np.int32)[part.source_codes])
        keys = chain.from_iterable(part.keys or [None] * len(part) for part in parts)
        return cls(
            Rows.concatenate([part.rows for part in parts]),
            [source for source, _ in places],
            [epoch for _, epoch in places],
            np.concatenate(codes),
            list(keys) if any(part.keys for part in parts) else None,
            *(
                _joined(each, parts)
                for each in zip(*(part.time_columns for part in parts), strict=True)
            ),
        )

    @property
    def time_columns(self) -> tuple[Times | None, ...]:
        return self.timestamps, self.event_times, self.watermarks


def _joined(columns: Sequence[Times | None], parts: Sequence[Block]) -> Times | None:
    if all(column is None for column in columns):
        return None
    pairs = zip(columns, parts, strict=True)
    return np.concatenate([np.full(len(p), NO_TIME) if c is None else c for c, p in pairs])


class Tick(msgspec.Struct, frozen=True, tag="tick"):
    """Says how far the event clock has got, so that the waits of models without new rows end."""

    watermark: Annotated[int, msgspec.Meta(ge=NO_TIME, le=LATEST_TIME)]
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


@lru_cache(maxsize=65_536)
def partition_for(model: str, partitions: int) -> int:
    return xxhash.xxh3_64_intdigest(model.encode()) % partitions
