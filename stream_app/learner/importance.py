"""Permutation importance: how much the scores change when an input is taken from another row."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner.components import Learner
from stream_app.learner.effects import Effects, add_row_effects
from stream_app.learner.features.columns import Columns, clip
from stream_app.learner.features.window import Window, sparse_score
from stream_app.learner.least_squares import square
from stream_app.learner.tree.routing import find_leaf, leaf_score
from stream_app.learner.tree.structure import Tree

NORMAL_90 = 1.645
NEARLY_ALL = 0.99


def scattered(slots: Array, count: int) -> Array:
    """So many of these, in an order that looks random and is not."""
    return slots[np.arange(count) * 1_000_003 % max(len(slots), 1)]


def sampled_slots(learner: Learner, most: int) -> Array:
    """Rows of the window that the tree holds."""
    held = np.flatnonzero(learner.tree.rows["leaf"][: learner.window.end] != NONE)
    return scattered(held, min(most, len(held)))


def squared_changes(learner: Learner, rows: int) -> Array:
    """(inputs, outputs): the mean over so many rows of the window."""
    columns, slots = learner.columns, sampled_slots(learner, rows)
    changes = np.zeros((len(columns.inputs), len(columns.outputs)))
    scratch = (
        np.empty(len(columns.inputs)),
        np.empty((2, len(columns.outputs))),
        columns.inputs["categorical"].copy(),
    )
    _permute(changes, learner.tree, columns, learner.window, learner.effects, slots, *scratch)
    return changes / max(learner.window.weights[slots].sum(), 1e-300)


def shares(changes: Array, pooled: bool) -> Array:
    """Each input's share. Every target counts the same; classes are pooled."""
    totals = changes.sum() if pooled else changes.sum(axis=0)
    added = (changes / np.maximum(totals, 1e-300)).sum(axis=1)
    return added / max(added.sum(), 1e-300)


def update_missing_margins(learner: Learner) -> None:
    """The tree has not learned how wrong it is without an input that nearly all rows have."""
    usual = learner.columns.inputs["seen"] >= NEARLY_ALL * learner.window.end
    margins = NORMAL_90 * np.sqrt(squared_changes(learner, 96)) * usual[:, None]
    learner.missing_margins[:] = margins


@inlined
def _score(
    scores: Changed[Array],
    tree: Tree,
    columns: Columns,
    effects: Effects,
    inputs: Array,
    window: Window,
    slot: int,
) -> int:
    leaf = find_leaf(tree.nodes, tree.root, inputs)
    for output in range(len(scores)):
        score = add_row_effects(
            effects, columns, leaf_score(tree, columns, leaf, output, inputs), inputs, output
        )
        scores[output] = clip(score + sparse_score(window, slot, output), columns.outputs[output])
    return leaf


@lean_kernel
def _permute(
    changes: Changed[Array],
    tree: Tree,
    columns: Columns,
    window: Window,
    effects: Effects,
    slots: Array,
    inputs: Changed[Array],
    scores: Changed[Array],
    used: Changed[Array],
) -> None:
    for place in range(len(slots)):
        own = window.inputs[slots[place]]
        other = window.inputs[slots[(place * 7 + len(slots) // 2) % len(slots)]]
        for input in range(len(inputs)):
            inputs[input], used[input] = own[input], columns.inputs[input].categorical
        node = _score(scores[0], tree, columns, effects, inputs, window, slots[place])
        for term in range(1, tree.leaves[node].terms):
            used[tree.terms[node, term].input] = True
        while tree.nodes[node].parent != NONE:
            node = tree.nodes[node].parent
            used[tree.nodes[node].input] = True
        for input in range(len(inputs)):
            if used[input] and not (np.isnan(own[input]) and np.isnan(other[input])):
                inputs[input] = other[input]
                _score(scores[1], tree, columns, effects, inputs, window, slots[place])
                inputs[input] = own[input]
                for output in range(scores.shape[1]):
                    change = square(scores[1, output] - scores[0, output])
                    changes[input, output] += window.weights[slots[place]] * change
