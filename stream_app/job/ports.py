"""What the job's plain objects need from Kafka and RocksDB. `runtime/` supplies the real ones."""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from stream_app.errors import InputError

Headers = Sequence[tuple[str, bytes | None]]
NO_EPOCH = -1


class Partition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Message(Protocol):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


@dataclass(frozen=True)
class Fetch:
    """All the committed messages of a partition from `start` up to `stop`. Offsets have gaps."""

    partition: Partition
    start: int
    stop: int
    messages: list[Message]
    end: int
    """Where the partition's readable messages end for now."""
    epoch: int = NO_EPOCH
    """The leader epoch in which all of these messages were written."""
    as_of: float = math.inf
    """`end` held at this time or later, by `time.monotonic`."""


Outgoing = tuple[bytes | None, bytes | None, Headers]
"""A message to send: its key, value and headers."""

Send = Callable[[Mapping[Partition, Sequence[Outgoing]]], Awaitable[object]]
"""Returns once Kafka holds every message, each partition's in order."""

ReadBack = Callable[[int], AsyncGenerator[Message, None]]
"""A partition's messages, from an offset to its end."""

Entry = tuple[bytes, bytes | None]
"""A table's key with its value, or with None to delete it."""


class Table(Protocol):
    """One partition of a table."""

    damage_seen: set[str]
    """Errors for which the local copy was read again. If one recurs, the changelog has it too."""

    def get(self, key: bytes) -> bytes | None: ...

    def keys(self, prefix: bytes) -> list[bytes]:
        """The keys that start with `prefix`, in order."""

    async def write(self, entries: Sequence[Entry]) -> None:
        """Writes to the changelog and, once Kafka holds the entries, to the local copy."""


class DamageError(InputError):
    """A table does not hold what was written to it."""
