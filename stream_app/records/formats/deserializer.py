"""What a wire format provides. One with registered schemas is listed in `registry.FORMATS`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import UncheckedBatch

PREFIX_BYTES = 5
"""Confluent's framing: a zero byte, then the schema's id in four bytes."""

Decoded = tuple[list[UncheckedBatch], Sequence[int]]
"""The records that a fast path read, and the positions of the messages that it left."""


class Deserializer(ABC):
    @abstractmethod
    def decode(self, value: bytes) -> Any:
        """One message as Python values. Raises RecordError if it cannot be read."""

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        """An optional fast path, which must read a message as `decode` does or else leave it."""
        return [], range(len(values))
