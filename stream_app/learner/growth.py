"""Changes to the tree's shape: new leaves, splits, and weak leaves giving way to better ones."""

import numpy as np

from stream_app.jit.hints import either
from stream_app.jit.kernels import inlined, lean_kernel, step
from stream_app.learner import tuning
from stream_app.learner.answers import goes_left
from stream_app.learner.layout import MEMBERS, NONE, Array, Record, Tree, open_tree
from stream_app.learner.merit import clear
from stream_app.learner.observers import forget
from stream_app.learner.settings import DEPTH_LIMIT
from stream_app.learner.window import hand_to, slot_of, unlink


@step
def sprout(tree: Tree, source: int, parent: int) -> int:
    """A new leaf that has seen nothing, and starts from the model of the leaf `source`."""
    state, index = tree.state[0], 0
    while tree.nodes[index].live:
        index += 1
    node, leaf = tree.nodes[index], tree.leaves[index]
    node.live, node.parent, node.left, node.right = True, parent, NONE, NONE
    node.typical_error = node.watched = node.excess_error = node.excess_rows = node.review_at = 0
    leaf.weight = leaf.rows = leaf.visits = leaf.fit_rows = 0
    leaf.unfitted = leaf.unobserved = leaf.waited = 0
    leaf.born, leaf.newest, leaf.terms = state.serial, NONE, tree.leaves[source].terms
    leaf.fit_at, leaf.attempt_at, leaf.trial_at = 1, first_wait(state), 0
    for term in range(leaf.terms):
        tree.terms[index, term] = tree.terms[source, term]
        clear(tree.gram[index, term])
    for output in range(len(tree.outputs)):
        tree.leaf_outputs[index, output] = tree.leaf_outputs[source, output]
        fitted = tree.leaf_outputs[index, output]
        fitted.squares = fitted.weight = fitted.total = 0.0
        clear(tree.cross[index, output])
        for term in range(leaf.terms):
            slope = tree.slopes[source, output, term]
            tree.slopes[index, output, term] = tree.priors[index, output, term] = slope
    forget(tree, index)
    state.leaves += 1
    return index


@inlined
def first_wait(state: Record) -> int:
    return (
        state.grace_period
        if state.textbook
        else max(int(state.grace_period * tuning.FIRST_ATTEMPT), 1)
    )


@inlined
def split(tree: Tree, index: int, cut: Record) -> None:
    """Turn a leaf into a branch. Its children take over its rows, except in a textbook tree."""
    state, node = tree.state[0], tree.nodes[index]
    left, right = sprout(tree, index, index), sprout(tree, index, index)
    node.left, node.right, node.input, node.threshold = left, right, cut.input, cut.threshold
    node.categorical, node.missing_left = cut.categorical, cut.missing_left
    for member in range(MEMBERS):
        node.members[member] = cut.members[member]
    node.gain, node.gap_low, node.gap_high = cut.merit, cut.gap_low, cut.gap_high
    serial = _retire(tree, index)
    while serial != NONE:
        slot = slot_of(tree.rows, serial)
        later = tree.rows[slot].previous
        hand_to(tree, either(goes_left(node, tree.window[slot, node.input]), left, right), serial)
        serial = later
    # Rows that have left the window are shared out as those in it were.
    share = tree.leaves[index].weight / (tree.leaves[left].weight + tree.leaves[right].weight)
    for child in (left, right):
        leaf = tree.leaves[child]
        leaf.weight *= share
        leaf.visits = leaf.rows
        leaf.born = leaf.oldest_unobserved if leaf.rows else state.serial
        if state.textbook:
            leaf.unobserved = leaf.waited = 0


@step
def _retire(tree: Tree, leaf: int) -> int:
    """Take a leaf's observers and rows from it. Returns its oldest row."""
    forget(tree, leaf)
    tree.state[0].leaves -= 1
    return unlink(tree.state[0], tree.rows, tree.leaves[leaf].newest)


@inlined
def _traffic(state: Record, leaf: Record) -> float:
    return (leaf.visits + 1) / (state.serial - leaf.born + 1)


@inlined
def _sibling(nodes: Array, index: int) -> int:
    parent = nodes[nodes[index].parent]
    return parent.left + parent.right - index


@inlined
def _worth(tree: Tree, index: int) -> float:
    """What the tree would lose, per row of the stream, without this leaf."""
    node, leaf = tree.nodes[index], tree.leaves[index]
    if not node.live or node.left != NONE or node.parent == NONE or leaf.queued:
        return np.inf
    return tree.nodes[node.parent].gain * _traffic(tree.state[0], leaf)


@step
def drop_weakest(tree: Tree, spared: int, on_its_path: bool, bar: float) -> bool:
    """Drop the leaf worth least, if that is under `bar`. Its sibling takes over its rows."""
    nodes, weakest = tree.nodes, NONE
    if on_its_path:
        index = nodes[spared].parent
        while nodes[index].parent != NONE:
            if _worth(tree, _sibling(nodes, index)) < bar:
                weakest = _sibling(nodes, index)
                bar = _worth(tree, weakest)
            index = nodes[index].parent
    else:
        for index in range(len(nodes)):
            if index != spared and _worth(tree, index) < bar:
                weakest, bar = index, _worth(tree, index)
    if weakest == NONE:
        return False
    _retire(tree, weakest)
    parent = nodes[weakest].parent
    heir = _sibling(nodes, weakest)
    replace(tree.state[0], nodes, parent, heir)
    while nodes[heir].left != NONE:
        heir = nodes[heir].left if nodes[parent].left == weakest else nodes[heir].right
    tree.leaves[heir].weight += tree.leaves[weakest].weight
    nodes[weakest].live = nodes[parent].live = False
    tree.state[0].gave_way += 1
    return True


@inlined
def replace(state: Record, nodes: Array, old: int, new: int) -> None:
    above = nodes[new].parent = nodes[old].parent
    if above == NONE:
        state.root = new
    elif nodes[above].left == old:
        nodes[above].left = new
    else:
        nodes[above].right = new


@inlined
def may_split(tree: Tree, leaf: int, gain: float) -> bool:
    """Whether there is room for a split of this gain per row, making it if need be."""
    state = tree.state[0]
    depth, index = 0, leaf
    while tree.nodes[index].parent != NONE:
        depth, index = depth + 1, tree.nodes[index].parent
    too_deep = depth >= state.max_depth
    if not too_deep and state.leaves < state.leaf_limit:
        return True
    if state.on_trial or (too_deep and state.max_depth < DEPTH_LIMIT):
        return False
    # Half, so that two leaves of like worth do not take turns.
    return drop_weakest(tree, leaf, too_deep, gain * _traffic(state, tree.leaves[leaf]) / 2)


@lean_kernel
def start_subtree(address: int, source: int, parent: int) -> int:
    return sprout(open_tree(address), source, parent)


@lean_kernel
def shrink_to_limit(address: int) -> None:
    tree = open_tree(address)
    while tree.state[0].leaves > tree.state[0].leaf_limit and drop_weakest(
        tree, NONE, False, np.inf
    ):
        pass
