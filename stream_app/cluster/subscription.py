"""Reading the snapshots topic: the trees as they are now, and each change from then on."""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from stream_app.cluster.clients import open_admin, open_consumer
from stream_app.cluster.connection import Connection
from stream_app.cluster.failures import UnreachableError
from stream_app.cluster.topics import Topic, describe_topics, find_topics
from stream_app.errors import InputError, NewerFormatError, TreewireError
from stream_app.snapshots.format import LEARNERS
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.summary import Summary

log = logging.getLogger(__name__)

POLL_MS = 250
RETRY_SECONDS = 1.0
CHECK_SECONDS = 3.0
"""A consumer says nothing when its brokers or its topic have gone, so they are asked this often."""
CHECK_SHARE, CHECK_SPAN = 0.01, 20.0
"""A reader of summaries checks whole snapshots for this share of its time, over so many seconds.
So it passes over a damaged one too, unless they come by the hundred."""
FETCH_BYTES, FETCH_MS = 1 << 20, 100
"""A fetch costs as much as dozens of summaries, so it waits a moment for more."""


@dataclass(frozen=True)
class Published:
    key: str
    snapshot: Snapshot

    @property
    def version(self) -> int:
        return self.snapshot.version


@dataclass(frozen=True)
class Summarized:
    """Comes in place of `Published`, for a reader that needs few of the trees."""

    key: str
    summary: Summary

    @property
    def version(self) -> int:
        return self.summary.version


@dataclass(frozen=True)
class Deleted:
    key: str


@dataclass(frozen=True)
class CaughtUp:
    """The changes so far add up to the whole topic. Comes again after each reconnection."""


@dataclass(frozen=True)
class Disconnected:
    error: TreewireError


Change = Published | Summarized | Deleted
Event = Change | CaughtUp | Disconnected


def subscribe(
    bootstrap_servers: str = Connection.bootstrap_servers,
    app_id: str = Connection.app_id,
    *,
    model: str | None = None,
    learner: str | None = None,
    timeout: float | None = None,
    on_delete: Callable[[str], object] | None = None,
    **security: Any,
) -> Iterator[Snapshot]:
    """Yields each model's current snapshot, then every newer one.

    `model` and `learner` ("stream", "boosted" or "id3") narrow the choice. With a `timeout`, the
    iteration ends that many seconds after the current snapshots. `on_delete` is called with the key
    of a deleted tree. `security` takes the commands' TLS and SASL options, as in `tls_ca="ca.pem"`.

    Raises TreewireError if Kafka cannot be used at the start, and waits out any later outage.
    It also raises at a snapshot whose format is newer than this release reads.
    """
    connection = Connection(bootstrap_servers, app_id, **security)
    stop = threading.Event()
    timer = threading.Timer(timeout or 0, stop.set)
    timer.daemon = True
    try:
        for event in follow(connection, stop, model=model, learner=learner, patient=False):
            match event:
                case Published(_, snapshot):
                    yield snapshot
                case Deleted(key) if on_delete:
                    on_delete(key)
                case CaughtUp() if timeout is not None and timer.ident is None:
                    timer.start()
    finally:
        timer.cancel()


def current_snapshots(
    connection: Connection, model: str | None = None, learner: str | None = None
) -> dict[str, Snapshot]:
    """The highest version under each key."""
    name = connection.topic("snapshots")
    if not describe_topics(connection, [name]):
        raise TreewireError(f"There is no topic {name}: check --app-id, or start a worker.")
    snapshots = {}
    with closing(follow(connection, model=model, learner=learner, patient=False)) as events:
        for event in events:
            if not isinstance(event, Published):
                break
            snapshots[event.key] = event.snapshot
    return snapshots


def follow(
    connection: Connection,
    stop: threading.Event | None = None,
    *,
    model: str | None = None,
    learner: str | None = None,
    patient: bool = True,
    summaries: bool = False,
) -> Generator[Event, None, None]:
    """Yields events until `stop` is set, through outages and while the topic is missing.

    Before the first CaughtUp, a refused login raises. So does an outage, unless `patient`.
    """
    if learner not in (None, *LEARNERS):
        raise InputError(f"The learners are {', '.join(LEARNERS)}, not {learner!r}.")
    stop = stop or threading.Event()
    follower = _Follower(connection, stop, model, learner, summaries)
    while not stop.is_set():
        try:
            yield from follower.read()
        except NewerFormatError:
            raise  # waiting would not help
        except TreewireError as error:
            if not follower.has_caught_up and not (patient and isinstance(error, UnreachableError)):
                raise
            yield Disconnected(error)
            stop.wait(RETRY_SECONDS)


