"""Leaf models: robust ridge regression from running moments, shrunk toward the parent's model."""

import numpy as np

from stream_app.trees.algebra import add_products, dot, factor, solve
from stream_app.trees.answers import hold
from stream_app.trees.compiled import inlined, step
from stream_app.trees.layout import RESIDUAL, TARGET, Array, Record, Sheet, Tree


@inlined
def _fill_term(design: Array, values: Array, count: int, term: Record, input: Record) -> None:
    low, high, center = input.low, input.high, term.center
    for row in range(count):
        value = values[row]
        design[row] = 0.0 if np.isnan(value) else min(max(value, low), high) - center


@step
def prepare(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """Fill the design, and the goals: each target less the origin and the categories' effects."""
    for row in range(count):
        sheet.design[0, row] = 1.0
    for index in range(1, tree.leaves[leaf].terms):
        term = tree.terms[leaf, index]
        values = sheet.columns[term.input]
        _fill_term(sheet.design[index], values, count, term, tree.inputs[term.input])
    for output in range(len(tree.outputs)):
        goals, values = sheet.goals[output], sheet.columns[len(tree.inputs) + output]
        origin = tree.leaf_outputs[leaf, output].origin
        for row in range(count):
            goals[row] = values[row] - origin
        for input in range(tree.state[0].inputs):
            if tree.inputs[input].categorical:
                for row in range(count):
                    if sheet.columns[input, row] >= 0:
                        goals[row] -= tree.effects[int(sheet.columns[input, row]), output]


@step
def find_residuals(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """Fill the sums with each row's residual and fitted value. A missing target has no residual."""
    for output in range(len(tree.outputs)):
        residuals, fitted = sheet.sums[2 * output + RESIDUAL], sheet.sums[2 * output + TARGET]
        for row in range(count):
            fitted[row] = 0.0
        for term in range(tree.leaves[leaf].terms):
            slope, values = tree.slopes[leaf, output, term], sheet.design[term]
            for row in range(count):
                fitted[row] += slope * values[row]
        values, bounds = sheet.columns[len(tree.inputs) + output], tree.outputs[output]
        low, high = bounds.low, bounds.high
        if tree.state[0].textbook or low == high:
            low, high = -np.inf, np.inf
        for row in range(count):
            value, residual = values[row], sheet.goals[output, row] - fitted[row]
            overshoots = ((value >= high) & (residual < 0)) | ((value <= low) & (residual > 0))
            residuals[row] = 0.0 if overshoots | np.isnan(residual) else residual


@inlined
def reach_of(state: Record, fitted: Record) -> float:
    """The residual beyond which a row counts as an outlier."""
    robust = fitted.spread > 0 and not (state.classifies or state.textbook)
    return state.p[10] * fitted.spread if robust else np.inf


@step
def add_ridge(gram: Array, size: int, rows: float, ridge: float, matrix: Array) -> None:
    """Write `gram` into `matrix`, with `ridge` rows' worth of each term's variance added."""
    for term in range(size):
        for other in range(term + 1):
            matrix[term, other] = gram[term, other]
        if term > 0:
            scatter = gram[term, term] - gram[term, 0] * (gram[term, 0] / gram[0, 0])
            # The last part pins a term that has stopped varying.
            matrix[term, term] += ridge * scatter / rows + 1e-9 * gram[term, term]


@step
def refit(tree: Tree, sheet: Sheet, index: int, count: int) -> None:
    """Add the sheet's newest `count` rows to the leaf's moments, and solve again."""
    state, leaf, gram, cross = (
        tree.state[0],
        tree.leaves[index],
        tree.gram[index],
        tree.cross[index],
    )
    outputs, size, weights = len(tree.outputs), leaf.terms, sheet.spare[0]
    for row in range(count):
        weights[row] = 1.0
    for output in range(outputs):
        fitted = tree.leaf_outputs[index, output]
        residuals, goals = sheet.sums[2 * output + RESIDUAL], sheet.sums[2 * output + TARGET]
        reach = reach_of(state, fitted)
        for row in range(count):
            goals[row] += residuals[row]
            weights[row] = min(weights[row], reach / max(abs(residuals[row]), 1e-300))
        low, high = (np.inf, -np.inf) if leaf.fit_rows == 0 else (fitted.low, fitted.high)
        for row in range(count):
            goal = sheet.goals[output, row] + fitted.origin
            low, high = (goal if goal < low else low), (goal if goal > high else high)
        if low <= high:
            fitted.low, fitted.high = low, high
        for row in range(count):
            sheet.fits[output, row] = goals[row]
    for row in range(count):
        weights[row] *= sheet.weights[row]
    keep = 1.0 if state.textbook else 1 / (1 + count / state.p[11])
    leaf.fit_rows = keep * leaf.fit_rows + count
    for term in range(size):
        for other in range(term + 1):
            gram[term, other] *= keep
        for output in range(outputs):
            cross[output, term] *= keep
    add_products(sheet.design[:size], sheet.fits[:outputs], sheet.spare, count, gram, cross)

    matrix = sheet.grams[0]
    add_ridge(gram, size, leaf.fit_rows, state.p[30] if state.classifies else state.p[12], matrix)
    factor(matrix, size)
    for output in range(outputs):
        slopes, prior = tree.slopes[index, output], tree.priors[index, output]
        for term in range(size):
            slopes[term] = cross[output, term]
            for other in range(size):
                slopes[term] -= gram[max(term, other), min(term, other)] * prior[other]
        solve(matrix, size, slopes)
        for term in range(size):
            slopes[term] += prior[term]


@step
def choose_terms(tree: Tree, sheet: Sheet, index: int, count: int) -> bool:
    """Give the leaf's model the inputs that vary; on wide rows, those that its residuals follow.

    A new term starts with no moments, as if it had been missing so far.
    """
    state, leaf, terms = tree.state[0], tree.leaves[index], tree.terms[index]
    wide = state.numeric_inputs >= len(terms)
    if leaf.terms > state.numeric_inputs:
        return False
    for input in range(state.inputs):
        sheet.keys[input] = tree.inputs[input].categorical
    for term in range(1, leaf.terms):
        sheet.keys[terms[term].input] = True
    changed = False
    for input in range(state.inputs):
        if sheet.keys[input]:
            continue
        center = _center(sheet.columns[input], count, tree.inputs[input])
        if np.isnan(center):
            continue
        place = leaf.terms
        if wide:
            terms[0].center = center
            _fill_term(sheet.spare[0], sheet.columns[input], count, terms[0], tree.inputs[input])
            evidence = _evidence(sheet, len(tree.outputs), count)
            full = leaf.terms == len(terms)
            if evidence < (state.p[13] if full else state.p[14]) * np.log(state.numeric_inputs):
                continue
            if full:
                place = _weakest_term(tree, sheet, index, evidence / count)
                if place == 0:
                    continue
        _reset_term(tree, index, place)
        terms[place].input, terms[place].center = input, center
        leaf.terms = max(leaf.terms, place + 1)
        changed = True
    return changed


@inlined
def _center(values: Array, count: int, input: Record) -> float:
    """The mean of the values, or NaN if they do not vary."""
    first, total, present, varies = np.nan, 0.0, 0, False
    for row in range(count):
        if not np.isnan(values[row]):
            value = hold(values[row], input)
            first = value if present == 0 else first
            varies |= value != first
            total += value - first
            present += 1
    return first + total / present if varies else np.nan


@inlined
def _evidence(sheet: Sheet, outputs: int, count: int) -> float:
    """Rows times the squared correlation of `spare[0]` with the residuals, at its highest."""
    values, best = sheet.spare[0], 0.0
    scatter = dot(values, values, count)
    for output in range(outputs):
        residuals = sheet.sums[2 * output + RESIDUAL]
        noise = dot(residuals, residuals, count)
        if noise > 0:
            product = dot(values, residuals, count)
            best = max(best, count * (product / scatter) * (product / noise))
    return best


@inlined
def _weakest_term(tree: Tree, sheet: Sheet, leaf: int, bar: float) -> int:
    """The term that explains the least, if that is less than `bar` times the noise; else 0."""
    weakest, gram = 0, tree.gram[leaf]
    for term in range(1, tree.leaves[leaf].terms):
        variance = gram[term, term] / gram[0, 0] - (gram[term, 0] / gram[0, 0]) ** 2
        share = np.inf if gram[term, term] == 0 else 0.0
        for output in range(len(tree.outputs)):
            spread = tree.leaf_outputs[leaf, output].spread
            if spread > 0:
                share += (tree.slopes[leaf, output, term] / spread) ** 2 * variance
        if share < bar:
            weakest, bar = term, share
    return weakest


@inlined
def _reset_term(tree: Tree, leaf: int, term: int) -> None:
    for other in range(tree.gram.shape[1]):
        tree.gram[leaf, term, other] = tree.gram[leaf, other, term] = 0.0
    for output in range(len(tree.outputs)):
        tree.cross[leaf, output, term] = 0.0
        tree.slopes[leaf, output, term] = tree.priors[leaf, output, term] = 0.0
