"""Feature selection for a leaf's linear model, and the centers of its terms."""

import numpy as np

from stream_app.jit.component import Array, Changed, Record
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import simd_slices, total, where
from stream_app.learner.features.columns import Columns, clip
from stream_app.learner.least_squares import dot, square, term_variance
from stream_app.learner.tree.batch import LeafBatch, center_values
from stream_app.learner.tree.leaf_models import FitWorkspace
from stream_app.learner.tree.structure import Tree

EVIDENCE = (0.5, 1.5, 4.0)
"""Times ln(inputs), to become a term: if all inputs fit, if there is room, and if there is none."""


@step
def _mean(values: Array, count: int, input: Record) -> tuple[float, bool]:
    """The mean of the values that are present, or NaN; and whether they vary."""
    row = 0
    while row < count - 1 and np.isnan(values[row]):
        row += 1
    first, gaps, deviation, present = clip(values[row], input), 0.0, 0.0, 0.0
    for rows in simd_slices(count):
        missing = np.isnan(values[rows])
        gap = where(missing, 0.0, clip(values[rows], input) - first)
        gaps, deviation = gaps + gap, deviation + abs(gap)
        present += where(missing, 0.0, 1.0)
    return first + total(gaps) / total(present), total(deviation) > 0


@step
def recenter(tree: Changed[Tree], columns: Columns, batch: LeafBatch, leaf: int) -> None:
    """Move the centers to the mean of the leaf's rows, keeping the model that it has.

    Its intercept is then its mean score, and a missing value counts as an average one.
    """
    gram, size = tree.gram[leaf], tree.leaves[leaf].terms
    for index in range(size - 1, 0, -1):
        term = tree.terms[leaf, index]
        shift = gram[index, 0] / gram[0, 0]
        if tree.leaves[leaf].fit_rows == 0:
            shift = _mean(batch.inputs[term.input], batch.count, columns.inputs[term.input])[0]
            shift -= term.center
        if np.isnan(shift):
            continue
        term.center += shift
        for other in range(index, -1, -1):
            gram[index, other] -= shift * gram[other, 0]
        for output in range(len(batch.outputs)):
            tree.cross[leaf, output, index] -= shift * tree.cross[leaf, output, 0]
            tree.slopes[leaf, output, 0] += shift * tree.slopes[leaf, output, index]


@step
def select_terms(
    tree: Changed[Tree],
    columns: Columns,
    batch: Changed[LeafBatch],
    index: int,
    work: Changed[FitWorkspace],
) -> None:
    """Give the leaf's model the inputs that its residuals correlate with, and extend the design.

    A new term starts with no moments, as if it had been missing so far.
    """
    leaf, terms, count = tree.leaves[index], tree.terms[index], batch.count
    if leaf.terms > columns.numeric_count:
        return
    for input in range(columns.input_count):
        work.excluded[input] = columns.inputs[input].categorical
    for term in range(1, leaf.terms):
        work.excluded[terms[term].input] = True
    wide, centered = columns.numeric_count >= len(terms), work.products
    for input in range(columns.input_count):
        if work.excluded[input]:
            continue
        values, bounds = batch.inputs[input], columns.inputs[input]
        center, varies = _mean(values, count, bounds)
        if not varies:
            continue
        center_values(centered, values, count, center, bounds)
        evidence, full = _evidence(centered, batch.residuals, count), leaf.terms == len(terms)
        if evidence < EVIDENCE[2 if full else int(wide)] * np.log(columns.numeric_count):
            continue
        place = _weakest_term(tree, index, evidence / count) if full else leaf.terms
        if place > 0:
            _reset_term(tree, index, place)
            terms[place].input, terms[place].center = input, center
            leaf.terms = max(leaf.terms, place + 1)
            center_values(batch.design[place], values, count, center, bounds)


@inlined
def _evidence(values: Array, residuals: Array, count: int) -> float:
    """Rows times the squared correlation with an output's residuals, at its highest."""
    scatter, best = dot(values, values, count), 0.0
    for output in range(len(residuals)):
        noise = dot(residuals[output], residuals[output], count)
        if noise > 0:
            product = dot(values, residuals[output], count)
            best = max(best, count * (product / scatter) * (product / noise))
    return best


@inlined
def _weakest_term(tree: Tree, leaf: int, bar: float) -> int:
    """The term that explains the least, if that is less than `bar` times the noise; else 0."""
    weakest, gram = 0, tree.gram[leaf]
    for term in range(1, tree.leaves[leaf].terms):
        variance = term_variance(gram, term)
        share = np.inf if gram[term, term] == 0 else 0.0  # a term just added is not fitted yet
        for output in range(tree.slopes.shape[1]):
            scale = tree.leaf_outputs[leaf, output].scale
            if scale > 0:
                share += square(tree.slopes[leaf, output, term] / scale) * variance
        if share < bar:
            weakest, bar = term, share
    return weakest


@inlined
def _reset_term(tree: Changed[Tree], leaf: int, term: int) -> None:
    for other in range(tree.gram.shape[1]):
        tree.gram[leaf, term, other] = tree.gram[leaf, other, term] = 0.0
    for output in range(tree.slopes.shape[1]):
        tree.cross[leaf, output, term] = 0.0
        tree.slopes[leaf, output, term] = tree.priors[leaf, output, term] = 0.0
