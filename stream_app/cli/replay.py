"""Feeds a file's rows to their models as the job would, with labels at once or late."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_app.models.answers import Answers
from stream_app.models.stream import Refusal, StreamModel, compile_kernels
from stream_app.records.rows import Rows
from stream_app.snapshots.format import Task
from stream_app.trees.settings import LearnerSettings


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
        return np.delete(values, [refusal.row for refusal in self.refused]).tolist()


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

    def run(self, file: Iterable[Rows], on_compile: Callable[[], None]) -> Iterator[Step]:
        waiting = Rows.concatenate([])
        answers: deque[Answers] = deque()
        for number, rows in enumerate(file):
            if number == 0:  # after the file has opened, so that a typo need not wait for it
                compile_kernels(on_compile)
            if self.only_model:
                rows = replace(rows, models=[self.only_model], model_codes=0 * rows.model_codes)
            if not self.delay:
                yield self._learn_at_once(rows)
                continue
            rows = Rows.concatenate([waiting, rows])
            due = max(len(rows) - self.delay, 0)
            yield self._learn_late(rows, due, answers)
            waiting = rows.take(np.arange(due, len(rows)))
        if len(waiting):
            yield self._learn_late(waiting, len(waiting), answers)

    def _model(self, name: str) -> StreamModel:
        if name not in self.models:
            self.models[name] = StreamModel(name, self.settings, self.task)
        return self.models[name]

    def _learn_at_once(self, rows: Rows) -> Step:
        step, order = Step(rows), np.argsort(rows.model_codes, kind="stable")
        grouped = rows.take(order)
        for name, start, stop in grouped.spans():
            learned = self._model(name).learn(grouped.batch, start, stop, report=self.report)
            step.refused += [each._replace(row=int(order[each.row])) for each in learned.refused]
            if learned.answers:
                step.note(order[start:stop], learned.answers.predictions)
        return step

    def _learn_late(self, rows: Rows, due: int, answers: deque[Answers]) -> Step:
        """Learns the first `due` rows. `answers` holds those given for rows not yet learned."""
        step = Step(rows.take(np.arange(due)))
        models = [self._model(rows.models[code]) for code in rows.model_codes.tolist()]
        asked = len(answers)
        for row in range(due):
            while asked < min(row + self.delay + 1, len(rows)):
                answers.append(models[asked].answer(rows.batch, asked, asked + 1))
                asked += 1
            answer = answers.popleft()
            learned = models[row].learn(rows.batch, row, row + 1, tickets=answer.tickets)
            step.refused += learned.refused
            if self.report:
                unanswered: dict[str, list[Any]] = {name: [None] for name in models[row].targets}
                step.note([row], unanswered | answer.predictions)
        return step
