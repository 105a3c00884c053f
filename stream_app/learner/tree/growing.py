"""Changes to the tree's shape: new leaves, splits, and weak leaves giving way to better ones."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Record
from stream_app.jit.hints import either
from stream_app.jit.kernels import inlined, lean_kernel, step
from stream_app.learner.features.columns import Columns
from stream_app.learner.features.window import Window, slot_of
from stream_app.learner.settings import DEPTH_LIMIT
from stream_app.learner.tree.observers.criterion import MEMBERS, clear
from stream_app.learner.tree.observers.pool import forget
from stream_app.learner.tree.routing import goes_left
from stream_app.learner.tree.rows import assign_row, release_rows
from stream_app.learner.tree.structure import Tree

FIRST_ATTEMPT = 0.25
"""A child's first attempt needs this share of a grace period, counting inherited rows."""


@step
def new_leaf(tree: Changed[Tree], window: Window, source: int, parent: int) -> int:
    """A leaf that has seen nothing, and starts from the model of the leaf `source`."""
    index = 0
    while tree.nodes[index].live:
        index += 1
    node, leaf = tree.nodes[index], tree.leaves[index]
    node.live, node.parent, node.left, node.right = True, parent, NONE, NONE
    node.typical_error = node.watched = node.excess_error = node.excess_rows = node.review_at = 0
    node.past_weight = leaf.weight = leaf.rows = leaf.visits = leaf.fit_rows = 0
    leaf.unfitted = leaf.unobserved = leaf.waited = leaf.thorough_at = 0
    leaf.born, leaf.newest, leaf.terms = window.end, NONE, tree.leaves[source].terms
    leaf.fit_at, leaf.attempt_at = 1, max(int(tree.grace_period * FIRST_ATTEMPT), 1)
    for term in range(leaf.terms):
        tree.terms[index, term] = tree.terms[source, term]
        clear(tree.gram[index, term])
    for output in range(tree.slopes.shape[1]):
        tree.leaf_outputs[index, output] = tree.leaf_outputs[source, output]
        model = tree.leaf_outputs[index, output]
        model.squares = model.weight = model.total = 0.0
        clear(tree.cross[index, output])
        clear(tree.pasts[index, output])
        for term in range(leaf.terms):
            slope = tree.slopes[source, output, term]
            tree.slopes[index, output, term] = tree.priors[index, output, term] = slope
    forget(tree.observers, index)
    tree.leaf_count += 1
    return index


@step
def split_leaf(
    tree: Changed[Tree], columns: Columns, window: Window, index: int, split: Record, gain: float
) -> None:
    """Turn a leaf into an inner node. Its children take over its rows in the window."""
    node = tree.nodes[index]
    left, right = new_leaf(tree, window, index, index), new_leaf(tree, window, index, index)
    node.left, node.right, node.input, node.threshold = left, right, split.input, split.threshold
    node.categorical, node.missing_left = split.categorical, split.missing_left
    for member in range(MEMBERS):
        node.members[member] = split.members[member]
    node.gain, node.gap_low, node.gap_high = gain, split.gap_low, split.gap_high
    serial = _retire(tree, window, index)
    while serial != NONE:
        slot = slot_of(window, serial)
        link = tree.links[slot]
        child = either(goes_left(node, window.inputs[slot, node.input]), left, right)
        assign_row(tree, window, child, serial)
        serial = serial + link if link else NONE
    _share_past(tree, columns, index, (left, right))
    for child in (left, right):
        leaf = tree.leaves[child]
        leaf.visits = leaf.rows
        leaf.born = leaf.oldest_unobserved if leaf.rows else window.end


@inlined
def _sum(tree: Tree, leaves: tuple[int, ...], output: int, origin: float) -> tuple[float, float]:
    """These leaves' weight of rows with this output, and their mean less `origin`."""
    weight = total = 0.0
    for leaf in leaves:
        model = tree.leaf_outputs[leaf, output]
        weight += model.weight
        total += model.total + model.weight * (model.origin - origin)
    return weight, total / weight


@step
def _share_past(tree: Changed[Tree], columns: Columns, old: int, new: tuple[int, int]) -> None:
    """Scale the counts and totals of new leaves, which know only recent rows, up to their parent's.

    The nodes above them then keep their true averages. Each mean stays within the output's range.
    """
    old_weight = tree.leaves[old].weight
    new_weight = tree.leaves[new[0]].weight + tree.leaves[new[1]].weight
    for leaf in new:
        tree.leaves[leaf].weight *= old_weight / max(new_weight, 1e-300)
    for output in range(len(columns.outputs)):
        low, high = columns.outputs[output].low, columns.outputs[output].high
        (old_weight, old_mean), (new_weight, new_mean) = (
            _sum(tree, (old,), output, low),
            _sum(tree, new, output, low),
        )
        if np.isnan(old_mean - new_mean):
            continue
        end = 0.0 if old_mean < new_mean else high - low
        toward = (old_mean - new_mean) / (end - new_mean) if end != new_mean else 0.0
        for leaf in new:
            model = tree.leaf_outputs[leaf, output]
            model.total += toward * (model.weight * (low - model.origin + end) - model.total)
            model.total *= old_weight / new_weight
            model.weight *= old_weight / new_weight


