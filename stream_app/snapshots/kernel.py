"""Steps 1 to 3 of the format's rules for many records at once, compiled. `walk` is its twin."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.jit.kernels import inlined, kernel, step
from stream_app.records.limits import LARGEST_NUMBER

STOP = 0
"""In place of a child, which the root never is: the record stays at this node."""
ONE_CUT, CUTS, LABELS = range(3)
UNKNOWN_LABEL = -1.0
BLOCK = 248
"""Rows at a time. A power of two would map every input to the same cache lines."""

INDEX = np.uint32
_KEYS = [("first_key", INDEX), ("last_key", INDEX)]
NODE = np.dtype(
    [
        ("input", INDEX),
        ("test", INDEX),
        *_KEYS,
        ("missing", INDEX),
        ("first_term", INDEX),
        ("last_term", INDEX),
        ("is_branch", INDEX),
    ]
)
TERM = np.dtype([("input", np.uint64), ("low", float), ("high", float), ("center", float)])
OUTPUT = np.dtype([("offset", float), ("low", float), ("high", float)])
EFFECTS = np.dtype([("input", INDEX), *_KEYS])


class Tree(NamedTuple):
    """A snapshot in flat arrays. Ranges exclude their `last_` end."""

    nodes: NDArray
    keys: NDArray[np.float64]
    """A node's cuts or label codes, rising, and then an infinity."""
    children: NDArray[np.uint32]
    """Beside each key. The entry at `last_key` takes what no key does."""
    values: NDArray[np.float64]
    lows: NDArray[np.float64]
    highs: NDArray[np.float64]
    """These three are (nodes, outputs)."""
    terms: NDArray
    slopes: NDArray[np.float64]
    """(outputs, terms)"""
    inputs_with_effects: NDArray
    effect_keys: NDArray[np.float64]
    effects: NDArray[np.float64]
    """(effect keys, outputs)"""
    outputs: NDArray


class Rows(NamedTuple):
    """`SparseTable`, with what their fields and labels are to the tree.

    Or a matrix of numbers, read where it lies: then `starts` is empty, and a row's value of a
    field is `values[row * row_step + field * field_step]`.
    """

    values: NDArray[np.float64]
    inputs: NDArray[np.uint32]
    """Per field. One that the tree does not read has a spare input past the tree's last."""
    starts: NDArray[np.int64] = np.empty(0, np.int64)
    columns: NDArray[np.int32] = np.empty(0, np.int32)
    is_category: NDArray[np.bool_] = np.empty(0, np.bool_)
    label_codes: NDArray[np.float64] = np.empty(0)
    row_step: int = 0
    field_step: int = 0


@kernel
def score_rows(
    tree: Tree, rows: Rows, block: NDArray, moving: NDArray, reached: NDArray, scores: NDArray
) -> None:
    """Fills `reached` (rows,) and `scores` (rows, outputs).

    `block` is (inputs + 1, BLOCK) and starts as NaN. `moving` is (BLOCK,).
    """
    for first in range(0, len(reached), BLOCK):
        nodes, sums = reached[first : first + BLOCK], scores[first : first + BLOCK]
        if len(rows.starts):
            _spread_cells(rows, first, len(nodes), block)
        else:
            _spread_matrix(rows, first, len(nodes), block)
        _descend(tree, block, moving, nodes)
        _apply_models(tree, block, nodes, sums)
        _adjust(tree, block, sums)


@step
def _spread_cells(rows: Rows, first: int, size: int, block: NDArray) -> None:
    for source in range(len(block)):
        for row in range(size):
            block[source, row] = np.nan
    for row in range(size):
        for cell in range(rows.starts[first + row], rows.starts[first + row + 1]):
            field, value = rows.columns[cell], rows.values[cell]
            if not np.isnan(value):
                typed = rows.label_codes[int(value)] if rows.is_category[field] else value
                block[rows.inputs[field], row] = typed


@step
def _spread_matrix(rows: Rows, first: int, size: int, block: NDArray) -> None:
    for field, column in enumerate(rows.inputs):
        start = first * rows.row_step + field * rows.field_step
        for row in range(size):
            value = rows.values[start + row * rows.row_step]
            block[column, row] = value if abs(value) <= LARGEST_NUMBER else np.nan


@step
def _descend(tree: Tree, block: NDArray, moving: NDArray, reached: NDArray) -> None:
    # A level at a time, with no jump that hangs on a comparison: one row's walk would stall the
    # processor at every wrong guess, where this keeps many rows in flight.
    count = len(reached)
    for row in range(count):
        moving[row], reached[row] = row, 0
    while count:
        still_moving = 0
        for position in range(count):
            row = moving[position]
            index = reached[row]
            node = tree.nodes[index]
            value = block[node.input, row]
            if node.test == ONE_CUT and not np.isnan(value):
                child = tree.children[node.first_key + (value > tree.keys[node.first_key])]
            else:
                child = _child(tree, node, value)
            reached[row] = max(child, index)
            moving[still_moving] = row
            still_moving += (child != STOP) & tree.nodes[child].is_branch
        count = still_moving


@inlined
def _child(tree: Tree, node: Any, value: float) -> int:
    if np.isnan(value):
        return node.missing
    if node.test == LABELS:
        return tree.children[_find(tree.keys, node.first_key, node.last_key, value)]
    key = np.int64(node.first_key)
    while value > tree.keys[key]:
        key += 1
    return tree.children[key]


@step
def _apply_models(tree: Tree, block: NDArray, reached: NDArray, scores: NDArray) -> None:
    for output in range(scores.shape[1]):
        slopes = tree.slopes[output]
        for row in range(len(reached)):
            index = reached[row]
            node, score = tree.nodes[index], tree.values[index, output]
            for position in range(node.first_term, node.last_term):
                term = tree.terms[position]
                value = block[term.input, row]
                if not np.isnan(value):
                    score += slopes[position] * (_hold(value, term.low, term.high) - term.center)
            scores[row, output] = _hold(score, tree.lows[index, output], tree.highs[index, output])


@step
def _adjust(tree: Tree, block: NDArray, scores: NDArray) -> None:
    for source in tree.inputs_with_effects:
        for row in range(len(scores)):
            label = block[source.input, row]
            key = _find(tree.effect_keys, source.first_key, source.last_key, label)
            if key != source.last_key:
                for output in range(scores.shape[1]):
                    scores[row, output] += tree.effects[key, output]
    for output, last in enumerate(tree.outputs):
        for row in range(len(scores)):
            scores[row, output] = _hold(scores[row, output] + last.offset, last.low, last.high)


@step
def _hold(value: float, low: float, high: float) -> float:
    raised = low if value < low else value
    return high if raised > high else raised


@step
def _find(keys: NDArray[np.float64], first: int, last: int, wanted: float) -> np.uint32:
    """The position of `wanted` among the rising keys[first:last], or else `last`."""
    low, size = np.int64(first), np.int64(last - first)
    while size > 1:
        half = size // 2
        low += half * (keys[low + half] <= wanted)
        size -= half
    return INDEX(low) if size == 1 and keys[low] == wanted else INDEX(last)
