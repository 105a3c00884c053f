"""Holds a learner to a memory budget. It counts what the arrays hold, without their spare room."""

import numpy as np

from stream_app.learner.components import Learner
from stream_app.learner.features.window import MOST_WINDOW_ROWS, Window
from stream_app.learner.reshaping import resize_window
from stream_app.learner.tree.growing import shrink_to_limit
from stream_app.learner.tree.structure import NODE, Tree

LEAST_WINDOW_ROWS = 8


def share_out(learner: Learner, budget: int, most_leaves: int, taken: int = 0) -> None:
    """Up to a quarter goes to the window, a third of the rest to leaves, and then observers."""
    tree, observers, row = learner.tree, learner.tree.observers, learner.entry_bytes("window")
    rows = min(max(budget // 4 // row, LEAST_WINDOW_ROWS), MOST_WINDOW_ROWS)
    learner.window.limit = rows = 1 << rows.bit_length() - 1
    if len(learner.window.weights) > rows:
        resize_window(learner, rows)
    fixed = (
        learner.columns,
        learner.levels,
        learner.calibration,
        learner.class_calibration,
        learner.metrics,
    )
    taken += learner.vocabulary.sightings.nbytes + sum(each.nbytes for each in fixed)
    left, leaf = budget - taken - rows * row, tree.entry_bytes("nodes") + NODE.itemsize
    tree.leaf_limit = max(min(most_leaves, left // 3 // leaf), 1)
    observers.size_limit = max(left - tree.leaf_limit * leaf, 0) // (8 * observers.pool.shape[1])


def shrink(tree: Tree, window: Window) -> None:
    """Drop the weakest leaves, and empty the observers of the least visited ones."""
    observers = tree.observers
    if tree.leaf_count > tree.leaf_limit:
        shrink_to_limit(tree, window)
    if observers.size > observers.size_limit:
        leaves = tree.live_leaves()
        traffic = tree.leaves["visits"][leaves] / (window.end - tree.leaves["born"][leaves] + 1)
        leaves = leaves[np.argsort(-traffic, kind="stable")]
        held = np.cumsum(observers.spans["size"][leaves].sum(axis=1))
        observers.clear(leaves[held > observers.size_limit * 3 // 4])
