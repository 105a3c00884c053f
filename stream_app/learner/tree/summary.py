"""What each node of a tree holds on average, for people to read."""

from typing import NamedTuple

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Record
from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner.tree.structure import Tree


class Summary(NamedTuple):
    weights: Array
    values: Array
    """The central score, by node and output."""
    means: Array
    """The mean target, likewise."""


def summarize(tree: Tree, order: Array) -> Summary:
    """`order` lists the nodes, parents first."""
    values, means, target_weights = np.empty((3, *tree.leaf_outputs.shape))
    summary = Summary(np.empty(len(tree.nodes)), values, means)
    _sum_up(summary, target_weights, tree, order)
    return summary


@inlined
def _mix(table: Changed[Array], weights: Array, index: int, node: Record) -> None:
    share = weights[node.right] / max(weights[index], 1e-300)
    table[index] = table[node.left] + share * (table[node.right] - table[node.left])


@lean_kernel
def _sum_up(
    summary: Changed[Summary], target_weights: Changed[Array], tree: Tree, order: Array
) -> None:
    weights, values, means = summary
    for index in order[::-1]:
        node, is_leaf = tree.nodes[index], tree.nodes[index].left == NONE
        weights[index] = (
            tree.leaves[index].weight if is_leaf else weights[node.left] + weights[node.right]
        )
        for output in range(values.shape[1]):
            model, own = tree.leaf_outputs[index, output], target_weights[:, output]
            if is_leaf:
                values[index, output] = model.origin + tree.slopes[index, output, 0]
                means[index, output] = model.origin + model.total / max(model.weight, 1e-300)
                own[index] = model.weight
            else:
                own[index] = own[node.left] + own[node.right]
                _mix(values[:, output], weights, index, node)
                _mix(means[:, output], own, index, node)
