"""The Faust app, and what its consumer group says: which partitions are ours, and since when."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import aiokafka
import faust
from aiokafka import OffsetAndMetadata, TopicPartition, errors
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.group import LeaveGroupRequest
from faust.assignor import PartitionAssignor
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from mode.threads import WorkerThread

from stream_app.cluster.aio import aiokafka_options
from stream_app.cluster.connection import Connection
from stream_app.job.ports import Partition
from stream_app.job.runtime import progress
from stream_app.job.runtime.retries import persist, wait_out
from stream_app.job.runtime.topic_ids import TopicIds
from stream_app.job.runtime.writer import Writer

COORDINATOR_SECONDS = 30.0
"""aiokafka waits for a coordinator without end, which would look like a hung agent."""

Ownership = dict[Partition, int]
"""Partitions, each with the group generation since which this worker has held it without a gap."""


class _DaemonThread(WorkerThread):
    """Cannot keep the process alive while it waits for a broker that is gone."""

    def __init__(self, service: Any) -> None:
        super().__init__(service)
        self.daemon = True

    def stop(self) -> None:
        self.join(timeout=1)


class _MemberThread(driver.AIOKafkaConsumerThread):
    """Keeps up membership of the group. The stages' readers fetch the messages."""

    Worker = _DaemonThread
    app: Any

    def _create_worker_consumer(self, transport: Any) -> aiokafka.AIOKafkaConsumer:
        return aiokafka.AIOKafkaConsumer(
            **aiokafka_options(self.app.connection),
            client_id="treewire",
            group_id=self.app.conf.id,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            session_timeout_ms=int(self.app.conf.broker_session_timeout * 1000),
            request_timeout_ms=int(self.app.conf.broker_request_timeout * 1000),
            max_poll_interval_ms=int(self.app.stall_timeout * 1000),
            rebalance_timeout_ms=30_000,
            heartbeat_interval_ms=1_000,
            metadata_max_age_ms=5_000,  # how soon an input's new partitions are noticed
        )

    async def on_start(self) -> None:
        await super().on_start()
        consumer = self._ensure_consumer()
        await consumer._fetcher.close()
        # A killed worker stays in the group until its session ends, unless its successor says so.
        # aiokafka asserts that it knows a broker, but one that is stopping lists none.
        with suppress(OSError, UnicodeError, errors.KafkaError, AssertionError):
            request = LeaveGroupRequest(self.app.conf.id, self.app.member_file.read_text()[:1000])
            await consumer._coordinator.ensure_coordinator_known()
            await consumer._coordinator._send_req(request)

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust would report every partition as stalled, since this consumer never fetches."""


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _MemberThread:
        return _MemberThread(self, loop=self.loop, beacon=self.beacon)


class _Producer(driver.Producer):
    app: Any

    def _settings_auth(self) -> dict[str, Any]:
        return aiokafka_options(self.app.connection)


class _Transport(driver.Transport):
    Consumer = _Consumer
    Producer = _Producer


class _Tables(TableManager):
    """Leaves recovery to `TablePartition`, so changelogs stay out of the group's subscription."""

    async def on_start(self) -> None:
        self._tables_registered.set()

    async def on_rebalance(self, *_: Any) -> None:
        self.app.on_rebalance_end()


class _Assignor(PartitionAssignor):
    """Faust's sticky assignor, which also gives the `gathered` topics to one worker, whole."""

    app: Any

    def _perform_assignment(self, cluster: Any, member_metadata: Any) -> Any:
        self._partitions = lambda topic: sorted(cluster.partitions_for_topic(topic) or ())
        return super()._perform_assignment(cluster, member_metadata)

    def _get_client_metadata(self, metadata: Any) -> Any:  # type: ignore[override]
        client = super()._get_client_metadata(metadata)
        for topic, held in client.assignment.actives.items():
            # Faust asserts that no partition vanishes, but a topic can be made again with fewer.
            held[:] = set(held).intersection(self._partitions(topic))
        return client

    def _get_copartitioned_groups(self, topics: set[str], *rest: Any) -> Any:  # type: ignore[override]
        return super()._get_copartitioned_groups(topics.difference(self.app.gathered), *rest)

    def _protocol_assignments(self, assignments: Any, *rest: Any) -> Any:
        for topic in self.app.gathered:
            assignments[min(assignments)].actives[topic] = self._partitions(topic)
        return super()._protocol_assignments(assignments, *rest)


