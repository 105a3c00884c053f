"""A model's latest rows, and the ID3 tree that is rebuilt from them."""

from collections import deque
from collections.abc import Mapping

import msgspec
import numpy as np

from stream_app.errors import InputError, NewerFormatError
from stream_app.id3.table import Table
from stream_app.id3.targets import Targets
from stream_app.records.batch import Batch, SparseTable
from stream_app.records.limits import LARGEST_NUMBER
from stream_app.records.packing import PackedTable, pack_table, require, unpack, unpack_table
from stream_app.snapshots.format import SIZE_LIMIT, Metrics, Task
from stream_app.snapshots.scoring import Tally
from stream_app.snapshots.snapshot import Snapshot

FORMAT = 1
PIECE_ROWS = 1024
"""Smaller runs of rows are joined, so that a trickle costs little more memory than a flood."""
LOOSE_PIECES = 16
HISTORY = 60
TEXT_BYTES = 64
"""What Python needs for a string beside its characters."""


class _Versioned(msgspec.Struct):
    format: int


class _Header(_Versioned):
    name: str
    task: Task | None
    records: int = 0
    """All that ever entered the window."""
    built_at: int = 0
    """What `records` was at the last rebuild."""


class _PackedRows(msgspec.Struct):
    features: PackedTable
    targets: PackedTable
    weights: bytes


class Window:
    """The last `size` rows that a model of this task can learn."""

    def __init__(self, name: str, size: int, task: Task | None = None) -> None:
        self.name, self.size = name, size
        self._header = _Header(FORMAT, name, task)
        self._pieces: deque[Batch] = deque()
        self._rows = self._bytes = self._loose = 0
        self._tree = b""
        """The last tree's JSON, which is several times smaller than its nodes."""

    @property
    def records(self) -> int:
        return self._header.records

    @property
    def memory(self) -> int:
        return self._bytes + len(self._tree)

    def add(self, batch: Batch) -> None:
        batch = self._learnable(batch)
        if not len(batch):
            return
        self._header.records += len(batch)
        # A copy, or a few rows would keep a whole block in memory.
        self._append(batch.take(np.arange(max(len(batch) - self.size, 0), len(batch))).compact())
        self._loose = self._loose + 1 if len(batch) < PIECE_ROWS else 0
        if self._loose == LOOSE_PIECES:
            self._join_loose()
        while self._rows - len(self._pieces[0]) >= self.size:
            self._count(self._pieces.popleft(), -1)

    def rebuild(self, max_depth: int | None) -> Snapshot | None:
        """The tree of the rows in the window, or None if they all have a weight of 0."""
        header, rows = self._header, self._latest()
        fresh, header.built_at = header.records - header.built_at, header.records
        if not rows.weights.any():
            return None
        metrics = self._score(rows.slice(max(len(rows) - fresh, 0), len(rows)))
        table = Table(header.task)
        table.add(rows)
        tree = table.build(
            max_depth, name=self.name, version=self.records, metrics=metrics, size_limit=SIZE_LIMIT
        )
        self._tree = tree.to_json()
        return tree

    def save(self) -> dict[str, bytes]:
        encode, rows = msgspec.msgpack.encode, self._latest().compact()
        cells = pack_table(rows.features), pack_table(rows.targets)
        packed = _PackedRows(*cells, rows.weights.astype("<f8").tobytes())
        return {"window": encode(self._header), "rows": encode(packed), "tree": self._tree}

    @classmethod
    def load(cls, parts: Mapping[str, bytes], size: int) -> "Window":
        decode = msgspec.msgpack.decode
        try:
            version = decode(parts["window"], type=_Versioned).format
            NewerFormatError.check("A stored window", version, FORMAT)
            header = decode(parts["window"], type=_Header)
            require(0 <= header.built_at <= header.records, "its counts are out of order")
            window = cls(header.name, size)
            window._header, window._tree = header, bytes(parts["tree"])
            window._append(_unpacked(decode(parts["rows"], type=_PackedRows)))
        except KeyError as error:
            raise InputError(f"The stored window cannot be opened: it lacks {error}.") from None
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"The stored window cannot be opened: {error}.") from None
        return window

    def _learnable(self, batch: Batch) -> Batch:
        header, cells = self._header, batch.targets
        numbers = header.task == "regression" and all(f.kind == "number" for f in cells.fields)
        if (numbers or header.task == "classification") and cells.counts().all():
            return batch
        targets = Targets(header.task)
        refused = [refusal.position for refusal in targets.read(cells)[1]]
        header.task = targets.task
        return batch.take(np.delete(np.arange(len(batch)), refused))

    def _score(self, unseen: Batch) -> Metrics:
        if not self._tree:
            return Metrics()
        previous, tally = Snapshot.from_json(self._tree), Tally()
        tally.add(previous, unseen)
        score = tally.score()
        stretch = msgspec.structs.replace(score, records=self.records)
        history = [*(previous.metrics.history or []), stretch][-HISTORY:]
        return Metrics(**msgspec.structs.asdict(score), history=history)

    def _latest(self) -> Batch:
        rows = Batch.concatenate(list(self._pieces))
        return rows.slice(max(len(rows) - self.size, 0), len(rows))

    def _join_loose(self) -> None:
        loose = [self._pieces.pop() for _ in range(min(self._loose, len(self._pieces)))][::-1]
        for piece in loose:
            self._count(piece, -1)
        joined = Batch.concatenate(loose)
        self._append(joined)
        self._loose = int(len(joined) < PIECE_ROWS)

    def _append(self, piece: Batch) -> None:
        self._pieces.append(piece)
        self._count(piece, +1)

    def _count(self, piece: Batch, sign: int) -> None:
        self._rows += sign * len(piece)
        self._bytes += sign * (_size(piece.features) + _size(piece.targets) + piece.weights.nbytes)


def _size(cells: SparseTable) -> int:
    text = sum(map(len, cells.categories)) + TEXT_BYTES * (
        len(cells.categories) + 2 * len(cells.fields)
    )
    return cells.starts.nbytes + cells.columns.nbytes + cells.values.nbytes + text


def _unpacked(packed: _PackedRows) -> Batch:
    count = len(packed.weights) // 8
    weights = unpack(packed.weights, "<f8", count)
    require(((weights >= 0) & (weights <= LARGEST_NUMBER)).all(), "a weight is out of range")
    features = unpack_table(packed.features, count, targets=False)
    return Batch(features, unpack_table(packed.targets, count, targets=True), weights)
