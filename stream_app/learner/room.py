"""Allocating a tree's arrays, growing them, and holding them to a memory budget."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from stream_app.jit.hints import CACHE_LINE
from stream_app.jit.reference import Reference
from stream_app.jit.simd import LANES
from stream_app.learner.layout import (
    AXES,
    CATEGORIES,
    INPUTS,
    MOST_WINDOW_ROWS,
    NAME,
    OUTPUTS,
    SHEET_AXES,
    SUMS,
    Array,
    Sheet,
    Tree,
)
from stream_app.learner.names import enter
from stream_app.learner.walks import live_leaves

LEAST_WINDOW_ROWS = 8

Sizes = dict[str, int]
"""The length of each named axis in `AXES`."""


def shapes(axes: dict[str, tuple[Any, ...]], sizes: Sizes) -> dict[str, tuple[int, ...]]:
    outputs = sizes["outputs"]
    lengths: dict[Any, int] = sizes | {
        "sums": SUMS + 2 * outputs,
        "values": sizes["inputs"] + outputs,
        "equation": (sizes["terms"] + outputs + LANES) // LANES * LANES,
    }
    return {name: tuple(map(lengths.get, shape, shape)) for name, (_, *shape) in axes.items()}


def sizes_of(tree: Tree) -> Sizes:
    return {
        "inputs": len(tree.inputs),
        "outputs": len(tree.outputs),
        "targets": tree.tallies.shape[1],
        "nodes": len(tree.nodes),
        "terms": tree.terms.shape[1],
        "pool": len(tree.pool),
        "window": len(tree.rows),
        "categories": len(tree.categories),
        "names": tree.names.shape[1],
        "sightings": len(tree.sightings),
    }


def allocate(sizes: Sizes) -> Tree:
    return Tree(*(np.zeros(shape, AXES[name][0]) for name, shape in shapes(AXES, sizes).items()))


def resized(tree: Tree, **changes: int) -> Tree:
    """The same tree in arrays of other sizes. Those that keep their shape are shared."""
    arrays = {}
    for old, (name, shape) in zip(
        tree, shapes(AXES, sizes_of(tree) | changes).items(), strict=True
    ):
        if shape != old.shape:
            arrays[name] = (_aligned if "nodes" in changes else np.zeros)(shape, old.dtype)
            if name not in ("rows", "gaps", "offsets", "window", "names"):
                shared = tuple(map(slice, map(min, shape, old.shape)))
                arrays[name][shared] = old[shared]
    new = tree._replace(**arrays)
    if "window" in arrays:
        _move_window(tree, new)
    return new


def _move_window(old: Tree, new: Tree) -> None:
    end, inputs, first_output = int(old.state["serial"][0]), len(old.inputs), len(new.inputs)
    source: Any = slice(end)
    slots = source
    if end > (kept := min(len(old.rows), len(new.rows))):
        serials = np.arange(end - kept, end)
        source, slots = serials % len(old.rows), serials % len(new.rows)
    values = old.window[source]
    new.rows[slots], new.offsets[slots, : len(old.outputs)] = old.rows[source], old.offsets[source]
    if values.shape[1] != new.window.shape[1]:
        new.window[slots] = np.nan
    new.window[slots, :inputs] = values[:, :inputs]
    new.window[slots, first_output : first_output + len(old.outputs)] = values[:, inputs:]
    measure_gaps(new)


def measure_gaps(tree: Tree) -> None:
    """After `rows` has been written from outside the kernels."""
    end, size = int(tree.state["serial"][0]), len(tree.rows)
    serials = np.arange(max(end - size, 0), end)
    slots = serials & (size - 1)
    tree.gaps[slots] = np.clip(serials - tree.rows["previous"][slots], 1, MOST_WINDOW_ROWS)


def indexed(tree: Tree) -> Tree:
    """The tree with its hash tables built anew, a quarter full at most."""
    keys = {
        INPUTS: tree.inputs["key"][: tree.state["inputs"][0]],
        OUTPUTS: tree.outputs["key"],
        CATEGORIES: tree.categories["key"][: tree.state["categories"][0]],
    }
    size = 4 << max(16, *map(len, keys.values())).bit_length()
    tree = tree._replace(names=np.zeros((len(keys), size), NAME))
    for table, column in keys.items():
        enter(tree.names[table], column.copy(), 0)
    return tree


def clear_observers(tree: Tree, leaves: Array) -> None:
    tree.state["observed"] -= tree.runs["size"][leaves].sum()
    tree.runs["size"][leaves] = tree.totals[leaves] = 0
    tree.leaves["observed_rows"][leaves] = tree.leaf_outputs["noise"][leaves] = 0


def shed_observers(tree: Tree) -> None:
    """Empty the observers of the least visited leaves, until a quarter of their budget is free."""
    state, leaves = tree.state[0], live_leaves(tree)
    traffic = tree.leaves["visits"][leaves] / (state["serial"] - tree.leaves["born"][leaves] + 1)
    leaves = leaves[np.argsort(-traffic, kind="stable")]
    held = np.cumsum(tree.runs["size"][leaves].sum(axis=1))
    clear_observers(tree, leaves[held > state["observed_limit"] * 3 // 4])


def _row_bytes(*arrays: Array) -> int:
    return sum(array.itemsize * math.prod(array.shape[1:]) for array in arrays)


def leaf_arrays(tree: Tree) -> dict[str, Array]:
    """The arrays that have an entry per node, but mean something only for a leaf."""
    names = ("leaves", "leaf_outputs", "terms", "slopes", "priors", "gram", "cross", "totals")
    return {name: getattr(tree, name) for name in names}


class Costs:
    """Logical bytes: what a tree's contents take, whatever spare room its arrays have."""

    def __init__(self, tree: Tree) -> None:
        fixed = (tree.state, tree.inputs, tree.outputs, tree.momentum, tree.tallies, tree.history)
        self.fixed = sum(array.nbytes for array in (*fixed, tree.sightings))
        self.leaf = _row_bytes(tree.nodes, tree.nodes, tree.runs, *leaf_arrays(tree).values())
        self.observer_node = _row_bytes(tree.pool)
        self.window_row = _row_bytes(tree.rows, tree.offsets, tree.window)
        self.category = _row_bytes(tree.categories, tree.effects) + 2 * NAME.itemsize

    def window_rows(self, budget: int) -> int:
        """A power of two that takes a quarter of the budget at most."""
        rows = min(max(budget // 4 // self.window_row, LEAST_WINDOW_ROWS), MOST_WINDOW_ROWS)
        return 1 << rows.bit_length() - 1


@lru_cache(maxsize=16)
def sheet_for(shape: tuple[int, int, int], _thread: int) -> Reference:
    """Scratch space, shared by the trees on one thread with as many inputs, outputs and terms."""
    sizes = dict(zip(("inputs", "outputs", "terms"), shape, strict=True))
    arrays = shapes(SHEET_AXES, sizes).items()
    return Reference(Sheet(*(_aligned(shape, SHEET_AXES[name][0]) for name, shape in arrays)))


def _aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start a cache line, so that no slice of lanes lies across two."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)
