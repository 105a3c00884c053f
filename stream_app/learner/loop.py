"""The compiled loop: encode a record, predict it, score the prediction, and learn from it."""

from enum import IntEnum

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner import calibration, losses
from stream_app.learner.components import Learner, Workspace
from stream_app.learner.effects import add_effects, update_effects
from stream_app.learner.features import encoding, window
from stream_app.learner.features.columns import clip, update_inputs, update_output
from stream_app.learner.features.encoding import Examples, Row
from stream_app.learner.levels import LEVEL_SHARE, update_levels
from stream_app.learner.metrics import update_metrics
from stream_app.learner.predictions import SIGNALS
from stream_app.learner.tree import drift, textbook
from stream_app.learner.tree.alternatives import relative_error
from stream_app.learner.tree.batch import TrainingData
from stream_app.learner.tree.leaf_models import update_scale, widen_range
from stream_app.learner.tree.observers.update import pool_needed
from stream_app.learner.tree.routing import find_leaf, leaf_score
from stream_app.learner.tree.rows import add_newest_row
from stream_app.learner.tree.thresholds import refine_threshold
from stream_app.learner.tree.update import update_leaf

WEIGHT_ROWS = 500


class Stop(IntEnum):
    """Why the loop came back to Python. Kernels never allocate, so Python does that for them."""

    DONE = 0
    NEEDS_POOL = 1
    NEEDS_NODES = 2
    NEEDS_WINDOW = 3
    OVER_BUDGET = 4
    DRIFT = 5
    FIRST_LOOK = 6
    NEW_TARGET = 7
    NEW_INPUT = 8


@lean_kernel
def advance(
    learner: Changed[Learner],
    work: Changed[Workspace],
    examples: Examples,
    start: int,
    stop: int,
    log: Changed[Array],
    places: Array,
    learns: bool,
) -> tuple[int, int, int]:
    """Predict rows `start` to `stop` and, if it `learns`, learn those that have a target.

    `places`, unless empty, says where in `log` each row's prediction record goes, and ends with
    `stop`. A record that is there already is the one scored. Returns why the loop stopped, at
    which row, and how many nodes the pool needs.
    """
    row, vocabulary, columns, index = work.row, learner.vocabulary, learner.columns, start
    while True:
        reason, needed = _update_leaves(learner, work)
        if reason != Stop.DONE or index == stop:
            return reason.value, index, needed

        has_target, features, targets = False, examples.features, examples.targets
        encoding.prefetch_rows(features, index)
        if learns:
            encoding.prefetch_rows(targets, index)
            prefetch(examples.weights, index + encoding.ROWS_AHEAD, index + encoding.ROWS_AHEAD + 1)
            one_hot = learner.loss.classifies
            has_target = encoding.encode_outputs(row, vocabulary, columns, one_hot, targets, index)
            if row.unknown_count:
                return Stop.NEW_TARGET.value, index, 0
        encoding.encode_inputs(row, vocabulary, features, index)
        if row.unknown_count and has_target:
            if encoding.admit_category(vocabulary, row, features):
                continue
            return Stop.NEW_INPUT.value, index, 0

        leaf, given = find_leaf(learner.tree.nodes, learner.tree.root, row.inputs), work.prediction
        _predict(work.prediction, learner, leaf, row)
        if len(places):
            place = places[len(places) - (stop - index)]
            prefetch(log, place + 1, place + 2)
            given = log[place]
            _keep_first(given, work.prediction)

        if has_target:
            update_metrics(
                learner.metrics, columns.outputs, learner.loss.classifies, row.outputs, given
            )
        if has_target and examples.weights[index] > 0:
            _learn(learner, work, leaf, examples.weights[index], given)
        index += 1


@inlined
def _predict(prediction: Changed[Array], learner: Learner, leaf: int, row: Row) -> None:
    columns, categories = learner.columns, row.categories[: row.category_count]
    for index in range(len(prediction)):
        output, entry, level = (
            columns.outputs[index],
            prediction[index],
            learner.levels.outputs[index],
        )
        score = (
            leaf_score(learner.tree, columns, leaf, index, row.inputs) if output.seen else np.nan
        )
        entry.base = add_effects(learner.effects, score, categories, index)
        entry.score = entry.base + level.level
        if output.seen and not learner.loss.classifies:
            entry.score = clip(entry.score, output)
        scale = learner.tree.leaf_outputs[leaf, index].scale
        entry.margin, entry.probability = learner.calibration.margins[index] * scale, 0.0
        for signal in range(SIGNALS):
            entry.signals[signal] = level.signals[signal]
    for target in range(len(learner.metrics.overall) * learner.loss.classifies):
        calibration.softmax(learner.calibration, columns.outputs, target, prediction)


