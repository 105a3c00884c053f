"""Leaf models: linear in a few inputs, and kept as running moments of robustly weighted rows."""

import numpy as np

from stream_app.trees import tuning
from stream_app.trees.algebra import add_products, dot, multiply
from stream_app.trees.compiled import inlined, step, vectorized
from stream_app.trees.layout import Array, Record, Sheet, Tree
from stream_app.trees.ridge import solve_leaf


@vectorized
def fill_term(design: Array, values: Array, count: int, center: float, input: Record) -> None:
    low, high = input.low, input.high
    for row in range(count):
        value = values[row]
        design[row] = 0.0 if np.isnan(value) else min(max(value, low), high) - center


@vectorized
def _fill(values: Array, count: int, value: float) -> None:
    for row in range(count):
        values[row] = value


@vectorized
def _add(values: Array, others: Array, count: int, times: float) -> None:
    for row in range(count):
        values[row] += times * others[row]


@step
def prepare(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """Fill the design, and the goals: each target less the origin and the categories' effects."""
    _fill(sheet.design[0], count, 1.0)
    for index in range(1, tree.leaves[leaf].terms):
        term = tree.terms[leaf, index]
        values, input = sheet.columns[term.input], tree.inputs[term.input]
        fill_term(sheet.design[index], values, count, term.center, input)
    for output in range(len(tree.outputs)):
        goals = sheet.goals[output]
        _fill(goals, count, -tree.leaf_outputs[leaf, output].origin)
        _add(goals, sheet.columns[len(tree.inputs) + output], count, 1.0)
        _add(goals, sheet.offsets[output], count, -1.0)
        for input in range(tree.state[0].inputs):
            if tree.inputs[input].categorical:
                categories = sheet.columns[input]
                for row in range(count):
                    if categories[row] >= 0:
                        goals[row] -= tree.effects[np.uint64(categories[row]), output]


@vectorized
def _compare(sheet: Sheet, output: int, values: Array, count: int, low: float, high: float) -> None:
    goals, fits, residuals = sheet.goals[output], sheet.fits[output], sheet.residuals[output]
    for row in range(count):
        value, residual = values[row], goals[row] - fits[row]
        overshoots = ((value >= high) & (residual < 0)) | ((value <= low) & (residual > 0))
        residuals[row] = 0.0 if overshoots | np.isnan(residual) else residual


@step
def find_residuals(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """A missing target has none, nor has overshooting a target at the end of its range."""
    for output in range(len(tree.outputs)):
        fits, bounds = sheet.fits[output], tree.outputs[output]
        _fill(fits, count, tree.slopes[leaf, output, 0])
        for term in range(1, tree.leaves[leaf].terms):
            _add(fits, sheet.design[term], count, tree.slopes[leaf, output, term])
        low, high = bounds.low, bounds.high
        if tree.state[0].textbook or low == high:
            low, high = -np.inf, np.inf
        _compare(sheet, output, sheet.columns[len(tree.inputs) + output], count, low, high)


@inlined
def reach_of(state: Record, fitted: Record, typical_errors: float) -> float:
    """The residual beyond which a row counts as an outlier."""
    robust = fitted.spread > 0 and not (state.classifies or state.textbook)
    return typical_errors * fitted.spread if robust else np.inf


@vectorized
def _discount_outliers(weights: Array, residuals: Array, count: int, reach: float) -> None:
    for row in range(count):
        weights[row] = min(weights[row], reach / (abs(residuals[row]) + 1e-300))


@inlined
def _widen(fitted: Record, goals: Array, count: int, afresh: bool) -> None:
    low, high = np.inf, -np.inf
    for row in range(count):
        low, high = (
            (goals[row] if goals[row] < low else low),
            (goals[row] if goals[row] > high else high),
        )
    if low <= high:
        low, high = low + fitted.origin, high + fitted.origin
        fitted.low = low if afresh else min(fitted.low, low)
        fitted.high = high if afresh else max(fitted.high, high)


@step
def refit(tree: Tree, sheet: Sheet, index: int, count: int) -> None:
    """Add the sheet's newest `count` rows to the leaf's moments, and solve again."""
    state, leaf = tree.state[0], tree.leaves[index]
    gram, cross = tree.gram[index], tree.cross[index]
    outputs, size, weights = len(tree.outputs), leaf.terms, sheet.spare[0]
    _fill(weights, count, 1.0)
    for output in range(outputs):
        fitted = tree.leaf_outputs[index, output]
        _discount_outliers(
            weights, sheet.residuals[output], count, reach_of(state, fitted, tuning.OUTLIER)
        )
        _widen(fitted, sheet.goals[output], count, leaf.fit_rows == 0)
        _add(sheet.fits[output], sheet.residuals[output], count, 1.0)
    multiply(weights, sheet.weights, count, weights)
    keep = 1.0 if state.textbook else 1 / (1 + count / tuning.MEMORY_ROWS)
    leaf.fit_rows = keep * leaf.fit_rows + count
    for term in range(size):
        for other in range(term + 1):
            gram[term, other] *= keep
        for output in range(outputs):
            cross[output, term] *= keep
    for output in range(outputs):
        fitted, goals = tree.leaf_outputs[index, output], sheet.fits[output]
        multiply(weights, goals, count, sheet.spare[1])
        fitted.squares = keep * fitted.squares + dot(sheet.spare[1], goals, count)
    add_products(sheet.design[:size], sheet.fits, sheet.spare, count, gram, cross)
    solve_leaf(tree, index, sheet.grams[0])
