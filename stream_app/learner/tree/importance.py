"""What a tree's nodes hold on average, and how much each input moves its answers."""

from typing import NamedTuple

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner.components import Learner
from stream_app.learner.least_squares import square, term_variance
from stream_app.learner.tree.structure import Tree


class Summary(NamedTuple):
    weights: Array
    values: Array
    """The central score, by node and output."""
    means: Array
    """The mean target, likewise."""
    importances: Array
    """Each input's share of the variance that splits, slopes and effects add to the answers."""


def summarize(learner: Learner, order: Array) -> Summary:
    """`order` lists the nodes, parents first."""
    tree, columns = learner.tree, learner.columns
    values, means = np.empty((2, len(tree.nodes), len(columns.outputs)))
    summary = Summary(np.empty(len(tree.nodes)), values, means, np.zeros(len(columns.inputs)))
    span = columns.outputs["high"] - columns.outputs["low"]
    units = 1 / np.where(span > 0, span, np.inf)
    _sum_up(tree, order, units, summary)
    added = summary.importances / max(summary.weights[order[0]], 1e-300)
    if count := learner.vocabulary.category_count:
        added += _by_effects(
            learner.vocabulary.categories["input"][:count],
            learner.effects.counts[:count],
            learner.effects.values[:count] * units,
            len(added),
        )
    return summary._replace(importances=added / max(added.sum(), 1e-300))


@lean_kernel
def _sum_up(tree: Tree, order: Array, units: Array, summary: Changed[Summary]) -> None:
    for index in order[::-1]:
        if tree.nodes[index].left == NONE:
            _add_leaf(tree, index, units, summary)
        else:
            _add_branch(tree, index, units, summary)


@inlined
def _add_leaf(tree: Tree, leaf: int, units: Array, summary: Changed[Summary]) -> None:
    weight = summary.weights[leaf] = tree.leaves[leaf].weight
    gram = tree.gram[leaf]
    for output in range(len(units)):
        fitted, slopes = tree.leaf_outputs[leaf, output], tree.slopes[leaf, output]
        summary.values[leaf, output] = fitted.origin + slopes[0]
        summary.means[leaf, output] = fitted.origin + fitted.total / max(fitted.weight, 1e-300)
        for term in range(1, tree.leaves[leaf].terms if gram[0, 0] > 0 else 0):
            variance = max(term_variance(gram, term), 0.0)
            moved = square(slopes[term] * np.sqrt(variance) * units[output])
            summary.importances[tree.terms[leaf, term].input] += weight * moved


@inlined
def _add_branch(tree: Tree, index: int, units: Array, summary: Changed[Summary]) -> None:
    node, weights, values, means = tree.nodes[index], summary.weights, summary.values, summary.means
    weights[index] = weights[node.left] + weights[node.right]
    share = weights[node.right] / max(weights[index], 1e-300)
    for output in range(len(units)):
        gap = values[node.right, output] - values[node.left, output]
        values[index, output] = values[node.left, output] + share * gap
        mean_gap = means[node.right, output] - means[node.left, output]
        means[index, output] = means[node.left, output] + share * mean_gap
        summary.importances[node.input] += weights[node.left] * share * square(gap * units[output])


def _by_effects(owners: Array, counts: Array, effects: Array, inputs: int) -> Array:
    added = np.zeros(inputs)
    totals = np.maximum(np.bincount(owners, counts, inputs), 1)
    for column in effects.T:
        centers = np.bincount(owners, counts * column, inputs) / totals
        added += np.bincount(owners, counts * (column - centers[owners]) ** 2, inputs) / totals
    return added
