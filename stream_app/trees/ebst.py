"""The extended binary search tree (E-BST) that observes one numeric input in one leaf.

Its nodes are rows of an array, in order of key, so the tree is implicit and always balanced: the
middle row is the root. A node holds the statistics of the values above the previous key and up
to its own; an in-order pass adds them up to the left side of each cut.
"""

import numpy as np

from stream_app.trees.compiled import inlined, step
from stream_app.trees.layout import KEY, WEIGHT, Array, Record
from stream_app.trees.merit import Judge, add_node, clear, judge_cut


@step
def sort(values: Array, count: int) -> None:
    """Shell sort: kernels cannot allocate, and these are a few hundred values at most."""
    for gap in (301, 132, 57, 23, 10, 4, 1):
        for end in range(gap, count):
            value, place = values[end], end
            while place >= gap and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value


@inlined
def pick_keys(values: Array, count: int, most: int, keys: Array) -> int:
    """Sort up to `most` of the values into `keys`, always with the largest. Returns how many."""
    present, largest = 0, -np.inf
    for row in range(count):
        keys[present] = values[row]
        present += not np.isnan(values[row])
        largest = values[row] if values[row] > largest else largest
    if present > most:
        for key in range(most - 1):
            keys[key] = keys[key * present // (most - 1)]
        keys[most - 1], present = largest, most
    sort(keys, present)
    return present


@inlined
def drop_known(nodes: Array, size: int, keys: Array, count: int) -> int:
    """Keep only the sorted keys that are new, once each. Returns how many."""
    fresh = node = 0
    for index in range(count):
        key = keys[index]
        while node < size and nodes[node, KEY] < key:
            node += 1
        known = node < size and nodes[node, KEY] == key
        if not known and (fresh == 0 or keys[fresh - 1] != key):
            keys[fresh] = key
            fresh += 1
    return fresh


@inlined
def insert_keys(nodes: Array, size: int, keys: Array, count: int) -> None:
    """Merge new, sorted keys in as empty nodes. `nodes` has room for them."""
    node = size - 1
    for index in range(count - 1, -1, -1):
        while node >= 0 and nodes[node, KEY] > keys[index]:
            for column in range(nodes.shape[1]):
                nodes[node + index + 1, column] = nodes[node, column]
            node -= 1
        clear(nodes[node + index + 1])
        nodes[node + index + 1, KEY] = keys[index]


@step
def add_rows(
    nodes: Array, values: Array, count: int, weights: Array, sums: Array, places: Array
) -> None:
    """Add each row to the first node at or above its value. All descend together, level by level."""
    for row in range(count):
        places[row] = 0
    span = len(nodes)
    while span > 1:
        half = np.uint64(span // 2)
        for row in range(count):
            below = nodes[places[row] + half - np.uint64(1), KEY] < values[row]
            places[row] += half * np.uint64(below)
        span -= span // 2
    for row in range(count):
        if not np.isnan(values[row]):
            node = nodes[places[row]]
            node[WEIGHT] += weights[row]
            for column in range(len(sums)):
                node[WEIGHT + 1 + column] += sums[column, row]


@step
def best_cut(nodes: Array, judge: Judge, scratch: Array, merits: Array, cut: Record) -> None:
    """Score every cut in one in-order pass, into `merits`, and write the best to `cut`."""
    left, missing = scratch[0], scratch[1]
    clear(left)
    for column in range(WEIGHT, len(left)):
        missing[column] = judge.total[column]
    for node in range(len(nodes)):
        add_node(missing, nodes[node], -1.0)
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
    for column in range(nodes.shape[1]):
        nodes[kept, column] = nodes[node, column]
    return kept + 1
