"""Predictions as they are written to their topic."""

from collections.abc import Iterable
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.job.outputs import Outputs
from stream_app.job.sourced_rows import SourcedRows
from stream_app.models.answers import Answers
from stream_app.records.batch import pick


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    """With several targets, the prediction, interval and probabilities are objects by target."""

    model: str
    version: int
    topic: str
    partition: int
    offset: int
    prediction: Any
    interval: Any = None
    probabilities: Any = None
    id: str | int | None = None
    element: int = 0


def send_answers(
    outputs: Outputs,
    model: str,
    sourced: SourcedRows,
    start: int,
    asked: NDArray[np.intp],
    answers: Answers,
    versions: NDArray[np.int64],
) -> None:
    """`answers` and `versions` are for the rows from `start`; `asked` picks from them."""
    rows = start + asked
    sources, ids = sourced.sources[rows].tolist(), sourced.rows.ids
    predictions = map(
        Prediction,
        repeat(model),
        versions[asked].tolist(),
        map(itemgetter(0), sources),
        map(itemgetter(2), sources),
        sourced.rows.positions[rows].tolist(),
        _by_row(answers.predictions, asked),
        _by_row(answers.intervals, asked),
        _by_row({target: _named(each) for target, each in answers.probabilities.items()}, asked),
        pick(ids, rows) if ids else repeat(None),
        sourced.rows.elements[rows].tolist(),
    )
    values = map(msgspec.json.Encoder().encode, predictions)
    messages, done = list(zip(sourced.keys[rows].tolist(), values, repeat(()))), 0
    for source, run in groupby(sources):
        count = len(list(run))
        outputs.answer(source, messages[done : done + count])
        done += count


def _by_row(columns: dict[str, list[Any]], rows: NDArray[np.intp]) -> Iterable[Any]:
    if not columns:
        return repeat(None)
    if len(columns) == 1:
        (column,) = columns.values()
        return pick(column, rows)
    return [{target: column[row] for target, column in columns.items()} for row in rows.tolist()]


def _named(rows: list[dict[Any, float]]) -> list[Any]:
    """JSON's keys are text, so a class that is not is written as JSON writes it: 3, true."""
    labels = set().union(*rows)
    if all(isinstance(label, str) for label in labels):
        return [row or None for row in rows]
    names = {c: c if isinstance(c, str) else msgspec.json.encode(c).decode() for c in labels}
    return [{names[label]: share for label, share in row.items()} or None for row in rows]
