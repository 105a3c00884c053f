"""A stream tree as the worker runs it: with its waiting records and its published snapshot."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import msgspec
import numpy as np

from stream_app.job import metrics
from stream_app.job.identity import describe_changes
from stream_app.job.labels.pairing import LABEL_WAIT, Pairing, Step
from stream_app.job.outputs import Outputs
from stream_app.job.runtime.retries import warn_rarely
from stream_app.job.shards.handles import ModelFactory
from stream_app.job.sourced_rows import QUESTION, SourcedRows
from stream_app.job.stream.predictions import send_answers
from stream_app.job.stream.published import PublishedScore, Sampler
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel, compile_kernels
from stream_app.records.frames import to_batch
from stream_app.snapshots.format import Document, Task

WAITING, SCORE = "waiting", "published-score"
"""The parts that are saved beside the model's own."""


def warm_up(on_compile: Callable[[], object]) -> None:
    """Loads the kernels that learn and that score snapshots, so that no record waits for them."""
    compile_kernels(on_compile)
    model, batch = StreamModel("warm-up", LearnerSettings()), to_batch([{"x": 0}], [0])
    model.learn(batch)
    model.snapshot().predict_cells(batch.features)


@dataclass(frozen=True)
class StreamTrees:
    """Makes and loads this worker's models."""

    settings: LearnerSettings
    task: Task | None
    label_wait: int | None
    """None without --predict."""
    sampler: Sampler

    @property
    def factory(self) -> ModelFactory:
        return ModelFactory(self.create, self.load, learners=("stream", "id3"))

    def create(self, name: str) -> "ManagedStreamModel":
        model = StreamModel(name, self.settings, self.task)
        return ManagedStreamModel(model, Pairing(self.label_wait or LABEL_WAIT), None, self)

    def load(self, parts: dict[str, bytes]) -> "ManagedStreamModel":
        pairing = Pairing.load(parts.pop(WAITING, b""), self.label_wait or LABEL_WAIT)
        score = parts.pop(SCORE, None)
        model = StreamModel.load(parts)
        if model.settings != self.settings:
            warn_rarely(
                "settings",
                f"The model {model.name!r} keeps the settings that it was born with "
                f"({describe_changes(asdict(model.settings), asdict(self.settings))}). To apply "
                "the new ones, delete it with `treewire models delete`.",
            )
        return ManagedStreamModel(model, pairing, score, self)


class ManagedStreamModel:
    def __init__(
        self, model: StreamModel, pairing: Pairing, score: bytes | None, trees: StreamTrees
    ) -> None:
        self.model, self._pairing = model, pairing
        self._published = PublishedScore(trees.sampler, score)
        self._predicts = trees.label_wait is not None
        self.version = 0

    @property
    def memory(self) -> int:
        return self.model.allocated + self._pairing.memory + self._published.memory

    def learn(self, sourced: SourcedRows, start: int, stop: int, outputs: Outputs) -> None:
        if self._predicts:
            for step in self._pairing.steps(sourced, start, stop):
                self._learn_step(sourced, step, outputs)
            self._expire(outputs)
            return
        self._published.sample(sourced.rows.batch, start, stop)
        refused = self.model.learn(sourced.rows.batch, start, stop).refused
        for refusal in refused:
            outputs.refuse(sourced, [refusal.position], refusal.cause, refusal.message)
        self._count(stop - start - len(refused))

    def snapshot(self) -> Document | None:
        if not self.model.records:
            return None
        snapshot = self.model.snapshot()
        scores = msgspec.structs.replace(
            snapshot.metrics,
            published=self._published.replace(snapshot),
            expired=self._pairing.expired,
        )
        return msgspec.structs.replace(snapshot.document, metrics=scores)

    def save(self) -> dict[str, bytes]:
        return self.model.save() | {WAITING: self._pairing.save(), SCORE: self._published.save()}

    def _learn_step(self, sourced: SourcedRows, step: Step, outputs: Outputs) -> None:
        asked = np.flatnonzero(sourced.kinds[step.start : step.stop] == QUESTION)
        learned, answers = step.label_rows >= 0, None
        if learned.any():
            self._published.sample(step.batch, 0, len(step.batch))
            result = self.model.learn(step.batch, tickets=step.tickets, report=len(asked) > 0)
            answers = result.answers
            for refusal in result.refused:
                if learned[refusal.position]:
                    learned[refusal.position] = False
                    label = [step.label_rows[refusal.position]]
                    outputs.refuse(step.labelled, label, refusal.cause, refusal.message)
        elif len(asked):
            answers = self.model.answer(step.batch)
        if answers is not None:
            step.given = answers.tickets
            versions = self.version + np.cumsum(learned) - learned
            send_answers(outputs, self.model.name, sourced, step.start, asked, answers, versions)
        self._count(int(learned.sum()))

    def _expire(self, outputs: Outputs) -> None:
        before = self._pairing.expired
        if orphans := self._pairing.expire():
            reason = f"No record with this label's id came within {self._pairing.wait:,} records."
            outputs.refuse(orphans, range(len(orphans)), "unmatched_label", reason)
        if expired := self._pairing.expired - before:
            self.version += expired  # the snapshot shows the count, so it has changed
            metrics.EXPIRED.inc(expired)

    def _count(self, learned: int) -> None:
        self.version += learned
        metrics.LEARNED.inc(learned)
