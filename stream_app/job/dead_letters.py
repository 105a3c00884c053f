"""A dead letter: the message as it came, with headers that say where from and why."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from stream_app.job import metrics
from stream_app.job.ports import Outgoing
from stream_app.job.runtime.retries import warn_rarely
from stream_app.records.blocks import Source

SIZE_LIMIT = 990_000
"""Kafka's clients and brokers stop at about a million bytes by default."""
HEADER_OVERHEAD = 10
REASON_LENGTH = 1_000
ELEMENTS_LENGTH = 300_000
KEPT_WHEN_CUT = 10_000
"""Bytes of key, and of headers, that a message keeps when it has to be cut short."""


@dataclass
class Complaint:
    """Why one message, or some of the records in it, were refused. The first reason is given."""

    source: Source
    offset: int
    cause: str
    reason: str
    elements: list[int] = field(default_factory=list)

    def letter(self, original: Outgoing) -> Outgoing:
        metrics.DEAD_LETTERS.labels(self.cause).inc()
        # Other reasons can quote a record's values, which a log must not hold.
        is_safe = self.cause in ("no_target", "no_id", "no_model")
        why = self.reason if is_safe else "Its treewire.reason header says why."
        where = f"Offset {self.offset} of {self.source.topic}-{self.source.partition}"
        warn_rarely(self.cause, f"{where} goes to the dead letters ({self.cause}). {why}")
        notes = {
            "topic": self.source.topic,
            "partition": self.source.partition,
            "offset": self.offset,
            "reason": self.reason[:REASON_LENGTH],
            "cause": self.cause,
        }
        if self.elements:
            notes["elements"] = _as_ranges(self.elements)[:ELEMENTS_LENGTH]
        added = [
            (f"treewire.{name}", str(note).encode(errors="replace")) for name, note in notes.items()
        ]
        key, value, headers = original
        room = SIZE_LIMIT - _size(added)
        if len(key or b"") + len(value or b"") + _size(headers) > room:
            added.append(("treewire.truncated", b"%d" % len(value or b"")))
            headers = headers if _size(headers) <= KEPT_WHEN_CUT else ()
            key, value = key and key[:KEPT_WHEN_CUT], value and value[: room - 2 * KEPT_WHEN_CUT]
        return key, value, [*headers, *added]


def _size(headers: Iterable[tuple[str, bytes | None]]) -> int:
    return sum(len(name.encode()) + len(value or b"") + HEADER_OVERHEAD for name, value in headers)


def _as_ranges(numbers: list[int]) -> str:
    """As in "0-3,7"."""
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
