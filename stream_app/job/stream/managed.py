"""A stream tree as the worker runs it: with its waiting records and its published snapshot."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from stream_app.job import metrics
from stream_app.job.history.archive import Copy
from stream_app.job.history.pause import Pause
from stream_app.job.history.replacement import open_replacement
from stream_app.job.identity import describe_changes
from stream_app.job.labels.buffer import PredictionRecords
from stream_app.job.labels.pairing import Pairing, Step
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.labels.storage import load_pairing, other_parts, save_pairing
from stream_app.job.outputs import Outputs
from stream_app.job.runtime.retries import warn_rarely
from stream_app.job.shards.checkpoints import Parts
from stream_app.job.shards.handles import ModelFactory
from stream_app.job.stream.predictions import send_answers
from stream_app.job.stream.published import PublishedScore, Sampler
from stream_app.job.stream.timeline import Timeline
from stream_app.learner.settings import LearnerSettings
from stream_app.models.model_file import encode_models
from stream_app.models.stream import StreamModel, compile_kernels
from stream_app.models.warnings import listed
from stream_app.records.blocks import Block, Times
from stream_app.records.commands import Command
from stream_app.records.frames import to_batch
from stream_app.records.spec import DEFAULT_TARGET, RecordSpec
from stream_app.snapshots.format import Document, Score
from stream_app.snapshots.snapshot import Snapshot

SCORE, TIMELINE = "published-score", "worker/timeline"
"""Parts that are saved beside the model's own."""
PAUSED = "This model is paused: it answers, but learns nothing until `treewire models resume`."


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
        return ManagedStreamModel(
            model, Pairing(name, self.labels or LabelPolicy()), Pause({}), {}, self
        )

    def load(self, parts: Parts) -> "ManagedStreamModel":
        pause = Pause(parts)
        own = other_parts(parts)
        model = StreamModel.load(own)
        pairing = load_pairing(model.name, self.labels or LabelPolicy(), parts)
        if (own_settings := replace(model.settings, boost=self.settings.boost)) != self.settings:
            warn_rarely(
                "settings",
                f"The model {model.name!r} keeps the settings that it was created with "
                f"({describe_changes(asdict(own_settings), asdict(self.settings))}). To apply "
                "the new ones, delete it with `treewire models delete`.",
            )
        return ManagedStreamModel(model, pairing, pause, own, self)


