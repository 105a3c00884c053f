"""What the compiled loop does for the boosted model at each row, after the stream tree."""

import numpy as np

from stream_app.jit.component import Array, Changed
from stream_app.jit.kernels import inlined, step
from stream_app.learner import losses
from stream_app.learner.boosting import category_levels, mixing
from stream_app.learner.boosting.bins import RINGS, bin_row
from stream_app.learner.boosting.rings import (
    FITTED,
    NUDGE,
    STALE_NUDGE,
    Rows,
    nudge_leaves,
    score_row,
)
from stream_app.learner.calibration import classes, regression
from stream_app.learner.components import Learner, Workspace
from stream_app.learner.features.columns import clip
from stream_app.learner.features.encoding import Row
from stream_app.learner.features.window import slot_of
from stream_app.learner.metrics import LEAST_PROBABILITY, update_metrics
from stream_app.learner.predicting import set_answer
from stream_app.learner.predictions import LASTING, LIVE, unit_of

NUDGE_RATE = 0.5


@step
def predict(learner: Learner, work: Changed[Workspace]) -> None:
    """`work.boosted` gets the answer, from the row and the stream tree's `work.prediction`."""
    booster, outputs, row = learner.booster, learner.columns.outputs, work.row
    rings, classifies = booster.rings, learner.loss.classifies
    for ring in range(RINGS):
        bin_row(work.bins[ring], rings.bins, ring, learner.columns, row.inputs)
        score_row(work.ring_scores[ring], rings, ring, work.bins[ring], work.places[ring])
    _tree_scores(work.boosted, learner, work.prediction)
    for index in range(len(outputs)):
        entry, own = work.boosted[index], work.prediction[index]
        entry.output, entry.scale, entry.low, entry.high = -own.output, own.scale, np.nan, np.nan
        score = nudge = 0.0
        for ring in range(RINGS):
            sums = work.ring_scores[ring, index]
            score += (rings.intercepts[ring, index] + sums[FITTED]) / RINGS
            nudge += sums[STALE_NUDGE] / RINGS
        live = _score(own.value, classifies)
        level = category_levels.read_level(
            booster.levels, index, row.categories[: row.category_count], learner.window.end
        )
        signals = score - entry.base, nudge, live - entry.base, level
        inverse = 1 / unit_of(entry, classifies)
        for signal in range(len(signals)):
            entry.signals[signal] = min(max(signals[signal] * inverse, -1e30), 1e30)
    mixing.mix_scores(work.boosted, work.boosted, booster.mix, LIVE, outputs, classifies)
    for index in range(len(outputs) * (not classifies)):
        entry = work.boosted[index]
        if not np.isnan(entry.value):
            set_answer(entry, learner, booster.calibration, index, entry.value, row)


@inlined
def _score(answer: float, classifies: bool) -> float:
    return np.log(max(answer, LEAST_PROBABILITY)) if classifies else answer


@inlined
def _tree_scores(entries: Changed[Array], learner: Learner, prediction: Array) -> None:
    """Each `base` becomes the stream tree's score as a snapshot's reader would have it."""
    outputs, classifies = learner.columns.outputs, learner.loss.classifies
    for index in range(len(outputs)):
        score = prediction[index].base + learner.levels.outputs[index].stale
        if np.isnan(prediction[index].value):
            score = np.nan
        elif classifies:
            score = classes.log_probability(learner.class_calibration, index, LASTING, score)
        else:
            score = regression.calibrate(
                learner.calibration, index, LASTING, score, outputs[index]
            )[0]
        entries[index].value = score
    for target in range(len(learner.metrics.block) * classifies):
        classes.softmax(entries, outputs, target)
    for index in range(len(outputs)):
        entries[index].base = _score(entries[index].value, classifies)


@step
def score(learner: Changed[Learner], row: Row, weight: float, given: Array) -> None:
    outputs, classifies = learner.columns.outputs, learner.loss.classifies
    update_metrics(learner.booster.metrics, outputs, classifies, row.outputs, weight, given)


@step
def learn(learner: Changed[Learner], work: Changed[Workspace], given: Array) -> None:
    """From the row that the stream tree has just learned. `given` is the boosted answer to it."""
    booster, outputs, loss = learner.booster, learner.columns.outputs, learner.loss
    weight = learner.window.weights[slot_of(learner.window, learner.window.end - 1)]
    weight /= learner.columns.mean_weight
    _append(booster.rows, work, weight)
    booster.age += 1
    for ring in range(RINGS):
        _nudge(learner, work, ring, weight)
    values, mixed = work.row.outputs, work.mixed
    for kind in (LIVE, LASTING):
        mixing.mix_scores(mixed, given, booster.mix, kind, outputs, loss.classifies)
        mixing.update_mix(
            booster.mix, kind, loss, outputs, values, weight, given, mixed, work.system
        )
        for index in range(len(outputs) * (not loss.classifies)):
            if not np.isnan(values[index] - mixed[index].value):
                _calibrate(learner, work, index, kind, given[index].scale, weight)

    categories = work.row.categories[: work.row.category_count]
    category_levels.fade_levels(booster.levels, categories, learner.window.end)
    for index in range(len(outputs)):
        lasting = mixed[index].value
        if not np.isnan(values[index] - lasting):
            slope = weight * losses.newton_step(loss, values[index], lasting, given[index].scale)
            curve = weight * (lasting * (1 - lasting) if loss.classifies else 1.0)
            category_levels.add_residual(booster.levels, index, categories, slope, curve)


@inlined
def _append(rows: Changed[Rows], work: Workspace, weight: float) -> None:
    slot = rows.end & (len(rows.weights) - 1)
    rows.weights[slot], rows.end = weight, rows.end + 1
    for ring in range(RINGS):
        for input in range(work.bins.shape[1]):
            rows.bins[ring, slot, input] = work.bins[ring, input]
        for index in range(len(rows.targets)):
            rows.targets[index, slot] = work.row.outputs[index]
            rows.scores[ring, index, slot] = work.ring_scores[ring, index, FITTED]


@inlined
def _nudge(learner: Changed[Learner], work: Changed[Workspace], ring: int, weight: float) -> None:
    """Move the row's leaves toward its target now, since most will not be regrown for long."""
    rings, outputs, loss = learner.booster.rings, learner.columns.outputs, learner.loss
    for index in range(len(outputs)):
        sums = work.ring_scores[ring, index]
        work.mixed[index].value = rings.intercepts[ring, index] + sums[FITTED] + sums[NUDGE]
    for target in range(len(learner.metrics.block) * loss.classifies):
        classes.softmax(work.mixed, outputs, target)
    for index in range(len(outputs)):
        value, answer, rate = work.row.outputs[index], work.mixed[index].value, NUDGE_RATE * weight
        if not np.isnan(value - answer):
            slope = losses.newton_step(loss, value, answer, work.prediction[index].scale)
            curve = max(2 * answer * (1 - answer), abs(slope)) if loss.classifies else 1.0
            nudge_leaves(rings, ring, work.places[ring], index, rate * slope, rate * curve)


@inlined
def _calibrate(
    learner: Changed[Learner],
    work: Changed[Workspace],
    index: int,
    kind: int,
    scale: float,
    weight: float,
) -> None:
    calibration, output = learner.booster.calibration, learner.columns.outputs[index]
    score, value = work.mixed[index].value, work.row.outputs[index]
    regression.update_curves(
        calibration, learner.loss, index, kind, score, scale, value, weight, 1.0, output
    )
    if kind == LASTING:
        regression.count_row(calibration, index, clip(score, output), work.scratch)
