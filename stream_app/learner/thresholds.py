"""Moves a split's threshold within the gap between the values that it was chosen from."""

import numpy as np

from stream_app.jit.kernels import inlined, step
from stream_app.learner.answers import find_leaf, leaf_score
from stream_app.learner.layout import NONE, Array, Tree


@inlined
def refine_threshold(tree: Tree, leaf: int, row: Array, ticket: Array) -> int:
    """If the row falls in a gap above its leaf, close the gap up to it. Returns its leaf then."""
    index = leaf
    while tree.nodes[index].parent != NONE:
        node = tree.nodes[tree.nodes[index].parent]
        value = row[node.input]
        if (node.gap_low < value) & (value < node.gap_high):
            rival = find_leaf(tree.nodes, node.left + node.right - index, row)
            crosses = _is_better(tree, rival, leaf, row, ticket)
            if (index == node.left) != crosses:
                node.gap_low = value
            else:
                node.gap_high = value
            node.threshold = midway(node.gap_low, node.gap_high)
            return rival if crosses else leaf
        index = tree.nodes[index].parent
    return leaf


@inlined
def midway(low: float, high: float) -> float:
    """At least `low` and under `high`, even if they are neighbouring floats."""
    middle = low + (high - low) / 2
    return middle if middle < high else low


@step
def _is_better(tree: Tree, rival: int, leaf: int, row: Array, ticket: Array) -> bool:
    gain = 0.0
    for index in range(len(tree.outputs)):
        output, residual = tree.outputs[index], row[len(tree.inputs) + index] - ticket[index].score
        change = leaf_score(tree, rival, index, row) - leaf_score(tree, leaf, index, row)
        if output.high > output.low and not np.isnan(residual):
            gain += (abs(residual) - abs(residual - change)) / (output.high - output.low)
    return gain > 0
