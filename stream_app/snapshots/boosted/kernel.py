"""The sums of the boosted trees for many records at once, compiled."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.jit.kernels import kernel, step
from stream_app.snapshots.format import MISSING_BIN, OTHER_BIN
from stream_app.snapshots.kernel import BLOCK, INDEX, InputRows, find, last_at_most, spread

COLUMN = np.dtype(
    [("input", INDEX), ("is_category", INDEX), ("first_key", INDEX), ("last_key", INDEX)]
)
NODE = np.dtype([("mask", np.uint64), ("first_bin", INDEX), ("left", INDEX)])
"""`first_bin` is where its column starts among a block's bins."""


class BoostedArrays(NamedTuple):
    columns: NDArray
    keys: NDArray[np.float64]
    """A column's rising category codes, or the lowest number of each of its bins."""
    key_bins: NDArray[np.uint8]
    roots: NDArray[np.intp]
    depths: NDArray[np.intp]
    nodes: NDArray
    values: NDArray[np.float64]
    """(width, nodes)"""


@kernel
def sum_trees(trees: BoostedArrays, rows: InputRows, block: NDArray, sums: NDArray) -> None:
    """Adds each row's leaves to `sums` (width, rows). `block` is as for `score_rows`."""
    bins, reached = np.empty(len(trees.columns) * BLOCK, np.uint8), np.empty(BLOCK, INDEX)
    for first in range(0, sums.shape[1], BLOCK):
        size = min(BLOCK, sums.shape[1] - first)
        spread(rows, first, size, block)
        _bin(trees, block, size, bins)
        for tree, root in enumerate(trees.roots):
            _descend(trees.nodes, root, trees.depths[tree], bins, reached[:size])
            for place in range(len(sums)):
                _add_leaves(trees.values[place], reached, sums[place, first : first + size])


@step
def _bin(trees: BoostedArrays, block: NDArray, size: int, bins: NDArray) -> None:
    for place, column in enumerate(trees.columns):
        first, last = column.first_key, column.last_key
        for row in range(size):
            value = block[column.input, row]
            if np.isnan(value):
                found = MISSING_BIN
            elif column.is_category:
                key = find(trees.keys, first, last, value)
                found = OTHER_BIN if key == last else trees.key_bins[key]
            else:
                found = trees.key_bins[last_at_most(trees.keys, first, last, value)]
            bins[place * BLOCK + row] = found


@step
def _descend(nodes: NDArray, root: int, depth: int, bins: NDArray, reached: NDArray) -> None:
    """A leaf leads to itself, so every row takes `depth` steps and nothing branches."""
    for row in range(len(reached)):
        reached[row] = root
    for _ in range(depth):
        for row in range(len(reached)):
            node = nodes[reached[row]]
            goes_right = node.mask >> np.uint64(bins[node.first_bin + row] & 63) & np.uint64(1)
            reached[row] = node.left + goes_right


@step
def _add_leaves(values: NDArray, reached: NDArray, sums: NDArray) -> None:
    for row in range(len(sums)):
        sums[row] += values[reached[row]]
