"""Workers as child processes, and a live view of the snapshots that they publish."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from stream_app import Snapshot
from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import Child
from stream_app.cluster.subscription import Published, follow


class Member:
    """One place in the fleet. Its data directory outlasts its processes."""

    def __init__(self, name: str, command: Sequence[object], folder: Path) -> None:
        self.name, self.data = name, folder / name
        self._command = [sys.executable, *map(str, command), "--data-dir", str(self.data)]
        self.child: Child | None = None
        self._lives = 0

    @property
    def ready(self) -> bool:
        return self.child is not None and "Ready" in self.child.output

    def start(self) -> None:
        self._lives += 1
        self.child = Child(self._command, self.data.with_name(f"{self.name}.{self._lives}.log"))

    def signal(self, number: signal.Signals) -> None:
        if self.child:
            self.child.process.send_signal(number)

    def stop(self) -> int | None:
        """Stops it cleanly, and returns its exit status."""
        child, self.child = self.child, None
        if child:
            child.stop(patience=40)
        return child and child.process.returncode

    def kill(self) -> None:
        child, self.child = self.child, None
        if child:
            child.kill()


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
        time.sleep(0.1)
    return True