async def fetch_commit(coordinator: Any, partition: Partition) -> OffsetAndMetadata | None:
    """aiokafka's own takes an error of the whole group for the absence of a commit."""
    await coordinator.ensure_coordinator_known()
    request = OffsetFetchRequest(coordinator.group_id, [(partition.topic, [partition.partition])])
    response = await coordinator._send_req(request)
    if not (code := response.error_code):
        _, offset, note, code = response.topics[0][1][0]
    if code in (errors.NotCoordinatorError.errno, errors.CoordinatorNotAvailableError.errno):
        coordinator.coordinator_dead()
    if code == errors.UnknownTopicOrPartitionError.errno:
        return None
    if code:
        raise errors.for_code(code)()
    return OffsetAndMetadata(offset, note) if offset >= 0 else None


class Group(faust.App):
    """A Faust app that is one member of the consumer group `name`."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        folder: Path,
        session_timeout: float,
        stall_timeout: float,
    ) -> None:
        super().__init__(
            name,
            loop=asyncio.get_running_loop(),
            datadir=folder,
            store="rocksdb://",
            TableManager=_Tables,
            PartitionAssignor=_Assignor,
            broker_client_id="treewire",
            broker_session_timeout=session_timeout,
            broker_request_timeout=max(40.0, session_timeout),
            producer_acks=-1,
            producer_request_timeout=15.0,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.connection, self.stall_timeout = connection, stall_timeout
        self.member_file = folder / f"{name}.member"
        self.topic_ids = TopicIds(connection)
        self.exit_stack.callback(self.topic_ids.close)
        self.gathered: Collection[str] = ()
        self.owned: Ownership = {}
        self._generation: int | None = None

    @property
    def is_stable(self) -> bool:
        """Whether `owned` is the group's current assignment."""
        if self._generation is None or self.rebalancing:
            return False
        coordinator = self._member._coordinator
        return coordinator.generation == self._generation and coordinator.coordinator_id is not None

    @property
    def writer(self) -> Writer:
        return Writer(self.producer._producer)  # type: ignore[attr-defined]

    async def committed(self, partition: Partition) -> OffsetAndMetadata | None:
        fetch = partial(fetch_commit, self._member._coordinator, partition)
        return await persist(lambda: self._in_thread(fetch), "read its offsets")

    async def commit_offsets(
        self, offsets: Mapping[Partition, tuple[int, str]], owned: Ownership
    ) -> bool:
        """Commits offsets with their notes. Success proves that the partitions are still ours."""

        async def commit() -> bool:
            is_ours = all(self.owned.get(partition) == owned[partition] for partition in offsets)
            if is_ours := is_ours and self.is_stable:
                await self._member.commit({TopicPartition(*p): o for p, o in offsets.items()})
            return is_ours

        try:
            is_committed = await self._in_thread(commit)
        except (errors.CommitFailedError, errors.IllegalStateError):
            return False
        except (errors.KafkaError, TimeoutError) as error:
            await wait_out(error, "commit its offsets")
            return False
        progress.note_done("commit its offsets")
        return is_committed

    async def check_in(self) -> None:
        """Raises the group's errors, and counts as a poll: without any, aiokafka leaves it."""
        action = f"join the group {self.conf.id}"

        async def poll() -> None:
            with self._member._subscription.fetch_context():
                self._member._coordinator.check_errors()

        try:
            await self._in_thread(poll)
        except (errors.KafkaError, TimeoutError) as error:
            await wait_out(error, action)
        else:
            progress.note_done(action)

    @property
    def _member(self) -> Any:
        return self.consumer._thread._ensure_consumer()  # type: ignore[attr-defined]

    def _in_thread(self, call: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        async def run() -> Any:
            async with asyncio.timeout(COORDINATOR_SECONDS):
                return await call()

        loop = self.consumer._thread.thread_loop  # type: ignore[attr-defined]
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), loop))

    async def _on_partitions_assigned(self, assigned: set[Any], generation_id: int = 0) -> None:
        await super()._on_partitions_assigned(assigned, generation_id)
        # After a missed generation, another worker may have held any of these in between.
        before = self.owned if self._generation == generation_id - 1 else {}
        self.owned = {Partition(*each): before.get(each, generation_id) for each in assigned}
        self._generation = generation_id
        with suppress(OSError):  # it only speeds up a restart
            self.member_file.write_text(self._member._coordinator.member_id)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker, self, loop=self.loop)

    def _on_rebalance_when_stopped(self) -> None:
        """Faust would close the consumer from the wrong thread, before it has left the group."""
