"""A row's prediction: its leaf's score, effects, sparse features and recent level, calibrated."""

import numpy as np

from stream_app.jit.component import Array, Changed, Record
from stream_app.jit.kernels import inlined, step
from stream_app.learner.calibration import classes, regression
from stream_app.learner.components import Learner
from stream_app.learner.effects import add_effects
from stream_app.learner.features.columns import clip
from stream_app.learner.features.encoding import Row
from stream_app.learner.least_squares import square
from stream_app.learner.levels import note_signals
from stream_app.learner.predictions import LIVE
from stream_app.learner.sparse import weighted_sum
from stream_app.learner.tree.routing import leaf_score


@inlined
def predict(prediction: Changed[Array], learner: Learner, leaf: int, row: Row) -> None:
    columns, categories = learner.columns, row.categories[: row.category_count]
    for index in range(len(prediction)):
        output, entry, level = (
            columns.outputs[index],
            prediction[index],
            learner.levels.outputs[index],
        )
        score = leaf_score(learner.tree, columns, leaf, index, row.inputs)
        score += weighted_sum(learner.sparse, learner.sparse.slopes, row, index)
        entry.output, entry.scale = output.id, learner.tree.leaf_outputs[leaf, index].scale
        entry.base = (
            add_effects(learner.effects, score, categories, index) if output.seen else np.nan
        )
        note_signals(entry, level)
        score = entry.base + level.level
        if output.hidden or not output.seen:
            entry.value = entry.low = entry.high = np.nan
        elif learner.loss.classifies:
            entry.value = classes.log_probability(learner.class_calibration, index, LIVE, score)
            entry.low = entry.high = np.nan
        else:
            set_answer(entry, learner, learner.calibration, index, score, row)
    for target in range(len(learner.metrics.block) * learner.loss.classifies):
        classes.softmax(prediction, columns.outputs, target)


@inlined
def set_answer(
    entry: Changed[Record],
    learner: Learner,
    calibration: regression.Calibration,
    index: int,
    score: float,
    row: Row,
) -> None:
    """A regression's value and interval."""
    output = learner.columns.outputs[index]
    value, below, above = regression.calibrate(calibration, index, LIVE, score, output)
    below, above = below * entry.scale, above * entry.scale
    if row.present < learner.columns.input_count:
        below, above = widen(below, above, learner.missing_margins[:, index], row.inputs)
    entry.value = value
    entry.low, entry.high = clip(value - below, output), clip(value + above, output)


@step
def widen(below: float, above: float, margins: Array, inputs: Array) -> tuple[float, float]:
    """An interval's reach for a row that lacks some inputs."""
    added = 0.0
    for input in range(len(inputs)):
        added += square(margins[input]) if np.isnan(inputs[input]) else 0.0
    return np.sqrt(square(below) + added), np.sqrt(square(above) + added)
