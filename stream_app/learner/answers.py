"""Routes a row to its leaf and scores it."""

import numpy as np

from stream_app.jit.hints import either
from stream_app.jit.kernels import inlined
from stream_app.learner.layout import MEMBERS, NONE, SIGNALS, Array, Record, Tree


@inlined
def goes_left(test: Record, value: float) -> bool:
    if np.isnan(value):
        return test.missing_left
    if not test.categorical:
        return value <= test.threshold
    found = False
    for member in range(MEMBERS):
        found |= test.members[member] == value
    return found and value >= 0


@inlined
def find_leaf(nodes: Array, root: int, row: Array) -> int:
    index = root
    while nodes[index].left != NONE:
        node = nodes[index]
        index = either(goes_left(node, row[node.input]), node.left, node.right)
    return index


@inlined
def hold(value: float, bounds: Record) -> float:
    return min(max(value, bounds.low), bounds.high)


@inlined
def leaf_score(tree: Tree, leaf: int, output: int, row: Array) -> float:
    slopes, fitted = tree.slopes[leaf, output], tree.leaf_outputs[leaf, output]
    score = fitted.origin + slopes[0]
    for index in range(1, tree.leaves[leaf].terms):
        term = tree.terms[leaf, index]
        if not np.isnan(row[term.input]):
            score += slopes[index] * (hold(row[term.input], tree.inputs[term.input]) - term.center)
    return hold(score, fitted)


@inlined
def with_effects(tree: Tree, score: float, ids: Array, output: int) -> float:
    for place in range(len(ids)):
        score += tree.effects[ids[place], output]
    return score


@inlined
def answer(tree: Tree, leaf: int, row: Array, ids: Array, ticket: Array) -> None:
    """Write the row's ticket. `ids` are its categories."""
    state = tree.state[0]
    for index in range(len(tree.outputs)):
        output, entry = tree.outputs[index], ticket[index]
        score = leaf_score(tree, leaf, index, row) if output.seen else np.nan
        entry.base = with_effects(tree, score, ids, index)
        entry.score = entry.base + output.offset
        if output.seen and not state.classifies:
            entry.score = hold(entry.score, output)
        entry.margin, entry.chance = output.margin * tree.leaf_outputs[leaf, index].spread, 0.0
        for signal in range(SIGNALS):
            entry.signals[signal] = output.signals[signal]
    if state.classifies:
        for target in range(tree.tallies.shape[1]):
            _share_chances(tree.outputs, target, state.sharpness, ticket)


@inlined
def best_class(outputs: Array, target: int, ticket: Array) -> int:
    best = NONE
    for index in range(len(outputs)):
        answered = outputs[index].target == target and not np.isnan(ticket[index].score)
        if answered and (best == NONE or ticket[index].score > ticket[best].score):
            best = index
    return best


@inlined
def _share_chances(outputs: Array, target: int, sharpness: float, ticket: Array) -> None:
    top = ticket[max(best_class(outputs, target, ticket), 0)].score
    total = 0.0
    for index in range(len(outputs)):
        if outputs[index].target == target:
            entry = ticket[index]
            entry.chance = 0.0 if np.isnan(entry.score) else np.exp(sharpness * (entry.score - top))
            total += entry.chance
    for index in range(len(outputs)):
        if outputs[index].target == target:
            ticket[index].chance /= total
