"""The contents of the rows that wait: columns in chunks, found by serial number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.job.labels.dense import DenseTable, smallest
from stream_app.records.batch import Batch, SparseTable, pick
from stream_app.records.blocks import Block, Source
from stream_app.records.rows import Rows

CHUNK_ROWS = 32_768
"""Small chunks are merged up to this size, so that no one call copies many more rows."""
OBJECT_BYTES = 60
"""What Python spends on a string besides its text."""

PredictionRecords = NDArray[np.floating]
"""What the model answered, in its own terms: a row per record, NaN where it gave no answer."""


def stacked(parts: Sequence[PredictionRecords]) -> PredictionRecords:
    """One under the other. Those given before the model had all its outputs are narrower."""
    widest = max(parts, key=lambda part: part.shape[1])
    if all(part.shape[1] == widest.shape[1] for part in parts):
        return np.concatenate(parts)
    given, row = np.full((sum(map(len, parts)), widest.shape[1]), np.nan, widest.dtype), 0
    for part in parts:
        given[row : row + len(part), : part.shape[1]] = part
        row += len(part)
    return given


def _taken(table: SparseTable | DenseTable, rows: NDArray[np.intp]) -> SparseTable:
    taken = table.take(rows)
    return taken.compact() if len(taken.categories) > len(rows) else taken


def _narrowed(column: NDArray[Any]) -> NDArray[Any]:
    """A copy of numbers that are not negative, in the smallest type that holds them exactly."""
    if column.max() < 2**31:
        narrow = column.astype(np.min_scalar_type(-int(column.max()) - 1))
        if (narrow == column).all():
            return narrow
    return column.copy()


@dataclass(frozen=True, eq=False)
class Chunk:
    """Rows in the order of their serials. What a dead letter needs is kept, and no more."""

    features: SparseTable | DenseTable
    targets: SparseTable | DenseTable
    given: PredictionRecords
    numbers: dict[str, NDArray[Any]]
    """The rows' serials, weights, sources, offsets and elements."""
    labels: NDArray[np.object_] | None
    """The id and message key of each row that is a label."""

    def __len__(self) -> int:
        return len(self.given)

    @cached_property
    def memory(self) -> int:
        size = self.given.nbytes + sum(column.nbytes for column in self.numbers.values())
        for table in (self.features, self.targets):
            size += sum(
                each.nbytes for each in vars(table).values() if isinstance(each, np.ndarray)
            )
            size += sum(map(len, table.categories)) + OBJECT_BYTES * len(table.categories)
        if self.labels is not None:
            size += self.labels.nbytes + 3 * OBJECT_BYTES * int(np.count_nonzero(self.labels))
        return size

    @property
    def batch(self) -> Batch:
        """Of a chunk that `take` or `concatenate` gave."""
        assert isinstance(self.features, SparseTable) and isinstance(self.targets, SparseTable)
        return Batch(self.features, self.targets, self.numbers["weights"].astype(np.float64))

    def take(self, rows: NDArray[np.intp]) -> "Chunk":
        return Chunk(
            _taken(self.features, rows),
            _taken(self.targets, rows),
            self.given.take(rows, axis=0),
            {name: column[rows] for name, column in self.numbers.items()},
            None if self.labels is None else self.labels[rows],
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Chunk"]) -> "Chunk":
        if len(parts) == 1:
            return parts[0]
        batch, labels = Batch.concatenate([part.batch for part in parts]), None
        if any(part.labels is not None for part in parts):
            each = [np.empty(len(p), object) if p.labels is None else p.labels for p in parts]
            labels = np.concatenate(each)
        numbers = {n: np.concatenate([p.numbers[n] for p in parts]) for n in parts[0].numbers}
        return cls(
            batch.features, batch.targets, stacked([p.given for p in parts]), numbers, labels
        )


class _Stored:
    """A chunk in its smallest form, and which of its rows still wait."""

    def __init__(self, chunk: Chunk) -> None:
        batch, labels = chunk.batch, chunk.labels
        self.chunk = Chunk(
            smallest(batch.features),
            smallest(batch.targets),
            chunk.given,
            {name: _narrowed(column) for name, column in chunk.numbers.items()},
            labels if labels is not None and np.count_nonzero(labels) else None,
        )
        self.serials = self.chunk.numbers["serials"]
        self.is_open, self.open = np.ones(len(chunk), bool), len(chunk)

    def find(self, serials: NDArray[np.int64]) -> NDArray[np.intp]:
        return self.serials.searchsorted(serials.astype(self.serials.dtype))

    def remaining(self) -> Chunk:
        return self.chunk.take(np.flatnonzero(self.is_open))


class JoinBuffer:
    """Its methods take serials in rising order."""

    def __init__(self) -> None:
        self._chunks: dict[int, _Stored] = {}
        """In order, each under a serial that is above all those of the chunk before it."""
        self._sources: dict[Source, int] = {}
        self.memory = 0

    def add(self, block: Block, serials: NDArray[np.int64], given: PredictionRecords) -> None:
        """Rows that come after all that it holds. It keeps `given` without copying them."""
        codes = [self._sources.setdefault(source, len(self._sources)) for source in block.sources]
        batch, labels = block.rows.batch, None
        if len(rows := np.flatnonzero(batch.targets.counts())):
            labels, none = np.empty(len(block), object), [None] * len(block)
            ids, keys = (pick(each or none, rows) for each in (block.rows.ids, block.keys))
            labels[rows] = np.fromiter(zip(ids, keys, strict=True), object, len(rows))
        numbers = {
            "serials": serials,
            "weights": batch.weights,
            "sources": np.array(codes)[block.source_codes],
            "offsets": block.offsets,
            "elements": block.elements,
        }
        parts, size = [Chunk(batch.features, batch.targets, given, numbers, labels)], len(block)
        # Merging only chunks of like size copies each row a few times in all.
        for key, last in reversed(list(self._chunks.items())[-20:]):
            if last.open > min(2 * size, CHUNK_ROWS - size):
                break
            parts.insert(0, last.remaining())
            size += last.open
            self._put(key, None)
        self._put(int(parts[0].numbers["serials"][0]), Chunk.concatenate(parts))

    def take(self, serials: NDArray[np.int64]) -> Chunk:
        found = ((self._chunks[key], own) for key, own in self._by_chunk(serials))
        return Chunk.concatenate([stored.chunk.take(stored.find(own)) for stored, own in found])

    def remove(self, serials: NDArray[np.int64]) -> None:
        for key, own in self._by_chunk(serials):
            stored = self._chunks[key]
            stored.is_open[stored.find(own)] = False
            stored.open -= len(own)
            if 2 * stored.open < len(stored.chunk):
                self._put(key, stored.remaining() if stored.open else None)

    def as_block(self, chunk: Chunk, model: str) -> Block:
        numbers, sources = chunk.numbers, list(self._sources)
        ids = keys = None
        if chunk.labels is not None:
            ids, keys = map(
                list, zip(*(each or (None, None) for each in chunk.labels), strict=True)
            )
        places = numbers["offsets"].astype(np.int64), numbers["elements"].astype(np.int32)
        rows = Rows(chunk.batch, [model], np.zeros(len(chunk), np.int32), *places, ids)
        return Block(rows, sources, [-1] * len(sources), numbers["sources"].astype(np.int32), keys)

    def _by_chunk(self, serials: NDArray[np.int64]) -> list[tuple[int, NDArray[np.int64]]]:
        keys = np.fromiter(self._chunks, np.int64, len(self._chunks))
        bounds = np.append(serials.searchsorted(keys), len(serials))
        used = np.flatnonzero(np.diff(bounds)).tolist()
        return [(int(keys[each]), serials[bounds[each] : bounds[each + 1]]) for each in used]

    def _put(self, key: int, chunk: Chunk | None) -> None:
        if old := self._chunks.get(key):
            self.memory -= old.chunk.memory
        if chunk is None:
            del self._chunks[key]
        else:
            self._chunks[key] = _Stored(chunk)
            self.memory += self._chunks[key].chunk.memory
