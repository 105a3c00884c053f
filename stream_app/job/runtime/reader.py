"""Whole fetches from given positions.

Faust's consumer makes four tasks per message, drops queued messages on a rebalance and resets a
lost position in silence. This reader has no position of its own to lose: each call names the
offsets that it wants, and nothing is fetched until the caller asks for more.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.protocol.fetch import FetchRequest

from stream_app.cluster.aio import aiokafka_options
from stream_app.cluster.connection import Connection
from stream_app.job.ports import NO_EPOCH, Fetch, Partition
from stream_app.job.runtime import progress
from stream_app.job.runtime.batches import Batches
from stream_app.job.runtime.epochs import LogPoint, epoch_ends
from stream_app.job.runtime.retries import PAUSE_SECONDS, persist, wait_out, waiting_for_kafka

FETCH_BYTES = 16 * 2**20
LEAST_FETCH_BYTES = 2**20
QUICK_SECONDS = 3.0
"""Fetches double in size while they are quicker, and halve when they take three times as long."""
UNPACKED_BYTES = 32 * 2**20
"""About this much memory goes to the messages that one call returns."""
EPOCH_CHECK_SECONDS = 5.0


@dataclass(frozen=True)
class OutOfRange:
    """The partition holds only the offsets from `first` up to `end`, and not `position`."""

    partition: Partition
    position: int
    first: int
    end: int


@dataclass(frozen=True)
class Truncated(OutOfRange):
    """Kafka has lost the messages from `end` up to `read_to`, which had been read."""

    read_to: int
    kept: LogPoint
    """A caller that goes on must `track` the partition from here."""
    has_new_epoch: bool
    """Whether messages written from now on can be told from the lost ones by their epoch."""


_Answer = Batches | OutOfRange


class _LeaderBehindError(errors.KafkaError):
    retriable = True


class Reader:
    """One connection to each broker, so one reader's long poll never holds up another."""

    def __init__(self, connection: Connection, fetch_bytes: int = FETCH_BYTES) -> None:
        self._most_bytes, self._fetch_bytes = fetch_bytes, LEAST_FETCH_BYTES
        self._consumer = AIOKafkaConsumer(
            **aiokafka_options(connection), client_id="treewire", request_timeout_ms=15_000
        )
        self._client = self._consumer._client
        self._requests: dict[int | None, asyncio.Task[list[_Answer]]] = {}
        self._unread: dict[Partition, _Answer] = {}
        self.read_to: dict[Partition, LogPoint | None] = {}
        """For the partitions that are checked for truncation, the furthest point ever read."""
        self._checked_at: dict[Partition, float] = {}

    async def __aenter__(self) -> "Reader":
        await persist(self._consumer.start, "connect")
        return self

    async def __aexit__(self, *_: object) -> None:
        self.forget()
        await self._consumer.stop()

    def forget(self) -> None:
        """Gives up the requests under way, and what was fetched but not yet returned."""
        for request in self._requests.values():
            request.cancel()
        self._requests.clear()
        self._unread.clear()

    def track(self, partition: Partition, read_to: LogPoint | None = None) -> None:
        """From now on, answers `Truncated` if the partition loses messages that were read."""
        self.read_to[partition] = read_to
        self._checked_at.pop(partition, None)

    def drop(self, partition: Partition) -> None:
        """Frees what is kept for a partition that will not be asked for again."""
        self._unread.pop(partition, None)
        self.read_to.pop(partition, None)
        progress.note_done(partition)

    async def bounds(self, partition: Partition) -> tuple[int, int]:
        """The first offset that a partition holds, and the one after its last."""
        asked = TopicPartition(*partition)
        first = await self._consumer.beginning_offsets([asked])
        end = await self._consumer.end_offsets([asked])
        return first[asked], end[asked]

    def leader_of(self, partition: Partition) -> int | None:
        leader = self._client.cluster.leader_for_partition(TopicPartition(*partition))
        return None if leader == -1 else leader

    def ask(self, positions: Mapping[Partition, int], wait: float, least_bytes: int = 1) -> None:
        """Starts a request to each broker that has none under way. `fetch` collects them."""
        if self._answered(positions):
            return
        by_leader: dict[int | None, dict[Partition, int]] = defaultdict(dict)
        for partition, position in positions.items():
            by_leader[self.leader_of(partition)][partition] = position
        for leader, asked in by_leader.items():
            if leader not in self._requests:
                request = self._request(leader, asked, wait, least_bytes)
                self._requests[leader] = asyncio.create_task(request)

    async def fetch(
        self, positions: Mapping[Partition, int], wait: float, least_bytes: int = 1
    ) -> list[Fetch | OutOfRange]:
        """What the first brokers to answer have, after waiting up to `wait` for `least_bytes`."""
        progress.note_alive()
        self.ask(positions, wait, least_bytes)
        if self._answered(positions):
            await asyncio.sleep(0)  # the other agent gets its turn
        elif requests := self._requests.values():
            await asyncio.wait(requests, timeout=wait + 1, return_when="FIRST_COMPLETED")
        else:
            await asyncio.sleep(wait)
        for leader in [leader for leader, request in self._requests.items() if request.done()]:
            for answer in self._requests.pop(leader).result():
                if positions.get(answer.partition) == answer.position:
                    self._unread.setdefault(answer.partition, answer)
        return self._deliver(self._answered(positions))

    async def scan(self, partition: Partition, position: int) -> AsyncIterator[Fetch]:
        """Whatever a partition still holds from `position` to its end."""
        self.forget()
        while True:
            for answer in await self.fetch({partition: position}, wait=0):
                if isinstance(answer, OutOfRange):
                    if position > answer.end:
                        return
                    position = answer.first
                else:
                    yield answer
                    position = answer.stop
                    if position >= answer.end:
                        return

    def _answered(self, positions: Mapping[Partition, int]) -> list[_Answer]:
        """The answers at hand for these positions. Those for other positions are thrown away."""
        for partition, answer in list(self._unread.items()):
            if positions.get(partition, answer.position) != answer.position:
                del self._unread[partition]
        return [answer for partition, answer in self._unread.items() if partition in positions]

    def _deliver(self, answers: list[_Answer]) -> list[Fetch | OutOfRange]:
        delivered: list[Fetch | OutOfRange] = []
        room = UNPACKED_BYTES
        for answer in answers:
            partition = answer.partition
            del self._unread[partition]
            if isinstance(answer, OutOfRange):
                delivered.append(answer)
                continue
            fetch, room = answer.unpack(room)
            delivered.append(fetch)
            if not answer.is_used_up:
                self._unread[partition] = answer
            if partition in self.read_to and fetch.stop > fetch.start and fetch.epoch != NO_EPOCH:
                point = LogPoint(fetch.stop, fetch.epoch)
                self.read_to[partition] = max(self.read_to[partition] or point, point)
        return delivered

    async def _request(
        self, leader: int | None, positions: dict[Partition, int], wait: float, least_bytes: int
    ) -> list[_Answer]:
        topics = defaultdict(list)
        # A full response leaves out the last partitions, so they take turns at being first.
        for topic, number in random.sample(list(positions), len(positions)):
            topics[topic].append((number, positions[Partition(topic, number)], self._fetch_bytes))
        try:
            if leader is None:
                await self._find_leaders(list(topics))
                return []
            request = FetchRequest(
                int(wait * 1000),
                least_bytes,
                self._fetch_bytes,
                READ_COMMITTED,
                list(topics.items()),
            )
            asked_at = time.monotonic()
            response = await self._client.send(leader, request)
            self._adapt_size(time.monotonic() - asked_at - wait)
            return await self._read(leader, response.topics, positions, asked_at)
        except errors.KafkaError as error:
            self._client.force_metadata_update()
            await wait_out(error, f"read {', '.join(topics)}", subjects=positions)
            return []

    def _adapt_size(self, seconds: float) -> None:
        if seconds < QUICK_SECONDS:
            self._fetch_bytes = min(2 * self._fetch_bytes, self._most_bytes)
        elif seconds > 3 * QUICK_SECONDS:
            self._fetch_bytes = max(self._fetch_bytes // 2, LEAST_FETCH_BYTES)

    async def _find_leaders(self, topics: list[str]) -> None:
        known = self._client._topics.issuperset(topics)
        await self._client.set_topics([*self._client._topics, *topics])
        if denied := self._client.cluster.unauthorized_topics:
            raise errors.TopicAuthorizationFailedError(*denied)
        if known:
            exists = self._client.cluster.topics().issuperset(topics)
            raise errors.LeaderNotAvailableError if exists else errors.UnknownTopicOrPartitionError

    async def _read(
        self,
        leader: int,
        topics: list[tuple[str, list]],
        positions: dict[Partition, int],
        asked_at: float,
    ) -> list[_Answer]:
        answers: dict[Partition, _Answer] = {}
        failures: dict[Partition, errors.KafkaError] = {}
        for topic, partitions in topics:
            for number, code, _, end, _, aborted, *_, data in partitions:
                partition = Partition(topic, number)
                start, error = positions[partition], errors.for_code(code)
                if error is errors.NoError:
                    answers[partition] = Batches(
                        partition, start, end, data or b"", aborted or (), asked_at
                    )
                elif error is errors.OffsetOutOfRangeError:
                    first, end = await self.bounds(partition)
                    if not first <= start <= end:  # else a new leader was still catching up
                        answers[partition] = OutOfRange(partition, start, first, end)
                else:
                    failures[partition] = error()
        await self._check_epochs(leader, answers, failures)
        for partition in answers:
            progress.note_done(partition)
        for partition, failure in failures.items():
            # The other partitions' messages go on while this one finds its leader.
            self._client.force_metadata_update()
            waiting_for_kafka(failure, f"read {partition}", [partition])
        if failures and all(_is_empty(answer) for answer in answers.values()):
            await asyncio.sleep(PAUSE_SECONDS)
        return list(answers.values())

    async def _check_epochs(
        self,
        leader: int,
        answers: dict[Partition, _Answer],
        failures: dict[Partition, errors.KafkaError],
    ) -> None:
        """Replaces the answers of partitions whose logs no longer hold all that was read."""
        points = {
            partition: point
            for partition, answer in answers.items()
            if (point := self.read_to.get(partition)) and self._is_in_doubt(answer, point)
        }
        epochs = {partition: point.epoch for partition, point in points.items()}
        for partition, end in (await epoch_ends(self._client, leader, epochs)).items():
            point, position = points[partition], answers[partition].position
            if end is None:
                if isinstance(answers[partition], Batches):
                    del answers[partition]
                    failures[partition] = _LeaderBehindError(
                        "its leader is out of date, or Kafka was restored from a backup"
                    )
            elif end.offset < point.offset:
                later = await epoch_ends(self._client, leader, {partition: point.epoch + 1})
                first, _ = await self.bounds(partition)
                answers[partition] = Truncated(
                    partition,
                    position,
                    first,
                    end.offset,
                    read_to=point.offset,
                    kept=end,
                    has_new_epoch=later[partition] is not None,
                )
            else:
                self._checked_at[partition] = time.monotonic()

    def _is_in_doubt(self, answer: _Answer, point: LogPoint) -> bool:
        if isinstance(answer, OutOfRange) or answer.last_epoch not in (None, point.epoch):
            return True
        # A log that has grown back to just the old length shows no new message.
        checked_at = self._checked_at.get(answer.partition)
        return checked_at is None or time.monotonic() - checked_at > EPOCH_CHECK_SECONDS


def _is_empty(answer: _Answer) -> bool:
    return isinstance(answer, Batches) and answer.last_epoch is None
