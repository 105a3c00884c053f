"""The stream model: one named tree that learns batches and gives answers and snapshots."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_app.learner.grower import NO_BOOK, Book, Grower, seedling, warm_up
from stream_app.learner.layout import Array
from stream_app.learner.settings import LearnerSettings
from stream_app.learner.stream import Stop
from stream_app.models import storage
from stream_app.models.answers import Answers, blank_tickets
from stream_app.models.description import MOST_DRIFTS, describe, describe_swap
from stream_app.models.hashing import examples_of
from stream_app.models.one_row import OneRow
from stream_app.models.vocabulary import Names, Vocabulary
from stream_app.records.batch import Batch
from stream_app.records.limits import RecordError
from stream_app.records.rows import Refusal
from stream_app.records.task import task_for
from stream_app.snapshots.format import Class, Task
from stream_app.snapshots.snapshot import Snapshot

NAME_BYTES = 100
"""What Python spends on a name besides its text."""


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
        self._open(header, Grower(seedling(settings), settings.memory_budget))

    def _open(self, header: storage.Header, grower: Grower) -> None:
        self._header, self._grower = header, grower
        self._vocabulary = Vocabulary(grower, header.names)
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
        return self._vocabulary.outputs

    @property
    def records(self) -> int:
        return int(self._grower.state["records"])

    @property
    def version(self) -> int:
        return self._header.first_version + self.records

    @property
    def memory(self) -> int:
        """Logical bytes, as the budget counts them."""
        return self._grower.memory + self._vocabulary.memory

    @property
    def allocated(self) -> int:
        """The bytes that it really takes."""
        names = self._header.names
        objects = NAME_BYTES * (len(names.inputs) + len(names.categories))
        return self._grower.allocated + self._vocabulary.memory + objects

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
        examples, grower, before = examples_of(batch), self._grower, self.records
        refused, row, book = [], start, NO_BOOK
        if report or tickets is not None:
            book = self._book(stop - start, tickets, places)
        while True:
            reason, row, new = grower.advance(examples, row, stop, book, True)
            self._take_note(batch.features.categories)
            if reason == Stop.DONE:
                break
            try:
                self._name(batch, row, reason, new)
            except RecordError as error:
                refused.append(Refusal(row, error.cause, str(error)))
                row += 1
            if book is not NO_BOOK and book.tickets.shape[1] < len(self.outputs):
                book = self._book(stop - start, *book)
        if places is None and self.records - before + len(refused) < stop - start:
            bare = np.flatnonzero(batch.targets.slice(start, stop).counts() == 0) + start
            refused += [Refusal(r, "no_target", "The record has no target.") for r in bare.tolist()]
            refused.sort()
        return Learned(refused, Answers(book.tickets, self.outputs) if report else None)

    def answer(self, batch: Batch, start: int = 0, stop: int | None = None) -> Answers:
        """Changes nothing."""
        stop = len(batch) if stop is None else stop
        book = self._book(stop - start, None, None)
        self._grower.advance(examples_of(batch), start, stop, book, False)
        return Answers(book.tickets, self.outputs)

    def learn_known(self, row: OneRow) -> bool:
        """Learn one row, the quick way. Does nothing, and says so, if it needs a new name."""
        reason = self._grower.advance(row.examples, 0, 1, NO_BOOK, True)[0]
        self._take_note(row.labels)
        return not reason

    def ticket(self, row: OneRow) -> Array:
        """One row's ticket, good until this thread's next call to any model."""
        self._grower.advance(row.examples, 0, 1, NO_BOOK, False)
        return self._grower.sheet.arrays.ticket

    def snapshot(self) -> Snapshot:
        return Snapshot(describe(self._header, self._grower))

    def save(self) -> dict[str, bytes]:
        return storage.save(self._header, self._grower)

    @classmethod
    def load(cls, parts: Mapping[str, bytes]) -> "StreamModel":
        model = cls.__new__(cls)
        model._open(*storage.load(parts))
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamModel.load, (self.save(),)  # a copy must not share the kernels' pointers

    def _book(self, rows: int, given: Array | None, places: Array | None) -> Book:
        tickets = blank_tickets(rows if given is None else len(given), len(self.outputs), given)
        return Book(tickets, np.arange(rows) if places is None else places)

    def _name(self, batch: Batch, row: int, reason: int, new: Array) -> None:
        if reason == Stop.NEW_INPUT:
            self._vocabulary.add_inputs(batch.features, new)
            return
        targets = batch.targets.row(row)
        self._header.task = task_for(targets, self.task)
        if self._grower.state["classifies"] != (self.task == "classification"):
            self._grower.state["classifies"] = True  # classes have other keys: read the row again
        else:
            self._vocabulary.add_outputs(batch.targets, targets, new)

    def _take_note(self, labels: list[str]) -> None:
        """Put into words what the tree did with the rows that have these labels."""
        if labels:
            self._vocabulary.note_categories(labels)
        if swaps := self._grower.swaps:
            self._header.drifts += [describe_swap(swap, self._header.names) for swap in swaps]
            del self._header.drifts[:-MOST_DRIFTS], swaps[:]


def compile_kernels(on_compile: Callable[[], object] | None = None) -> None:
    """Load the learner's machine code, or build it, so that no record has to wait for that."""
    warm_up(on_compile)
