"""Steps 1 to 4 of the format's rules for many records at once, compiled. `walk` is its twin."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.jit.kernels import inlined, kernel, step
from stream_app.records.limits import LARGEST_NUMBER

STOP = 0
"""In place of a child, which the root never is: the record stays at this node."""
ONE_CUT, CUTS, GROUPS = range(3)
UNKNOWN_CATEGORY = -1.0
BLOCK = 248
"""InputRows at a time. A power of two would map every input to the same cache lines."""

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
KNOT = np.dtype([("shift", float), ("slope", float)])
EFFECTS = np.dtype([("input", INDEX), *_KEYS])
SLOPES = np.dtype([("input", np.uint64), ("limit", float)])


class TreeArrays(NamedTuple):
    """A snapshot in flat arrays. Ranges exclude their `last_` end."""

    nodes: NDArray
    keys: NDArray[np.float64]
    """A node's cuts or category codes, rising, and then an infinity."""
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
    inputs_with_slopes: NDArray
    input_slopes: NDArray[np.float64]
    """(inputs with slopes, outputs)"""
    outputs: NDArray
    inputs_with_margins: NDArray[np.uint32]
    variances: NDArray[np.float64]
    """(inputs with margins, outputs): their squared margins."""


class InputRows(NamedTuple):
    """A `SparseTable`, with its fields and categories mapped to the tree's inputs and codes.

    Or a matrix of numbers, read in place: then `starts` is empty, and a row's value of a
    field is `values[row * row_step + field * field_step]`.
    """

    values: NDArray[np.float64]
    inputs: NDArray[np.uint32]
    """Per field. One that the tree does not read has a spare input past the tree's last."""
    starts: NDArray[np.int64] = np.empty(0, np.int64)
    columns: NDArray[np.int32] = np.empty(0, np.int32)
    is_category: NDArray[np.bool_] = np.empty(0, np.bool_)
    category_codes: NDArray[np.float64] = np.empty(0)
    row_step: int = 0
    field_step: int = 0


@kernel
def score_rows(
    tree: TreeArrays,
    rows: InputRows,
    block: NDArray,
    moving: NDArray,
    reached: NDArray,
    scores: NDArray,
    missing_variance: NDArray,
) -> None:
    """Fills `reached` (rows,) and the uncalibrated `scores` (rows, outputs).

    Adds to `missing_variance` (rows, outputs), which has no rows if it is not wanted.
    `block` (inputs + 1, BLOCK), which starts as NaN, and `moving` (BLOCK,) are workspace.
    """
    for first in range(0, len(reached), BLOCK):
        nodes, sums = reached[first : first + BLOCK], scores[first : first + BLOCK]
        spread(rows, first, len(nodes), block)
        _descend(tree, block, moving, nodes)
        _apply_models(tree, block, nodes, sums)
        _add_effects(tree, block, sums)
        _add_variances(tree, block, missing_variance[first : first + BLOCK])


@kernel
def calibrate(
    knots: NDArray, curve: NDArray, low: float, high: float, output: int, scores: NDArray
) -> None:
    """Shifts and clips one output's scores in place. `curve` has a KNOT for each of `knots`."""
    for row in range(len(scores)):
        score = scores[row, output]
        inside = _clip(score, knots[0], knots[-1])
        at = last_at_most(knots, 0, len(knots), inside)
        shift = curve[at].shift + curve[at].slope * (inside - knots[at])
        scores[row, output] = _clip(score + shift, low, high)


@step
def spread(rows: InputRows, first: int, size: int, block: NDArray) -> None:
    """Writes `size` rows from `first` on into `block`, by input."""
    if len(rows.starts):
        _spread_cells(rows, first, size, block)
    else:
        _spread_matrix(rows, first, size, block)


