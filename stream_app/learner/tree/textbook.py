"""FIMT-DD's leaf, as Ikonomovska, Gama and Džeroski (2011) give it, in place of `update.py`.

A leaf predicts its mean, every value is a key of its E-BST, and splits reduce the variance.
"""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.kernels import inlined, step
from stream_app.learner.least_squares import square
from stream_app.learner.tree import growing
from stream_app.learner.tree.batch import (
    LeafBatch,
    TrainingData,
    fill_design,
    fill_residuals,
    load_rows,
)
from stream_app.learner.tree.leaf_models import fit_leaf
from stream_app.learner.tree.observers import ebst, search
from stream_app.learner.tree.observers.criterion import (
    LEAST_ROWS,
    SQUARES,
    SUMS,
    TARGET,
    VARIANCE_REDUCTION,
    WEIGHT,
    aim,
    leaf_variance,
)
from stream_app.learner.tree.observers.pool import extent, set_size
from stream_app.learner.tree.observers.update import observe
from stream_app.learner.tree.rows import must_observe
from stream_app.learner.tree.structure import Tree
from stream_app.learner.tree.workspace import TreeWorkspace


@step
def update_leaf(
    tree: Changed[Tree], data: TrainingData, index: int, work: Changed[TreeWorkspace]
) -> None:
    leaf, batch, inputs = tree.leaves[index], work.batch, (0, data.columns.input_count)
    attempts = leaf.waited >= leaf.attempt_at
    observes = attempts or must_observe(leaf, data.window)
    load_rows(batch, tree, data.window, leaf.newest, max(leaf.unfitted, leaf.unobserved * observes))
    fill_design(batch, tree, data, index)
    fit_leaf(tree, data, batch, index, np.inf, work.fit)
    leaf.unfitted = 0
    if observes:
        fill_residuals(batch, tree, data, index)
        sums, leaf.unobserved = work.row_sums[: min(leaf.unobserved, batch.count)], 0
        _fill_row_sums(sums, batch)
        observe(tree.observers, data.columns, index, batch.inputs, sums, inputs, True, work.keys)
    if attempts and tree.observers.rows[index] > 0:
        leaf.waited = 0
        _attempt_split(tree, data, index, work)


@inlined
def _fill_row_sums(sums: Changed[Array], batch: LeafBatch) -> None:
    for output in range(len(batch.outputs)):
        for row in range(len(sums)):
            weight = sums[row, WEIGHT] = batch.weights[row]
            target = batch.fitted[output, row] + batch.residuals[output, row]
            sums[row, SUMS + 2 * output + TARGET] = weight * target
            sums[row, SUMS + 2 * output + SQUARES] = weight * square(target)


@inlined
def _attempt_split(
    tree: Changed[Tree], data: TrainingData, leaf: int, work: Changed[TreeWorkspace]
) -> None:
    observers, criterion, splits = tree.observers, work.criterion, work.splits[TARGET]
    for output in range(len(criterion.scales)):
        criterion.scales[output] = leaf_variance(observers.totals[leaf], output)
    search.invert_noise(criterion.scales, data.loss.classifies)
    criterion.tail = 0.0
    aim(criterion, observers.totals[leaf], VARIANCE_REDUCTION, float(LEAST_ROWS))
    best, second = search.best_two(splits, observers, data.columns, criterion, leaf, 1)
    bar = 0.0
    if best != NONE:
        bound = search.hoeffding_bound(tree.log_inverse_delta, observers.totals[leaf, WEIGHT])
        ratio, merit = search.merit_ratio(splits, best, second), splits[best].merit
        clear = ratio < 1 - bound or bound < tree.tie_threshold
        if clear and growing.make_room(tree, data.window, leaf, merit):
            growing.split_leaf(tree, data.columns, data.window, leaf, splits[best], merit)
            for child in (tree.nodes[leaf].left, tree.nodes[leaf].right):
                new = tree.leaves[child]  # its mean starts from its rows, but its observers empty
                new.unobserved, new.waited, new.attempt_at = 0, 0, tree.grace_period
            return
        bar = merit * (ratio - 2 * bound)
    search.prune_categories(observers, data.columns, leaf, criterion.left)
    for input in range(data.columns.input_count):
        if not data.columns.inputs[input].categorical:
            span = observers.spans[leaf, input]
            nodes = observers.pool[extent(span)]
            set_size(observers, span, ebst.prune(nodes, observers.merits[span.start :], bar))
