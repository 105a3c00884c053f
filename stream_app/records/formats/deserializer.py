"""What a wire format provides. One with registered schemas is listed in `framing.FORMATS`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import UncheckedBatch

Decoded = tuple[list[UncheckedBatch], Sequence[int]]
"""The records that a fast path read, and the positions of the messages that it left."""


class Schema(NamedTuple):
    name: str
    """By which other schemas refer to it."""
    text: str


class Deserializer(ABC):
    @abstractmethod
    def decode(self, value: bytes) -> Any:
        """One message as Python values. Raises RecordError if it cannot be read."""

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        """An optional fast path, which must read a message as `decode` does or else leave it."""
        return [], range(len(values))

    def select(self, value: bytes, start: int) -> tuple["Deserializer", int]:
        """What reads the body of this message, and where that starts.

        A format that puts more than the schema's id before the body reads that, from `start`.
        """
        return self, start
