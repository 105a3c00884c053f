"""Whether a leaf splits, and where.

A split is accepted when its gain is larger than noise would give. It need not beat the
second-best input, so two correlated features do not hold it up.
"""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Record
from stream_app.jit.kernels import inlined, step
from stream_app.learner import losses
from stream_app.learner.least_squares import square
from stream_app.learner.tree import growing
from stream_app.learner.tree.batch import LeafBatch, TrainingData, fill_design, load_rows
from stream_app.learner.tree.look_ahead import explained_split, explained_unsplit
from stream_app.learner.tree.observers import ebst, search
from stream_app.learner.tree.observers.criterion import (
    KEY,
    LEAST_ROWS,
    RESIDUAL,
    SUMS,
    TARGET,
    WEIGHT,
    Criterion,
    aim,
    discount,
)
from stream_app.learner.tree.observers.pool import BATCH_ROWS, extent, forget, set_size
from stream_app.learner.tree.observers.update import observe
from stream_app.learner.tree.structure import Tree
from stream_app.learner.tree.thresholds import midway
from stream_app.learner.tree.workspace import TreeWorkspace

PROMISING = 0.6
"""The share of the needed merit at which a split is given a look-ahead."""
LOOK_AHEAD_ROWS = 512
SLOPE_PENALTY = 1.5
"""The merit that each slope of a look-ahead's children is taken to gain from noise."""
TIED = 0.9
"""The share of the needed merit that is enough once the Hoeffding bound is under the threshold."""
LEAST_NOISE = 1e-8
LEAST_CLASS_NOISE = 0.0012
LEAST_SHARE = 0.02
"""Floors on the noise, so that a leaf that is already right stays whole: as shares of its squared
range, and of the whole tree's squared error."""
NORMAL_CUBES = 1.6
"""The mean absolute cube of a standard normal distribution."""
TAIL_PENALTY = 0.25
COARSE_NODES = 8
FINE_NODES = 24
"""Pruning keeps about this many of an observer's nodes where splits are bad, and where good."""


@step
def fill_row_sums(
    sums: Changed[Array], batch: Changed[LeafBatch], tree: Tree, data: TrainingData, leaf: int
) -> None:
    """Also turns the batch's residuals into the loss's gradients."""
    for output in range(len(batch.outputs)):
        residuals, fitted, column = batch.residuals[output], batch.fitted[output], SUMS + 2 * output
        scale = tree.leaf_outputs[leaf, output].scale
        for row in range(batch.count):
            residual = residuals[row] = losses.gradient(data.loss, residuals[row], scale)
            weight = sums[row, WEIGHT] = batch.weights[row]
            sums[row, column + TARGET] = weight * (fitted[row] + residual)
            sums[row, column + RESIDUAL] = weight * residual


@inlined
def _row_weight(tree: Tree, leaf: int) -> float:
    return tree.observers.totals[leaf, WEIGHT] / tree.observers.rows[leaf]


@inlined
def _set_scales(criterion: Changed[Criterion], tree: Tree, data: TrainingData, leaf: int) -> None:
    """Put merits in units of the noise, so that no target outweighs another by its scale."""
    observers, classifies = tree.observers, data.loss.classifies
    skewness = pooled_squares = largest = 0.0
    for index in range(len(criterion.scales)):
        model, weight = tree.leaf_outputs[leaf, index], observers.totals[leaf, WEIGHT]
        least = LEAST_CLASS_NOISE if classifies else LEAST_NOISE * square(model.high - model.low)
        usual = min(data.levels.outputs[index].power, data.columns.outputs[index].variance)
        least = max(least, LEAST_SHARE * usual)
        squares = observers.noise[leaf, index] + weight * _row_weight(tree, leaf) * least
        # Autocorrelated rows are less evidence than their number.
        criterion.scales[index] = (
            squares / weight / (1 - data.levels.outputs[index].autocorrelation)
        )
        if squares > 0:
            cubes = observers.cubes[leaf, index] / squares
            skewness = max(skewness, cubes * np.sqrt(observers.rows[leaf] / squares))
            pooled_squares, largest = pooled_squares + squares, max(largest, cubes)
    if classifies and pooled_squares > 0:
        # Classes pool their noise, and a row's residual is in two of them. So tails are heavy
        # where one class has nearly all rows, and not where there are many small ones.
        skewness = largest * np.sqrt(2 * observers.rows[leaf] / pooled_squares)
    search.invert_noise(criterion.scales, classifies)
    excess = max(skewness - NORMAL_CUBES, 0.0)
    criterion.tail = TAIL_PENALTY * excess * np.sqrt(_row_weight(tree, leaf))


@inlined
def _search(
    tree: Changed[Tree], data: TrainingData, leaf: int, by: int, work: Changed[TreeWorkspace]
) -> tuple[int, int]:
    aim(work.criterion, tree.observers.totals[leaf], by, LEAST_ROWS * _row_weight(tree, leaf))
    splits = work.splits[by]
    return search.best_two(
        splits, tree.observers, data.columns, work.criterion, leaf, tree.member_limit
    )