@inlined
def _keep_first(given: Changed[Array], prediction: Array) -> None:
    if np.isnan(given[0].margin):
        given[0].margin = 0.0  # answered, even if by a model with no outputs yet
        for output in range(len(prediction)):
            given[output] = prediction[output]


@inlined
def _learn(
    learner: Changed[Learner], work: Changed[Workspace], leaf: int, weight: float, given: Array
) -> None:
    columns, tree, loss, row, now = (
        learner.columns,
        learner.tree,
        learner.loss,
        work.row,
        work.prediction,
    )
    values, categories = row.outputs, row.categories[: row.category_count]
    if update_inputs(columns, row.inputs):
        encoding.count_rare_categories(learner.vocabulary, columns, row, learner.window.end)
    error, outlier = 0.0, False
    for index in range(len(values)):
        output, model = columns.outputs[index], tree.leaf_outputs[leaf, index]
        if np.isnan(values[index]):
            continue
        rows = learner.metrics.overall[output.target].records if loss.classifies else output.seen
        clipped = update_output(columns, index, values[index], rows + 1.0)
        values[index] = values[index] if learner.textbook else clipped
        output.low, output.high = min(output.low, values[index]), max(output.high, values[index])
        error += relative_error(columns, loss, index, values[index], now[index].score)
        if not np.isnan(now[index].base):
            miss = abs(values[index] - clip(now[index].base, output))
            outlier |= miss > losses.SPLIT_DELTA * model.scale
            capped = model.scale > 0 and not loss.classifies
            update_scale(
                model, tree.leaves[leaf].rows, min(miss, 8 * model.scale) if capped else miss
            )
    if loss.classifies:
        calibration.update_temperature(learner.calibration, values, given)
    else:
        calibration.update_margins(learner.calibration, values, given)
    slot = window.slot_of(learner.window, window.append(learner.window, row.inputs, values, weight))
    if learner.textbook:
        add_newest_row(tree, learner.window, leaf, error)
        return

    leaf = refine_threshold(tree, columns, leaf, row, now) if outlier else leaf
    for index in range(len(values)):
        # At once, and not at the next refit: on a trend, every row is past the range of the rest.
        response = -add_effects(learner.effects, -values[index], categories, index)
        widen_range(tree.leaf_outputs[leaf, index], response, response)
        if loss.classifies:
            tree.offsets[slot, index] = learner.levels.outputs[index].level * LEVEL_SHARE
    add_newest_row(tree, learner.window, leaf, error)

    learner.mean_weight += (weight - learner.mean_weight) / min(learner.window.end, WEIGHT_ROWS)
    weight /= learner.mean_weight
    if len(categories):
        for index in range(len(values)):
            score = now[index].base + LEVEL_SHARE * learner.levels.outputs[index].level
            residual = losses.residual(
                loss, values[index], values[index] - score, columns.outputs[index]
            )
            delta = losses.huber_delta(loss, tree.leaf_outputs[leaf, index].scale, losses.FIT_DELTA)
            work.residuals[index] = min(max(residual, -delta), delta)
        update_effects(learner.effects, categories, work.residuals, weight)
    update_levels(learner.levels, columns, loss, values, weight, given, now, work.tree.fit.system)

    wait = drift.patience(learner.levels.autocorrelation)
    drift.watch_path(learner.drift, tree.nodes, leaf, error, wait)
    if learner.window.end % drift.RECOVERY_ROWS == 0:
        drift.watch_recovery(learner.drift, tree.nodes[tree.root], tree.root, wait)


@inlined
def _update_leaves(learner: Changed[Learner], work: Changed[Workspace]) -> tuple[Stop, int]:
    """Update the leaves that are due, as far as the arrays have room."""
    tree, observers, columns = learner.tree, learner.tree.observers, learner.columns
    while tree.queue_length > 0 and observers.size <= observers.size_limit:
        leaf = tree.queue[tree.queue_length - 1]
        needed = pool_needed(observers, columns, leaf, tree.leaves[leaf], learner.textbook)
        if observers.pool_end + needed > len(observers.pool):
            return Stop.NEEDS_POOL, needed
        if 2 * tree.leaf_count + 2 > len(tree.nodes):
            return Stop.NEEDS_NODES, 0
        tree.queue_length -= 1
        tree.leaves[leaf].queued = False
        data = TrainingData(columns, learner.window, learner.loss, learner.effects, learner.levels)
        if learner.textbook:
            textbook.update_leaf(tree, data, leaf, work.tree)
        else:
            update_leaf(tree, data, leaf, work.tree)
    if observers.size > observers.size_limit or tree.leaf_count > tree.leaf_limit:
        return Stop.OVER_BUDGET, 0
    if columns.check_due:
        return Stop.FIRST_LOOK, 0
    if learner.window.end == len(learner.window.weights) < learner.window.limit:
        return Stop.NEEDS_WINDOW, 0
    return Stop.DONE if learner.drift.suspect == NONE else Stop.DRIFT, 0
