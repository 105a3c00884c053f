"""Links each leaf to its rows in the window, and queues it once enough of them are new.

A leaf learns its rows in batches, and a new leaf starts from the rows that it would have seen.
"""

import numpy as np

from stream_app.jit.component import NONE, Changed, Record
from stream_app.jit.kernels import inlined, step
from stream_app.learner.features.window import MOST_WINDOW_ROWS, Window, oldest_serial, slot_of
from stream_app.learner.tree.observers.pool import BATCH_ROWS
from stream_app.learner.tree.structure import Tree


@inlined
def _enqueue(tree: Changed[Tree], leaf: int) -> None:
    if not tree.leaves[leaf].queued:
        tree.leaves[leaf].queued = True
        tree.queue[tree.queue_length] = leaf
        tree.queue_length += 1


@inlined
def assign_row(tree: Changed[Tree], window: Window, index: int, serial: int) -> None:
    """Make a row the leaf's newest."""
    slot, leaf = slot_of(window, serial), tree.leaves[index]
    weight = window.weights[slot]
    for output in range(window.outputs.shape[1]):
        model, value = tree.leaf_outputs[index, output], window.outputs[slot, output]
        if not np.isnan(value):
            model.weight += weight
            model.total += weight * (value - model.origin)
    tree.links[slot] = min(serial - leaf.newest, MOST_WINDOW_ROWS)
    tree.rows[slot].leaf, leaf.newest = index, serial
    if leaf.unobserved == 0:
        leaf.oldest_unobserved = serial
    leaf.weight += weight
    leaf.rows += 1
    leaf.unfitted += 1
    leaf.unobserved += 1
    leaf.waited += 1
    full = leaf.unobserved >= BATCH_ROWS
    if leaf.unfitted >= leaf.fit_at or leaf.waited >= leaf.attempt_at or full:
        _enqueue(tree, index)


@inlined
def add_newest_row(tree: Changed[Tree], window: Window, leaf: int, error: float) -> None:
    tree.rows[slot_of(window, window.end - 1)].error = error
    assign_row(tree, window, leaf, window.end - 1)
    tree.leaves[leaf].visits += 1
    # The next row overwrites the oldest one, whose leaf must have observed it by then.
    if window.end >= window.limit:
        owner = tree.rows[slot_of(window, window.end)].leaf
        if owner != NONE and must_observe(tree.leaves[owner], window):
            _enqueue(tree, owner)


@inlined
def must_observe(leaf: Record, window: Window) -> bool:
    expiring = leaf.oldest_unobserved <= window.end - window.limit
    return leaf.unobserved >= BATCH_ROWS or (leaf.unobserved > 0 and expiring)


@step
def release_rows(tree: Changed[Tree], window: Window, leaf: int) -> int:
    """Take a leaf's rows from it. Returns the oldest, with the links reversed and 0 at the end."""
    serial, later, oldest = tree.leaves[leaf].newest, NONE, oldest_serial(window)
    while serial >= oldest:
        slot = slot_of(window, serial)
        earlier = serial - tree.links[slot]
        tree.rows[slot].leaf, tree.links[slot] = NONE, max(later - serial, 0)
        later, serial = serial, earlier
    return later
