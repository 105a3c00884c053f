"""Lists of a tree's nodes, for Python."""

import numpy as np

from stream_app.jit.kernels import lean_kernel
from stream_app.learner.layout import NONE, Array, Tree


def subtree(tree: Tree, root: int) -> Array:
    """A node and all below it, level by level."""
    order = np.empty(len(tree.nodes), np.int64)
    return order[: _list_below(tree.nodes, root, order)]


@lean_kernel
def _list_below(nodes: Array, root: int, order: Array) -> int:
    order[0], listed, place = root, 1, 0
    while place < listed:
        node, place = nodes[order[place]], place + 1
        if node.left != NONE:
            order[listed], order[listed + 1], listed = node.left, node.right, listed + 2
    return listed


def live_leaves(tree: Tree) -> Array:
    return np.flatnonzero(tree.nodes["live"] & (tree.nodes["left"] == NONE))
