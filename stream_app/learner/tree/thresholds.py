"""Moves a split's threshold within the gap between the values that it was chosen from."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.kernels import inlined, step
from stream_app.learner.features.columns import Columns
from stream_app.learner.features.encoding import Row
from stream_app.learner.tree.routing import find_leaf, leaf_score
from stream_app.learner.tree.structure import Tree


@inlined
def refine_threshold(
    tree: Changed[Tree], columns: Columns, leaf: int, row: Row, prediction: Array
) -> int:
    """A row in a split's gap goes to the side that fits it better. Returns its leaf then."""
    index = leaf
    while tree.nodes[index].parent != NONE:
        node = tree.nodes[tree.nodes[index].parent]
        value = row.inputs[node.input]
        if (node.gap_low < value) & (value < node.gap_high):
            other = find_leaf(tree.nodes, node.left + node.right - index, row.inputs)
            crosses = _fits_better(tree, columns, other, leaf, row, prediction)
            if (index == node.left) != crosses:
                node.gap_low = value
            else:
                node.gap_high = value
            node.threshold = midway(node.gap_low, node.gap_high)
            return other if crosses else leaf
        index = tree.nodes[index].parent
    return leaf


@inlined
def midway(low: float, high: float) -> float:
    """At least `low` and under `high`, even if they are neighbouring floats."""
    middle = low + (high - low) / 2
    return middle if middle < high else low


@step
def _fits_better(
    tree: Tree, columns: Columns, other: int, leaf: int, row: Row, prediction: Array
) -> bool:
    gain = 0.0
    for index in range(len(row.outputs)):
        output, residual = columns.outputs[index], row.outputs[index] - prediction[index].base
        change = leaf_score(tree, columns, other, index, row.inputs)
        change -= leaf_score(tree, columns, leaf, index, row.inputs)
        if output.high > output.low and not np.isnan(residual):
            gain += (abs(residual) - abs(residual - change)) / (output.high - output.low)
    return gain > 0
