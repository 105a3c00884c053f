"""After a drift alarm: grow a subtree from the rows since the change, and keep the better one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner import losses
from stream_app.learner.effects import Effects
from stream_app.learner.features.columns import Columns
from stream_app.learner.features.window import Window, slot_of
from stream_app.learner.losses import Loss
from stream_app.learner.tree.batch import TrainingData
from stream_app.learner.tree.growing import start_subtree
from stream_app.learner.tree.routing import find_leaf, leaf_score
from stream_app.learner.tree.rows import assign_row
from stream_app.learner.tree.structure import Tree

LEAST_ROWS = 32
MOST_ROWS = 8192
MARGIN = 0.9
"""An alternative must beat this share of the old error, or noise would cause swaps too."""


class Swap(NamedTuple):
    path: list[tuple[np.void, bool]]
    """Each node above the subtree, root first, and whether the way went left."""
    error_before: float
    error_after: float


@inlined
def relative_error(columns: Columns, loss: Loss, output: int, value: float, score: float) -> float:
    """As a share of the output's range, so that the errors of several outputs add up."""
    column = columns.outputs[output]
    error = abs(losses.residual(loss, value, value - score, column))
    return error / (column.high - column.low) if error > 0 and column.high > column.low else 0.0


@lean_kernel
def _replay(
    tree: Changed[Tree],
    columns: Columns,
    window: Window,
    loss: Loss,
    effects: Effects,
    root: int,
    serials: Array,
) -> float:
    """Assign rows of the window to another subtree. Returns its total error on them."""
    total = 0.0
    for serial in serials:
        slot, error = slot_of(window, serial), 0.0
        inputs = window.inputs[slot]
        leaf = find_leaf(tree.nodes, root, inputs)
        for output in range(len(columns.outputs)):
            score = leaf_score(tree, columns, leaf, output, inputs)
            for input in range(columns.input_count):
                if columns.inputs[input].categorical and inputs[input] >= 0:
                    score += effects.values[int(inputs[input]), output]
            error += relative_error(columns, loss, output, window.outputs[slot, output], score)
        total += error
        assign_row(tree, window, leaf, serial)
    return total


def review(
    tree: Tree, data: TrainingData, index: int, update_leaves: Callable[[], object]
) -> Swap | None:
    """Test an alternative to a subtree on the newest third of its rows, which it has not seen.

    The old subtree's errors on them were made while it learned, which favours it.
    """
    old, window = tree.subtree(index), data.window
    serials = _rows_of(tree, window, old, min(tree.nodes["excess_rows"][index], MOST_ROWS))
    if len(serials) < LEAST_ROWS:
        _postpone(tree.nodes[index], False)
        return None
    slots, known = serials % len(tree.rows), 2 * len(serials) // 3
    rows, links = tree.rows[slots], tree.links[slots]
    before = float(rows["error"][known:].sum(dtype=np.float64))

    tree.reserve_nodes()
    limit, above = tree.leaf_limit, int(tree.nodes["parent"][index])
    tree.growing_alternative, tree.leaf_limit = True, limit + (len(old) + 1) // 2
    new = start_subtree(tree, window, int(rows["leaf"][-1]), above)
    _replay(tree, *data[:4], new, serials[:known])
    update_leaves()
    after = _replay(tree, *data[:4], new, serials[known:])
    tree.growing_alternative, tree.leaf_limit = False, limit

    if not after < MARGIN * before:
        tree.queue_length = 0
        _free(tree, tree.subtree(new))
        tree.rows[slots], tree.links[slots] = rows, links
        _postpone(tree.nodes[index], len(serials) < MOST_ROWS)
        return None
    path = _path(tree, index)
    tree.rows["leaf"][_rows_of(tree, window, old, len(tree.rows)) % len(tree.rows)] = NONE
    # The new leaves share out all the records that ever came this way, as they do the latest.
    leaves = [nodes[tree.nodes["left"][nodes] == NONE] for nodes in (old, tree.subtree(new))]
    weights = tree.leaves["weight"]
    weights[leaves[1]] *= weights[leaves[0]].sum() / weights[leaves[1]].sum()
    _free(tree, old)
    if path:
        tree.nodes["left" if path[-1][1] else "right"][above] = new
    else:
        tree.root = new
    while above != NONE:  # their alarms were about this subtree too
        _postpone(tree.nodes[above], False)
        above = tree.nodes["parent"][above]
    outputs = data.columns.outputs  # errors are reported in the targets' own units
    unit = (outputs["high"] - outputs["low"]).mean() / len(outputs) / (len(serials) - known)
    return Swap(path, before * unit, after * unit)


def _rows_of(tree: Tree, window: Window, nodes: Array, most: int) -> Array:
    """The serials of the latest rows that reached these nodes, oldest first."""
    end, size, span = window.end, len(tree.rows), most
    wanted = np.zeros(len(tree.nodes) + 1, bool)  # the extra one is NONE
    wanted[nodes] = True
    while True:
        serials = np.arange(end - min(span, size, end), end)
        found = serials[wanted[tree.rows["leaf"][serials & (size - 1)]]]
        if len(found) >= most or span >= min(size, end):
            return found[-most:]
        span *= 8


def _postpone(node: np.void, again: bool) -> None:
    """Review once more at twice the rows if the error is still high, or else end the alarm."""
    if again and node["excess_error"] > 0:
        node["review_at"] = 2 * node["excess_rows"]
    else:
        node["review_at"] = node["excess_rows"] = node["excess_error"] = 0


def _free(tree: Tree, nodes: Array) -> None:
    leaves = nodes[tree.nodes["left"][nodes] == NONE]
    tree.observers.clear(leaves)
    tree.leaf_count -= len(leaves)
    tree.nodes["live"][nodes] = tree.leaves["queued"][nodes] = False


def _path(tree: Tree, index: int) -> list[tuple[np.void, bool]]:
    path = []
    while (parent := tree.nodes["parent"][index]) != NONE:
        path.append((tree.nodes[parent].copy(), bool(tree.nodes["left"][parent] == index)))
        index = parent
    return path[::-1]
