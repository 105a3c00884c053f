"""Produces records, keyed by their model so that each model's stay in order."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kafka import KafkaProducer

from stream_app.cluster.clients import open_producer
from stream_app.cluster.connection import Connection
from stream_app.cluster.topics import describe_topics, ensure_topics
from stream_app.errors import TreewireError
from stream_app.records.json_records import JsonRecords

MESSAGE_BYTES = 500_000
UNCONFIRMED_BYTES = 16_000_000
"""Without a limit, kafka-python would buffer a whole file when the broker is slow."""


class Sender:
    def __init__(self, producer: KafkaProducer, topic: str, records_per_message: int) -> None:
        self.producer, self.topic, self.records_per_message = producer, topic, records_per_message
        self.records = 0
        self._unconfirmed: deque[tuple[Any, int]] = deque()
        self._unconfirmed_bytes = 0

    def send(self, model: str, records: Sequence[Any]) -> None:
        self.send_json(model, JsonRecords.of(records))

    def send_json(self, model: str, records: JsonRecords) -> None:
        for value, count in records.messages(self.records_per_message, MESSAGE_BYTES):
            future = self.producer.send(self.topic, value, model.encode())
            self._unconfirmed.append((future, len(value)))
            self._unconfirmed_bytes += len(value)
            self.records += count
            self.confirm(UNCONFIRMED_BYTES)

    def confirm(self, leaving: int = 0) -> None:
        """Waits until at most this many bytes are on their way. Raises if any failed."""
        while self._unconfirmed_bytes > leaving:
            future, size = self._unconfirmed.popleft()
            future.get()
            self._unconfirmed_bytes -= size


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