class ManagedStreamModel:
    def __init__(
        self,
        model: StreamModel,
        pairing: Pairing,
        pause: Pause,
        parts: Mapping[str, bytes],
        trees: StreamTrees,
    ) -> None:
        self.model, self._pairing, self._pause = model, pairing, pause
        self._published = PublishedScore(trees.sampler, parts.get(SCORE))
        self._timeline = Timeline.load(parts.get(TIMELINE))
        self._trees, self._follows_options = trees, False
        self.version = 0

    @property
    def memory(self) -> int:
        others = self._pairing.memory + self._pause.memory + self._published.memory
        return self.model.allocated + others

    @property
    def due(self) -> int | None:
        return self._pairing.due

    def learn(self, block: Block, rows: range, now: int, outputs: Outputs) -> None:
        if not self._follows_options:
            self._follow_options()
        # A table's row waits for its target even if no answer is wanted.
        if self._trees.labels or block.rows.changes is not None or self._pairing.is_waiting:
            for step in self._pairing.steps(block, rows, now):
                self._learn_step(block, step, outputs)
            if not self.model.records:  # so there is no snapshot to carry them
                for warning in self._pairing.warnings:
                    warn_rarely("expired", f"The model {self.model.name!r}: {warning}")
        elif self._pause.is_on:
            self._pause.hold(block.take(np.arange(rows.start, rows.stop)))
        else:
            self._learn_rows(block, rows, None, outputs)

    def obey(self, command: Command, model: Mapping[str, bytes], outputs: Outputs) -> str:
        was_paused = self._pause.is_on
        if command.action == "pause":
            text = self._pause.begin()
        elif command.action == "resume":
            text = self._pause.end(
                command.leave_out,
                lambda held: self._learn_rows(
                    held.block, range(len(held.block)), held.given, outputs
                ),
            )
        else:
            text = self._replace_model(command, model)
        self.version = max(self.version + 1, self.model.records)
        if model or was_paused != self._pause.is_on:
            self._timeline.note_command(command.action, self.model.records, text, command.time)
        return text

    def copy(self) -> Copy | None:
        if not (model := self.model).records:
            return None
        health = model.documents()[-1].health
        loss, measure = (health.loss, health.measure) if health else (None, None)
        data = encode_models({model.name: {**model.save(), TIMELINE: self._timeline.save()}})
        return Copy(model.name, self.version, model.records, loss, measure, data)

    def snapshots(self) -> list[Document]:
        """Only the last, which is the one that is served, is scored as published."""
        if not self.model.records:
            return []
        *others, served = self.model.documents()
        published = self._published.replace(Snapshot(served))
        return [*(self._noted(each, None) for each in others), self._noted(served, published)]

    def save(self) -> Parts:
        own = {SCORE: self._published.save(), TIMELINE: self._timeline.save()}
        return {**self.model.save(), **save_pairing(self._pairing), **self._pause.save(), **own}

    def note_saved(self, shared: Callable[[], Parts]) -> None:
        self._pause.note_saved(shared)

    def _follow_options(self) -> None:
        if self.version and not self.model.records and not self._timeline.branches:
            self._timeline.branch(self.version, 0)  # it shares no past with one that was deleted
        self.version += self.model.follow(self._trees.spec.task, self._trees.is_ignored)
        self.version += self.model.set_boosting(self._trees.settings.boost)
        # Its rows come typed by the workers' options, which --accept-changes may have changed.
        self.model.reading, self._follows_options = self._trees.spec.reading, True

    def _replace_model(self, command: Command, parts: Mapping[str, bytes]) -> str:
        """Records that wait, for a label or for the end of a pause, stay for the new model."""
        spec = self._trees.spec
        reading = spec.reading if command.action == "load" else None
        model = open_replacement(self.model.name, parts, spec.targets, spec.task, reading)
        timeline = Timeline.load(parts.get(TIMELINE))
        origin, had = command.upload.origin if command.upload else "", self.model.records
        if command.action == "rollback":
            shared = timeline.shared_records(model.records, self._timeline, had)
            text = f"It is back at {origin}, and forgot {had - shared:,} records"
            text += f" and regained {model.records - shared:,}." if model.records > shared else "."
            timeline.branch(self.version, model.records)
        else:
            text = f"It is now {origin}, with {model.records:,} records"
            text += f", in place of {had:,}." if had else ". There was no model of this name."
            text += _fit_note(model, self._trees)
            timeline.branches = [(self.version, 0)]
        timeline.commands = self._timeline.commands
        self.model, self._timeline = model, timeline
        self._published = PublishedScore(self._trees.sampler)
        # Scoring a label by the answer of another model would carry that one's errors over.
        self._pairing.stale = self._pairing.seen
        self._pause.forget_answers()
        self._follow_options()
        return text

    def _noted(self, document: Document, published: Score | None) -> Document:
        pairing, replace = self._pairing, msgspec.structs.replace
        paused = [PAUSED] if self._pause.is_on else []
        return replace(
            document,
            metrics=replace(document.metrics, published=published, expired=pairing.expired),
            health=document.health
            and replace(document.health, expired_share=pairing.expired_share),
            warnings=[*paused, *pairing.warnings, *document.warnings],
            time=self._timeline.spelled_time,
            times=self._timeline.stretches,
            paused=self._pause.is_on,
            events=self._timeline.events(document.events),
        )

    def _learn_rows(
        self, block: Block, rows: range, given: PredictionRecords | None, outputs: Outputs
    ) -> None:
        batch = block.rows.batch.without(self._trees.is_ignored)
        self._published.sample(batch, rows.start, rows.stop)
        refused = self.model.learn(batch, rows.start, rows.stop, given=given).refused
        for refusal in refused:
            outputs.refuse(block, [refusal.position], refusal.cause, refusal.message)
        times = block.times(rows)
        self._count(
            np.delete(times, [r.position - rows.start for r in refused]) if refused else times
        )

    def _learn_step(self, block: Block, step: Step, outputs: Outputs) -> None:
        learned = step.labelled & (not self._pause.is_on)
        if len(step):
            step.batch = step.batch.without(self._trees.is_ignored)
            if learned.any():
                self._published.sample(step.batch, 0, len(step))
            refused, answers = (step.answer if self._pause.is_on else step.learn)(self.model)
            if self._pause.is_on and step.labelled.any():
                self._pause.hold(*step.pairs())
            origins = step.origins([each.position for each in refused]) if refused else block
            for row, refusal in enumerate(refused):
                learned[refusal.position] = False
                outputs.refuse(origins, [row], refusal.cause, refusal.message)
            if self._trees.labels and answers is not None and len(step.asked):
                # An expired record raises the version too, since snapshots show their count.
                versions = self.version + np.cumsum(learned) + step.expired_before
                asked = step.asked, step.answer_places, versions[~step.labelled]
                send_answers(outputs, self.model.name, answers, block, *asked)
        if orphans := step.unmatched:
            reason = f"No record with this label's id came within {self._pairing.policy}."
            outputs.refuse(orphans, range(len(orphans)), "unmatched_label", reason)
        for doubt in step.doubts:
            warn_rarely(doubt, doubt)
        self._count(step.times[learned], step.expired)

    def _count(self, times: Times, expired: int = 0) -> None:
        """`times` are of the records that it has just learned."""
        if learned := len(times):
            before = self.model.records - learned
            self._timeline.note_learned(before, times, self.model.event_records)
        self.version += learned + expired
        metrics.LEARNED.inc(learned)
        metrics.EXPIRED.inc(expired)


def _fit_note(model: StreamModel, trees: StreamTrees) -> str:
    """What the workers' options mean for a model that was learned elsewhere."""
    spec, targets = trees.spec, listed(model.targets)
    notes = []
    if not spec.targets and model.targets != [DEFAULT_TARGET]:
        notes.append(f" Its records must name their targets, as it does: {targets}.")
    if model.settings.boost and not trees.settings.boost:
        notes.append(" Its boosted trees are left out, since the workers run without --boost.")
    if model.reading.missing or model.reading.conventions:
        notes.append(" The workers do not apply its file's --missing markers or local spellings.")
    return "".join(notes)
