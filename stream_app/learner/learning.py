"""What one labelled row teaches each component."""

import numpy as np

from stream_app.jit.component import Array, Changed
from stream_app.jit.kernels import inlined
from stream_app.learner import losses
from stream_app.learner.calibration import classes, regression
from stream_app.learner.components import Learner, Workspace
from stream_app.learner.effects import add_effects, update_effects
from stream_app.learner.features import encoding, window
from stream_app.learner.features.columns import admit_weight, clip, update_inputs, update_outputs
from stream_app.learner.levels import live_score, offset_of, update_level
from stream_app.learner.predictions import LASTING, LIVE
from stream_app.learner.sparse import update_slopes, weighted_sum
from stream_app.learner.tree import drift
from stream_app.learner.tree.alternatives import relative_loss
from stream_app.learner.tree.leaf_models import update_scale, widen_range
from stream_app.learner.tree.rows import add_newest_row
from stream_app.learner.tree.thresholds import refine_threshold

OUTLIER = 4.0
"""In scales. Such a row may be on the wrong side of a threshold."""


@inlined
def learn(
    learner: Changed[Learner], work: Changed[Workspace], leaf: int, weight: float, given: Array
) -> None:
    """`given` is what was answered when the row was asked, and `work.prediction` today's answer."""
    columns, tree, loss, row, now = (
        learner.columns,
        learner.tree,
        learner.loss,
        work.row,
        work.prediction,
    )
    values, serial, textbook = row.outputs, learner.window.end, learner.textbook
    if update_inputs(columns, row.inputs, serial) or row.unseen_count:
        encoding.count_sightings(learner.vocabulary, columns, row, serial)
    update_outputs(columns, values, weight, serial, loss.classifies, textbook)
    capped = admit_weight(columns, weight, serial)
    weight = weight if textbook else capped
    window.append(learner.window, row.inputs, values, now, weight)

    error, outlier = 0.0, False
    for index in range(len(values)):
        model, base = tree.leaf_outputs[leaf, index], now[index].base
        if not np.isnan(values[index] - base):
            score = base + learner.levels.outputs[index].level
            error += relative_loss(columns, loss, index, values[index], score, model.scale)
            miss = abs(values[index] - clip(base, columns.outputs[index]))
            outlier |= miss > OUTLIER * model.scale
            update_scale(model, tree.leaves[leaf].rows, miss)
        if not np.isnan(values[index] - given[index].base):
            _calibrate(learner, work, index, values[index], weight, given)
    error = np.sqrt(error)
    if textbook:
        add_newest_row(tree, learner.window, leaf, error)
        return

    leaf = refine_threshold(tree, columns, leaf, row, now) if outlier else leaf
    categories, slot = row.categories[: row.category_count], window.slot_of(learner.window, serial)
    for index in range(len(values)):
        offset = tree.offsets[slot, index] = offset_of(learner.levels.outputs[index])
        sparse_score = weighted_sum(learner.sparse, learner.sparse.slopes, row, index)
        if learner.window.sparse_scores.shape[2]:
            learner.window.sparse_scores[slot, index, 0] = sparse_score
        # At once, and not at the next refit: on a trend, every row is past the range of the rest.
        response = values[index] - add_effects(learner.effects, sparse_score, categories, index)
        widen_range(tree.leaf_outputs[leaf, index], response, response)
        if len(categories) or row.sparse_count:
            difference = values[index] - now[index].base - offset
            residual = losses.residual(loss, values[index], difference, columns.outputs[index])
            work.residuals[index] = losses.gradient(loss, residual, now[index].scale)
    add_newest_row(tree, learner.window, leaf, error)

    weight /= columns.mean_weight
    if len(categories):
        signal_to_noise = columns.outputs[0].variance / (learner.levels.outputs[0].power + 1e-200)
        update_effects(learner.effects, categories, work.residuals, weight, signal_to_noise)
    if row.sparse_count:
        update_slopes(learner.sparse, row, work.residuals, columns.outputs, weight, serial)
    for index in range(len(values)):
        if not np.isnan(values[index] - now[index].base):
            output, system = columns.outputs[index], work.system
            update_level(
                learner.levels,
                loss,
                index,
                output,
                values[index],
                weight,
                given[index],
                now[index].base,
                system,
            )

    wait = drift.patience(learner.levels.autocorrelation)
    drift.watch_path(learner.drift, tree.nodes, leaf, error, wait)
    if learner.window.end % drift.RECOVERY_ROWS == 0:
        drift.watch_recovery(learner.drift, tree.nodes[tree.root], tree.root, wait)


@inlined
def _calibrate(
    learner: Changed[Learner],
    work: Changed[Workspace],
    index: int,
    value: float,
    weight: float,
    given: Array,
) -> None:
    entry, level, output = (
        given[index],
        learner.levels.outputs[index],
        learner.columns.outputs[index],
    )
    scores, mean_weight = (
        (live_score(level, entry, output), entry.base + level.stale),
        learner.columns.mean_weight,
    )
    if not learner.loss.classifies:
        for kind in (LIVE, LASTING):
            regression.update_curves(
                learner.calibration,
                learner.loss,
                index,
                kind,
                scores[kind],
                entry.scale,
                value,
                weight,
                mean_weight,
                output,
            )
        regression.count_row(
            learner.calibration, index, clip(scores[LASTING], output), work.scratch
        )
    elif not learner.textbook:
        for kind in (LIVE, LASTING):
            classes.count_score(learner.class_calibration, index, kind, scores[kind], value, weight)
        classes.count_row(learner.class_calibration, index, mean_weight, work.system)
