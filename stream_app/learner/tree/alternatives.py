"""After a drift alarm: grow a subtree from the rows since the change, and keep the better one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner import losses
from stream_app.learner.effects import Effects, add_row_effects
from stream_app.learner.features.columns import Columns
from stream_app.learner.features.window import Window, slot_of, sparse_score
from stream_app.learner.least_squares import square
from stream_app.learner.losses import Loss
from stream_app.learner.tree.batch import TrainingData
from stream_app.learner.tree.growing import start_subtree
from stream_app.learner.tree.routing import find_leaf, leaf_score
from stream_app.learner.tree.rows import assign_row
from stream_app.learner.tree.structure import Tree
from stream_app.learner.tree.summary import keep_past

LEAST_ROWS = 32
MOST_ROWS = 8192
MARGIN = 0.81
"""An alternative must beat this share of the old loss, or noise would cause swaps too."""
SWINGS = 0.75
"""Less this much where errors swing, since a subtree that fits one swing will soon be wrong."""
LEAST_GAIN = 0.05
"""Of the usual loss. Between two rare events, a tree that knows of none would always win."""


class Swap(NamedTuple):
    path: list[tuple[np.void, bool]]
    """Each node above the subtree, root first, and whether the way went left."""
    error_before: float
    error_after: float
    span: int
    """The stream's rows since the first that the new subtree was grown from."""
    remaining_loss: float
    """The share of the whole tree's loss on its latest rows that the swap leaves."""


@inlined
def relative_loss(
    columns: Columns, loss: Loss, output: int, value: float, score: float, scale: float
) -> float:
    """In units of the output's range, so that the losses of several outputs add up."""
    column = columns.outputs[output]
    residual, span = losses.residual(loss, value, value - score, column), column.high - column.low
    relative = losses.hessian(loss, residual, scale) * square(residual / span)
    return relative if span > 0 and relative > 0 else 0.0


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
    """Assign rows of the window to another subtree. Returns its total loss on them."""
    total = 0.0
    for serial in serials:
        slot, error = slot_of(window, serial), 0.0
        inputs = window.inputs[slot]
        leaf = find_leaf(tree.nodes, root, inputs)
        for output in range(len(columns.outputs)):
            score = leaf_score(tree, columns, leaf, output, inputs) + sparse_score(
                window, slot, output
            )
            score = add_row_effects(effects, columns, score, inputs, output)
            scale = tree.leaf_outputs[leaf, output].scale
            error += relative_loss(
                columns, loss, output, window.outputs[slot, output], score, scale
            )
        total += window.weights[slot] * error
        assign_row(tree, window, leaf, serial)
    return total


def review(
    tree: Tree,
    data: TrainingData,
    index: int,
    rows: int,
    update_leaves: Callable[[], object],
) -> Swap | None:
    """Test an alternative to a subtree on the newest third of its rows, which it has not seen.

    The old subtree's errors on them were made while it learned, which favours it.
    """
    old = tree.subtree(index)
    serials = _rows_of(tree, data.window, old, min(rows, MOST_ROWS))
    if len(serials) < LEAST_ROWS:
        _postpone(tree.nodes[index], False)
        return None
    slots, known = serials % len(tree.rows), 2 * len(serials) // 3
    held, links, offsets = tree.rows[slots], tree.links[slots], tree.offsets[slots]
    tree.offsets[slots] = 0  # the level has followed the change, but the subtree must hold it
    weights = data.window.weights[slots[known:]]
    before = float((weights * np.square(held["error"][known:], dtype=np.float64)).sum())
    usual = _usual_loss(tree, data.window, old)
    new, after = _grow(tree, data, index, serials, known, update_leaves, False)
    margin = MARGIN * (1 - SWINGS * data.levels.outputs["persistence"].max())
    if not after < min(margin * before, before - LEAST_GAIN * usual * weights.sum()):
        tree.queue_length = 0
        _free(tree, tree.subtree(new))
        tree.rows[slots], tree.links[slots], tree.offsets[slots] = held, links, offsets
        _postpone(tree.nodes[index], len(serials) < MOST_ROWS)
        return None
    outputs = data.columns.outputs  # errors are reported in the targets' own units
    unit = (outputs["high"] - outputs["low"]).mean() / np.sqrt(len(outputs) * weights.sum())
    tested = np.arange(serials[known], data.window.end) % len(tree.rows)
    whole = data.window.weights[tested] @ np.square(tree.rows["error"][tested], dtype=np.float64)
    others = max(whole - weights @ np.square(tree.rows["error"][slots[known:]], dtype=float), 0)
    errors, remaining = np.sqrt([before, after]) * unit, (others + after) / (others + before)
    swap = Swap(
        _path(tree, index), errors[0], errors[1], data.window.end - int(serials[0]), remaining
    )
    keep_past(tree, index, new)
    replace(tree, index, new)
    return swap


