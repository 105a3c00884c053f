"""The observer of one categorical input in one leaf: an E-BST's rows, keyed by category id."""

import numpy as np

from stream_app.trees.compiled import inlined, step
from stream_app.trees.layout import KEY, MEMBERS, NONE, RARE, WEIGHT, Array, Record
from stream_app.trees.merit import Judge, add_node, clear, copy_node, find_missing, judge_cut

MOST_CATEGORIES = 32
"""Per observer, after pruning. The rest count as rare there; their effects are still learned."""
_GROWTH, _STEPS = 1.5, 10
_SPAN = _GROWTH**_STEPS


@step
def best_group(
    nodes: Array, judge: Judge, scratch: Array, most: int, toll: float, cut: Record
) -> None:
    """Gather up to `most` categories on the left, greedily, each paying `toll` in merit."""
    left, missing = scratch[0], scratch[1]
    clear(left)
    find_missing(missing, judge.total, nodes)
    cut.categorical = True
    cut.merit, cut.missing_left = judge_cut(judge, left, missing)
    for member in range(MEMBERS):
        cut.members[member] = NONE
    known = judge.total[WEIGHT] - (
        nodes[0, WEIGHT] if len(nodes) and nodes[0, KEY] == RARE else 0.0
    )
    for member in range(most):
        best = NONE
        for node in range(len(nodes)):
            if nodes[node, KEY] != RARE and not _is_member(cut, member, nodes[node, KEY]):
                add_node(left, nodes[node], 1.0)
                merit, missing_left = judge_cut(judge, left, missing)
                add_node(left, nodes[node], -1.0)
                # Rare rows alone make no side: they may be these categories' first sightings.
                rest = known - left[WEIGHT] - nodes[node, WEIGHT] - missing_left * missing[WEIGHT]
                if rest >= judge.least_weight and merit - toll * member > cut.merit:
                    best, cut.merit, cut.missing_left = node, merit - toll * member, missing_left
        if best == NONE:
            return
        cut.members[member] = np.int32(nodes[best, KEY])
        add_node(left, nodes[best], 1.0)


@inlined
def _is_member(cut: Record, members: int, key: float) -> bool:
    found = False
    for member in range(members):
        found |= cut.members[member] == key
    return found


@step
def fold_lightest(nodes: Array, scratch: Array) -> int:
    """Count the lightest categories as rare, until few enough are left. Returns the size."""
    if len(nodes) <= MOST_CATEGORIES:
        return len(nodes)
    bar = 0.0
    for node in range(len(nodes)):
        bar += nodes[node, WEIGHT] / (MOST_CATEGORIES * _SPAN)
    for _ in range(_STEPS):  # the last bar is one that too few can pass
        bar, heavier = bar * _GROWTH, 0
        for node in range(len(nodes)):
            heavier += nodes[node, WEIGHT] > bar
        if heavier < MOST_CATEGORIES:
            break
    rare, kept = scratch[0], 0
    clear(rare)
    for node in range(len(nodes)):
        if nodes[node, KEY] == RARE or nodes[node, WEIGHT] <= bar:
            add_node(rare, nodes[node], 1.0)
        else:
            copy_node(nodes[kept], nodes[node])
            kept += 1
    if kept == len(nodes):
        return kept
    rare[KEY] = RARE
    for node in range(kept, -1, -1):
        copy_node(nodes[node], nodes[node - 1] if node > 0 else rare)
    return kept + 1
