"""Feeds a file's rows to their models as the job would, with labels at once or late."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_app.learner.settings import LearnerSettings
from stream_app.models.answers import ROWS_AT_ONCE, widened
from stream_app.models.stream import StreamModel, compile_kernels
from stream_app.records.rows import Refusal, Rows
from stream_app.snapshots.format import Task


@dataclass
class Step:
    """Some rows, and what came of learning them."""

    rows: Rows
    refused: list[Refusal] = field(default_factory=list)
    predictions: dict[str, np.ndarray] = field(default_factory=dict)

    def note(self, places: Any, predictions: dict[str, list[Any]]) -> None:
        for target, values in predictions.items():
            if target not in self.predictions:
                self.predictions[target] = np.empty(len(self.rows), object)
            self.predictions[target][places] = np.array(values, object)

    def learned_predictions(self, target: str) -> list[Any]:
        values = self.predictions.get(target, np.empty(len(self.rows), object))
        return np.delete(values, [refusal.position for refusal in self.refused]).tolist()


@dataclass
class Replay:
    settings: LearnerSettings
    task: Task | None
    only_model: str | None
    """Takes every row, whatever model the row names."""
    delay: int
    report: bool
    """Whether steps carry predictions."""
    models: dict[str, StreamModel] = field(default_factory=dict)
    _tickets: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    """What was answered to the rows that wait for their labels."""

    def run(self, file: Iterable[Rows], on_compile: Callable[[], None]) -> Iterator[Step]:
        waiting = Rows.concatenate([])
        for number, rows in enumerate(self._in_pieces(file)):
            if number == 0:  # after the file has opened, so that a typo need not wait for it
                compile_kernels(on_compile)
            if self.only_model:
                rows = replace(rows, models=[self.only_model], model_codes=0 * rows.model_codes)
            if not self.delay:
                yield self._learn_at_once(rows)
                continue
            rows = Rows.concatenate([waiting, rows])
            due = max(len(rows) - self.delay, 0)
            yield self._learn_late(rows, due)
            waiting = rows.take(np.arange(due, len(rows)))
        if len(waiting):
            yield self._learn_late(waiting, len(waiting))

    def _in_pieces(self, file: Iterable[Rows]) -> Iterator[Rows]:
        for rows in file:
            size = max(ROWS_AT_ONCE, self.delay) if self.report or self.delay else len(rows)
            yield from (rows.take(np.arange(*span)) for span in rows.batch.spans(size))

    def _model(self, name: str) -> StreamModel:
        if name not in self.models:
            self.models[name] = StreamModel(name, self.settings, self.task)
        return self.models[name]

    def _learn_at_once(self, rows: Rows) -> Step:
        step, order = Step(rows), np.argsort(rows.model_codes, kind="stable")
        grouped = rows.take(order)
        for name, start, stop in grouped.spans():
            learned = self._model(name).learn(grouped.batch, start, stop, report=self.report)
            step.refused += [
                each._replace(position=int(order[each.position])) for each in learned.refused
            ]
            if learned.answers is not None:
                step.note(order[start:stop], learned.answers.predictions)
        return step

    def _learn_late(self, rows: Rows, due: int) -> Step:
        """Answers the rows that are new, and learns the first `due`, each when its time comes."""
        step, asked = Step(rows.take(np.arange(due))), len(self._tickets)
        tickets = np.full((len(rows), self._tickets.shape[1]), np.nan)
        tickets[:asked] = self._tickets
        # A new row is a question, and a due row comes again with its label.
        events = np.concatenate([np.arange(asked, len(rows)), np.arange(due)])
        is_label = np.arange(len(events)) >= len(rows) - asked
        order = np.lexsort((is_label, events + is_label * self.delay, rows.model_codes[events]))
        events, is_label = events[order], is_label[order]
        arrivals = rows.take(events)
        batch = replace(arrivals.batch, targets=rows.batch.targets.take_or_empty(events, is_label))
        for name, start, stop in arrivals.spans():
            own, places = np.unique(events[start:stop], return_inverse=True)
            refused, answers = self._model(name).learn(
                batch, start, stop, tickets=tickets[own], places=places, report=True
            )
            assert answers is not None
            step.refused += [each._replace(position=int(events[each.position])) for each in refused]
            tickets = widened(tickets, answers.tickets.shape[1])
            tickets[own] = widened(answers.tickets, tickets.shape[1])
            if self.report:
                learned = np.searchsorted(own, due)
                said = {target: each[:learned] for target, each in answers.predictions.items()}
                step.note(own[:learned], said)
        self._tickets = tickets[due:]
        return step
