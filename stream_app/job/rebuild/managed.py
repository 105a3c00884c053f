"""A window as the rebuild worker runs it: with the records that wait for their labels."""

from dataclasses import dataclass

import numpy as np

from stream_app.id3.window import Window
from stream_app.job.labels.pairing import Pairing
from stream_app.job.outputs import Outputs
from stream_app.job.shards.handles import ModelFactory
from stream_app.job.sourced_rows import SourcedRows
from stream_app.snapshots.format import Document, Task

WAITING = "waiting"
"""The part that is saved beside the window's own."""


@dataclass(frozen=True)
class Windows:
    """Makes and loads this worker's windows."""

    size: int
    max_depth: int
    task: Task | None
    label_wait: int

    @property
    def factory(self) -> ModelFactory:
        return ModelFactory(self.create, self.load, learners=("id3",))

    def create(self, name: str) -> "ManagedWindow":
        window = Window(name, self.size, self.task)
        return ManagedWindow(window, Pairing(self.label_wait), self.max_depth)

    def load(self, parts: dict[str, bytes]) -> "ManagedWindow":
        pairing = Pairing.load(parts.pop(WAITING, b""), self.label_wait)
        return ManagedWindow(Window.load(parts, self.size, self.task), pairing, self.max_depth)


class ManagedWindow:
    """Sends no dead letters: the worker reads the same blocks, and refuses the same rows."""

    def __init__(self, window: Window, pairing: Pairing, max_depth: int) -> None:
        self._window, self._pairing, self._max_depth = window, pairing, max_depth
        self.version = 0

    @property
    def memory(self) -> int:
        return self._window.memory + self._pairing.memory

    def learn(self, sourced: SourcedRows, start: int, stop: int, outputs: Outputs) -> None:
        before = self._window.records
        for step in self._pairing.steps(sourced, start, stop):
            labelled = step.label_rows >= 0
            self._window.add(
                step.batch if labelled.all() else step.batch.take(np.flatnonzero(labelled))
            )
        self._pairing.expire()
        self.version += self._window.records - before

    def snapshot(self) -> Document | None:
        tree = self._window.rebuild(self._max_depth)
        return tree.document if tree else None

    def save(self) -> dict[str, bytes]:
        return self._window.save() | {WAITING: self._pairing.save()}
