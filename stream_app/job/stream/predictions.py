"""Predictions as they are written to their topic."""

from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.job.outputs import Outputs
from stream_app.models.answers import Answers
from stream_app.records.batch import pick
from stream_app.records.blocks import Block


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
    answers: Answers,
    block: Block,
    rows: NDArray[np.intp],
    places: NDArray[np.intp],
    versions: NDArray[np.int64],
) -> None:
    """For each of these rows of the block, `places` has its answer and `versions` the model's."""
    order = np.argsort(block.source_codes[rows], kind="stable")
    codes = block.source_codes[rows[order]]
    ids, keys = block.rows.ids, block.keys
    probabilities = {target: _named(each) for target, each in answers.probabilities.items()}
    for run in np.split(order, np.flatnonzero(np.diff(codes)) + 1):
        own, said = rows[run], places[run]
        source = block.sources[block.source_codes[own[0]]]
        predictions = map(
            Prediction,
            repeat(model),
            versions[run].tolist(),
            repeat(source.topic),
            repeat(source.partition),
            block.offsets[own].tolist(),
            answers.shaped(answers.predictions, said),
            answers.shaped(answers.intervals, said),
            answers.shaped(probabilities, said),
            pick(ids, own) if ids else repeat(None),
            block.elements[own].tolist(),
        )
        values = map(msgspec.json.Encoder().encode, predictions)
        own_keys = pick(keys, own) if keys else repeat(None)
        outputs.answer(source, list(zip(own_keys, values, repeat(()))))


def _named(rows: list[dict[Any, float]]) -> list[Any]:
    """JSON's keys are text, so a class that is not is written as JSON writes it: 3, true."""
    labels = set().union(*rows)
    if all(isinstance(label, str) for label in labels):
        return [row or None for row in rows]
    names = {c: c if isinstance(c, str) else msgspec.json.encode(c).decode() for c in labels}
    return [{names[label]: share for label, share in row.items()} or None for row in rows]
