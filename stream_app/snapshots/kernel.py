"""Steps 1 to 3 of the format's rules for many records at once, compiled. `walk` is its twin."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.trees.compiled import kernel, step

STOP = -1
"""In place of a child: the record stays at this node."""
UNKNOWN_LABEL = -1.0
BLOCK = 128

NODE = np.dtype(
    [
        ("input", np.int32),
        ("is_category", np.int32),
        ("first_key", np.int32),
        ("last_key", np.int32),
        ("missing", np.int32),
        ("first_term", np.int32),
        ("last_term", np.int32),
    ]
)
TERM = np.dtype([("input", np.int64), ("low", float), ("high", float), ("center", float)])
OUTPUT = np.dtype([("offset", float), ("low", float), ("high", float)])
EFFECTS = np.dtype([("input", np.int32), ("first_key", np.int32), ("last_key", np.int32)])


class Tree(NamedTuple):
    """A snapshot in flat arrays. Ranges exclude their `last_` end."""

    nodes: NDArray
    keys: NDArray[np.float64]
    """A node's cuts or label codes, rising, and then an infinity."""
    children: NDArray[np.int32]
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
    """`Cells`, with what their fields and labels are to the tree."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]
    inputs: NDArray[np.int32]
    """Per field. One that the tree does not read has a spare input past the tree's last."""
    is_category: NDArray[np.bool_]
    label_codes: NDArray[np.float64]


@kernel
def score_rows(
    tree: Tree, rows: Rows, block: NDArray, reached: NDArray, scores: NDArray[np.float64]
) -> None:
    """Fills `reached` (rows,) and `scores` (rows, outputs). `block` is (BLOCK, inputs + 1)."""
    moving = np.empty(BLOCK, np.int32)
    for first in range(0, len(reached), BLOCK):
        size = min(BLOCK, len(reached) - first)
        _spread(rows, first, size, block)
        _descend(tree, block, moving, reached[first : first + size])
        for row in range(size):
            _score(tree, block[row], reached[first + row], scores[first + row])


@step
def _spread(rows: Rows, first: int, size: int, block: NDArray) -> None:
    for row in range(size):
        for column in range(block.shape[1]):
            block[row, column] = np.nan
        for cell in range(rows.starts[first + row], rows.starts[first + row + 1]):
            field, value = rows.columns[cell], rows.values[cell]
            if rows.is_category[field] and not np.isnan(value):
                value = rows.label_codes[int(value)]
            block[row, rows.inputs[field]] = value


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
            node = tree.nodes[reached[row]]
            value = block[row, node.input]
            if node.is_category:
                key = _find(tree.keys, node.first_key, node.last_key, value)
            else:
                key = node.first_key + (value > tree.keys[node.first_key])
                for cut in range(node.first_key + 1, node.last_key):
                    key += value > tree.keys[cut]
            child = node.missing if np.isnan(value) else tree.children[key]
            reached[row] = max(child, reached[row])
            moving[still_moving] = row
            still_moving += child != STOP
        count = still_moving


@step
def _score(tree: Tree, record: NDArray, index: int, scores: NDArray[np.float64]) -> None:
    node = tree.nodes[index]
    for output in range(len(scores)):
        score = tree.values[index, output]
        for position in range(node.first_term, node.last_term):
            term = tree.terms[position]
            value = record[term.input]
            if not np.isnan(value):
                held = min(max(value, term.low), term.high)
                score += tree.slopes[output, position] * (held - term.center)
        scores[output] = min(max(score, tree.lows[index, output]), tree.highs[index, output])
    for source in tree.inputs_with_effects:
        key = _find(tree.effect_keys, source.first_key, source.last_key, record[source.input])
        if key != source.last_key:
            for output in range(len(scores)):
                scores[output] += tree.effects[key, output]
    for output in range(len(scores)):
        last = tree.outputs[output]
        scores[output] = min(max(scores[output] + last.offset, last.low), last.high)


@step
def _find(keys: NDArray[np.float64], first: int, last: int, wanted: float) -> int:
    """The position of `wanted` among the rising keys[first:last], or else `last`."""
    size = last - first
    while size > 1:
        half = size // 2
        first += half * (keys[first + half] <= wanted)
        size -= half
    return first if size == 1 and keys[first] == wanted else last