@step
def _retire(tree: Changed[Tree], window: Window, leaf: int) -> int:
    """Take a leaf's observers and rows from it. Returns its oldest row."""
    forget(tree.observers, leaf)
    tree.leaf_count -= 1
    return release_rows(tree, window, leaf)


@inlined
def _share_of_rows(leaf: Record, window: Window) -> float:
    return (leaf.visits + 1) / (window.end - leaf.born + 1)


@inlined
def _sibling(nodes: Array, index: int) -> int:
    parent = nodes[nodes[index].parent]
    return parent.left + parent.right - index


@inlined
def _worth(tree: Tree, window: Window, index: int) -> float:
    """What the tree would lose, per row of the stream, without this leaf."""
    node, leaf = tree.nodes[index], tree.leaves[index]
    if not node.live or node.left != NONE or node.parent == NONE or leaf.queued:
        return np.inf
    return tree.nodes[node.parent].gain * _share_of_rows(leaf, window)


@step
def _drop_weakest(
    tree: Changed[Tree], window: Window, spared: int, on_its_path: bool, bar: float
) -> bool:
    """Drop the leaf worth least, if that is under `bar`. Its sibling takes its parent's place."""
    nodes, weakest = tree.nodes, NONE
    if on_its_path:
        index = nodes[spared].parent
        while nodes[index].parent != NONE:
            if _worth(tree, window, _sibling(nodes, index)) < bar:
                weakest = _sibling(nodes, index)
                bar = _worth(tree, window, weakest)
            index = nodes[index].parent
    else:
        for index in range(len(nodes)):
            if index != spared and _worth(tree, window, index) < bar:
                weakest, bar = index, _worth(tree, window, index)
    if weakest == NONE:
        return False
    _retire(tree, window, weakest)
    parent, nearest = nodes[weakest].parent, _sibling(nodes, weakest)
    _replace(tree, parent, nearest)
    _pass_on_past(tree, parent, nearest)
    _pass_on_past(tree, weakest, nearest)
    while nodes[nearest].left != NONE:
        nearest = nodes[nearest].left if nodes[parent].left == weakest else nodes[nearest].right
    tree.leaves[nearest].weight += tree.leaves[weakest].weight
    for output in range(tree.leaf_outputs.shape[1]):
        kept = tree.leaf_outputs[nearest, output]
        weight, mean = _sum(tree, (nearest, weakest), output, kept.origin)
        kept.weight, kept.total = weight, weight * mean if weight > 0 else 0.0
    nodes[weakest].live = nodes[parent].live = False
    tree.dropped_leaves += 1
    return True


@inlined
def _pass_on_past(tree: Changed[Tree], old: int, new: int) -> None:
    tree.nodes[new].past_weight += tree.nodes[old].past_weight
    for output in range(tree.pasts.shape[1]):
        for column in range(2):
            tree.pasts[new, output, column] += tree.pasts[old, output, column]


@inlined
def _replace(tree: Changed[Tree], old: int, new: int) -> None:
    above = tree.nodes[new].parent = tree.nodes[old].parent
    if above == NONE:
        tree.root = new
    elif tree.nodes[above].left == old:
        tree.nodes[above].left = new
    else:
        tree.nodes[above].right = new


@step
def make_room(tree: Changed[Tree], window: Window, leaf: int, gain: float) -> bool:
    """Whether the limits allow a split of this gain per row, if need be by dropping a leaf."""
    depth, index = 0, leaf
    while tree.nodes[index].parent != NONE:
        depth, index = depth + 1, tree.nodes[index].parent
    too_deep = depth >= tree.max_depth
    if not too_deep and tree.leaf_count < tree.leaf_limit:
        return True
    if tree.growing_alternative or (too_deep and tree.max_depth < DEPTH_LIMIT):
        return False
    # Half, so that two leaves of like worth do not keep replacing each other.
    bar = gain * _share_of_rows(tree.leaves[leaf], window) / 2
    return _drop_weakest(tree, window, leaf, too_deep, bar)


@lean_kernel
def start_subtree(tree: Changed[Tree], window: Window, source: int, parent: int) -> int:
    return new_leaf(tree, window, source, parent)


@lean_kernel
def shrink_to_limit(tree: Changed[Tree], window: Window) -> None:
    while tree.leaf_count > tree.leaf_limit and _drop_weakest(tree, window, NONE, False, np.inf):
        pass
