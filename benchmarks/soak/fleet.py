"""Workers as child processes, and a live view of the snapshots that they publish."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self
from unittest.mock import patch

from stream_app import Snapshot
from stream_app.cli.main import main
from stream_app.cluster.connection import Connection
from stream_app.cluster.subscription import Published, follow

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["benchmarks.soak.warm"])
STOP_SECONDS = 40
_POLLING = threading.Lock()
"""A fork's exit status can be read only once, and starting any process polls all the others."""


class Member:
    """One place in the fleet. Its data directory outlasts its processes."""

    def __init__(self, data: Path, arguments: Sequence[object], keep_repeats: bool) -> None:
        self.name, self.data = data.name, data
        self._arguments = [*map(str, arguments), "--data-dir", str(data)]
        self._keep_repeats, self._lives = keep_repeats, 0

    @property
    def running(self) -> bool:
        with _POLLING:
            return self._process.is_alive()

    @property
    def ready(self) -> bool:
        return "Ready" in self.log.read_text()

    def start(self) -> None:
        self._lives += 1
        log = self.data.with_name(f"{self.name}.{self._lives}.log")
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
        os.dup2(output.fileno(), sys.stderr.fileno())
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

    def has_reached(self, counts: dict[str, int], learner: str = "stream") -> bool:
        """Whether each model has taken in at least this many records."""
        return all(self.version(f"{learner}/{model}") >= count for model, count in counts.items())

    def version(self, key: str) -> int:
        return self.snapshots[key].version if key in self.snapshots else 0

    def _follow(self) -> None:
        for event in follow(self._connection, self._stop):
            if isinstance(event, Published):
                self.snapshots[event.key] = event.snapshot


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
