"""A window as the rebuild worker runs it: with the records that wait for their labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stream_app.id3.window import Window
from stream_app.job.history.pause import Pause
from stream_app.job.history.replacement import open_replacement
from stream_app.job.labels.pairing import Pairing
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.labels.storage import load_pairing, other_parts, save_pairing
from stream_app.job.outputs import Outputs
from stream_app.job.shards.checkpoints import Parts
from stream_app.job.shards.handles import ModelFactory
from stream_app.records.blocks import Block
from stream_app.records.commands import Command
from stream_app.records.spec import DEFAULT_READING, FeatureSpec
from stream_app.snapshots.format import Document, Task
from stream_app.snapshots.reading import with_reading


@dataclass(frozen=True)
class Windows:
    """Makes and loads this worker's windows."""

    size: int
    max_depth: int
    targets: Sequence[str]
    task: Task | None
    labels: LabelPolicy
    reading: FeatureSpec = DEFAULT_READING
    """How the workers read the rows."""

    @property
    def factory(self) -> ModelFactory:
        return ModelFactory(self.create, self.load, learners=("id3",))

    def create(self, name: str) -> "ManagedWindow":
        window = Window(name, self.size, self.task)
        return ManagedWindow(window, Pairing(name, self.labels), Pause({}), self)

    def load(self, parts: Parts) -> "ManagedWindow":
        pause = Pause(parts)
        window = Window.load(other_parts(parts), self.size, self.task)
        return ManagedWindow(window, load_pairing(window.name, self.labels, parts), pause, self)


class ManagedWindow:
    """Sends no dead letters: the worker reads the same blocks, and refuses the same rows."""

    def __init__(self, window: Window, pairing: Pairing, pause: Pause, windows: Windows) -> None:
        self._window, self._pairing, self._pause, self._windows = window, pairing, pause, windows
        self.version = 0

    @property
    def memory(self) -> int:
        return self._window.memory + self._pairing.memory + self._pause.memory

    @property
    def due(self) -> int | None:
        return self._pairing.due

    def learn(self, block: Block, rows: range, now: int, outputs: Outputs) -> None:
        before = self._window.records
        for step in self._pairing.steps(block, rows, now):
            if step.labelled.any() and self._pause.is_on:
                self._pause.hold(step.pairs()[0])
            elif step.labelled.any():
                self._window.add(step.batch.take(np.flatnonzero(step.labelled)))
        self.version += self._window.records - before

    def obey(self, command: Command, model: Mapping[str, bytes], outputs: Outputs) -> str:
        if command.action == "pause":
            return self._pause.begin()
        if command.action == "resume":
            text = self._pause.end(
                command.leave_out, lambda held: self._window.add(held.block.rows.batch)
            )
        else:
            text = self._start_from(model, command.action == "load")
        self.version += 1
        return text

    def copy(self) -> None:
        """A window has no restore points of its own."""

    def note_saved(self, shared: Callable[[], Parts]) -> None:
        self._pause.note_saved(shared)

    def snapshots(self) -> list[Document]:
        tree = self._window.rebuild(self._windows.max_depth)
        return [with_reading(tree.document, self._windows.reading)] if tree else []

    def save(self) -> Parts:
        return {**self._window.save(), **save_pairing(self._pairing), **self._pause.save()}

    def _start_from(self, parts: Mapping[str, bytes], is_load: bool) -> str:
        """The stream model was replaced, so the window takes the new one's latest rows."""
        old = self._window
        targets, reading = self._windows.targets, self._windows.reading if is_load else None
        rows = open_replacement(old.name, parts, targets, old.task, reading).latest_rows(old.size)
        self._window = Window(old.name, old.size, old.task)
        self._window.add(rows)
        return f"Its window starts again from {len(rows):,} records."
