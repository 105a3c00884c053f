"""Faust agents that take whole fetches, and the life of the process that runs them."""

import asyncio
import ctypes
import gc
import logging
import os
import re
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import faust
from aiokafka.errors import KafkaConnectionError
from filelock import FileLock, Timeout

from stream_app.cluster.connection import Connection, Role
from stream_app.cluster.topics import Topic
from stream_app.errors import TreewireError
from stream_app.job import metrics
from stream_app.job.pace import Timer
from stream_app.job.ports import Fetch, Partition
from stream_app.job.runtime import progress
from stream_app.job.runtime.epochs import LogPoint
from stream_app.job.runtime.group import Group, Ownership
from stream_app.job.runtime.health import serve_health
from stream_app.job.runtime.patches import patch_aiokafka
from stream_app.job.runtime.reader import OutOfRange, Reader
from stream_app.job.runtime.retries import warn_rarely
from stream_app.job.runtime.topic_guard import guard_topics

STOP_SECONDS = 20.0
"""How long a last checkpoint may take. Kubernetes kills a process 30 s after SIGTERM."""
LEAVE_SECONDS = 4.0
BUSY_SECONDS = 2.0
"""An idle agent comes round more often than this."""
_MALLOC_TRIM = getattr(ctypes.pythonapi, "malloc_trim", None)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hosting:
    """Where a process keeps its tables, where its health pages are, and its timeouts."""

    data_dir: Path
    http_host: str = "127.0.0.1"
    http_port: int | None = None
    session_timeout: float = 10.0
    stall_timeout: float = 120.0


class Stage(ABC):
    """What one agent does. Only that agent calls it, so no two calls overlap."""

    def __init__(self, group: Group, name: str, topics: Sequence[str]) -> None:
        self.group, self.name, self.topics = group, name, topics
        self.owned: Ownership = {}
        self.resources = AsyncExitStack()
        self.reader = Reader(group.connection)

    @property
    def ready(self) -> bool:
        return self.owned == self._assigned()

    async def start(self) -> None:
        await self.resources.enter_async_context(self.reader)

    async def follow_assignment(self) -> None:
        while (assigned := self._assigned()) != self.owned:
            for partition in [each for each in self.owned if self._has_ended(each, assigned)]:
                self.release(partition)
                self.reader.drop(partition)
                del self.owned[partition]
            if new := assigned.keys() - self.owned.keys():
                partition = min(new)
                await self.take_over(partition)
                self.owned[partition] = assigned[partition]

    async def read_commit(self, partition: Partition) -> tuple[int, str] | None:
        """The group's offset and its note. The reader then checks that the log is still whole."""
        self.reader.track(partition)
        if not (committed := await self.group.committed(partition)):
            return None
        note = committed.metadata or ""
        if found := re.fullmatch(r"(.*); read to (\d+) in epoch (\d+)", note):
            note = found[1]
            self.reader.track(partition, LogPoint(int(found[2]), int(found[3])))
        return committed.offset, note

    async def commit(self, offsets: Mapping[Partition, tuple[int, str]]) -> bool:
        """Commits offsets with their notes. False if a partition may have another owner by now."""
        noted = dict(offsets)
        for partition, (offset, note) in offsets.items():
            if point := self.reader.read_to.get(partition):
                noted[partition] = offset, f"{note}; read to {point.offset} in epoch {point.epoch}"
        return await self.group.commit_offsets(noted, self.owned)

    @abstractmethod
    async def take_over(self, partition: Partition) -> None: ...

    @abstractmethod
    def release(self, partition: Partition) -> None:
        """Forgets a partition. Its next owner repeats what was not yet committed."""

    @abstractmethod
    async def fetch(self) -> list[Fetch | OutOfRange]:
        """Returns within about a second, with nothing if need be, so that timers can run."""

    @abstractmethod
    async def handle(self, answers: list[Fetch | OutOfRange]) -> None: ...

    @abstractmethod
    async def finish(self) -> None:
        """Commits all that was done, before a clean stop."""

    def _assigned(self) -> Ownership:
        return {p: since for p, since in self.group.owned.items() if p.topic in self.topics}

    def _has_ended(self, partition: Partition, assigned: Ownership) -> bool:
        return assigned.get(partition) != self.owned[partition]


def _add_agent(stage: Stage, stopping: asyncio.Event) -> asyncio.Future[None]:
    """Returns a future that ends as the agent does."""
    outcome = asyncio.get_running_loop().create_future()

    class Fetches(faust.Topic):
        """A topic whose stream pulls: a slow agent holds back its input, and nothing is queued."""

        async def __anext__(self) -> Any:
            await stage.follow_assignment()
            return await stage.fetch()

    async def agent(stream: faust.StreamT[Any]) -> None:
        try:
            with progress.watching(stage.name):
                await stage.start()
                async for answers in stream:
                    await stage.handle(answers)
                    if stopping.is_set():
                        await stage.finish()
                        outcome.set_result(None)
                        await asyncio.Event().wait()  # leaving the stream would unsubscribe
        except Exception as error:  # Faust would restart the agent and go on past the failure
            outcome.set_exception(error)

    channel = Fetches(stage.group, topics=stage.topics, acks=False)
    stage.group.agent(channel, name=stage.name)(agent)
    return outcome


