"""Allocating a tree's arrays, growing them, and holding them to a memory budget."""

import threading
from functools import lru_cache

import numpy as np

from stream_app.trees.layout import (
    AXES,
    CATEGORIES,
    CUT,
    INPUTS,
    NAME,
    NONE,
    OUTPUTS,
    SHEET_ROWS,
    SIGNALS,
    SUMS,
    TICKET,
    Array,
    Sheet,
    Tree,
)
from stream_app.trees.names import enter

MOST_WINDOW_ROWS = 65_536
LEAST_WINDOW_ROWS = 8
MOST_NEW_NAMES = 16_384

Sizes = dict[str, int]
"""The length of each named axis in `AXES`."""


def shape_of(name: str, sizes: Sizes) -> tuple[int, ...]:
    sizes = sizes | {
        "sums": SUMS + 2 * sizes["outputs"],
        "values": sizes["inputs"] + sizes["outputs"],
    }
    return tuple(sizes[axis] if isinstance(axis, str) else axis for axis in AXES[name][1:])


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
    return Tree(*(np.zeros(shape_of(name, sizes), AXES[name][0]) for name in Tree._fields))


def resized(tree: Tree, **changes: int) -> Tree:
    """The same tree in arrays of other sizes. Those that keep their shape are shared."""
    sizes = sizes_of(tree) | changes
    arrays = {}
    for name, old in tree._asdict().items():
        shape = shape_of(name, sizes)
        if shape != old.shape:
            arrays[name] = np.zeros(shape, old.dtype)
            if name not in ("rows", "window", "names"):
                shared = tuple(map(slice, map(min, shape, old.shape)))
                arrays[name][shared] = old[shared]
    new = tree._replace(**arrays)
    if "window" in arrays:
        _move_window(tree, new)
    return new


def _move_window(old: Tree, new: Tree) -> None:
    end = int(old.state["serial"][0])
    serials = np.arange(max(end - min(len(old.rows), len(new.rows)), 0), end)
    source, slots = serials % len(old.rows), serials % len(new.rows)
    values, inputs, first_output = old.window[source], len(old.inputs), len(new.inputs)
    new.rows[slots] = old.rows[source]
    new.window[:] = np.nan
    new.window[slots, :inputs] = values[:, :inputs]
    new.window[slots, first_output : first_output + len(old.outputs)] = values[:, inputs:]


def indexed(tree: Tree, categories: int) -> Tree:
    """The tree with its hash tables built anew, a quarter full at most."""
    keys = {
        INPUTS: tree.inputs["key"][: tree.state["inputs"][0]],
        OUTPUTS: tree.outputs["key"],
        CATEGORIES: tree.categories["key"][:categories],
    }
    size = 4 << max(map(len, keys.values())).bit_length()
    tree = tree._replace(names=np.zeros((len(keys), size), NAME))
    for table, column in keys.items():
        enter(tree.names[table], column.copy(), 0)
    return tree


def pool_places(starts: Array, sizes: Array) -> Array:
    """The pool rows of these runs, one run after another."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def compacted(tree: Tree, spare: int) -> Tree:
    """The tree with its observers moved together, and `spare` rows and more free in the pool."""
    runs = tree.runs.reshape(-1)
    sizes = runs["size"].astype(np.int64)
    rooms = np.where(sizes > 0, np.minimum(runs["room"], 2 * sizes + 16), 0)
    starts, end = np.cumsum(rooms) - rooms, int(rooms.sum())
    pool = np.empty((2 * end + 2 * spare, tree.pool.shape[1]))
    pool[pool_places(starts, sizes)] = tree.pool.take(pool_places(runs["start"], sizes), axis=0)
    runs["start"], runs["room"], tree.state["pool_end"] = starts, rooms, end
    return tree._replace(pool=pool, merits=np.empty(len(pool)))


def live_leaves(tree: Tree) -> Array:
    return np.flatnonzero(tree.nodes["live"] & (tree.nodes["left"] == NONE))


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
    return sum(array.itemsize * int(np.prod(array.shape[1:])) for array in arrays)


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
        self.window_row = _row_bytes(tree.rows, tree.window)
        self.category = _row_bytes(tree.categories, tree.effects) + 2 * NAME.itemsize

    def window_rows(self, budget: int) -> int:
        """A power of two that takes a quarter of the budget at most."""
        rows = min(max(budget // 4 // self.window_row, LEAST_WINDOW_ROWS), MOST_WINDOW_ROWS)
        return 1 << rows.bit_length() - 1


def sheet_for(tree: Tree) -> Sheet:
    """Scratch space, shared by the trees of one shape on one thread."""
    return _sheet(len(tree.inputs), len(tree.outputs), tree.terms.shape[1], threading.get_ident())


@lru_cache(maxsize=16)
def _sheet(inputs: int, outputs: int, terms: int, _thread: int) -> Sheet:
    rows = SHEET_ROWS + 8  # a power of two would map every column to the same cache lines
    side = max(terms, SIGNALS)
    return Sheet(
        row=np.zeros(inputs + outputs),
        ids=np.zeros(inputs, np.int64),
        keys=np.zeros(inputs, np.uint64),
        ticket=np.zeros(outputs, TICKET),
        weights=np.empty(rows),
        columns=np.empty((inputs + outputs, rows)),
        design=np.empty((terms, rows)),
        goals=np.empty((outputs, rows)),
        fits=np.empty((outputs, rows)),
        sums=np.empty((2 * outputs, rows)),
        spare=np.empty((3, rows)),
        places=np.empty(rows, np.uint64),
        scales=np.zeros(outputs),
        left=np.zeros((2, SUMS + 2 * outputs)),
        new=np.empty(MOST_NEW_NAMES, NAME),
        cuts=np.zeros(2 * inputs + 1, CUT),
        grams=np.zeros((4, side, side)),
        crosses=np.zeros((4, max(outputs, 1), side)),
    )
