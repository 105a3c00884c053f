"""A snapshot whose trees are read only if somebody asks for them."""

from functools import cached_property

import msgspec

from stream_app.errors import InputError
from stream_app.snapshots.format import FORMAT, Learner, Score, Task
from stream_app.snapshots.health import Health
from stream_app.snapshots.snapshot import Snapshot


class _Scores(Score):
    recent: Score | None = None
    expired: int = 0


class _Head(msgspec.Struct):
    """The fields of a document that a list of models shows. The decoder skips the others."""

    format: int
    model: str
    learner: Learner
    task: Task
    targets: list[str]
    version: int
    records: int
    metrics: _Scores
    nodes: list[msgspec.Raw]
    warnings: list[str] = []
    quantile: float | None = None
    time: str | None = None
    paused: bool = False
    health: Health | None = None


_decode_head = msgspec.json.Decoder(_Head).decode


class Summary:
    """Takes a tenth of the time of a `Snapshot` to make, and little more memory than its JSON."""

    def __init__(self, json: bytes, received: float) -> None:
        """`received` is when Kafka got it, in seconds since the epoch."""
        head = _read_head(json)
        self.json, self.received = json, received
        self.model, self.learner, self.version = head.model, head.learner, head.version
        self.task, self.targets, self.quantile = head.task, head.targets, head.quantile
        self.records, self.nodes, self.expired = head.records, len(head.nodes), head.metrics.expired
        self.time, self.paused = head.time, head.paused
        self.warnings, self.health = head.warnings, head.health
        self.score = head.metrics.recent or Score(
            *msgspec.structs.astuple(head.metrics)[: len(Score.__struct_fields__)]
        )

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
