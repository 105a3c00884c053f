"""The extended binary search tree (E-BST) that observes one numeric input in one leaf.

Its nodes are rows of an array, in order of key, so the tree is implicit and always balanced: the
middle row is the root. A node holds the statistics of the values above the previous key and up
to its own; an in-order pass adds them up to the left side of each split.
"""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Record
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import (
    LANES,
    before,
    greatest,
    least,
    running_totals,
    simd_slices,
    slice_at,
    start_of,
    total,
    where,
)
from stream_app.learner.tree.observers.criterion import (
    KEY,
    SUMS,
    WEIGHT,
    Criterion,
    add_node,
    clear,
    copy_node,
    improve,
    score_sides,
    start_search,
)

SCANNED_NODES = 64


@step
def find_nodes(places: Changed[Array], nodes: Array, first: int, values: Array, count: int) -> None:
    """The first node at or above each value, counting from `first`; NONE for a missing value.

    A small tree is scanned, which vectors do faster. In a large one, all values descend together.
    """
    if len(nodes) <= SCANNED_NODES:
        for rows in simd_slices(count):
            some, place = values[rows], float(first)
            for node in range(len(nodes) - 1):
                place = where(nodes[node, KEY] < some, place + 1, place)
            places[rows] = where(np.isnan(some), NONE, place)
        return
    for rows in simd_slices(count):
        places[rows] = 0.0
    span = len(nodes)
    while span > 1:
        half = span // 2
        for row in range(count):
            places[row] += half * (nodes[places[row] + half - 1, KEY] < values[row])
        span -= half
    for row in range(count):
        places[row] = NONE if np.isnan(values[row]) else first + places[row]


@inlined
def _sample(values: Array, count: int, most: int, picked: Changed[Array]) -> int:
    """Copy up to `most` values, evenly spread, and the largest among them. Returns how many."""
    present, largest = 0.0, -np.inf
    for rows in simd_slices(count):
        some = picked[rows] = where(before(rows, count), values[rows], np.nan)
        present, largest = present + where(np.isnan(some), 0.0, 1.0), max(largest, some)
    size = int(total(present))
    if 0 < size < count:
        size = 0
        for row in range(count):
            picked[size] = values[row]
            size += not np.isnan(values[row])
    if size <= most:
        return size
    for place in range(most - 1):
        picked[place] = picked[place * (size // most)]
    picked[most - 1] = greatest(largest)
    return most


@inlined
def _sort_distinct(values: Changed[Array], count: int, keys: Changed[Array]) -> int:
    """A selection sort, since it has no branches to mispredict. Returns how many."""
    values[slice_at(count)], size, last = np.nan, 0, -np.inf
    while True:
        following = np.inf
        for rows in simd_slices(count):
            following = min(following, where(values[rows] > last, values[rows], np.inf))
        last = keys[size] = least(following)
        if last == np.inf:
            return size
        size += 1


@step
def pick_keys(
    keys: Changed[Array],
    nodes: Array,
    values: Array,
    count: int,
    most: int,
    picked: Changed[Array],
    places: Changed[Array],
) -> int:
    """Sort into `keys` those of up to `most` values that are not keys yet. Returns how many.

    The largest value is always among them, so that every row has a node at or above it.
    """
    unknown = _sample(values, count, most, picked)
    if len(nodes):
        find_nodes(places, nodes, 0, picked, unknown)
        size, unknown = unknown, 0
        for index in range(size):
            key = picked[unknown] = picked[index]
            unknown += nodes[places[index], KEY] != key
    return _sort_distinct(picked, unknown, keys)


@inlined
def insert_keys(nodes: Changed[Array], size: int, keys: Array, count: int) -> None:
    """Merge new, sorted keys in as empty nodes. `nodes` has room for them."""
    node = size - 1
    for index in range(count - 1, -1, -1):
        while node >= 0 and nodes[node, KEY] > keys[index]:
            copy_node(nodes[node + index + 1], nodes[node])
            node -= 1
        clear(nodes[node + index + 1])
        nodes[node + index + 1, KEY] = keys[index]


@step
def add_rows(pool: Changed[Array], places: Array, sums: Array) -> None:
    """Add each row's sums to its node in each of several observers, which `places` has a row for.

    The observers alternate, since two additions in a row to one node would stall the processor.
    """
    for first in range(SUMS, pool.shape[1], 2):
        for row in range(len(sums)):
            weight = sums[row, WEIGHT] if first == SUMS else 0.0
            one, other = sums[row, first], sums[row, first + 1]
            for observer in range(len(places)):
                node = places[observer, row]
                if node != NONE:
                    pool[node, WEIGHT] += weight
                    pool[node, first] += one
                    pool[node, first + 1] += other


@step
def best_threshold(
    split: Changed[Record],
    merits: Changed[Array],
    nodes: Array,
    size: int,
    criterion: Changed[Criterion],
) -> None:
    """Score the split at every node in one in-order pass, and write the best to `split`."""
    left = criterion.left
    start_search(criterion, nodes, size)
    split.merit, split.categorical = 0.0, False
    for some in simd_slices(size):
        for column in range(WEIGHT, len(left)):
            sides = criterion.sides[column]
            sides[slice_at(0)] = left[column] + running_totals(nodes[:, column][some])
            left[column] = sides[LANES - 1]
        found, missing_left = score_sides(criterion)
        merits[some] = where(before(some, size), found, merits[some])
        lane = improve(split, where(before(some, size), found, 0.0), missing_left)
        if lane != NONE:
            node = start_of(some) + lane
            split.threshold = nodes[node, KEY] if node < size - 1 else np.inf


@inlined
def _subtree(node: int, size: int) -> tuple[int, int]:
    """The rows that a node and all below it span."""
    start, stop = 0, size
    while (start + stop) // 2 != node:
        middle = (start + stop) // 2
        start, stop = (start, middle) if node < middle else (middle + 1, stop)
    return start, stop


@step
def prune(nodes: Changed[Array], merits: Array, bar: float) -> int:
    """Remove each node whose merit, and that of all below it, is under `bar`. Returns the size.

    A removed node's statistics pass to its successor, so every split that stays is still exact.
    The last node has no successor and stays.
    """
    size, kept, last_good, next_good = len(nodes), 0, -1, -1
    for node in range(size):
        if next_good < node:
            last_good, next_good = next_good, node
            while next_good < size and merits[next_good] < bar:
                next_good += 1
        start, stop = _subtree(node, size)
        if last_good >= start or next_good < stop or node == size - 1:
            kept = _keep(nodes, node, kept)
        else:
            add_node(nodes[node + 1], nodes[node])
    return kept


@step
def thin(nodes: Changed[Array], merits: Array, bar: float, coarse: float, fine: float) -> int:
    """Merge nodes until bad ones weigh `coarse` and good ones `fine`. Returns the size.

    The best split always stays. What is left still spans the values, should the best one move.
    """
    best = kept = 0
    for node in range(len(nodes)):
        best = node if merits[node] > merits[best] else best
    for node in range(len(nodes)):
        enough = nodes[node, WEIGHT] >= (coarse if merits[node] < bar else fine)
        if enough or node == best or node == len(nodes) - 1:
            kept = _keep(nodes, node, kept)
        else:
            add_node(nodes[node + 1], nodes[node])
    return kept


@inlined
def _keep(nodes: Changed[Array], node: int, kept: int) -> int:
    copy_node(nodes[kept], nodes[node])
    return kept + 1
