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
    target_weights: Array
    """What is behind each mean."""


def summarize(tree: Tree, order: Array) -> Summary:
    """`order` lists the nodes, parents first."""
    summary = Summary(np.empty(len(tree.nodes)), *np.empty((3, *tree.leaf_outputs.shape)))
    _sum_up(summary, tree, order)
    return summary


def keep_past(tree: Tree, old: int, new: int) -> None:
    """Let the top of a new subtree count the rows that only the old one has had.

    The nodes below it count just their own rows, since the earlier ones were not like those.
    """
    weights, _, means, behind = summarize(tree, np.append(tree.subtree(old), tree.subtree(new)))
    tree.nodes["past_weight"][new] = weights[old] - weights[new]
    tree.pasts[new, :, 0] = behind[old] - behind[new]
    tree.pasts[new, :, 1] = behind[old] * means[old] - behind[new] * means[new]


@inlined
def _mix(table: Changed[Array], weights: Array, index: int, node: Record) -> None:
    share = weights[node.right] / max(weights[node.left] + weights[node.right], 1e-300)
    table[index] = table[node.left] + share * (table[node.right] - table[node.left])


@lean_kernel
def _sum_up(summary: Changed[Summary], tree: Tree, order: Array) -> None:
    weights, values, means, target_weights = summary
    for index in order[::-1]:
        node, is_leaf = tree.nodes[index], tree.nodes[index].left == NONE
        weights[index] = node.past_weight + (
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
            past_weight, past_total = tree.pasts[index, output, 0], tree.pasts[index, output, 1]
            own[index] += past_weight
            if own[index] > 0:
                means[index, output] += (past_total - past_weight * means[index, output]) / own[
                    index
                ]
