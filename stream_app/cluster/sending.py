"""Produces records, keyed by their model so that each model's stay in order."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from kafka import KafkaProducer

from stream_app.cluster.clients import open_producer
from stream_app.cluster.connection import Connection
from stream_app.cluster.topics import describe_topics, ensure_topics
from stream_app.errors import TreewireError
from stream_app.records.values import plain

MESSAGE_BYTES = 500_000
UNCONFIRMED_BYTES = 16_000_000
"""Without a limit, kafka-python would buffer a whole file when the broker is slow."""

_ENCODER = msgspec.json.Encoder(enc_hook=plain, decimal_format="number")


class Sender:
    def __init__(self, producer: KafkaProducer, topic: str, records_per_message: int) -> None:
        self.producer, self.topic, self.records_per_message = producer, topic, records_per_message
        self.records = 0
        self._unconfirmed: deque[tuple[Any, int]] = deque()
        self._unconfirmed_bytes = 0

    def send(self, model: str, records: Sequence[Any]) -> None:
        for start in range(0, len(records), self.records_per_message):
            self._send(model.encode(), records[start : start + self.records_per_message])

    def confirm(self, leaving: int = 0) -> None:
        """Waits until at most this many bytes are on their way. Raises if any failed."""
        while self._unconfirmed_bytes > leaving:
            future, size = self._unconfirmed.popleft()
            future.get()
            self._unconfirmed_bytes -= size

    def _send(self, key: bytes, records: Sequence[Any]) -> None:
        value = _ENCODER.encode(records if self.records_per_message > 1 else records[0])
        if len(value) > MESSAGE_BYTES and len(records) > 1:
            step = max(len(records) // (len(value) // MESSAGE_BYTES + 1), 1)
            for start in range(0, len(records), step):
                self._send(key, records[start : start + step])
            return
        self._unconfirmed.append((self.producer.send(self.topic, value, key), len(value)))
        self._unconfirmed_bytes += len(value)
        self.records += len(records)
        self.confirm(UNCONFIRMED_BYTES)


@contextmanager
def open_sender(
    connection: Connection,
    topic: str | None = None,
    partitions: int = 6,
    records_per_message: int = 1000,
) -> Iterator[Sender]:
    """Every record has been acknowledged once this closes without an error."""
    if topic in (None, connection.topic("records")):
        topic = ensure_topics(connection, ["records"], partitions)["records"].name
    elif not describe_topics(connection, [str(topic)]):
        raise TreewireError(f"There is no topic {topic}; create it first.")
    with open_producer(connection, batch_size=MESSAGE_BYTES, linger_ms=5) as producer:
        sender = Sender(producer, str(topic), records_per_message)
        yield sender
        sender.confirm()
