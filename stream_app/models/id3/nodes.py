"""A grown tree as a snapshot's nodes and inputs, whole or with only its strongest splits."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from stream_app.models.id3.columns import Column
from stream_app.snapshots.format import Input, Node
from stream_app.trees.id3.attributes import MISSING, Bins
from stream_app.trees.id3.growing import LEAF, Tree
from stream_app.trees.id3.splits import NO_CUT

FEW_VALUES = 20
"""An attribute with more values than this shows no branch for those that a node never saw."""


def splits_by_strength(tree: Tree) -> NDArray[np.intp]:
    """The inner nodes, by the best gain at or below each, so that no child precedes its parent."""
    inner = np.flatnonzero(tree.attributes != LEAF)
    strengths, parents = tree.gains.tolist(), tree.parents.tolist()
    for node in inner[::-1].tolist():
        strengths[parents[node]] = max(strengths[parents[node]], strengths[node])
    return inner[np.argsort(-np.array(strengths)[inner], kind="stable")]


@contextmanager
def _uncollected() -> Iterator[None]:
    """Nodes hold no cycles, and searching a large tree for them takes longer than making it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@_uncollected()
def describe(
    tree: Tree, columns: list[Column], splits: NDArray[np.intp]
) -> tuple[list[Node], list[Input]]:
    """The tree in which only the nodes in `splits` are split, and the inputs that those read."""
    splits = np.sort(splits)
    used, inputs = np.unique(tree.attributes[splits], return_inverse=True)
    gains = np.bincount(inputs, tree.gains[splits], len(used))
    shares = gains / gains.sum() if gains.any() else np.ones(len(used)) / max(len(used), 1)

    below = np.flatnonzero(np.isin(tree.parents[1:], splits)) + 1
    below = below[np.argsort(tree.parents[below], kind="stable")]
    kept = np.append(0, below)
    leaves = dict(zip(kept.tolist(), _leaves(tree, kept), strict=True))
    ends = np.searchsorted(tree.parents[below], splits, side="right").tolist()
    children, branches = below.tolist(), tree.branches[below].tolist()

    nodes, start = [leaves[0]], 0
    for index, input_, end in zip(splits.tolist(), inputs.tolist(), ends, strict=True):
        column, node = columns[used[input_]], leaves[index]
        node.feature, node.input = column.field.name, input_
        reached = {branches[i]: leaves[children[i]] for i in range(start, end)}
        _branch(node, column, tree.cuts[index], reached, nodes)
        start = end
    return nodes, [
        Input(columns[index].field.name, columns[index].field.kind, importance=share)
        for index, share in zip(used.tolist(), shares.tolist(), strict=True)
    ]


def _leaves(tree: Tree, indexes: NDArray[np.intp]) -> list[Node]:
    weights = tree.weights[indexes].tolist()
    if tree.margins.size:
        return list(
            map(Node, weights, tree.values[indexes].tolist(), tree.margins[indexes].tolist())
        )
    # Rounded, so that classes of equal weight tie however their weights were added up.
    return list(map(Node, weights, tree.values[indexes].round(12).tolist()))


def _branch(
    node: Node, column: Column, cuts: np.ndarray, reached: dict[int, Node], nodes: list[Node]
) -> None:
    """Give `node` its branches, and append its children to `nodes`."""
    missing = reached.pop(MISSING, None)
    branches: range | list[int]
    if isinstance(column.meanings, Bins):
        node.cuts = [column.meanings.cut_after(cut) for cut in cuts.tolist() if cut != NO_CUT]
        branches = range(1, len(node.cuts) + 2)
    else:
        size = column.attribute.size
        branches = range(1, size + 1) if size <= FEW_VALUES else list(reached)
        node.groups = [[column.meanings[code - 1]] for code in branches]
    node.children = list(range(len(nodes), len(nodes) + len(branches)))
    nodes += [reached.get(code) or Node(0.0, node.value, node.margin) for code in branches]
    if missing is not None:
        node.missing = len(nodes)
        nodes.append(missing)
