"""Undoes the harm of a wild value among a column's first few, before its range could hold it."""

import numpy as np

from stream_app.jit.component import Array, Record
from stream_app.learner.components import Learner
from stream_app.learner.features.columns import FIRST_LOOK
from stream_app.learner.tree.structure import Tree

WILD = 1000
"""How many times wider than the other values' range the range must be."""


def look_back(learner: Learner) -> None:
    """For the columns that have just reached `FIRST_LOOK` values."""
    columns, window = learner.columns, learner.window
    columns.check_due = False
    if learner.textbook:
        return
    wild = False
    due = (columns.inputs["seen"] == FIRST_LOOK) & ~columns.inputs["categorical"]
    columns.inputs["seen"][due] += 1  # or a rare input would be looked at again and again
    for index in np.flatnonzero(due).tolist():
        if len(values := _tamed(columns.inputs[index], window.inputs[: window.end, index])):
            input, wild = columns.inputs[index], True
            input["total_variation"], input["last"] = np.abs(np.diff(values)).sum(), values[-1]
    for index in np.flatnonzero(columns.outputs["seen"] == FIRST_LOOK).tolist():
        column = window.outputs[: window.end, index]
        if len(values := _tamed(columns.outputs[index], column)):
            column[~np.isnan(column)], wild = values, True
            _restart_output(learner, index, values)
    if wild:
        _restart_leaves(learner.tree)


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


def _restart_output(learner: Learner, index: int, values: Array) -> None:
    tree, columns, levels = learner.tree, learner.columns, learner.levels
    output, fitted = columns.outputs[index], tree.leaf_outputs[:, index]
    output["mean"] = fitted["origin"] = fitted["low"] = fitted["high"] = values.mean()
    fitted["total"] = 0
    fitted["scale"] = np.abs(values - values.mean()).mean()
    levels.outputs[["level", "signals", "coefficients"]][index] = 0
    levels.moments[index] = learner.effects.values[:, index] = learner.effects.biases[index] = 0
    tree.offsets[:, index] = 0
    tree.nodes["watched"] = 0


def _restart_leaves(tree: Tree) -> None:
    """They fit their rows again when the next one comes."""
    tree.observers.clear(tree.live_leaves())
    for array in (tree.slopes, tree.priors, tree.gram, tree.cross, tree.leaf_outputs["squares"]):
        array[:] = 0
    tree.leaves[["terms", "fit_rows", "fit_at"]] = 1, 0, 1
    tree.leaves["unfitted"] = tree.leaves["rows"]
