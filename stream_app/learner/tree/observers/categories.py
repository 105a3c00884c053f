"""The observer of one categorical input in one leaf: an E-BST's rows, keyed by category id."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Record
from stream_app.jit.kernels import step
from stream_app.jit.simd import before, simd_slices, slice_at, start_of, where
from stream_app.learner.features.columns import RARE
from stream_app.learner.tree.observers.criterion import (
    KEY,
    MEMBERS,
    WEIGHT,
    Criterion,
    add_node,
    clear,
    copy_node,
    improve,
    score_sides,
    start_search,
)

MOST_CATEGORIES = 32
"""Per observer, after pruning. The rest count as rare there; their effects are still learned."""
_GROWTH, _STEPS = 1.5, 10
_SPAN = _GROWTH**_STEPS


@step
def best_group(
    split: Changed[Record], nodes: Array, size: int, criterion: Changed[Criterion], most: int
) -> None:
    """Gather up to `most` categories on the left, greedily. Each after the first pays a penalty."""
    left, missing, penalty = criterion.left, criterion.missing, np.log(size + 1)
    start_search(criterion, nodes, size)
    for column in range(WEIGHT, len(left)):
        criterion.sides[column][slice_at(0)] = 0.0
    split.categorical, split.merit, split.missing_left = True, 0.0, False
    merits, missing_left = score_sides(criterion)  # no category, and missing values alone
    improve(split, merits, missing_left)
    for member in range(MEMBERS):
        split.members[member] = NONE
    # Rare rows alone make no side: they may be these categories' first sightings.
    rare = nodes[0, WEIGHT] if size and nodes[0, KEY] == RARE else 0.0
    for member in range(most):
        best = NONE
        for some in simd_slices(size):
            for column in range(WEIGHT, len(left)):
                criterion.sides[column][slice_at(0)] = left[column] + nodes[:, column][some]
            merits, missing_left = score_sides(criterion)
            taken = criterion.sides[WEIGHT][slice_at(0)] + where(missing_left, missing[WEIGHT], 0.0)
            keys, enough = nodes[:, KEY][some], criterion.total[WEIGHT] - rare - taken
            usable = before(some, size) & (keys > RARE) & (enough >= criterion.least_weight)
            for other in range(member):
                usable &= ~(keys == split.members[other])
            lane = improve(split, where(usable, merits - penalty * member, 0.0), missing_left)
            best = best if lane == NONE else start_of(some) + lane
        if best == NONE:
            return
        split.members[member] = np.int32(nodes[best, KEY])
        add_node(left, nodes[best])


@step
def merge_lightest(nodes: Changed[Array], rare: Changed[Array]) -> int:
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
    kept = 0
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