@inlined
def attempt_split(
    tree: Changed[Tree], data: TrainingData, index: int, work: Changed[TreeWorkspace]
) -> None:
    """Split the leaf, or else prune its observers."""
    leaf, rows, splits = tree.leaves[index], tree.observers.rows[index], work.splits[RESIDUAL]
    _set_scales(work.criterion, tree, data, index)
    best, second = _search(tree, data, index, RESIDUAL, work)
    if best == NONE:
        _prune(tree, data, index, 0.0, work.criterion)
        return
    bound = search.hoeffding_bound(tree.log_inverse_delta, float(rows))
    bar = splits[best].merit * (search.merit_ratio(splits, best, second) - 2 * bound)
    needed = tree.log_inverse_delta + 2 * np.log(max(data.columns.input_count / 10, 1.0))
    needed *= TIED if bound < tree.tie_threshold else 1.0
    split, merit, thorough = splits[best], 0.0, leaf.rows >= leaf.thorough_at
    if thorough or split.merit > PROMISING * needed:
        if work.batch.count < min(leaf.rows, LOOK_AHEAD_ROWS):
            load_rows(work.batch, tree, data.window, leaf.newest, LOOK_AHEAD_ROWS)
            fill_design(work.batch, tree, data, index)
            fill_row_sums(work.row_sums, work.batch, tree, data, index)
        # Residuals are blind to a pure interaction, so each time that the leaf has doubled, the
        # splits that are best for the targets are tried as well.
        others = _search(tree, data, index, TARGET, work) if thorough else (NONE, NONE)
        by, input, merit = _look_ahead(tree, index, (best, second, others[0], others[1]), work)
        split = work.splits[by, input]
        if (
            merit > needed
            and not split.categorical
            and work.batch.count >= min(rows, BATCH_ROWS) // 2
        ):
            _place_exactly(split, tree, data, index, by, work)
    if thorough:
        leaf.thorough_at = 2 * leaf.rows
    if not merit > needed:
        _prune(tree, data, index, bar, work.criterion)
    elif growing.make_room(tree, data.window, index, merit / rows):
        growing.split_leaf(tree, data.columns, data.window, index, split, merit / rows)
    else:
        forget(tree.observers, index)
        leaf.attempt_at = tree.grace_period


@step
def _look_ahead(
    tree: Tree, leaf: int, inputs: tuple[int, int, int, int], work: Changed[TreeWorkspace]
) -> tuple[int, int, float]:
    """The best of two splits by residual and two by target, as its criterion, input and merit."""
    terms, scales = tree.terms[leaf, : tree.leaves[leaf].terms], work.criterion.scales
    criterion, winner, most = RESIDUAL, inputs[0], 0.0
    unsplit = explained_unsplit(work.look_ahead, work.batch, terms, scales)
    for place in range(len(inputs)):
        if inputs[place] == NONE:
            continue
        by = RESIDUAL if place < 2 else TARGET
        split = work.splits[by, inputs[place]]
        gain, few = explained_split(work.look_ahead, work.batch, terms, scales, split)
        gain = discount(
            work.criterion, max(gain - unsplit, 0.0), max(few, 1) * _row_weight(tree, leaf)
        )
        merit = max(gain - SLOPE_PENALTY * (len(terms) - 1), split.merit if by == RESIDUAL else 0.0)
        if merit > most:
            criterion, winner, most = by, inputs[place], merit
    return criterion, winner, most


@inlined
def _place_exactly(
    split: Changed[Record],
    tree: Changed[Tree],
    data: TrainingData,
    leaf: int,
    by: int,
    work: Changed[TreeWorkspace],
) -> None:
    """Put a threshold midway between two values, by an unpruned E-BST of the values around it.

    That E-BST takes the place of the leaf's observers, which a split ends anyway.
    """
    observers, batch, input = tree.observers, work.batch, split.input
    values, nodes = batch.inputs[input], observers.pool[extent(observers.spans[leaf, input])]
    low, high = -np.inf, np.inf
    for node in range(len(nodes)):
        if node > 0 and nodes[node, KEY] < split.threshold:
            low = nodes[node - 1, KEY]
        if nodes[node, KEY] > split.threshold and high == np.inf and node + 1 < len(nodes):
            high = nodes[node + 1, KEY]
    for row in range(batch.count):
        values[row] = values[row] if np.isnan(values[row]) else min(max(values[row], low), high)
    forget(observers, leaf)
    sums, exact = work.row_sums[: batch.count], work.exact_split[0]
    observe(observers, data.columns, leaf, batch.inputs, sums, (input, input + 1), True, work.keys)
    aim(work.criterion, observers.totals[leaf], by, LEAST_ROWS * _row_weight(tree, leaf))
    search.best_split(exact, observers, data.columns, work.criterion, leaf, input, 0)
    if exact.merit > 0 and exact.threshold > low:
        split.threshold, split.missing_left, above = exact.threshold, exact.missing_left, np.inf
        for row in range(batch.count):
            above = values[row] if split.threshold < values[row] < above else above
        if above < high:
            split.gap_low, split.gap_high = split.threshold, above
            split.threshold = midway(split.gap_low, split.gap_high)


@step
def _prune(
    tree: Changed[Tree], data: TrainingData, leaf: int, bar: float, criterion: Changed[Criterion]
) -> None:
    """Thin out the splits whose merit in this attempt was under `bar`."""
    observers, weight = tree.observers, tree.observers.totals[leaf, WEIGHT]
    search.prune_categories(observers, data.columns, leaf, criterion.left)
    for input in range(data.columns.input_count):
        if not data.columns.inputs[input].categorical:
            span = observers.spans[leaf, input]
            nodes, merits = observers.pool[extent(span)], observers.merits[span.start :]
            size = ebst.thin(nodes, merits, bar, weight / COARSE_NODES, weight / FINE_NODES)
            set_size(observers, span, size)
