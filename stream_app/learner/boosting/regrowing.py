"""Replace one tree of a ring with one fitted to what the others leave unexplained.

A sample of the rows chooses its splits, best first. All the rows then set its leaves' values.
"""

from typing import NamedTuple

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.kernels import inlined, lean_kernel, step
from stream_app.learner.boosting import gradients, histograms, sampling
from stream_app.learner.boosting.rings import (
    FITTED,
    MOST_DEPTH,
    NUDGE,
    STALE_NUDGE,
    TREES,
    Rings,
    Rows,
    add_tree,
    find_leaves,
)
from stream_app.learner.boosting.workspace import Workspace, uniform
from stream_app.learner.features.columns import Columns
from stream_app.learner.least_squares import square
from stream_app.learner.losses import Loss

USEFULNESS_RATE = 0.05
NUDGES_KEPT = 0.95
"""At each regrowth."""


class Pace(NamedTuple):
    rate: float
    """The share of a Newton step that a leaf takes."""
    ridge: float
    least_weight: float
    """Of a leaf. Both are sums of the hessian."""
    most_step: float
    least_gain: float
    """Of a split, in units of the noise."""
    depth: int
    doubt: float
    """A leaf takes half its step if its mean gradient's squared t-statistic is this."""


@inlined
def _pace(loss: Loss, outputs: Array, unexplained: float) -> tuple[Pace, float]:
    """The noisier the target, the more cautious the trees. Also returns the softmax's damping.

    The numbers were chosen on the accuracy trials.
    """
    rate, least_gain = 0.34 - 0.1 * unexplained, 1.3 + 5 * unexplained
    depth = MOST_DEPTH - int(4 * unexplained)
    if not loss.classifies:
        return Pace(rate, 5.0, 3.0, np.inf, least_gain, depth, 8 * unexplained**4), 1.0
    # All of a target's classes step at once, which would overshoot.
    damping = max(1 - (outputs[len(outputs) - 1].target + 1) / len(outputs), 0.5)
    return Pace(rate * damping, 0.3, 0.02, damping, least_gain, depth, 0.0), damping


@lean_kernel
def regrow(
    rings: Changed[Rings],
    rows: Changed[Rows],
    work: Changed[Workspace],
    ring: int,
    count: int,
    columns: Columns,
    loss: Loss,
    eligible: int,
    most_nodes: int,
    unexplained: float,
) -> None:
    """It changes only this ring's part of the arrays, so two threads can each take a ring.

    The tree fits `count` slots, reads the first `eligible` inputs, and has up to `most_nodes`.
    `unexplained` is the loss as a share of the baseline's.
    """
    tree = rings.turn % TREES
    nodes, values, bins = rings.nodes[ring, tree], rings.values[ring, tree], rows.bins[ring]
    work.random = (2 * rings.turn + ring + 1) * 0x2545F4914F6CDD1D
    uniform(work)
    find_leaves(work.leaves, nodes, rings.depths[ring, tree], bins, count)
    add_tree(rows.scores[ring], values, -1.0, work.leaves, count)

    pace, damping = _pace(loss, columns.outputs, unexplained)
    if loss.classifies:
        gradients.class_gradients(work, rings, rows, ring, columns.outputs, count)
    else:
        gradients.number_gradients(work, rings, rows, ring, loss, count)
    gradients.fit_intercepts(rings.intercepts[ring], work, damping, pace.most_step, count)

    sampling.sketch_gradients(work, count)
    sampling.choose_inputs(work, rings, ring, columns, eligible)
    sampled, noise = sampling.sample_rows(work, bins, count)
    size, depth = _grow(nodes[:most_nodes], work, sampled, noise, pace)
    rings.node_counts[ring, tree], rings.depths[ring, tree] = size, depth
    _credit_inputs(rings.usefulness[ring], work)

    find_leaves(work.leaves, nodes, depth, bins, count)
    _fit_values(values[:size], rings.gains[ring, tree], nodes, work, count, pace)
    add_tree(rows.scores[ring], values, 1.0, work.leaves, count)
    for other in range(TREES):
        for index in range(rings.node_counts[ring, other]):
            for output in range(values.shape[1]):
                leaf = rings.values[ring, other, index, output]
                leaf[NUDGE] = leaf[STALE_NUDGE] = NUDGES_KEPT * leaf[NUDGE] * (other != tree)


@inlined
def _start_leaf(
    nodes: Changed[Array], work: Changed[Workspace], index: int, start: int, stop: int, depth: int
) -> None:
    node, leaf = nodes[index], work.candidates[index]
    node.mask, node.input, node.left = 0, 0, index
    leaf.start, leaf.stop, leaf.depth, leaf.gain, leaf.histogram = start, stop, depth, 0.0, 0