class _Follower:
    def __init__(
        self,
        connection: Connection,
        stop: threading.Event,
        model: str | None,
        learner: str | None,
        summaries: bool,
    ) -> None:
        self._connection, self._stop = connection, stop
        self._model, self._learner, self._summaries = model, learner, summaries
        self._topic_id, self._next_check = "", -math.inf
        self._versions: dict[str, int] = {}
        self.has_caught_up = False

    def read(self) -> Iterator[Event]:
        """Reads from the topic's start, and ends if it is made, deleted or given partitions."""
        name = self._connection.topic("snapshots")
        with (
            open_admin(self._connection) as admin,
            open_consumer(
                self._connection, fetch_min_bytes=FETCH_BYTES, fetch_max_wait_ms=FETCH_MS
            ) as consumer,
        ):
            topic = find_topics(admin, [name]).get(name)
            if topic:
                if topic.rights and "READ" not in topic.rights:
                    raise TreewireError(f"This Kafka user may not read the topic {name}.")
                yield from self._catch_up(consumer, topic)
            if self._stop.is_set():
                return
            self.has_caught_up = True
            yield CaughtUp()
            while find_topics(admin, [name]).get(name) == topic and not self._stop.is_set():
                if not topic:
                    self._stop.wait(RETRY_SECONDS)
                    continue
                deadline = time.monotonic() + CHECK_SECONDS
                while time.monotonic() < deadline and not self._stop.is_set():
                    yield from _news(self._poll(consumer), self._versions)

    def _catch_up(self, consumer: KafkaConsumer, topic: Topic) -> Iterator[Change]:
        """The changes since the last full read. A missing key counts as deleted."""
        partitions = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
        consumer.assign(partitions)
        ends = consumer.end_offsets(partitions, timeout_ms=15_000)
        versions: dict[str, int] = {}
        latest: dict[str, Change] = {}
        while any((consumer.position(part, POLL_MS) or 0) < end for part, end in ends.items()):
            if self._stop.is_set():
                return
            changes = self._poll(consumer)
            latest.update((change.key, change) for change in _news(changes, versions))
            if not changes:
                consumer.end_offsets(partitions, timeout_ms=15_000)  # raises if Kafka has gone

        replaced, self._topic_id = topic.id != self._topic_id, topic.id
        gone = [Deleted(key) for key in self._versions if replaced or key not in versions]
        yield from _news([*gone, *latest.values()], self._versions)

    def _poll(self, consumer: KafkaConsumer) -> list[Change]:
        changes: list[Change] = []
        for messages in consumer.poll(POLL_MS).values():
            for message in messages:
                key = (message.key or b"").decode(errors="replace")
                learner, _, model = key.partition("/")
                if self._model not in (None, model) or self._learner not in (None, learner):
                    continue
                if message.value is None:
                    changes.append(Deleted(key))
                    continue
                try:
                    changes.append(self._published(key, message.value, message.timestamp))
                except InputError as error:
                    log.warning("Skipped offset %d of %s: %s", message.offset, message.topic, error)
        return changes

    def _published(self, key: str, value: bytes, milliseconds: int) -> Change:
        if not self._summaries:
            return Published(key, Snapshot.from_json(value))
        if (now := time.monotonic()) >= self._next_check:
            start = time.thread_time()
            Snapshot.from_json(value)
            pause = (time.thread_time() - start) / CHECK_SHARE
            self._next_check = max(self._next_check, now - CHECK_SPAN) + pause
        return Summarized(key, Summary.of(value, milliseconds / 1000))


def _news(changes: Iterable[Change], versions: dict[str, int]) -> Iterator[Change]:
    """The changes that go beyond `versions`, which it updates. Snapshots come at least once."""
    for change in changes:
        if isinstance(change, Deleted):
            if versions.pop(change.key, None) is not None:
                yield change
        elif change.version > versions.get(change.key, -1):
            versions[change.key] = change.version
            yield change