def run_stages(
    connection: Connection,
    group_name: str,
    hosting: Hosting,
    topics: Mapping[Role, Topic],
    build: Callable[[Group], Sequence[Stage]],
    prepare: Callable[[], object] = lambda: None,
) -> None:
    """Runs an agent per stage until SIGTERM, Ctrl-C or a failure.

    `topics` are the app's own that they use. `prepare` is slow work that must be done before
    taking any partition, such as compiling.
    """
    if sys.platform == "win32":  # its event loop takes no signal handlers
        raise TreewireError("Workers do not run on Windows: use WSL 2 or a Linux container.")
    patch_aiokafka()
    metrics.STALLED.set_function(lambda: bool(progress.obstacle()))
    stages: list[Stage] = []

    def is_ready() -> bool:
        return bool(stages) and stages[0].group.is_stable and all(stage.ready for stage in stages)

    async def run(folder: Path) -> None:
        group = Group(
            connection, group_name, folder, hosting.session_timeout, hosting.stall_timeout
        )
        stages.extend(build(group))
        _tune_interpreter()
        await _run_group(group, stages, topics, is_ready)

    with (
        _claim_folder(hosting.data_dir / group_name) as folder,
        serve_health(hosting.http_host, hosting.http_port, is_ready, hosting.stall_timeout),
    ):
        prepare()
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        try:
            loop.run_until_complete(run(folder))
        finally:  # asyncio.run would wait for ever on clients that wait for a broker
            loop.run_until_complete(_cancel_tasks())


async def _run_group(
    group: Group, stages: list[Stage], topics: Mapping[Role, Topic], is_ready: Callable[[], bool]
) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    agents = [_add_agent(stage, stopping) for stage in stages]
    watch = asyncio.create_task(_watch(group, is_ready))
    guard = asyncio.create_task(guard_topics(group, topics))
    tasks: list[asyncio.Future[Any]] = [*agents, watch, guard]
    endings = [*tasks, asyncio.create_task(stopping.wait())]
    try:
        await asyncio.wait(endings, return_when="FIRST_COMPLETED")
        if stopping.is_set() and group.owned:
            patience = STOP_SECONDS if group.is_stable else LEAVE_SECONDS
            _, unfinished = await asyncio.wait(agents, timeout=patience)
            if unfinished:
                log.warning("Stopping without a last checkpoint. Nothing is lost.")
        for task in tasks:
            if task.done():
                task.result()
    finally:
        watch.cancel()
        guard.cancel()
        closing = [group.stop(), *(stage.resources.aclose() for stage in stages)]
        await asyncio.wait([asyncio.create_task(each) for each in closing], timeout=LEAVE_SECONDS)
    log.info("Stopped.")
    # A client that is reconnecting can ignore being cancelled, and must not keep the process up.
    deadline = threading.Timer(LEAVE_SECONDS, os._exit, [0])
    deadline.daemon = True
    deadline.start()


async def _cancel_tasks() -> None:
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)


async def _watch(group: Group, is_ready: Callable[[], bool]) -> None:
    try:
        await group.start()
    except KafkaConnectionError as error:
        servers = group.connection.bootstrap_servers
        raise TreewireError(f"Kafka at {servers} went away while the worker started.") from error
    announced, tidying = None, Timer(interval=10, share=0.01)
    while not group.crashed:
        if not progress.hang(BUSY_SECONDS):
            await group.check_in()
        elif hang := progress.hang(group.stall_timeout):
            warn_rarely("hang", f"{hang} The worker leaves its partitions to the others.")
        if tidying.is_due:
            _return_freed_memory(tidying)
        if is_ready() and announced != group.owned:
            announced = group.owned
            log.info("Ready, with %d partitions.", len(announced))
        await asyncio.sleep(1)
    raise TreewireError(f"Faust stopped the worker: {group.crash_reason!r}")


@contextmanager
def _claim_folder(root: Path) -> Iterator[Path]:
    """The first numbered folder that no other process holds, so workers can share a volume."""
    for number in count():
        folder = root / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock", blocking=False)
        with suppress(Timeout):
            lock.acquire()
            break
    try:
        yield folder
    finally:
        lock.release()


def _return_freed_memory(timer: Timer) -> None:
    """Done seldom, since memory that was returned to the system is slow to allocate again."""
    began = time.monotonic()
    gc.collect()  # by itself, it would wait for a million more objects
    if _MALLOC_TRIM:  # glibc keeps the holes that large buffers leave
        _MALLOC_TRIM(0)
    timer.restart(began)


def _tune_interpreter() -> None:
    # A fetch makes many short-lived objects; collecting as they come would only scan them.
    gc.freeze()
    gc.set_threshold(1_000_000, 10, 10)
    # A thread that comes back from a kernel waits this long for the GIL; the default is 5 ms.
    sys.setswitchinterval(0.0005)
