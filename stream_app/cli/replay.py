"""Feeds a file's rows to their models as the job would, with labels at once or late."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.cli.details import detail_values
from stream_app.job.labels.pairing import Pairing
from stream_app.job.labels.policy import LabelPolicy
from stream_app.learner.settings import LearnerSettings
from stream_app.models.answers import ROWS_AT_ONCE, Answers
from stream_app.models.stream import StreamModel, compile_kernels
from stream_app.records.batch import Batch, pick
from stream_app.records.blocks import NO_TIME, Block, Source
from stream_app.records.rows import Refusal, Rows
from stream_app.snapshots.columns import Column, detail_columns
from stream_app.snapshots.format import Task

NO_LIMIT = LabelPolicy(wait=2**62)
NO_ROWS = Rows.concatenate([])
_FILE = Source("file", "", 0)


@dataclass
class Outcome:
    """Some rows, and what came of learning them."""

    rows: Rows
    refused: list[Refusal] = field(default_factory=list)
    predictions: dict[Column, np.ndarray] = field(default_factory=dict)

    def note(self, places: Any, predictions: dict[Column, Any]) -> None:
        for column, values in predictions.items():
            if column not in self.predictions:
                self.predictions[column] = np.empty(len(self.rows), object)
            self.predictions[column][places] = np.array(values, object)

    def kept_predictions(self, column: Column) -> list[Any]:
        values = self.predictions.get(column, np.empty(len(self.rows), object))
        return np.delete(values, [refusal.position for refusal in self.refused]).tolist()

    def part(self, start: int, stop: int) -> "Outcome":
        refused = [_at(r, r.position - start) for r in self.refused if start <= r.position < stop]
        predictions = {column: each[start:stop] for column, each in self.predictions.items()}
        return Outcome(self.rows.take(np.arange(start, stop)), refused, predictions)


def halves(rows: Rows, which: NDArray[np.intp], is_label: NDArray[np.bool_], first: int) -> Block:
    """These rows as questions or labels. Offsets and ids are row numbers, counted from `first`."""
    batch, numbers = rows.batch, first + which
    features = batch.features.take_or_empty(which, ~is_label)
    split = Batch(features, batch.targets.take_or_empty(which, is_label), batch.weights[which])
    models = rows.models, rows.model_codes[which]
    return Block.of(Rows(split, *models, numbers, rows.elements[which], numbers.tolist()), _FILE)


@dataclass
class Replay:
    settings: LearnerSettings
    task: Task | None
    only_model: str | None
    """Takes every row, whatever model the row names."""
    labels: LabelPolicy
    report: bool
    """Whether outcomes carry predictions."""
    details: bool
    """Whether those come with probabilities or intervals."""
    on_compile: Callable[[], None]
    models: dict[str, StreamModel] = field(default_factory=dict)
    pairings: dict[str, Pairing] = field(default_factory=dict)

    def at_once(self, file: Iterable[Rows]) -> Iterator[Outcome]:
        for rows in self._in_pieces(file, ROWS_AT_ONCE if self.report else None):
            outcome, order = Outcome(rows), np.argsort(rows.model_codes, kind="stable")
            grouped = rows.take(order)
            for name, start, stop in grouped.spans():
                learned = self._model(name).learn(grouped.batch, start, stop, report=self.report)
                outcome.refused += [_at(each, order[each.position]) for each in learned.refused]
                if learned.answers is not None:
                    outcome.note(order[start:stop], self._columns(learned.answers))
            yield outcome

    def delayed(
        self,
        file: Iterable[Rows],
        delay: int,
        earlier: Rows = NO_ROWS,
        at_end: Callable[[Block], None] | None = None,
    ) -> Iterator[Outcome]:
        """Each row's label comes `delay` rows after its question.

        `at_end` is shown the labels that are not yet due when the file ends, before they are
        learned. A run that goes on from that point gives their rows as `earlier`.
        """
        waiting, first = Outcome(earlier), int(earlier.positions[0]) if len(earlier) else 0
        start = first + len(earlier)  # the rows before it have had their outcome
        for rows in self._in_pieces(file, max(4 * ROWS_AT_ONCE, delay)):
            asked, outcome = len(waiting.rows), Outcome(Rows.concatenate([waiting.rows, rows]))
            outcome.note(slice(asked), waiting.predictions)
            size, due = len(outcome.rows), max(len(outcome.rows) - delay, 0)
            which = np.concatenate([np.arange(asked, size), np.arange(due)])
            is_label = np.arange(len(which)) >= size - asked
            order = np.argsort(which + is_label * delay, kind="stable")
            self.pair(halves(outcome.rows, which[order], is_label[order], first), outcome, first)
            yield outcome.part(min(max(start - first, 0), due), due)
            waiting, first = outcome.part(due, size), first + due
        if size := len(waiting.rows):
            labels = halves(waiting.rows, np.arange(size), np.ones(size, bool), first)
            if at_end:
                at_end(labels)
            self.pair(labels, waiting, first)
            yield waiting.part(max(start - first, 0), size)

    def pair(self, block: Block, outcome: Outcome, first: int = 0, now: int = NO_TIME) -> None:
        """Answers and learns some `halves` of the rows of `outcome`, as a worker would."""
        block = block.take(np.argsort(block.rows.model_codes, kind="stable"))
        spans = {name: range(start, stop) for name, start, stop in block.rows.spans()}
        for name in spans.keys() - self.pairings.keys():
            self.pairings[name] = Pairing(name, self.labels)
        for name, pairing in self.pairings.items():
            if name not in spans and (pairing.due is None or pairing.due > now):
                continue
            for step in filter(len, pairing.steps(block, spans.get(name, range(0)), now)):
                refused, answers = step.learn(self._model(name))
                if refused:
                    rows = (
                        step.origins([each.position for each in refused]).offsets - first
                    ).tolist()
                    outcome.refused += map(_at, refused, rows)
                if self.report and answers is not None:
                    said = {
                        t: pick(each, step.answer_places)
                        for t, each in self._columns(answers).items()
                    }
                    outcome.note(block.offsets[step.asked] - first, said)

    def named(self, rows: Rows) -> Rows:
        return rows.for_model(self.only_model) if self.only_model else rows

    def _columns(self, answers: Answers) -> dict[Column, list[Any]]:
        columns = {Column.of(target): each for target, each in answers.predictions.items()}
        for target, each in answers.by_target.items() if self.details else ():
            columns |= zip(detail_columns(target, each.classes), detail_values(each), strict=False)
        return columns

    def _in_pieces(self, file: Iterable[Rows], size: int | None) -> Iterator[Rows]:
        for rows in map(self.named, file):
            yield from (rows.take(np.arange(*span)) for span in rows.batch.spans(size or len(rows)))

    def _model(self, name: str) -> StreamModel:
        if not self.models:  # only now, so that a typo need not wait for it
            compile_kernels(self.on_compile)
        if name not in self.models:
            self.models[name] = StreamModel(name, self.settings, self.task)
        return self.models[name]


def _at(refusal: Refusal, position: int) -> Refusal:
    return refusal._replace(position=int(position))
