"""Undoes the harm of a wild value among a column's first few, before its range could hold it."""

import numpy as np

from stream_app.learner import room
from stream_app.learner.layout import FIRST_LOOK, Array, Record, Tree
from stream_app.learner.walks import live_leaves

WILD = 1000
"""How many times wider than the other values' range the range must be."""


def look_back(tree: Tree) -> None:
    """For the columns that have just reached `FIRST_LOOK` values."""
    state, first_output = tree.state[0], len(tree.inputs)
    state["look_due"], window = False, tree.window[: state["serial"]]
    wild = False
    due = (tree.inputs["seen"] == FIRST_LOOK) & ~tree.inputs["categorical"]
    tree.inputs["seen"][due] += 1  # or a rare input would be looked at again and again
    for index in np.flatnonzero(due).tolist():
        if len(values := _tamed(tree.inputs[index], window[:, index])):
            input, wild = tree.inputs[index], True
            input["travel"], input["last"] = np.abs(np.diff(values)).sum(), values[-1]
    for index in np.flatnonzero(tree.outputs["seen"] == FIRST_LOOK).tolist():
        column = window[:, first_output + index]
        if len(values := _tamed(tree.outputs[index], column)):
            column[~np.isnan(column)], wild = values, True
            _restart_output(tree, index, values)
    if wild:
        _restart_leaves(tree)


def _tamed(bounds: Record, column: Array) -> Array:
    """If the range is wild, narrows it and returns the values held to it; else returns none."""
    values = column[~np.isnan(column)]
    if len(values) >= 8:
        low, high = np.sort(values)[[2, -3]]
        if 0 < WILD * (high - low) < bounds["high"] - bounds["low"]:
            sane = values[np.abs(values - low) < WILD * (high - low)]
            bounds["low"], bounds["high"] = sane.min(), sane.max()
            return values.clip(sane.min(), sane.max())
    return values[:0]


def _restart_output(tree: Tree, index: int, values: Array) -> None:
    output, fitted = tree.outputs[index], tree.leaf_outputs[:, index]
    output["mean"] = fitted["origin"] = fitted["low"] = fitted["high"] = values.mean()
    fitted["total"] = 0
    fitted["spread"] = np.abs(values - values.mean()).mean()
    output["offset"] = output["bias"] = output["signals"] = output["blend"] = 0
    tree.momentum[index] = tree.effects[:, index] = tree.offsets[:, index] = 0
    tree.nodes["watched"] = 0


def _restart_leaves(tree: Tree) -> None:
    """They fit their rows again when the next one comes."""
    room.clear_observers(tree, live_leaves(tree))
    for array in (tree.slopes, tree.priors, tree.gram, tree.cross, tree.leaf_outputs["squares"]):
        array[:] = 0
    tree.leaves[["terms", "fit_rows", "fit_at"]] = 1, 0, 1
    tree.leaves["unfitted"] = tree.leaves["rows"]
