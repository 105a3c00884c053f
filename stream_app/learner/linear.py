"""Leaf models: linear in a few inputs, and kept as running moments of robustly weighted rows."""

import numpy as np

from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import before, greatest, least, simd_slices, where
from stream_app.learner import tuning
from stream_app.learner.algebra import add_products, dot, multiply
from stream_app.learner.answers import hold
from stream_app.learner.feedback import overshoots
from stream_app.learner.layout import Array, Record, Sheet, Tree
from stream_app.learner.ridge import solve_leaf


@inlined
def fill_term(design: Array, values: Array, count: int, center: float, input: Record) -> None:
    for rows in simd_slices(count):
        design[rows] = where(np.isnan(values[rows]), 0.0, hold(values[rows], input) - center)


@step
def prepare(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """Fill the design, and the goals: each target less the origin and the categories' effects."""
    for rows in simd_slices(count):
        sheet.design[0][rows] = 1.0
    for index in range(1, tree.leaves[leaf].terms):
        term = tree.terms[leaf, index]
        values, input = sheet.columns[term.input], tree.inputs[term.input]
        fill_term(sheet.design[index], values, count, term.center, input)
    for output in range(len(tree.outputs)):
        goals, targets = sheet.goals[output], sheet.columns[len(tree.inputs) + output]
        for rows in simd_slices(count):
            goals[rows] = targets[rows] - tree.leaf_outputs[leaf, output].origin
            if tree.state[0].classifies:
                goals[rows] -= sheet.offsets[output][rows]
        for input in range(tree.state[0].inputs):
            if tree.inputs[input].categorical:
                categories = sheet.columns[input]
                for row in range(count):
                    if categories[row] >= 0:
                        goals[row] -= tree.effects[int(categories[row]), output]


@step
def find_residuals(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """A missing target has none, nor has overshooting a target at the end of its range."""
    for output in range(len(tree.outputs)):
        slopes, targets = tree.slopes[leaf, output], sheet.columns[len(tree.inputs) + output]
        low, high = tree.outputs[output].low, tree.outputs[output].high
        if tree.state[0].textbook or low == high:
            low, high = -np.inf, np.inf
        for rows in simd_slices(count):
            fit = slopes[0]
            for term in range(1, tree.leaves[leaf].terms):
                fit += slopes[term] * sheet.design[term][rows]
            residual = sheet.goals[output][rows] - fit
            free = overshoots(targets[rows], residual, low, high) | np.isnan(residual)
            sheet.fits[output][rows] = fit
            sheet.residuals[output][rows] = where(free, 0.0, residual)


@inlined
def reach_of(state: Record, fitted: Record, typical_errors: float) -> float:
    """The residual beyond which a row counts as an outlier."""
    robust = fitted.spread > 0 and not (state.classifies or state.textbook)
    return typical_errors * fitted.spread if robust else np.inf


@inlined
def _set_range(fitted: Record, goals: Array, count: int, afresh: bool) -> None:
    lows, highs = np.inf, -np.inf
    for rows in simd_slices(count):
        some = where(before(rows, count), goals[rows], np.nan)
        lows, highs = min(lows, some), max(highs, some)
    low, high = least(lows) + fitted.origin, greatest(highs) + fitted.origin
    if low <= high:
        fitted.low = low if afresh else min(fitted.low, low)
        fitted.high = high if afresh else max(fitted.high, high)


@step
def refit(tree: Tree, sheet: Sheet, index: int, count: int) -> None:
    """Add the sheet's newest `count` rows to the leaf's moments, and solve again."""
    state, leaf, weights = tree.state[0], tree.leaves[index], sheet.spare[0]
    for rows in simd_slices(count):
        share = 1.0
        for output in range(len(tree.outputs)):
            reach = reach_of(state, tree.leaf_outputs[index, output], tuning.OUTLIER)
            share = min(share, reach / (abs(sheet.residuals[output][rows]) + 1e-300))
            sheet.fits[output][rows] += sheet.residuals[output][rows]
        weights[rows] = share * sheet.weights[rows]
    keep = 1.0 if state.textbook else 1 / (1 + count / tuning.MEMORY_ROWS)
    for output in range(len(tree.outputs)):
        fitted, goals = tree.leaf_outputs[index, output], sheet.fits[output]
        _set_range(fitted, sheet.goals[output], count, leaf.fit_rows == 0)
        multiply(weights, goals, count, sheet.spare[1])
        fitted.squares = keep * fitted.squares + dot(sheet.spare[1], goals, count)
    leaf.fit_rows = keep * leaf.fit_rows + count
    design = sheet.design[: leaf.terms]
    add_products(design, sheet.fits, sheet.spare, count, keep, tree.gram[index], tree.cross[index])
    solve_leaf(tree, index, sheet.system)
