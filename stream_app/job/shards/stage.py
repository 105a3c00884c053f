"""The agent that reads the blocks topic, with a shard for each partition that it is given."""

import logging
import time
import traceback
from bisect import bisect_left
from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass
from functools import partial

from stream_app.cluster.topics import Topic
from stream_app.errors import TreewireError
from stream_app.job import metrics
from stream_app.job.history.archive import Archive
from stream_app.job.history.operator import Operator
from stream_app.job.identity import START_AGAIN
from stream_app.job.lost_offsets import position_after_loss
from stream_app.job.outputs import Destinations, Outputs
from stream_app.job.pace import Pace, Timer
from stream_app.job.ports import DamageError, Fetch, Message, Partition
from stream_app.job.runtime.agents import Stage
from stream_app.job.runtime.group import Group
from stream_app.job.runtime.reader import OutOfRange, Reader
from stream_app.job.runtime.table import TablePartition, open_table
from stream_app.job.shards.handles import ModelFactory
from stream_app.job.shards.model_cache import ModelCache
from stream_app.job.shards.shard import Rules, Shard
from stream_app.job.snapshot_audit import SnapshotAudit
from stream_app.records.blocks import Source

GATHER_BYTES = 12 * 2**20
"""Each call to a model has a fixed cost, so many interleaved models want many rows at once."""
HISTORY_SECONDS, HISTORY_SHARE = 10.0, 0.025
"""Restore points are looked for this often, and take at most this share of that time."""

log = logging.getLogger(__name__)


@dataclass
class _OwnedPartition:
    table: TablePartition
    shard: Shard
    published: int
    """The last owner's snapshots reach this far. Publishing before it would turn versions back."""


