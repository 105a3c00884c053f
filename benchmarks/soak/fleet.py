"""Treewire's commands as child processes, and a live view of the snapshots that they publish."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Self
from unittest.mock import patch
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from kafka import TopicPartition

from stream_app import Snapshot
from stream_app.cli.main import main
from stream_app.cluster.clients import open_admin, open_consumer
from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import free_ports
from stream_app.cluster.subscription import Published, follow
from stream_app.cluster.topics import find_topics
from stream_app.errors import TreewireError

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["benchmarks.soak.warm"])
STOP_SECONDS = 40
_DIRECT = build_opener(ProxyHandler({}))
_POLLING = threading.Lock()
"""A fork's exit status can be read only once, and starting any process polls all the others."""


class Member:
    """One command, started again after each fault on the same data directory and port."""

    def __init__(self, data: Path, arguments: Sequence[object], keep_repeats: bool = False) -> None:
        self.name, self.data = data.name, data
        (self.port,) = free_ports(1)
        self._arguments = [*map(str, arguments), "--http-port", str(self.port)]
        if arguments[0] != "serve":
            self._arguments += ["--data-dir", str(data)]
        self._keep_repeats, self.lives = keep_repeats, 0

    @property
    def running(self) -> bool:
        with _POLLING:
            return self._process.is_alive()

    @property
    def has_worked(self) -> bool:
        """Whether its current process has ever been ready."""
        return "Ready" in self.log.read_text() or self.request("/readyz")[0] == 200

    def request(self, path: str, body: bytes | None = None) -> tuple[int | None, bytes]:
        """The status and the answer, or None and nothing if it gives none."""
        try:
            with _DIRECT.open(f"http://127.0.0.1:{self.port}{path}", body, timeout=2) as response:
                return response.status, response.read()
        except HTTPError as error:
            return error.code, error.read()
        except (OSError, HTTPException):
            return None, b""

    def start(self) -> None:
        self.lives += 1
        log = self.data.with_name(f"{self.name}.{self.lives}.log")
        log.touch()
        process = FORKS.Process(target=_run, args=(self._arguments, log, self._keep_repeats))
        with _POLLING:
            process.start()
        self._process, self.log = process, log

    def signal(self, number: signal.Signals) -> None:
        if self.running:
            os.kill(self._process.pid, number)

    def stop(self) -> int | None:
        """Stops it cleanly, and returns its exit status."""
        self.signal(signal.SIGTERM)
        wait_until(lambda: not self.running, STOP_SECONDS)
        self.kill()
        return self._process.exitcode

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        wait_until(lambda: not self.running, STOP_SECONDS)


def _run(arguments: list[str], log: Path, keep_repeats: bool) -> None:
    """The `treewire` command. It ends with the soak, however that ends."""

    def end_with_parent() -> None:
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    faulthandler.enable()
    if keep_repeats:
        patch("stream_app.job.shards.marks.Marks.admit", lambda _, block: block).start()
    sys.argv[1:] = arguments
    main()


class Watcher:
    """Holds the newest snapshot under each key, for the length of a `with` block."""

    def __init__(self, connection: Connection) -> None:
        self.snapshots: dict[str, Snapshot] = {}
        self._connection, self._stop = connection, threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._follow, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def has_reached(self, counts: dict[str, int]) -> bool:
        """Whether each model's stream tree and ID3 window have got at least this many records."""
        return all(
            self.records(learner, model) >= count
            for model, count in counts.items()
            for learner in ("stream", "id3")
        )

    def records(self, learner: str, model: str) -> int:
        if not (snapshot := self.snapshots.get(f"{learner}/{model}")):
            return 0
        # An ID3 tree's `records` is the size of its window, and its version counts what entered.
        return snapshot.version if learner == "id3" else snapshot.records

    def _follow(self) -> None:
        for event in follow(self._connection, self._stop):
            if isinstance(event, Published):
                self.snapshots[event.key] = event.snapshot


def has_learned_all(app: Connection) -> bool:
    """Whether the workers and the rebuild worker have published all of the blocks topic."""
    name = app.topic("blocks")
    with suppress(TreewireError), open_admin(app) as admin, open_consumer(app) as consumer:
        numbers = range(find_topics(admin, [name])[name].partitions)
        ends = consumer.end_offsets([TopicPartition(name, number) for number in numbers])
        for group in (app.app_id, f"{app.app_id}.rebuild"):
            with open_consumer(app, group_id=group) as member:
                if any((member.committed(each) or 0) < end for each, end in ends.items()):
                    return False
        return True
    return False


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