@step
def _spread_cells(rows: InputRows, first: int, size: int, block: NDArray) -> None:
    for source in range(len(block)):
        for row in range(size):
            block[source, row] = np.nan
    for row in range(size):
        for cell in range(rows.starts[first + row], rows.starts[first + row + 1]):
            field, value = rows.columns[cell], rows.values[cell]
            if not np.isnan(value):
                typed = rows.category_codes[int(value)] if rows.is_category[field] else value
                block[rows.inputs[field], row] = typed


@step
def _spread_matrix(rows: InputRows, first: int, size: int, block: NDArray) -> None:
    for field, column in enumerate(rows.inputs):
        start = first * rows.row_step + field * rows.field_step
        for row in range(size):
            value = rows.values[start + row * rows.row_step]
            block[column, row] = value if abs(value) <= LARGEST_NUMBER else np.nan


@step
def _descend(tree: TreeArrays, block: NDArray, moving: NDArray, reached: NDArray) -> None:
    # All rows go down one level at a time, without branching on the comparison. Walking each row
    # to its leaf in turn would stall the processor at every mispredicted branch.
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
def _child(tree: TreeArrays, node: Any, value: float) -> int:
    if np.isnan(value):
        return node.missing
    if node.test == GROUPS:
        return tree.children[find(tree.keys, node.first_key, node.last_key, value)]
    key = np.int64(node.first_key)
    while value > tree.keys[key]:
        key += 1
    return tree.children[key]


@step
def _apply_models(tree: TreeArrays, block: NDArray, reached: NDArray, scores: NDArray) -> None:
    for output in range(scores.shape[1]):
        slopes = tree.slopes[output]
        for row in range(len(reached)):
            index = reached[row]
            node, score = tree.nodes[index], tree.values[index, output]
            for position in range(node.first_term, node.last_term):
                term = tree.terms[position]
                value = block[term.input, row]
                if not np.isnan(value):
                    score += slopes[position] * (_clip(value, term.low, term.high) - term.center)
            scores[row, output] = _clip(score, tree.lows[index, output], tree.highs[index, output])


@step
def _add_effects(tree: TreeArrays, block: NDArray, scores: NDArray) -> None:
    for source in tree.inputs_with_effects:
        for row in range(len(scores)):
            category = block[source.input, row]
            if np.isnan(category):
                continue
            key = find(tree.effect_keys, source.first_key, source.last_key, category)
            if key != source.last_key:
                for output in range(scores.shape[1]):
                    scores[row, output] += tree.effects[key, output]
    for place, sloped in enumerate(tree.inputs_with_slopes):
        for row in range(len(scores)):
            if not np.isnan(block[sloped.input, row]):
                value = _clip(block[sloped.input, row], -sloped.limit, sloped.limit)
                for output in range(scores.shape[1]):
                    scores[row, output] += tree.input_slopes[place, output] * value
    for output, last in enumerate(tree.outputs):
        for row in range(len(scores)):
            scores[row, output] = _clip(scores[row, output] + last.offset, last.low, last.high)


@step
def _add_variances(tree: TreeArrays, block: NDArray, variance: NDArray) -> None:
    for place, source in enumerate(tree.inputs_with_margins):
        for output in range(variance.shape[1]):
            for row in range(len(variance)):
                variance[row, output] += (
                    np.isnan(block[source, row]) * tree.variances[place, output]
                )


@step
def _clip(value: float, low: float, high: float) -> float:
    raised = low if value < low else value
    return high if raised > high else raised


@step
def find(keys: NDArray[np.float64], first: int, last: int, wanted: float) -> np.uint32:
    """The position of `wanted` among the rising keys[first:last], or else `last`."""
    at = last_at_most(keys, first, last, wanted)
    return INDEX(at) if last > first and keys[at] == wanted else INDEX(last)


@step
def last_at_most(keys: NDArray[np.float64], first: int, last: int, value: float) -> np.int64:
    """The position of the last of the rising keys[first:last] up to `value`, or else `first`."""
    low, size = np.int64(first), np.int64(last - first)
    while size > 1:
        half = size // 2
        low += half * (keys[low + half] <= value)
        size -= half
    return low
