"""A model's latest rows, and the ID3 tree that is rebuilt from them."""

from collections.abc import Mapping

import msgspec
import numpy as np

from stream_app.errors import InputError, NewerFormatError
from stream_app.id3.recent import REACH, recent_score
from stream_app.id3.training_set import TrainingSet
from stream_app.records.batch import Batch
from stream_app.records.limits import LARGEST_NUMBER
from stream_app.records.packing import PackedTable, pack_table, require, unpack, unpack_table
from stream_app.records.task import Task
from stream_app.snapshots.format import SIZE_LIMIT, Metrics
from stream_app.snapshots.scoring import Tally
from stream_app.snapshots.snapshot import Snapshot

FORMAT = 2
"""Format 1 also held the task, which its first row had decided."""
PIECE_ROWS = 1024
"""Smaller batches are joined, since each has a fixed cost in memory."""
JOINED_AT_ONCE = 16
HISTORY = 60
TEXT_BYTES = 64
"""What Python needs for a string beside its characters."""


class _Versioned(msgspec.Struct):
    format: int


class _Header(_Versioned):
    name: str
    records: int = 0
    """All that ever entered the window."""
    built_at: int = 0
    """What `records` was at the last rebuild."""


class _PackedRows(msgspec.Struct):
    features: PackedTable
    targets: PackedTable
    weights: bytes


class Window:
    """The last `size` rows. Without a `task`, each tree has the task that most of them have."""

    def __init__(self, name: str, size: int, task: Task | None = None) -> None:
        self.name, self.size, self.task = name, size, task
        self._header = _Header(FORMAT, name)
        self._pieces: list[Batch] = []
        self._bytes = 0
        self._tree = b""
        """The last tree's JSON, which is several times smaller than its nodes."""

    @property
    def records(self) -> int:
        return self._header.records

    @property
    def memory(self) -> int:
        return self._bytes + len(self._tree)

    def add(self, batch: Batch) -> None:
        """Leaves out the rows that no tree of this window could learn."""
        usable = batch.targets.counts() > 0
        if self.task == "regression":
            for field, rows, _ in batch.targets.by_field():
                usable[rows] &= field.kind == "number"
        if not len(rows := np.flatnonzero(usable)):
            return
        self._header.records += len(rows)
        # A copy, or a few rows would keep a whole block in memory.
        self._replace(
            slice(len(self._pieces), None), [batch.take(rows[-self.size :]).copy().compact()]
        )
        last = self._pieces[-JOINED_AT_ONCE:]
        if len(last) == JOINED_AT_ONCE and max(map(len, last)) < PIECE_ROWS:
            self._replace(slice(-JOINED_AT_ONCE, None), [Batch.concatenate(last)])
        while sum(map(len, self._pieces[1:])) >= self.size:
            self._replace(slice(1), [])

    def rebuild(self, max_depth: int | None) -> Snapshot | None:
        """The tree of the rows in the window, or None if none of them can be learned."""
        header, rows, training = self._header, self._latest(), TrainingSet(self.task)
        fresh, header.built_at = header.records - header.built_at, header.records
        training.add(rows)
        if not training.kept.any():
            return None
        tree = training.build(
            max_depth,
            name=self.name,
            version=self.records,
            metrics=self._score(rows, fresh, training.targets.task, max_depth),
            warnings=training.refusal_warnings(),
            size_limit=SIZE_LIMIT,
        )
        self._tree = tree.to_json()
        return tree

    def save(self) -> dict[str, bytes]:
        encode, rows = msgspec.msgpack.encode, self._latest().compact()
        tables = pack_table(rows.features), pack_table(rows.targets)
        packed = _PackedRows(*tables, rows.weights.astype("<f8").tobytes())
        return {"window": encode(self._header), "rows": encode(packed), "tree": self._tree}

    @classmethod
    def load(cls, parts: Mapping[str, bytes], size: int, task: Task | None = None) -> "Window":
        decode = msgspec.msgpack.decode
        try:
            version = decode(parts["window"], type=_Versioned).format
            NewerFormatError.check("A stored window", version, FORMAT)
            header = decode(parts["window"], type=_Header)
            require(0 <= header.built_at <= header.records, "its counts are out of order")
            window = cls(header.name, size, task)
            window._header, window._tree = header, bytes(parts["tree"])
            window._replace(slice(0), [_unpacked(decode(parts["rows"], type=_PackedRows))])
        except KeyError as error:
            raise InputError(f"The stored window cannot be opened: it lacks {error}.") from None
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"The stored window cannot be opened: {error}.") from None
        return window

    def _score(self, rows: Batch, fresh: int, task: Task | None, max_depth: int | None) -> Metrics:
        """Of the previous tree on the `fresh` rows. Without one, the last rows are held out."""
        previous = Snapshot.from_json(self._tree) if self._tree else None
        if previous is None or previous.task != task:
            fresh, training = min(len(rows) // 2, REACH), TrainingSet(task)
            training.add(rows.slice(0, len(rows) - fresh))
            if not (fresh and training.kept.any()):
                return Metrics()
            previous = training.build(max_depth, size_limit=SIZE_LIMIT)
        tally, unseen = Tally(), rows.slice(max(len(rows) - fresh, 0), len(rows))
        tally.add(previous, unseen)
        score = tally.score()
        latest = msgspec.structs.replace(score, records=self.records, auc=None, targets=None)
        history = [*(previous.metrics.history or []), latest][-HISTORY:]
        recent = recent_score(previous, unseen, previous.metrics.recent)
        return Metrics(**msgspec.structs.asdict(score), recent=recent, history=history)

    def _latest(self) -> Batch:
        rows = Batch.concatenate(list(self._pieces))
        return rows.slice(max(len(rows) - self.size, 0), len(rows))

    def _replace(self, span: slice, pieces: list[Batch]) -> None:
        self._bytes += sum(map(_size, pieces)) - sum(map(_size, self._pieces[span]))
        self._pieces[span] = pieces


def _size(batch: Batch) -> int:
    size = batch.weights.nbytes
    for table in (batch.features, batch.targets):
        size += table.starts.nbytes + table.columns.nbytes + table.values.nbytes
        size += sum(map(len, table.categories))
        size += TEXT_BYTES * (len(table.categories) + 2 * len(table.fields))
    return size


def _unpacked(packed: _PackedRows) -> Batch:
    count = len(packed.weights) // 8
    weights = unpack(packed.weights, "<f8", count)
    require(((weights >= 0) & (weights <= LARGEST_NUMBER)).all(), "a weight is out of range")
    features = unpack_table(packed.features, count, targets=False)
    return Batch(features, unpack_table(packed.targets, count, targets=True), weights)
