"""The stream model: one named tree that learns batches and gives answers and snapshots."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stream_app.jit.component import ABSENT, Array
from stream_app.learner import healing, importance
from stream_app.learner.boosting import driver as boosting
from stream_app.learner.components import Learner, empty_learner
from stream_app.learner.driver import NO_LOG, Driver, PredictionLog
from stream_app.learner.driver import compile_kernels as compile_kernels
from stream_app.learner.features.encoding import Examples
from stream_app.learner.features.window import MOST_WINDOW_ROWS
from stream_app.learner.loop import Stop
from stream_app.learner.reshaping import OPEN_INPUTS, start_classifying
from stream_app.learner.settings import LearnerSettings
from stream_app.models import events, sparsity, storage, upkeep
from stream_app.models.answers import Answers, Outputs, blank_records
from stream_app.models.boosted_description import describe_boosted
from stream_app.models.description import MOST_DRIFTS, describe, describe_swap, scored
from stream_app.models.flags import learned_flags
from stream_app.models.hashing import examples_of
from stream_app.models.names import NameKeeper, Names
from stream_app.models.sparse_names import SparseName
from stream_app.models.warnings import listed
from stream_app.records.batch import Batch, Field, SparseTable
from stream_app.records.flags import Flag, respell
from stream_app.records.limits import RecordError
from stream_app.records.rows import Refusal
from stream_app.records.spec import DEFAULT_READING, FeatureSpec
from stream_app.records.task import task_for
from stream_app.snapshots.format import Document, Task
from stream_app.snapshots.reading import with_reading
from stream_app.snapshots.snapshot import Snapshot

MINOR_SHARE = 0.005


class Learned(NamedTuple):
    refused: list[Refusal]
    answers: Answers | None


class StreamModel:
    """What it becomes depends on the order of its rows alone, never on how they are batched."""

    _heals = True

    def __init__(
        self,
        name: str,
        settings: LearnerSettings,
        task: Task | None = None,
        first_version: int = 0,
    ) -> None:
        """Without a `task`, it follows the bulk of the first records."""
        task = settings.task_given(task)
        header = storage.Header(name, settings, task, first_version, Names(), [], bool(task))
        header.reading = DEFAULT_READING
        self._open(header, empty_learner(settings))

    def _open(self, header: storage.Header, learner: Learner) -> None:
        self._header, self._learner, self._driver = header, learner, Driver(learner)
        self._names = NameKeeper(learner, header.names, header.settings.memory_budget)
        self.name, self.settings = header.name, header.settings
        if self.settings.boost and not learner.boosts:
            self._names.start_boosting()

    @property
    def task(self) -> Task | None:
        return self._header.task

    @property
    def reading(self) -> FeatureSpec:
        """How its rows are read. Whoever reads them sets it, for snapshots and later readers."""
        return self._header.reading

    @reading.setter
    def reading(self, reading: FeatureSpec) -> None:
        self._header.reading = reading

    @property
    def flags(self) -> dict[str, Flag]:
        return self._header.flags

    @property
    def targets(self) -> list[str]:
        """Those that it answers."""
        return self._names.shown_targets

    @property
    def dense_fields(self) -> list[Field]:
        return self._header.names.inputs

    @property
    def fields(self) -> list[Field]:
        names = self._header.names
        return list(dict.fromkeys([*names.inputs, *(each.field for each in names.sparse)]))

    @property
    def features(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def outputs(self) -> Outputs:
        return self._names.outputs

    @property
    def records(self) -> int:
        return self._learner.metrics.records

    @property
    def event_records(self) -> list[int]:
        """Its records at each of the events that its snapshot lists."""
        header = self._header
        return [each.records for each in header.drifts] + [
            each.records for each in header.incidents
        ]

    @property
    def version(self) -> int:
        return self._header.first_version + self.records

    @property
    def allocated(self) -> int:
        """Its bytes, with the spare room in its arrays."""
        return self._learner.nbytes + self._names.memory

    def learn(
        self,
        batch: Batch,
        start: int = 0,
        stop: int | None = None,
        *,
        given: Array | None = None,
        places: Array | None = None,
        report: bool = False,
    ) -> Learned:
        """Learn rows in order. Each is scored by its record in `given`, or else by a new answer.

        With `report`, those prediction records are returned as answers. `places` gives each row's
        record, so that a row without a target can be the question of a later one.
        """
        stop = len(batch) if stop is None else stop
        as_given, flags, before, outputs = batch, None, self.records, dict(self.outputs)
        refused, row, log = [], start, NO_LOG
        if report or given is not None:
            log = self._log(stop - start, given, places)
        while True:
            if flags is not self.flags:
                batch, flags = self._with_known_flags(as_given, row, stop), self.flags
                examples = examples_of(batch)
            reason, row = self._advance(examples, row, stop, log, batch.features.categories)
            if reason == Stop.DONE:
                break
            try:
                self._check() if reason == Stop.CHECK else self._admit(batch, row, reason)
            except RecordError as error:
                refused.append(Refusal(row, error.cause, str(error)))
                row += 1
            if log is not NO_LOG:
                outputs |= self.outputs
                if log.records.shape[1] < self._entries:
                    log = self._log(stop - start, *log)
        if places is None and self.records - before + len(refused) < stop - start:
            bare = np.flatnonzero(batch.targets.slice(start, stop).counts() == 0) + start
            refused += [Refusal(r, "no_target", "The record has no target.") for r in bare.tolist()]
            refused.sort()
        return Learned(
            refused, Answers(log.records, outputs, self.settings.boost) if report else None
        )

    def answer(self, batch: Batch, start: int = 0, stop: int | None = None) -> Answers:
        """Changes nothing."""
        stop = len(batch) if stop is None else stop
        log = self._log(stop - start, None, None)
        examples = examples_of(self._with_known_flags(batch, start, stop))
        self._driver.advance(examples, start, stop, log, False)
        return Answers(log.records, self.outputs, self.settings.boost)

    def bind(self, row: Examples) -> tuple[Callable[[bool], tuple[int, int, int]], Array]:
        """As `Driver.bind`, with the prediction record that each call fills."""
        run, work = self._driver.bind(row)
        return run, work.boosted if self.settings.boost else work.prediction

    def finish_row(self, row: Examples, start: int, texts: list[str]) -> bool:
        """Go on from where a bound kernel stopped. False if the row has a new name to admit."""
        reason, done = self._advance(row, start, 1, NO_LOG, texts)
        if reason == Stop.CHECK:
            self._check()
        return done == 1

    def note_categories(self, texts: list[str]) -> None:
        """After a bound kernel has learned a row with these."""
        self._names.note_categories(texts)

    def latest_rows(self, most: int) -> Batch:
        """As far as its window holds them."""
        return upkeep.window_rows(self._learner, self._header.names, most)

    def snapshot(self) -> Snapshot:
        """Of the model that gives the answers."""
        return Snapshot(*scored(self._described()[-1:], self._header, self._learner))

    def documents(self) -> list[Document]:
        """The stream tree's snapshot and, if it boosts, the boosted model's."""
        return scored(self._described(), self._header, self._learner)

    def _described(self) -> list[Document]:
        tree = with_reading(describe(self._header, self._learner), self.reading)
        if not self.settings.boost:
            return [tree]
        return [tree, describe_boosted(tree, self._learner, self._header.names)]

    def set_boosting(self, boost: bool) -> bool:
        """Returns whether that is a change. The stream tree stays; new rings learn its window."""
        if boost == self.settings.boost:
            return False
        self._header.settings = replace(self.settings, boost=boost)
        if not boost:
            self._learner.boosts, self._learner.booster = False, ABSENT
        self._open(self._header, self._learner)
        return True

    def follow(self, task: Task | None, is_ignored: Callable[[str], bool]) -> bool:
        """Take up the options that records are now read with. Returns whether it changed."""
        self._header.has_fixed_task = bool(task or self.settings.quantile)
        if switches := task is not None and self.task not in (None, task):
            self._change_task(task, "as --task says")
        self._header.task = task or self.task
        sparse = np.array([is_ignored(each.field.name) for each in self._header.names.sparse], bool)
        if sparse.any():
            self._note_ignored(self._names.drop_sparse(sparse))
        ignored = np.array([is_ignored(field.name) for field in self._header.names.inputs], bool)
        if ignored.any():
            changes = importance.squared_changes(self._learner, 1024)
            shares = importance.shares(changes, self._learner.loss.classifies)[: len(ignored)]
            names = self._names.drop_inputs(ignored)
            if shares[ignored].sum() > MINOR_SHARE:  # the rest of the tree was built around them
                batch = upkeep.window_rows(self._learner, self._header.names, MOST_WINDOW_ROWS)
                other = self._learned_afresh(self.task, batch)
                self._give_way_to(other, other._header.names.targets == self._header.names.targets)
            self._note_ignored(names)
        return (
            self._header.profile.forget(is_ignored)
            or switches
            or bool(ignored.any() | sparse.any())
        )

    def save(self) -> dict[str, bytes]:
        return storage.save(self._header, self._learner)

    @classmethod
    def load(cls, parts: Mapping[str, bytes], name: str | None = None) -> "StreamModel":
        """Under the name that it was saved with, unless it is given another."""
        model, (header, learner) = cls.__new__(cls), storage.load(parts)
        header.name = name or header.name
        model._open(header, learner)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamModel.load, (self.save(),)  # a copy must not share the kernels' pointers

    @property
    def _entries(self) -> int:
        return len(self.outputs) * (1 + self.settings.boost)

    def _with_known_flags(self, batch: Batch, start: int, stop: int) -> Batch:
        features = respell(batch.features, self.flags, start, stop)
        return batch if features is batch.features else replace(batch, features=features)

    def _log(self, rows: int, given: Array | None, places: Array | None) -> PredictionLog:
        records = blank_records(rows, self._entries, given)
        return PredictionLog(records, np.arange(rows) if places is None else places)

    def _advance(
        self, examples: Examples, start: int, stop: int, log: PredictionLog, texts: list[str]
    ) -> tuple[int, int]:
        stopped = self._driver.advance(examples, start, stop, log, True)
        if texts:
            self._names.note_categories(texts)
        if self._driver.swaps:
            self._note_swaps()
        return stopped

    def _admit(self, batch: Batch, row: int, reason: int) -> None:
        """Make room for the names in a row that the learner does not know."""
        encoded, header = self._driver.workspace.row, self._header
        new = encoded.unknown[: encoded.unknown_count]
        if reason >= Stop.NEW_INPUT:
            admit = self._admit_inputs if reason == Stop.NEW_INPUT else self._admit_sparse
            return admit(batch.features, new)
        targets = batch.targets.row(row)
        try:
            header.task = task_for(targets, self.task)
        except RecordError as error:
            header.refused_classes += error.cause == "bad_target" and self.task is not None
            if self._follow_the_bulk():
                return
            raise
        if self._learner.loss.classifies != (self.task == "classification"):
            start_classifying(self._learner)  # classes have other keys: read the row again
        elif not self._follow_the_bulk():
            if not self._names.has_room(batch.targets, targets, new):
                self._drop_quiet_outputs(crowded=True)
            self._names.add_outputs(batch.targets, targets, new)
            if len(header.names.targets) > 1:  # the row is learned before the next check
                self._learner.columns.outputs["hidden"][
                    -len(new) :
                ] |= not self._learner.loss.classifies
                self._learner.next_check = self._learner.window.end + 1

    def _admit_inputs(self, table: SparseTable, new: Array) -> None:
        learner, before = self._learner, self._learner.columns.input_count
        if left_out := self._names.add_inputs(table, new):
            self._note("full", f"it had no room for more features, such as {listed(left_out[:1])}")
        if before >= OPEN_INPUTS and learner.columns.input_count >> before.bit_length():
            learner.next_check = learner.window.end + 1  # so many new features may be sparse

    def _admit_sparse(self, table: SparseTable, new: Array) -> None:
        keys, names = [], []
        for key, cell in sorted(new.tolist()):
            field = table.fields[table.columns[cell]]
            text = table.categories[int(table.values[cell])] if field.kind == "category" else None
            keys.append(key)
            names.append(SparseName(field, text))
        if self._names.add_sparse(keys, names):
            self._note("full", "it had no room for more features, so the least useful gave way")

    def _check(self) -> None:
        """Heal what the latest rows show to be harm, and drop what has gone quiet."""
        learner, names = self._learner, self._names
        self._driver.check()
        if (flags := learned_flags(learner, self._header.names)) != self.flags:
            self._header.flags = flags
        if self._heals:
            self._header.profile.update(learner, self._header.names.inputs)
        if learner.boosts:
            boosting.check(learner, names.category_sizes)
        if not self.settings.textbook:
            sparsity.review(names)
        self._drop_quiet_features()
        if len(self.outputs) > 1:
            self._drop_quiet_outputs(crowded=False)
            self._follow_the_bulk()
        if len(self._header.names.targets) > 1 or self._learner.columns.outputs["hidden"].any():
            upkeep.hide_stray_targets(self._learner)
        if self._heals and not self.settings.textbook and learner is self._learner:
            rows = healing.rows_for_challenger(
                learner.disturbances, learner.columns, learner.window, learner.loss
            )
            events.note_burst(self._header, learner)
            if rows and healing.is_varied(learner.window, rows // 2):
                self._challenge(rows)

    def _challenge(self, rows: int) -> None:
        """They are compared on the later half of the rows, which both predicted before learning."""
        learner, header = self._learner, self._header
        batch = upkeep.window_rows(learner, header.names, rows)
        other, tested = self._learned_afresh(self.task, batch), len(batch) // 2
        known, theirs = np.flatnonzero(batch.targets.counts())[-tested:], other._learner
        same_targets = other._header.names.targets == header.names.targets
        if not (same_targets or learner.loss.classifies) or len(known) > theirs.window.limit:
            return
        own_losses = healing.row_losses(learner.window, learner.loss, len(batch))[known]
        losses = healing.row_losses(theirs.window, theirs.loss, len(known))
        if healing.challenger_wins(
            own_losses,
            losses,
            batch.weights[known],
            theirs.levels.autocorrelation,
            rows < MOST_WINDOW_ROWS,
        ):
            keeps_sums = same_targets and theirs.metrics.is_of_scale(learner.metrics)
            self._give_way_to(other, keeps_sums)
            also = "" if keeps_sums else ". So did its metrics, which were far out of scale"
            why = "since earlier ones had made it worse"
            self._note("restart", f"it started again from the latest {len(batch):,}, {why}{also}")

    def _learned_afresh(self, task: Task | None, batch: Batch) -> "StreamModel":
        other = StreamModel(self.name, replace(self.settings, boost=False), task)
        other._heals = False
        other.learn(batch)
        return other

    def _give_way_to(self, other: "StreamModel", keeps_sums: bool) -> None:
        other._learner.metrics.take_over(self._learner.metrics, keeps_sums)
        other._learner.disturbances.checked_at = other._learner.window.end
        self._header.task, self._header.names = other.task, other._header.names
        earlier = self._learner
        self._open(self._header, other._learner)
        if earlier.boosts:
            self._learner.booster.metrics.take_over(earlier.booster.metrics, keeps_sums)

    def _drop_quiet_features(self) -> None:
        dropped = []
        if len(quiet := upkeep.quiet_inputs(self._learner)):
            dropped += self._names.drop_inputs(quiet)
        if self._learner.sparse.count and len(quiet := upkeep.quiet_sparse(self._learner)):
            dropped += self._names.drop_sparse(quiet)
        if dropped:
            self._note("features", f"it dropped features that had gone quiet: {listed(dropped)}")

    def _drop_quiet_outputs(self, crowded: bool) -> None:
        if (quiet := upkeep.quiet_outputs(self._learner, crowded)).any() and not quiet.all():
            what = "classes" if self.task == "classification" else "targets"
            self._note(
                what,
                f"it dropped {what} that had gone quiet: {listed(self._names.drop_outputs(quiet))}",
            )

    def _follow_the_bulk(self) -> bool:
        header = self._header
        if header.has_fixed_task or not self.outputs:
            return False
        if task := upkeep.better_task(self._learner, header.names, header.refused_classes):
            self._change_task(task, "as most of its targets are")
        return bool(task)

    def _change_task(self, task: Task, why: str) -> None:
        """Start afresh, from those of the window's rows that suit both tasks."""
        batch = upkeep.window_rows(
            self._learner, self._header.names, MOST_WINDOW_ROWS, numbers_only=True
        )
        self._give_way_to(self._learned_afresh(task, batch), keeps_sums=False)
        self._header.refused_classes = 0
        self._note("task", f"it started again as a {task}, {why}")

    def _note(self, kind: str, event: str) -> None:
        """The latest event of each kind stays in the snapshot's warnings."""
        self._header.events[kind] = f"After {self.records:,} records {event}."
        if kind in events.RESTARTS:
            events.note(self._header, "restart", self.records, f"{event[0].upper()}{event[1:]}.")

    def _note_ignored(self, names: list[str]) -> None:
        self._note("ignored", f"it dropped {listed(names)}, which the options now leave out")

    def _note_swaps(self) -> None:
        header, swaps = self._header, self._driver.swaps
        header.drifts += [describe_swap(*swap, header.names) for swap in swaps]
        del header.drifts[:-MOST_DRIFTS], swaps[:]
