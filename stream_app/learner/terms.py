"""Which inputs a leaf's linear model uses, and the values around which it uses them."""

import numpy as np

from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import simd_slices, total, where
from stream_app.learner import tuning
from stream_app.learner.algebra import dot, square, term_variance
from stream_app.learner.answers import hold
from stream_app.learner.layout import Array, Record, Sheet, Tree
from stream_app.learner.linear import fill_term


@step
def _center(values: Array, count: int, input: Record) -> tuple[float, bool]:
    """The mean of the values that are present, or NaN; and whether they vary."""
    row = 0
    while row < count - 1 and np.isnan(values[row]):
        row += 1
    first, gaps, deviation, present = hold(values[row], input), 0.0, 0.0, 0.0
    for rows in simd_slices(count):
        missing = np.isnan(values[rows])
        gap = where(missing, 0.0, hold(values[rows], input) - first)
        gaps, deviation = gaps + gap, deviation + abs(gap)
        present += where(missing, 0.0, 1.0)
    return first + total(gaps) / total(present), total(deviation) > 0


@step
def recenter(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """Move the centers to the middle of the leaf's rows, keeping the model that it has.

    Its intercept is then its mean, and a missing value stands at the middle.
    """
    gram, size = tree.gram[leaf], tree.leaves[leaf].terms
    for index in range(size - 1, 0, -1):
        term = tree.terms[leaf, index]
        shift = gram[index, 0] / gram[0, 0]
        if tree.leaves[leaf].fit_rows == 0:
            shift = _center(sheet.columns[term.input], count, tree.inputs[term.input])[0]
            shift -= term.center
        if np.isnan(shift):
            continue
        term.center += shift
        for other in range(index, -1, -1):
            gram[index, other] -= shift * gram[other, 0]
        for output in range(len(tree.outputs)):
            tree.cross[leaf, output, index] -= shift * tree.cross[leaf, output, 0]
            tree.slopes[leaf, output, 0] += shift * tree.slopes[leaf, output, index]


@step
def choose_terms(tree: Tree, sheet: Sheet, index: int, count: int) -> None:
    """Give the leaf's model the inputs that its residuals follow, and add them to the design.

    A new term starts with no moments, as if it had been missing so far.
    """
    state, leaf, terms = tree.state[0], tree.leaves[index], tree.terms[index]
    if leaf.terms > state.numeric_inputs:
        return
    for input in range(state.inputs):
        sheet.keys[input] = tree.inputs[input].categorical
    for term in range(1, leaf.terms):
        sheet.keys[terms[term].input] = True
    wide = state.numeric_inputs >= len(terms)
    for input in range(state.inputs):
        if sheet.keys[input]:
            continue
        values, bounds = sheet.columns[input], tree.inputs[input]
        center, varies = _center(values, count, bounds)
        if not varies:
            continue
        fill_term(sheet.spare[0], values, count, center, bounds)
        evidence, full = _evidence(sheet, count), leaf.terms == len(terms)
        if evidence < tuning.TERM_EVIDENCE[2 if full else int(wide)] * np.log(state.numeric_inputs):
            continue
        place = _weakest_term(tree, index, evidence / count) if full else leaf.terms
        if place > 0:
            _reset_term(tree, index, place)
            terms[place].input, terms[place].center = input, center
            leaf.terms = max(leaf.terms, place + 1)
            fill_term(sheet.design[place], values, count, center, bounds)


@inlined
def _evidence(sheet: Sheet, count: int) -> float:
    """Rows times the squared correlation of `spare[0]` with the residuals, at its highest."""
    values, best = sheet.spare[0], 0.0
    scatter = dot(values, values, count)
    for output in range(len(sheet.residuals)):
        residuals = sheet.residuals[output]
        noise = dot(residuals, residuals, count)
        if noise > 0:
            product = dot(values, residuals, count)
            best = max(best, count * (product / scatter) * (product / noise))
    return best


@inlined
def _weakest_term(tree: Tree, leaf: int, bar: float) -> int:
    """The term that explains the least, if that is less than `bar` times the noise; else 0."""
    weakest, gram = 0, tree.gram[leaf]
    for term in range(1, tree.leaves[leaf].terms):
        variance = term_variance(gram, term)
        share = np.inf if gram[term, term] == 0 else 0.0  # a term just added has had no chance
        for output in range(len(tree.outputs)):
            spread = tree.leaf_outputs[leaf, output].spread
            if spread > 0:
                share += square(tree.slopes[leaf, output, term] / spread) * variance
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
