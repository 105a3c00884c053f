"""What a tree's nodes hold on average, and how much each input moves its answers."""

import numpy as np

from stream_app.trees.layout import NONE, Array, Tree


def node_means(tree: Tree, order: Array) -> tuple[Array, Array, Array]:
    """Each node's weight, central score and mean target. `order` has parents first."""
    weights, fitted = tree.leaves["weight"].copy(), tree.leaf_outputs
    targets = fitted["total"] / np.maximum(fitted["weight"], 1e-300)
    means = np.hstack([fitted["origin"] + tree.slopes[:, :, 0], fitted["origin"] + targets])
    branches = order[tree.nodes["left"][order] != NONE]
    left, right = tree.nodes["left"][branches], tree.nodes["right"][branches]
    pending = np.zeros(len(weights), bool)
    pending[branches] = True
    while pending.any():
        ready = pending[branches] & ~pending[left] & ~pending[right]
        parent, one, other = branches[ready], left[ready], right[ready]
        weights[parent] = weights[one] + weights[other]
        share = weights[other] / np.maximum(weights[parent], 1e-300)
        means[parent] = means[one] + share[:, None] * (means[other] - means[one])
        pending[parent] = False
    return weights, means[:, : len(tree.outputs)], means[:, len(tree.outputs) :]


def importances(tree: Tree, order: Array, weights: Array, means: Array, categories: int) -> Array:
    """Each input's share of the variance that splits, slopes and effects add to the answers."""
    is_leaf = tree.nodes["left"][order] == NONE
    branches, leaves = order[~is_leaf], order[is_leaf]
    span = tree.outputs["high"] - tree.outputs["low"]
    unit = 1 / np.where(span > 0, span, np.inf)
    share = weights / max(weights[order[0]], 1e-300)
    added = np.zeros(len(tree.inputs))

    for side in ("left", "right"):
        children = tree.nodes[side][branches]
        gaps = (((means[children] - means[branches]) * unit) ** 2).sum(axis=1)
        np.add.at(added, tree.nodes["input"][branches], share[children] * gaps)

    totals = tree.gram[leaves, :1, :1]
    gram = tree.gram[leaves] / np.where(totals > 0, totals, np.inf)
    deviations = np.sqrt(np.maximum(np.diagonal(gram, axis1=1, axis2=2) - gram[:, :, 0] ** 2, 0))
    moves = ((tree.slopes[leaves] * deviations[:, None] * unit[:, None]) ** 2).sum(axis=1)
    terms = np.arange(tree.terms.shape[1])
    used = (terms > 0) & (terms < tree.leaves["terms"][leaves, None])
    np.add.at(added, tree.terms["input"][leaves][used], (share[leaves, None] * moves)[used])

    owners, counts = tree.categories["input"][:categories], tree.categories["count"][:categories]
    totals = np.maximum(np.bincount(owners, counts, len(added)), 1)
    for effects in (tree.effects[:categories] * unit).T:
        centers = np.bincount(owners, counts * effects, len(added)) / totals
        added += np.bincount(owners, counts * (effects - centers[owners]) ** 2, len(added)) / totals
    return added / max(added.sum(), 1e-300)