class BlockStage(Stage):
    def __init__(
        self,
        group: Group,
        *,
        blocks: Topic,
        changelog: Topic,
        destinations: Destinations,
        factory: ModelFactory,
        pace: Pace,
        rules: Rules,
        history: tuple[Topic, Topic] | None = None,
    ) -> None:
        """`history` is the topic of that name and that of the restore points, if it keeps any."""
        super().__init__(group, "learn", [blocks.name])
        self._side_reader = Reader(group.connection, fetch_bytes=2**20)
        """For changelogs and the originals of dead letters, which must not wait for a long poll."""
        self._audit = SnapshotAudit(group, destinations.snapshots)
        self._table = open_table(group, changelog)
        self._destinations, self._factory = destinations, factory
        self._pace, self._rules, self._history = pace, rules, history
        self._cache = ModelCache(rules.model_memory)
        self._owned: dict[Partition, _OwnedPartition] = {}
        # Both stages wait for input, and a changed model must still be out within the interval.
        self._publishing = Timer(max(0, pace.snapshot_interval - 3 * pace.wait), share=0.5)
        self._checkpointing = Timer(pace.checkpoint_interval, share=0.1)
        self._keeping = Timer(min(pace.history_interval, HISTORY_SECONDS), share=0.1)
        metrics.MODEL_MEMORY.set_function(lambda: self._cache.size)
        for state in ("loaded", "stored", "set_aside"):
            metrics.MODELS.labels(state).set_function(partial(self._count_models, state))

    @property
    def ready(self) -> bool:
        held = list(self._owned.values())
        replayed = all(each.shard.cursor.position >= each.published for each in held)
        return super().ready and len(held) == len(self.owned) and replayed

    async def start(self) -> None:
        await super().start()
        await self.resources.enter_async_context(self._side_reader)
        await self.resources.enter_async_context(self._audit)

    async def take_over(self, partition: Partition) -> None:
        table = TablePartition(self._table, partition.partition, self.group.writer)
        try:
            await self._open(partition, table)
        except DamageError as error:
            await self._rebuild(partition, table, error)

    def release(self, partition: Partition) -> None:
        owned = self._owned.pop(partition)
        owned.shard.close()
        owned.table.close()
        metrics.BLOCKS_LAG.remove(partition.partition)
        metrics.CHECKPOINT_AGE.remove(partition.partition)

    async def fetch(self) -> list[Fetch | OutOfRange]:
        positions = {
            partition: each.shard.cursor.position for partition, each in self._owned.items()
        }
        eager = self._pace.prompt or not self.ready
        return await self.reader.fetch(positions, self._pace.wait, 1 if eager else GATHER_BYTES)

    async def handle(self, answers: list[Fetch | OutOfRange]) -> None:
        try:
            for answer in answers:
                await self._learn(answer)
            await self._keep_time()
        except DamageError as error:
            # Making room touches every shard, so all of them start again from their checkpoints.
            tables = {partition: owned.table for partition, owned in self._owned.items()}
            for partition in tables:
                self.release(partition)
            for partition, table in tables.items():
                await self._rebuild(partition, table, error)

    async def finish(self) -> None:
        shards = [owned.shard for owned in self._owned.values()]
        for shard in shards if self._rules.publish_before_saving else ():
            await shard.publish()
        for shard in shards:
            await shard.checkpoint()

    async def _open(self, partition: Partition, table: TablePartition) -> None:
        await table.restore(self._side_reader)
        claim = partial(self._claim, partition)
        outputs = Outputs(self.group.writer.send, self._destinations, self._find_originals)
        operator = Operator(self._archive(partition), partial(self._read_back, partition))
        shard = Shard(table, self._factory, outputs, self._cache, claim, self._rules, operator)
        committed = await self.read_commit(partition)
        published = committed[0] if committed and committed[1] == "published" else 0
        self._owned[partition] = _OwnedPartition(table, shard, published)
        metrics.BLOCKS_LAG.labels(partition.partition)
        metrics.CHECKPOINT_AGE.labels(partition.partition).set_function(
            lambda: time.monotonic() - since if (since := shard.unsaved_since) else 0
        )

    def _archive(self, partition: Partition) -> Archive | None:
        if not self._history:
            return None
        index, store = (Partition(topic.name, partition.partition) for topic in self._history)
        append, read_back = self.group.writer.append, partial(self._read_back, index)
        interval = self._pace.history_interval
        return Archive(partial(append, index), partial(append, store), read_back, interval)

    async def _read_back(self, partition: Partition, offset: int) -> AsyncGenerator[Message, None]:
        async for fetch in self._side_reader.scan(partition, offset):
            for message in fetch.messages:
                yield message

    async def _rebuild(self, partition: Partition, table: TablePartition, why: DamageError) -> None:
        log.warning("Reading the table of %s again from its changelog. %s", partition, why)
        # The frames that failed still hold the database, and with it RocksDB's lock.
        for failure in (why, why.__cause__):
            traceback.clear_frames(failure.__traceback__ if failure else None)
        table.discard()
        table.damage_seen.add(str(why))
        try:
            await self._open(partition, table)
        except DamageError as error:
            raise TreewireError(
                f"The models of {partition} cannot be recovered, even from their changelog. "
                f"{error} {START_AGAIN}"
            ) from error

    async def _learn(self, answer: Fetch | OutOfRange) -> None:
        shard = self._owned[answer.partition].shard
        if isinstance(answer, OutOfRange):
            shard.cursor.position = position_after_loss(answer, "blocks", self._rules.skip_lost)
            return
        if answer.stop > answer.start:
            await shard.learn(answer)
        metrics.BLOCKS_LAG.labels(answer.partition.partition).set(max(0, answer.end - answer.stop))

    async def _keep_time(self) -> None:
        shards = [owned.shard for owned in self._owned.values()]
        if self.ready:
            self._audit.step(shards)
        publishing = self._publishing.is_due
        if publishing:
            began = time.monotonic()
            if all([await shard.publish() for shard in shards]):
                self._publishing.restart(began)
                await self._keep_history(shards)
        # Right after publishing, a checkpoint can record that nothing is left to publish.
        if self._checkpointing.is_due and (
            publishing or self._pace.checkpoint_interval < self._pace.snapshot_interval
        ):
            began = time.monotonic()
            for shard in shards:
                await shard.checkpoint()
            await self._cache.evict_idle()
            self._checkpointing.restart(began)

    async def _keep_history(self, shards: list[Shard]) -> None:
        if self._keeping.is_due:
            began = time.monotonic()
            for shard in shards:
                await shard.keep_history(HISTORY_SECONDS * HISTORY_SHARE / len(shards))
            self._keeping.restart(began)

    async def _claim(self, partition: Partition, position: int) -> bool:
        """A commit fails for a worker that was paused past its session, so it publishes nothing."""
        if position < self._owned[partition].published:
            return False
        return await self.commit({partition: (position, "published")})

    async def _find_originals(self, source: Source, offsets: Collection[int]) -> dict[int, Message]:
        """Blocks hold no raw messages, so those of the few rows refused here are read again."""

        async def is_same_topic() -> bool:
            ids = await self.group.topic_ids.current([source.topic])
            return ids.get(source.topic) == source.topic_id

        partition, wanted = Partition(source.topic, source.partition), sorted(offsets)
        found: dict[int, Message] = {}
        while wanted and await is_same_topic():
            for answer in await self._side_reader.fetch({partition: wanted[0]}, wait=0):
                if isinstance(answer, OutOfRange):
                    reached = answer.first if answer.position < answer.first else wanted[-1] + 1
                else:
                    found |= {
                        each.offset: each for each in answer.messages if each.offset in offsets
                    }
                    reached = answer.stop
                wanted = wanted[bisect_left(wanted, reached) :]
        return found if await is_same_topic() else {}

    def _count_models(self, state: str) -> int:
        handles = [
            handle for each in [*self._owned.values()] for handle in [*each.shard.handles.values()]
        ]
        return sum(handle.state == state for handle in handles)