def regrow(tree: Tree, data: TrainingData, update_leaves: Callable[[], object]) -> None:
    """Grow the whole tree again from the window, so that its top is chosen on all of those rows."""
    old = tree.subtree(tree.root)
    serials = _rows_of(tree, data.window, old, MOST_ROWS)
    new, _ = _grow(tree, data, tree.root, serials, len(serials), update_leaves, True)
    keep_past(tree, tree.root, new)
    replace(tree, tree.root, new)


def _usual_loss(tree: Tree, window: Window, nodes: Array) -> float:
    slots = _rows_of(tree, window, nodes, MOST_ROWS) % len(tree.rows)
    losses = np.square(tree.rows["error"][slots], dtype=np.float64)
    return float(np.average(losses, weights=window.weights[slots]))


def _grow(
    tree: Tree,
    data: TrainingData,
    index: int,
    serials: Array,
    known: int,
    update_leaves: Callable[[], object],
    fresh: bool,
) -> tuple[int, float]:
    """A subtree grown on the first `known` rows, and its loss on the others."""
    tree.reserve_nodes()
    limit, slots = tree.leaf_limit, serials % len(tree.rows)
    tree.growing_alternative, tree.leaf_limit = True, limit + (len(tree.subtree(index)) + 1) // 2
    new = start_subtree(
        tree, data.window, int(tree.rows["leaf"][slots[-1]]), int(tree.nodes["parent"][index])
    )
    if fresh:
        _start_from_mean(tree, new, data.window.outputs[slots[:known]])
    _replay(tree, *data[:4], new, serials[:known])
    update_leaves()
    error = _replay(tree, *data[:4], new, serials[known:])
    tree.growing_alternative, tree.leaf_limit = False, limit
    return new, error


def _start_from_mean(tree: Tree, leaf: int, values: Array) -> None:
    model, present = tree.leaf_outputs[leaf], np.maximum((~np.isnan(values)).sum(axis=0), 1)
    tree.leaves["terms"][leaf], tree.slopes[leaf], tree.priors[leaf] = 1, 0, 0
    model["origin"] = model["low"] = model["high"] = np.nansum(values, axis=0) / present
    model["scale"] = np.nansum(np.abs(values - model["origin"]), axis=0) / present


def replace(tree: Tree, index: int, new: int) -> None:
    """Put `new` in a node's place, and free what else was below that."""
    old, above = np.setdiff1d(tree.subtree(index), tree.subtree(new)), tree.nodes["parent"][index]
    tree.rows["leaf"][np.isin(tree.rows["leaf"], old)] = NONE
    _free(tree, old)
    tree.nodes["parent"][new] = above
    if above == NONE:
        tree.root = new
    else:
        tree.nodes["left" if tree.nodes["left"][above] == index else "right"][above] = new
    while above != NONE:  # their alarms were about this subtree too
        _postpone(tree.nodes[above], False)
        above = tree.nodes["parent"][above]


def _leaves(tree: Tree, nodes: Array) -> Array:
    return nodes[tree.nodes["left"][nodes] == NONE]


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
    leaves = _leaves(tree, nodes)
    tree.observers.clear(leaves)
    tree.leaf_count -= len(leaves)
    tree.nodes["live"][nodes] = tree.leaves["queued"][nodes] = False


def _path(tree: Tree, index: int) -> list[tuple[np.void, bool]]:
    path = []
    while (parent := tree.nodes["parent"][index]) != NONE:
        path.append((tree.nodes[parent].copy(), bool(tree.nodes["left"][parent] == index)))
        index = parent
    return path[::-1]
