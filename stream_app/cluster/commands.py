"""Giving commands to the workers, and reading what became of them."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

import msgspec
from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors

from stream_app.cluster.clients import open_admin, open_consumer, open_producer
from stream_app.cluster.connection import Connection, Role
from stream_app.cluster.history import (
    POLL_MS,
    ModelHistory,
    Outcome,
    RestorePoint,
    messages_up_to,
    model_of,
    read_point,
)
from stream_app.cluster.topics import Topic, describe_topics
from stream_app.errors import TreewireError
from stream_app.records.blocks import partition_for
from stream_app.records.commands import Command, Piece, Upload, pieces_of

CHECK_SECONDS = 2.0
"""While it waits, it looks this often whether any worker is left."""
NO_COORDINATOR = errors.CoordinatorNotAvailableError, errors.CoordinatorLoadInProgressError


class App:
    """An app as its operator reaches it. Each client connects when it is first needed."""

    def __init__(self, connection: Connection, clients: ExitStack) -> None:
        self.connection, self._clients = connection, clients
        self._blocks = self._topic("blocks")
        self._histories: dict[str, ModelHistory] = defaultdict(ModelHistory)
        self._followed: list[TopicPartition] = []

    def histories(self, models: Collection[str]) -> dict[str, ModelHistory]:
        """They stay up to date while `outcomes` waits."""
        name = self._topic("history").name
        self._followed = sorted({self._partition(name, model) for model in models})
        positions = {}
        for partition in self._followed:
            self._history.assign([partition])
            self._history.seek(partition, 0)
            for message in messages_up_to(self._history, partition):
                if (model := model_of(message.key)) in models:
                    self._histories[model].apply(message.key, message.value)
            positions[partition] = self._history.position(partition)
        self._history.assign(self._followed)
        for partition, position in positions.items():
            self._history.seek(partition, position)
        return {model: self._histories[model] for model in models}

    def read(self, point: RestorePoint) -> bytes:
        partition = self._partition(self.connection.topic("restore-points"), point.model)
        return read_point(self._points, partition, point)

    def upload(self, model: str, data: bytes, origin: str) -> Upload:
        upload = secrets.token_hex(8)
        pieces = [Piece(upload, number, piece) for number, piece in enumerate(pieces_of(data))]
        first, *_ = [self.send(model, piece) for piece in pieces]
        return Upload(upload, first, origin)

    def send(self, model: str, message: Command | Piece) -> int:
        """After the model's records in the blocks topic. Returns its offset there."""
        name, number = self._partition(self._blocks.name, model)
        sent = self._producer.send(name, msgspec.msgpack.encode(message), partition=number)
        return sent.get().offset

    def has_workers(self) -> bool | None:
        """None if this user may not know."""
        group = self.connection.app_id
        with open_admin(self.connection) as admin:
            try:
                described = admin.describe_groups([group])[group]
            except errors.GroupIdNotFoundError:
                return False
            except (errors.GroupAuthorizationFailedError, *NO_COORDINATOR):
                return None
        return bool(described["members"])

    def outcomes(self, offsets: dict[str, int], timeout: float) -> Iterator[Outcome]:
        """Of each model's command at its offset, until they stop coming or no worker is left."""
        waiting, deadline, checked_at = dict(offsets), time.monotonic() + timeout, time.monotonic()
        while waiting and (now := time.monotonic()) < deadline:
            for messages in self._history.poll(POLL_MS).values():
                for message in messages:
                    if (model := model_of(message.key)) in offsets:
                        history = self._histories[model]
                        history.apply(message.key, message.value)
                        entry = history.entries.get(message.key)
                        if isinstance(entry, Outcome) and entry.offset == waiting.get(model):
                            del waiting[model]
                            deadline = time.monotonic() + timeout
                            yield entry
            if waiting and now > checked_at + CHECK_SECONDS:
                if self.has_workers() is False:
                    return
                checked_at = time.monotonic()

    @cached_property
    def _history(self) -> KafkaConsumer:
        return self._clients.enter_context(open_consumer(self.connection))

    @cached_property
    def _points(self) -> KafkaConsumer:
        return self._clients.enter_context(open_consumer(self.connection))

    @cached_property
    def _producer(self) -> KafkaProducer:
        return self._clients.enter_context(open_producer(self.connection))

    def _partition(self, topic: str, model: str) -> TopicPartition:
        return TopicPartition(topic, partition_for(model, self._blocks.partitions))

    def _topic(self, role: Role) -> Topic:
        name = self.connection.topic(role)
        if not (topic := describe_topics(self.connection, [name]).get(name)):
            raise TreewireError(f"There is no topic {name}: check --app-id, or start a worker.")
        return topic


@contextmanager
def open_app(connection: Connection) -> Iterator[App]:
    with ExitStack() as clients:
        yield App(connection, clients)
