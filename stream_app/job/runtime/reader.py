"""Whole fetches from given positions.

Faust's consumer makes four tasks per message, drops queued messages on a rebalance and resets a
lost position in silence. This reader has no position of its own to lose: each call names the
offsets that it wants, and nothing is fetched until the caller asks for more.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from stream_app.cluster.connection import Connection
from stream_app.errors import TreewireError
from stream_app.job.ports import Fetch, Message, Partition
from stream_app.job.runtime.retries import persist, wait_out

FETCH_BYTES = 16 * 2**20
UNPACKED_BYTES = 32 * 2**20
"""Compressed messages are unpacked up to about this much at a time."""
MESSAGE_OVERHEAD = 200
"""What Python spends on a message besides its value."""


@dataclass(frozen=True)
class OutOfRange:
    """The partition holds only the offsets from `first` up to `end`, and not `position`."""

    partition: Partition
    position: int
    first: int
    end: int


class _Batches(PartitionRecords):
    """aiokafka's filter of aborted transactions, a batch and not a record at a time."""

    next_fetch_offset: int

    def unpack(self, room: int) -> tuple[list[Message], int]:
        """The messages, and how much of `room` is left."""
        messages: list[Message] = []
        while room > 0 and self._records.has_next():
            batch = self._records.next_batch()
            if not batch.validate_crc():
                raise TreewireError(f"{self._tp} is corrupt at offset {self.next_fetch_offset}.")
            if self._is_committed(batch):
                records = list(batch)
                if records and records[0].offset < self.next_fetch_offset:
                    records = [each for each in records if each.offset >= self.next_fetch_offset]
                messages += records
                room -= len(records) * MESSAGE_OVERHEAD
                if getattr(batch, "compression_type", True):  # the request bounds plain ones
                    room -= sum([len(each.value or b"") for each in records])
            self.next_fetch_offset = max(self.next_fetch_offset, batch.next_offset)
        return messages, room

    def _unpack_records(self) -> None:
        """Its own would be a generator in a cycle with it, and so keep the fetch in memory."""

    def _is_committed(self, batch: Any) -> bool:
        if not (batch.is_transactional or batch.is_control_batch):
            return True
        self._consume_aborted_up_to(batch.base_offset)
        if batch.is_control_batch:
            # Any marker ends its producer's transaction, and compaction may have emptied it.
            self._aborted_producers.discard(batch.producer_id)
            return False
        return batch.producer_id not in self._aborted_producers


class Reader:
    """One connection to each broker, so one reader's long poll never holds up another."""

    def __init__(self, connection: Connection, fetch_bytes: int = FETCH_BYTES) -> None:
        self._fetch_bytes = fetch_bytes
        self._consumer = AIOKafkaConsumer(
            **connection.client_options(), client_id="treewire", request_timeout_ms=15_000
        )
        self._client = self._consumer._client
        self._requests: dict[int | None, asyncio.Task[list[Fetch | OutOfRange]]] = {}

    async def __aenter__(self) -> "Reader":
        await persist(self._consumer.start, "connect")
        return self

    async def __aexit__(self, *_: object) -> None:
        self.forget()
        await self._consumer.stop()

    def forget(self) -> None:
        """Gives up the requests under way."""
        for request in self._requests.values():
            request.cancel()
        self._requests.clear()

    async def bounds(self, partition: Partition) -> tuple[int, int]:
        """The first offset that a partition holds, and the one after its last."""
        asked = TopicPartition(*partition)
        first = await self._consumer.beginning_offsets([asked])
        end = await self._consumer.end_offsets([asked])
        return first[asked], end[asked]

    def ask(self, positions: Mapping[Partition, int], wait: float, least_bytes: int = 1) -> None:
        """Starts a request to each broker that has none under way. `fetch` collects them."""
        by_leader: dict[int | None, dict[Partition, int]] = defaultdict(dict)
        for partition, position in positions.items():
            leader = self._client.cluster.leader_for_partition(TopicPartition(*partition))
            by_leader[None if leader == -1 else leader][partition] = position
        for leader, asked in by_leader.items():
            if leader not in self._requests:
                request = self._request(leader, asked, wait, least_bytes)
                self._requests[leader] = asyncio.create_task(request)

    async def fetch(
        self, positions: Mapping[Partition, int], wait: float, least_bytes: int = 1
    ) -> list[Fetch | OutOfRange]:
        """What the first brokers to answer have, after waiting up to `wait` for `least_bytes`."""
        self.ask(positions, wait, least_bytes)
        if not self._requests:
            await asyncio.sleep(wait)
            return []
        await asyncio.wait(self._requests.values(), timeout=wait + 1, return_when="FIRST_COMPLETED")
        answers = {}
        for leader in [leader for leader, request in self._requests.items() if request.done()]:
            for answer in self._requests.pop(leader).result():
                start = answer.start if isinstance(answer, Fetch) else answer.position
                if positions.get(answer.partition) == start:
                    answers[answer.partition] = answer
        return list(answers.values())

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

    async def _request(
        self, leader: int | None, positions: dict[Partition, int], wait: float, least_bytes: int
    ) -> list[Fetch | OutOfRange]:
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
            return await self._read(await self._client.send(leader, request), positions)
        except errors.KafkaError as error:
            self._client.force_metadata_update()
            await wait_out(error, f"read {', '.join(topics)}")
            return []

    async def _find_leaders(self, topics: list[str]) -> None:
        known = self._client._topics.issuperset(topics)
        await self._client.set_topics([*self._client._topics, *topics])
        if denied := self._client.cluster.unauthorized_topics:
            raise errors.TopicAuthorizationFailedError(*denied)
        if known:
            raise errors.LeaderNotAvailableError

    async def _read(
        self, response: Any, positions: dict[Partition, int]
    ) -> list[Fetch | OutOfRange]:
        answers: list[Fetch | OutOfRange] = []
        room, failure = UNPACKED_BYTES, None
        for topic, partitions in response.topics:
            for number, code, _, end, _, aborted, *_, data in partitions:
                partition = Partition(topic, number)
                start, error = positions[partition], errors.for_code(code)
                if error is errors.NoError:
                    records = MemoryRecords(data or b"")
                    batches = _Batches(partition, records, aborted, start, None, None, True, None)
                    messages, room = batches.unpack(room)
                    stop = batches.next_fetch_offset
                    answers.append(Fetch(partition, start, stop, messages, end))
                elif error is errors.OffsetOutOfRangeError:
                    first, end = await self.bounds(partition)
                    if not first <= start <= end:  # else a new leader was still catching up
                        answers.append(OutOfRange(partition, start, first, end))
                else:
                    failure = error(str(partition))
        if failure:
            # The other partitions' messages go on while this one finds its leader.
            if not any(isinstance(each, OutOfRange) or each.messages for each in answers):
                raise failure
            self._client.force_metadata_update()
        return answers