@inlined
def _partition(work: Changed[Workspace], start: int, stop: int, input: int, mask: np.uint64) -> int:
    """Returns where the rows that go right begin."""
    left, right = start, 0
    for place in range(start, stop):
        row = work.order[place]
        goes_right = int(mask >> np.uint64(work.sample_bins[row, input]) & np.uint64(1))
        work.order[left] = work.others[right] = row
        left, right = left + 1 - goes_right, right + goes_right
    for place in range(right):
        work.order[left + place] = work.others[place]
    return left


@step
def _grow(
    nodes: Changed[Array],
    work: Changed[Workspace],
    sampled: int,
    noise: float,
    pace: Pace,
) -> tuple[int, int]:
    """Returns the tree's size and depth."""
    leaves, size, depth = work.candidates, 1, 0
    least_gain = pace.least_gain * noise / np.sqrt(work.histograms.shape[2] - 1)
    ridge, least = pace.ridge, pace.least_weight
    _start_leaf(nodes, work, 0, 0, sampled, 0)
    if work.input_count:
        histograms.fill(work, leaves[0])
        histograms.find_split(work, leaves[0], ridge, least)
    while size + 2 <= len(nodes):
        best, gain = NONE, least_gain
        for index in range(size):
            if leaves[index].gain > gain:
                best, gain = index, leaves[index].gain
        if best == NONE:
            break
        parent, node = leaves[best], nodes[best]
        node.mask, node.input, node.left = parent.mask, work.inputs[parent.place], size
        work.gains[parent.place] += gain
        middle = _partition(work, parent.start, parent.stop, parent.place, parent.mask)
        _start_leaf(nodes, work, size, parent.start, middle, parent.depth + 1)
        _start_leaf(nodes, work, size + 1, middle, parent.stop, parent.depth + 1)
        if parent.depth + 1 < pace.depth:
            # The larger child's histogram is its parent's less its sibling's.
            is_left_larger = 2 * middle > parent.start + parent.stop
            small, large = leaves[size + is_left_larger], leaves[size + 1 - is_left_larger]
            small.histogram, large.histogram = size // 2 + 1, parent.histogram
            histograms.fill(work, small)
            histograms.subtract(
                work.histograms[large.histogram], work.histograms[small.histogram], work.input_count
            )
            histograms.find_split(work, small, ridge, least)
            histograms.find_split(work, large, ridge, least)
        parent.gain, size, depth = 0.0, size + 2, max(depth, parent.depth + 1)
    return size, depth


@inlined
def _credit_inputs(usefulness: Changed[Array], work: Workspace) -> None:
    whole = 0.0
    for place in range(work.input_count):
        whole += work.gains[place]
    for place in range(work.input_count * (whole > 0)):
        share, input = work.gains[place] / whole * work.input_count, work.inputs[place]
        usefulness[input] += USEFULNESS_RATE * (share - usefulness[input])


@step
def _fit_values(
    values: Changed[Array],
    gains: Changed[Array],
    nodes: Array,
    work: Changed[Workspace],
    count: int,
    pace: Pace,
) -> None:
    """A damped Newton step in each leaf."""
    sums, (size, outputs, _) = work.sums, values.shape
    for output in range(outputs):
        slopes, curves = work.gradients[output], work.hessians[output]
        fitted, unit = values[:, output, FITTED], work.units[output]
        for index in range(size):
            sums[index, 0] = sums[index, 1] = sums[index, 2] = 0.0
        for row in range(count):
            leaf = work.leaves[row]
            sums[leaf, 0] += slopes[row]
            sums[leaf, 1] += curves[row]
            sums[leaf, 2] += square(slopes[row] * unit)
        for index in range(size - 1, -1, -1):
            left = nodes[index].left
            if left == index:
                move = pace.rate * sums[index, 0] / (sums[index, 1] + pace.ridge)
                move /= 1 + pace.doubt * sums[index, 2] / (square(sums[index, 0] * unit) + 1e-300)
                fitted[index] = min(max(move, -pace.most_step), pace.most_step)
            else:
                sums[index, 1] = sums[left, 1] + sums[left + 1, 1]
                share = sums[left, 1] / sums[index, 1] if sums[index, 1] > 0 else 0.5
                fitted[index] = share * fitted[left] + (1 - share) * fitted[left + 1]
            work.leaf_weights[index] = sums[index, 1] + (work.leaf_weights[index] if output else 0)
    for index in range(size):
        gains[index] = pace.rate / (work.leaf_weights[index] / outputs + pace.ridge)
