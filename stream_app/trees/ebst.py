"""The extended binary search tree (E-BST) that observes one numeric input in one leaf.

Its nodes are rows of an array, in order of key, so the tree is implicit and always balanced: the
middle row is the root. A node holds the statistics of the values above the previous key and up
to its own; an in-order pass adds them up to the left side of each cut.
"""

import numpy as np

from stream_app.trees.compiled import inlined, step, vectorized
from stream_app.trees.layout import KEY, SUMS, WEIGHT, Array, Record
from stream_app.trees.merit import Judge, add_node, clear, copy_node, find_missing, judge_cut

SCANNED_NODES = 48
_ONE = np.uint64(1)  # unsigned indexes spare the test for negative ones


@inlined
def _sort(values: Array, count: int) -> None:
    """Shell sort: kernels cannot allocate, and these are a few hundred values at most."""
    gap = count // 8
    while True:
        gap = max(gap, 1)
        for end in range(gap, count):
            value, place = values[end], end
            while place >= gap and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value
        if gap == 1:
            return
        gap = gap * 3 // 8


@vectorized
def _find_successors(nodes: Array, values: Array, count: int, places: Array) -> None:
    """The first node at or above each value, or else the last.

    All values descend the tree together. A small tree is scanned, which vectors do faster.
    """
    for row in range(count):
        places[row] = 0
    span = len(nodes)
    while span > SCANNED_NODES or 1 < span < len(nodes):
        half = np.uint64(span // 2)
        for row in range(count):
            places[row] += half * np.uint64(nodes[places[row] + half - _ONE, KEY] < values[row])
        span -= span // 2
    for node in range(span - 1):
        key = nodes[node, KEY]
        for row in range(count):
            places[row] += np.uint64(key < values[row])


@step
def pick_keys(
    nodes: Array, values: Array, count: int, most: int, keys: Array, places: Array
) -> int:
    """Sort into `keys` those of up to `most` values that are not keys yet. Returns how many.

    The largest value is always among them, so that every row has a node at or above it.
    """
    present, largest = 0, -np.inf
    for row in range(count):
        keys[np.uint64(present)] = values[row]
        present += not np.isnan(values[row])
        largest = values[row] if values[row] > largest else largest
    if present > most:
        stride = present // most
        for key in range(most - 1):
            keys[key] = keys[key * stride]
        keys[most - 1], present = largest, most
    _find_successors(nodes, keys, present, places)
    unknown = 0
    for index in range(present):
        key = keys[np.uint64(unknown)] = keys[index]
        unknown += len(nodes) == 0 or nodes[places[index], KEY] != key
    _sort(keys, unknown)
    distinct = min(unknown, 1)
    for index in range(1, unknown):
        keys[distinct] = keys[index]
        distinct += keys[distinct] != keys[distinct - 1]
    return distinct


@inlined
def insert_keys(nodes: Array, size: int, keys: Array, count: int) -> None:
    """Merge new, sorted keys in as empty nodes. `nodes` has room for them."""
    node = size - 1
    for index in range(count - 1, -1, -1):
        while node >= 0 and nodes[node, KEY] > keys[index]:
            copy_node(nodes[node + index + 1], nodes[node])
            node -= 1
        clear(nodes[node + index + 1])
        nodes[node + index + 1, KEY] = keys[index]


@step
def add_rows(nodes: Array, values: Array, count: int, sums: Array, places: Array) -> None:
    """Add each row's sums to the first node at or above its value."""
    _find_successors(nodes, values, count, places)
    for output in range(nodes.shape[1] // 2 - 1):
        first, second = SUMS + 2 * output, SUMS + 2 * output + 1
        for row in range(count):
            if not np.isnan(values[row]):
                node, added = nodes[places[row]], sums[row]
                node[first] += added[first]
                node[second] += added[second]
                if output == 0:
                    node[WEIGHT] += added[WEIGHT]


@step
def best_cut(nodes: Array, judge: Judge, scratch: Array, merits: Array, cut: Record) -> None:
    """Score every cut in one in-order pass, into `merits`, and write the best to `cut`."""
    left, missing = scratch[0], scratch[1]
    clear(left)
    find_missing(missing, judge.total, nodes)
    cut.merit, cut.categorical = 0.0, False
    for node in range(len(nodes)):
        add_node(left, nodes[node], 1.0)
        merits[node], missing_left = judge_cut(judge, left, missing)
        if merits[node] > cut.merit:
            cut.merit, cut.missing_left = merits[node], missing_left
            cut.threshold = nodes[node, KEY] if node < len(nodes) - 1 else np.inf


@inlined
def _subtree(node: int, size: int) -> tuple[int, int]:
    """The rows that a node and all below it span."""
    start, stop = 0, size
    while (start + stop) // 2 != node:
        middle = (start + stop) // 2
        start, stop = (start, middle) if node < middle else (middle + 1, stop)
    return start, stop


@step
def prune(nodes: Array, merits: Array, bar: float) -> int:
    """Remove each node whose merit, and that of all below it, is under `bar`. Returns the size.

    A removed node's statistics pass to its successor, so every cut that stays is still exact.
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
            add_node(nodes[node + 1], nodes[node], 1.0)
    return kept


@step
def thin(nodes: Array, merits: Array, bar: float, coarse: float, fine: float) -> int:
    """Prune, but by weight: a bad cut stays if it closes `coarse`, a good one if it closes `fine`.

    The best cut always stays. What is left still spans the values, should the best one move.
    """
    best = kept = 0
    for node in range(len(nodes)):
        best = node if merits[node] > merits[best] else best
    for node in range(len(nodes)):
        enough = nodes[node, WEIGHT] >= (coarse if merits[node] < bar else fine)
        if enough or node == best or node == len(nodes) - 1:
            kept = _keep(nodes, node, kept)
        else:
            add_node(nodes[node + 1], nodes[node], 1.0)
    return kept


@inlined
def _keep(nodes: Array, node: int, kept: int) -> int:
    copy_node(nodes[kept], nodes[node])
    return kept + 1
