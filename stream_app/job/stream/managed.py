"""A stream tree as the worker runs it: with its waiting records and its published snapshot."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from stream_app.job import metrics
from stream_app.job.identity import describe_changes
from stream_app.job.labels.pairing import Pairing, Step
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.labels.storage import load_pairing, other_parts, save_pairing
from stream_app.job.outputs import Outputs
from stream_app.job.runtime.retries import warn_rarely
from stream_app.job.shards.checkpoints import Parts
from stream_app.job.shards.handles import ModelFactory
from stream_app.job.stream.predictions import send_answers
from stream_app.job.stream.published import PublishedScore, Sampler
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel, compile_kernels
from stream_app.records.blocks import Block
from stream_app.records.frames import to_batch
from stream_app.records.spec import RecordSpec
from stream_app.snapshots.format import Document, Score
from stream_app.snapshots.snapshot import Snapshot

SCORE = "published-score"
"""A part that is saved beside the model's own."""


def warm_up(boost: bool, on_compile: Callable[[], object]) -> None:
    """Loads the kernels that learn and that score snapshots, so that no record waits for them."""
    compile_kernels(on_compile)
    model = StreamModel("warm-up", LearnerSettings(boost=boost))
    batch = to_batch([{"x": x} for x in range(64)], range(64))
    model.learn(batch)
    model.snapshot().predict_cells(batch.features)


@dataclass(frozen=True)
class StreamTrees:
    """Makes and loads this worker's models."""

    settings: LearnerSettings
    spec: RecordSpec
    labels: LabelPolicy | None
    """None without --predict."""
    sampler: Sampler

    @property
    def factory(self) -> ModelFactory:
        options = xxh3_64_intdigest(msgspec.json.encode(self.spec), seed=self.settings.boost)
        return ModelFactory(self.create, self.load, ("stream", "id3"), options)

    @cached_property
    def is_ignored(self) -> Callable[[str], bool]:
        """Whether the options leave out a feature, which earlier ones may have let in."""
        return lru_cache(maxsize=65_536)(lambda name: self.spec.role(name) != "feature")

    def create(self, name: str) -> "ManagedStreamModel":
        model = StreamModel(name, self.settings, self.spec.task)
        return ManagedStreamModel(model, Pairing(name, self.labels or LabelPolicy()), None, self)

    def load(self, parts: Parts) -> "ManagedStreamModel":
        own = other_parts(parts)
        score = own.pop(SCORE, None)
        model = StreamModel.load(own)
        pairing = load_pairing(model.name, self.labels or LabelPolicy(), parts)
        if (own_settings := replace(model.settings, boost=self.settings.boost)) != self.settings:
            warn_rarely(
                "settings",
                f"The model {model.name!r} keeps the settings that it was created with "
                f"({describe_changes(asdict(own_settings), asdict(self.settings))}). To apply "
                "the new ones, delete it with `treewire models delete`.",
            )
        return ManagedStreamModel(model, pairing, score, self)


class ManagedStreamModel:
    def __init__(
        self, model: StreamModel, pairing: Pairing, score: bytes | None, trees: StreamTrees
    ) -> None:
        self.model, self._pairing = model, pairing
        self._published = PublishedScore(trees.sampler, score)
        self._trees, self._follows_options = trees, False
        self.version = 0

    @property
    def memory(self) -> int:
        return self.model.allocated + self._pairing.memory + self._published.memory

    @property
    def due(self) -> int | None:
        return self._pairing.due

    def learn(self, block: Block, rows: range, now: int, outputs: Outputs) -> None:
        if not self._follows_options:
            self.version += self.model.follow(self._trees.spec.task, self._trees.is_ignored)
            self.version += self.model.set_boosting(self._trees.settings.boost)
            self._follows_options = True
        if self._trees.labels:
            for step in self._pairing.steps(block, rows, now):
                self._learn_step(block, step, outputs)
            if not self.model.records:  # so there is no snapshot to carry them
                for warning in self._pairing.warnings:
                    warn_rarely("expired", f"The model {self.model.name!r}: {warning}")
            return
        batch = block.rows.batch.without(self._trees.is_ignored)
        self._published.sample(batch, rows.start, rows.stop)
        refused = self.model.learn(batch, rows.start, rows.stop).refused
        for refusal in refused:
            outputs.refuse(block, [refusal.position], refusal.cause, refusal.message)
        self._count(len(rows) - len(refused))

    def snapshots(self) -> list[Document]:
        """Only the last, which is the one that is served, is scored as published."""
        if not self.model.records:
            return []
        *others, served = self.model.documents()
        published = self._published.replace(Snapshot(served))
        return [*(self._noted(each, None) for each in others), self._noted(served, published)]

    def _noted(self, document: Document, published: Score | None) -> Document:
        expired, warnings = self._pairing.expired, [*self._pairing.warnings, *document.warnings]
        scores = msgspec.structs.replace(document.metrics, published=published, expired=expired)
        return msgspec.structs.replace(document, metrics=scores, warnings=warnings)

    def save(self) -> Parts:
        return {**self.model.save(), **save_pairing(self._pairing), SCORE: self._published.save()}

    def _learn_step(self, block: Block, step: Step, outputs: Outputs) -> None:
        learned = step.labelled.copy()
        if len(step):
            step.batch = step.batch.without(self._trees.is_ignored)
            if learned.any():
                self._published.sample(step.batch, 0, len(step))
            refused, answers = step.learn(self.model)
            origins = step.origins(refused) if refused else block
            for row, refusal in enumerate(refused):
                learned[refusal.position] = False
                outputs.refuse(origins, [row], refusal.cause, refusal.message)
            if answers is not None and len(step.asked):
                # An expired record raises the version too, since snapshots show their count.
                versions = self.version + np.cumsum(learned) + step.expired_before
                asked = step.asked, step.answer_places, versions[~step.labelled]
                send_answers(outputs, self.model.name, answers, block, *asked)
        if orphans := step.unmatched:
            reason = f"No record with this label's id came within {self._pairing.policy}."
            outputs.refuse(orphans, range(len(orphans)), "unmatched_label", reason)
        for doubt in step.doubts:
            warn_rarely(doubt, doubt)
        self._count(int(learned.sum()), step.expired)

    def _count(self, learned: int, expired: int = 0) -> None:
        self.version += learned + expired
        metrics.LEARNED.inc(learned)
        metrics.EXPIRED.inc(expired)
