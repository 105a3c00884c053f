"""A snapshot whose trees are read only if somebody asks for them."""

from datetime import datetime
from functools import cached_property

import msgspec

from stream_app.errors import InputError
from stream_app.snapshots.format import FORMAT, Learner, Score, Task
from stream_app.snapshots.health import Health
from stream_app.snapshots.snapshot import Snapshot


class _Scores(Score):
    recent: Score | None = None
    expired: int = 0


class _Figures(msgspec.Struct, kw_only=True):
    """The fields of a document that a list of models shows."""

    model: str
    learner: Learner
    task: Task
    targets: list[str]
    version: int
    records: int
    warnings: list[str] = []
    quantile: float | None = None
    time: str | None = None
    paused: bool = False
    health: Health | None = None


class _Head(_Figures, kw_only=True):
    """The decoder skips all else."""

    format: int
    metrics: _Scores
    nodes: list[msgspec.Raw]


_decode_head = msgspec.json.Decoder(_Head).decode


class Summary(_Figures, kw_only=True, dict=True):
    """Takes a tenth of the time of a `Snapshot` to make, and little more memory than its JSON."""

    json: bytes
    received: float
    """When Kafka got it, in seconds since the epoch."""
    nodes: int
    expired: int
    score: Score
    """The recent one, or else the overall one."""

    @classmethod
    def of(cls, json: bytes, received: float) -> "Summary":
        head = _read_head(json)
        overall = msgspec.structs.astuple(head.metrics)[: len(Score.__struct_fields__)]
        return cls(
            **{name: getattr(head, name) for name in _Figures.__struct_fields__},
            json=json,
            received=received,
            nodes=len(head.nodes),
            expired=head.metrics.expired,
            score=head.metrics.recent or Score(*overall),
        )

    @property
    def last_record(self) -> float:
        """In seconds since the epoch. A snapshot that does not say counts from its publication."""
        try:
            return datetime.fromisoformat(self.time or "").timestamp()
        except ValueError:
            return self.received

    @cached_property
    def snapshot(self) -> Snapshot:
        """Raises InputError if its trees are damaged."""
        return Snapshot.from_json(self.json)


def _read_head(json: bytes) -> _Head:
    try:
        if (head := _decode_head(json)).format in range(1, FORMAT + 1):
            return head
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    Snapshot.from_json(json)  # which names the damage, or the newer format
    raise InputError("This is not a snapshot.")
