"""The stream model: one named tree that learns batches and gives answers and snapshots."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner.components import Learner, empty_learner
from stream_app.learner.driver import NO_LOG, Driver, PredictionLog
from stream_app.learner.driver import compile_kernels as compile_kernels
from stream_app.learner.loop import Stop
from stream_app.learner.reshaping import start_classifying
from stream_app.learner.settings import LearnerSettings
from stream_app.models import storage
from stream_app.models.answers import Answers, blank_tickets
from stream_app.models.description import MOST_DRIFTS, describe, describe_swap
from stream_app.models.hashing import examples_of
from stream_app.models.names import NameKeeper, Names
from stream_app.models.one_row import OneRow
from stream_app.records.batch import Batch
from stream_app.records.limits import RecordError
from stream_app.records.rows import Refusal
from stream_app.records.task import task_for
from stream_app.snapshots.format import Class, Task
from stream_app.snapshots.snapshot import Snapshot


class Learned(NamedTuple):
    refused: list[Refusal]
    answers: Answers | None


class StreamModel:
    """What it becomes depends on the order of its rows alone, never on how they are batched."""

    def __init__(
        self,
        name: str,
        settings: LearnerSettings,
        task: Task | None = None,
        first_version: int = 0,
    ) -> None:
        header = storage.Header(name, settings, task, first_version, Names(), [])
        self._open(header, empty_learner(settings))

    def _open(self, header: storage.Header, learner: Learner) -> None:
        self._header, self._learner, self._driver = header, learner, Driver(learner)
        self._names = NameKeeper(learner, header.names, header.settings.memory_budget)
        self.name, self.settings = header.name, header.settings

    @property
    def task(self) -> Task | None:
        return self._header.task

    @property
    def targets(self) -> list[str]:
        return list(self._header.names.targets)

    @property
    def features(self) -> list[str]:
        return [field.name for field in self._header.names.inputs]

    @property
    def outputs(self) -> list[tuple[str, Class | None]]:
        """Each output's target and class."""
        return self._names.outputs

    @property
    def records(self) -> int:
        return self._learner.metrics.records

    @property
    def version(self) -> int:
        return self._header.first_version + self.records

    @property
    def allocated(self) -> int:
        """In bytes, with the spare room in its arrays."""
        return self._learner.nbytes + self._names.memory

    def learn(
        self,
        batch: Batch,
        start: int = 0,
        stop: int | None = None,
        *,
        tickets: Array | None = None,
        places: Array | None = None,
        report: bool = False,
    ) -> Learned:
        """Learn rows in order. Each is scored by its ticket, or else by an answer made just before.

        With `report`, the tickets are returned as answers. `places` gives each row's ticket, so
        that a row without a target can be the question of a later one.
        """
        stop = len(batch) if stop is None else stop
        examples, before = examples_of(batch), self.records
        refused, row, log = [], start, NO_LOG
        if report or tickets is not None:
            log = self._log(stop - start, tickets, places)
        while True:
            reason, row = self._driver.advance(examples, row, stop, log, True)
            self._take_note(batch.features.categories)
            if reason == Stop.DONE:
                break
            try:
                self._name(batch, row, reason)
            except RecordError as error:
                refused.append(Refusal(row, error.cause, str(error)))
                row += 1
            if log is not NO_LOG and log.records.shape[1] < len(self.outputs):
                log = self._log(stop - start, *log)
        if places is None and self.records - before + len(refused) < stop - start:
            bare = np.flatnonzero(batch.targets.slice(start, stop).counts() == 0) + start
            refused += [Refusal(r, "no_target", "The record has no target.") for r in bare.tolist()]
            refused.sort()
        return Learned(refused, Answers(log.records, self.outputs) if report else None)

    def answer(self, batch: Batch, start: int = 0, stop: int | None = None) -> Answers:
        """Changes nothing."""
        stop = len(batch) if stop is None else stop
        log = self._log(stop - start, None, None)
        self._driver.advance(examples_of(batch), start, stop, log, False)
        return Answers(log.records, self.outputs)

    def learn_known(self, row: OneRow) -> bool:
        """Learn one row, the quick way. Does nothing, and says so, if it needs a new name."""
        reason = self._driver.advance(row.examples, 0, 1, NO_LOG, True)[0]
        self._take_note(row.categories)
        return not reason

    def predict_row(self, row: OneRow) -> Array:
        """One row's prediction record, good until this thread's next call to any model."""
        self._driver.advance(row.examples, 0, 1, NO_LOG, False)
        return self._driver.workspace.prediction

    def snapshot(self) -> Snapshot:
        return Snapshot(describe(self._header, self._learner))

    def save(self) -> dict[str, bytes]:
        return storage.save(self._header, self._learner)

    @classmethod
    def load(cls, parts: Mapping[str, bytes]) -> "StreamModel":
        model = cls.__new__(cls)
        model._open(*storage.load(parts))
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamModel.load, (self.save(),)  # a copy must not share the kernels' pointers

    def _log(self, rows: int, given: Array | None, places: Array | None) -> PredictionLog:
        tickets = blank_tickets(rows if given is None else len(given), len(self.outputs), given)
        return PredictionLog(tickets, np.arange(rows) if places is None else places)

    def _name(self, batch: Batch, row: int, reason: int) -> None:
        encoded = self._driver.workspace.row
        new = encoded.unknown[: encoded.unknown_count]
        if reason == Stop.NEW_INPUT:
            self._names.add_inputs(batch.features, new)
            return
        targets = batch.targets.row(row)
        self._header.task = task_for(targets, self.task)
        if self._learner.loss.classifies != (self.task == "classification"):
            start_classifying(self._learner)  # classes have other keys: read the row again
        else:
            self._names.add_outputs(batch.targets, targets, new)

    def _take_note(self, texts: list[str]) -> None:
        """Put into words what the tree did with the rows that have these texts."""
        if texts:
            self._names.note_categories(texts)
        if swaps := self._driver.swaps:
            self._header.drifts += [describe_swap(*swap, self._header.names) for swap in swaps]
            del self._header.drifts[:-MOST_DRIFTS], swaps[:]
