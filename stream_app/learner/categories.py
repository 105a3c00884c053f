"""The observer of one categorical input in one leaf: an E-BST's rows, keyed by category id."""

import numpy as np

from stream_app.jit.kernels import step
from stream_app.jit.simd import before, simd_slices, slice_at, start_of, where
from stream_app.learner.layout import KEY, MEMBERS, NONE, RARE, WEIGHT, Array, Record
from stream_app.learner.merit import (
    Judge,
    add_node,
    clear,
    copy_node,
    find_missing,
    improve,
    judge_cuts,
)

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
    find_missing(missing, judge, nodes)
    for column in range(WEIGHT, len(left)):
        judge.sides[column][slice_at(0)] = 0.0
    cut.categorical, cut.merit, cut.missing_left = True, 0.0, False
    merits, missing_left = judge_cuts(judge, missing)  # no category, and missing values alone
    improve(cut, merits, missing_left)
    for member in range(MEMBERS):
        cut.members[member] = NONE
    # Rare rows alone make no side: they may be these categories' first sightings.
    rare = nodes[0, WEIGHT] if len(nodes) and nodes[0, KEY] == RARE else 0.0
    for member in range(most):
        best = NONE
        for some in simd_slices(len(nodes)):
            for column in range(WEIGHT, len(left)):
                judge.sides[column][slice_at(0)] = left[column] + nodes[:, column][some]
            merits, missing_left = judge_cuts(judge, missing)
            taken = judge.sides[WEIGHT][slice_at(0)] + where(missing_left, missing[WEIGHT], 0.0)
            keys, enough = nodes[:, KEY][some], judge.total[WEIGHT] - rare - taken
            usable = before(some, len(nodes)) & (keys > RARE) & (enough >= judge.least_weight)
            for other in range(member):
                usable &= ~(keys == cut.members[other])
            lane = improve(cut, where(usable, merits - toll * member, 0.0), missing_left)
            best = best if lane == NONE else start_of(some) + lane
        if best == NONE:
            return
        cut.members[member] = np.int32(nodes[best, KEY])
        add_node(left, nodes[best])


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
            add_node(rare, nodes[node])
        else:
            copy_node(nodes[kept], nodes[node])
            kept += 1
    if kept == len(nodes):
        return kept
    rare[KEY] = RARE
    for node in range(kept, -1, -1):
        copy_node(nodes[node], nodes[node - 1] if node > 0 else rare)
    return kept + 1
