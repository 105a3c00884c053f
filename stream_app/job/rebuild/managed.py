"""A window as the rebuild worker runs it: with the records that wait for their labels."""

from dataclasses import dataclass

import numpy as np

from stream_app.id3.window import Window
from stream_app.job.labels.pairing import Pairing
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.labels.storage import load_pairing, other_parts, save_pairing
from stream_app.job.outputs import Outputs
from stream_app.job.shards.checkpoints import Parts
from stream_app.job.shards.handles import ModelFactory
from stream_app.records.blocks import Block
from stream_app.snapshots.format import Document, Task


@dataclass(frozen=True)
class Windows:
    """Makes and loads this worker's windows."""

    size: int
    max_depth: int
    task: Task | None
    labels: LabelPolicy

    @property
    def factory(self) -> ModelFactory:
        return ModelFactory(self.create, self.load, learners=("id3",))

    def create(self, name: str) -> "ManagedWindow":
        window = Window(name, self.size, self.task)
        return ManagedWindow(window, Pairing(name, self.labels), self.max_depth)

    def load(self, parts: Parts) -> "ManagedWindow":
        window = Window.load(other_parts(parts), self.size, self.task)
        return ManagedWindow(window, load_pairing(window.name, self.labels, parts), self.max_depth)


class ManagedWindow:
    """Sends no dead letters: the worker reads the same blocks, and refuses the same rows."""

    def __init__(self, window: Window, pairing: Pairing, max_depth: int) -> None:
        self._window, self._pairing, self._max_depth = window, pairing, max_depth
        self.version = 0

    @property
    def memory(self) -> int:
        return self._window.memory + self._pairing.memory

    @property
    def due(self) -> int | None:
        return self._pairing.due

    def learn(self, block: Block, rows: range, now: int, outputs: Outputs) -> None:
        before = self._window.records
        for step in self._pairing.steps(block, rows, now):
            if step.labelled.any():
                self._window.add(step.batch.take(np.flatnonzero(step.labelled)))
        self.version += self._window.records - before

    def snapshots(self) -> list[Document]:
        tree = self._window.rebuild(self._max_depth)
        return [tree.document] if tree else []

    def save(self) -> Parts:
        return {**self._window.save(), **save_pairing(self._pairing)}
