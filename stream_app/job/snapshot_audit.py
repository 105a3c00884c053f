"""Reads the snapshots topic back, and has current snapshots that it lacks published again.

The topic can be deleted or emptied, and a worker that wakes from a long pause can write an old
snapshot after the current one, which compaction then keeps. A busy model's next snapshot puts that
right, but a quiet model's has to be published again.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextvars import Context
from functools import partial
from typing import NamedTuple

import msgspec

from stream_app.cluster.topics import Topic
from stream_app.job.pace import Timer
from stream_app.job.ports import Message, Partition
from stream_app.job.runtime.group import Group
from stream_app.job.runtime.reader import OutOfRange, Reader
from stream_app.job.runtime.retries import persist
from stream_app.job.shards.shard import Shard

AUDIT_SECONDS = 3.0
UNREADABLE = -1

log = logging.getLogger(__name__)


class _Versioned(msgspec.Struct):
    version: int


class _Last(NamedTuple):
    partition: int
    offset: int
    version: int | None
    """None for a tombstone."""


class SnapshotAudit:
    def __init__(self, group: Group, topic: Topic) -> None:
        self._topic, self._topic_ids = topic, group.topic_ids
        self._reader = Reader(group.connection, fetch_bytes=4 * 2**20)
        self._partitions = [Partition(topic.name, number) for number in range(topic.partitions)]
        self._may_read = "READ" in topic.rights or not topic.rights
        self._timer = Timer(AUDIT_SECONDS, share=0.01)
        self._round: asyncio.Task[list[str]] | None = None
        self._start_over(topic.id)

    async def __aenter__(self) -> "SnapshotAudit":
        if not self._may_read:
            log.warning(
                "This Kafka user may not read %s, so a snapshot that is lost there is only "
                "replaced when its model changes. Grant it READ on that topic.",
                self._topic.name,
            )
        await self._reader.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._round:
            self._round.cancel()
        await self._reader.__aexit__()

    def step(self, shards: Sequence[Shard]) -> None:
        """Starts or ends a round. The reading goes on in the background, and never delays learning.

        Call it only while nothing is being published.
        """
        if self._round and self._round.done():
            outdated, self._round = self._round.result(), None
            for key in outdated:
                log.debug("Publishing %s again.", key)
                for shard in shards:
                    shard.publish_again(key.partition("/")[2])
        elif not self._round and self._timer.is_due and self._may_read and shards:
            began = time.monotonic()
            published = {key: v for shard in shards for key, v in shard.publications().items()}
            self._timer.restart(began)
            # In a context of its own, so that its signs of life are not taken for the agent's.
            self._round = asyncio.create_task(self._outdated(published), context=Context())

    async def _outdated(self, published: Mapping[str, int | None]) -> list[str]:
        """Of these keys, each with the version that was sent or None if deleted, those to resend.

        A key is named once for each state of the topic, since its model may have nothing to send.
        """
        starts = await self._read_to_end()
        if starts is None:
            return []
        keys = []
        for key, version in published.items():
            last = self._last.get(key)
            if last and last.offset < starts[last.partition]:
                last = None
            if _is_current(last.version if last else None, version):
                self._reported.pop(key, None)
            elif self._reported.get(key) != (version, last):
                self._reported[key] = version, last
                keys.append(key)
        return keys

    def _start_over(self, topic_id: str) -> None:
        self._topic_id = topic_id
        self._positions = dict.fromkeys(self._partitions, 0)
        self._last: dict[str, _Last] = {}
        self._reported: dict[str, tuple[int | None, _Last | None]] = {}
        self._reader.forget()
        for partition in self._partitions:
            self._reader.track(partition)

    async def _read_to_end(self) -> list[int] | None:
        """Each partition's first offset, or None if the topic changed while it was read."""
        starts = []
        for partition in self._partitions:
            first, end = await persist(partial(self._reader.bounds, partition), f"read {partition}")
            starts.append(first)
            position = max(first, self._positions[partition])
            while True:
                answers = await self._reader.fetch({partition: position}, wait=0)
                if not await self._is_same_topic():
                    return None
                for answer in answers:
                    if isinstance(answer, OutOfRange):
                        self._start_over(self._topic_id)
                        return None
                    self._note(partition, answer.messages)
                    position = self._positions[partition] = answer.stop
                    end = min(end, answer.end)
                if answers and position >= end:
                    break
        return starts

    async def _is_same_topic(self) -> bool:
        current = (await self._topic_ids.current([self._topic.name])).get(self._topic.name)
        is_same = current == self._topic_id
        if current and not is_same:
            self._start_over(current)
        return is_same

    def _note(self, partition: Partition, messages: list[Message]) -> None:
        for key, message in {message.key or b"": message for message in messages}.items():
            last = _Last(partition.partition, message.offset, _version(message.value))
            self._last[key.decode(errors="replace")] = last


def _is_current(found: int | None, sent: int | None) -> bool:
    return found == sent if found is None or sent is None else found >= sent


def _version(value: bytes | None) -> int | None:
    try:
        return None if value is None else msgspec.json.decode(value, type=_Versioned).version
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        return UNREADABLE
