"""Leaf models: linear in a few inputs, and kept as running moments of the leaf's rows."""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import before, greatest, least, simd_slices, where
from stream_app.learner import losses
from stream_app.learner.least_squares import add_moments, dot, multiply
from stream_app.learner.tree.batch import LeafBatch, TrainingData
from stream_app.learner.tree.observers.pool import PADDED_ROWS
from stream_app.learner.tree.ridge import solve_leaf
from stream_app.learner.tree.structure import Tree

SCALE_ROWS = 600
"""A leaf's scale is a moving average over this many rows."""
INHERITED_ROWS = 20


class FitWorkspace(Component):
    weights: Array = array("f8", PADDED_ROWS)
    working_responses: Array = array("f8", "outputs", PADDED_ROWS)
    products: Array = array("f8", PADDED_ROWS)
    system: Array = array("f8", 32, "equation")
    excluded: Array = array("?", "inputs")


@inlined
def widen_range(model: Changed[Record], low: float, high: float) -> None:
    """A leaf's scores are clipped to the range of its responses. NaN leaves it as it is."""
    model.low, model.high = min(model.low, low), max(model.high, high)


@inlined
def update_scale(model: Changed[Record], rows: int, error: float) -> None:
    model.scale += (error - model.scale) / min(rows + 1, SCALE_ROWS)


@inlined
def start_scales(tree: Changed[Tree], batch: LeafBatch, index: int) -> None:
    """A new leaf's own residuals replace the scale that it inherited, as far as they are many."""
    free = max(batch.count - tree.leaves[index].terms, 0)
    for output in range(len(batch.outputs)):
        model, errors = tree.leaf_outputs[index, output], 0.0
        for row in range(batch.count):
            errors += abs(batch.residuals[output, row])
        model.scale = (
            errors * free / max(batch.count - tree.leaves[index].terms / 2, 1.0)
            + INHERITED_ROWS * model.scale
        ) / (free + INHERITED_ROWS)


@inlined
def _cover(model: Changed[Record], responses: Array, count: int, afresh: bool) -> None:
    lows, highs = np.inf, -np.inf
    for rows in simd_slices(count):
        some = where(before(rows, count), responses[rows], np.nan)
        lows, highs = min(lows, some), max(highs, some)
    low, high = least(lows) + model.origin, greatest(highs) + model.origin
    if afresh and low <= high:
        model.low, model.high = low, high
    widen_range(model, low, high)


@inlined
def _rarity(leaf: Record, model: Record, memory_rows: float) -> float:
    """Rows that lack a target hold its fit in place, so the others must pull so much harder."""
    if not 0 < model.weight < 0.99 * leaf.weight:
        return 1.0
    return min(leaf.rows, memory_rows) / min(leaf.rows * model.weight / leaf.weight, memory_rows)


@step
def fit_leaf(
    tree: Changed[Tree],
    data: TrainingData,
    batch: LeafBatch,
    index: int,
    memory_rows: float,
    work: Changed[FitWorkspace],
) -> None:
    """A step of iteratively reweighted least squares, on the rows that the leaf has not fitted.

    Earlier moments fade over `memory_rows`.
    """
    leaf = tree.leaves[index]
    count = min(leaf.unfitted, batch.count)
    leaf.unfitted -= count
    if count == 0:
        return
    for rows in simd_slices(count):
        # The outputs share one weight, the largest, and the others take shorter steps for it.
        share = 1e-300
        for output in range(len(batch.outputs)):
            scale = tree.leaf_outputs[index, output].scale
            share = max(share, losses.hessian(data.loss, batch.residuals[output][rows], scale))
        for output in range(len(batch.outputs)):
            scale = tree.leaf_outputs[index, output].scale
            step = losses.gradient(data.loss, batch.residuals[output][rows], scale) / share
            step *= _rarity(leaf, tree.leaf_outputs[index, output], memory_rows)
            work.working_responses[output][rows] = batch.fitted[output][rows] + step
        work.weights[rows] = share * batch.weights[rows]
    keep, responses = 1 / (1 + count / memory_rows), work.working_responses
    for output in range(len(batch.outputs)):
        model = tree.leaf_outputs[index, output]
        _cover(model, batch.responses[output], count, leaf.fit_rows == 0)
        multiply(work.weights, responses[output], count, work.products)
        model.squares = keep * model.squares + dot(work.products, responses[output], count)
    leaf.fit_rows = keep * leaf.fit_rows + count
    gram, cross, design = tree.gram[index], tree.cross[index], batch.design[: leaf.terms]
    add_moments(gram, cross, keep, design, responses, work.weights, count, work.products)
    solve_leaf(tree, data.columns, data.levels.autocorrelation, index, work.system)
