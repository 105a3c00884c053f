"""The pool holds every observer's nodes, each in a *run*. One that outgrows its room moves on."""

import numpy as np

from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner.layout import Array, Record, Tree
from stream_app.learner.merit import copy_node


@inlined
def room_for(size: int) -> int:
    return size + size // 4 + 4


@inlined
def make_room(state: Record, pool: Array, run: Record, size: int) -> None:
    """The pool must have `room_for(size)` rows free."""
    if size > run.room:
        _copy(pool, run.start, run.size, pool, state.pool_end)
        run.start, run.room = state.pool_end, room_for(size)
        state.pool_end += run.room


@inlined
def _copy(pool: Array, start: int, size: int, other: Array, other_start: int) -> None:
    for node in range(size):
        copy_node(other[other_start + node], pool[start + node])


@lean_kernel
def _copy_runs(pool: Array, runs: Array, other: Array, other_starts: Array) -> None:
    for index in range(len(runs)):
        _copy(pool, runs[index].start, runs[index].size, other, other_starts[index])


def nodes_of(pool: Array, runs: Array) -> Array:
    """A copy of these runs' nodes, one run after another."""
    runs = runs.flatten()
    nodes = np.empty((runs["size"].sum(), pool.shape[1]))
    _copy_runs(pool, runs, nodes, np.cumsum(runs["size"]) - runs["size"])
    return nodes


def compacted(tree: Tree, spare: int) -> Tree:
    """The tree with its runs moved together, and `spare` rows and more free in the pool."""
    runs = tree.runs.reshape(-1)
    rooms = np.where(runs["size"] > 0, np.minimum(runs["room"], 2 * runs["size"] + 8), 0)
    starts, end = np.cumsum(rooms) - rooms, int(rooms.sum())
    pool = np.empty((end + end // 2 + 2 * spare, tree.pool.shape[1]))
    _copy_runs(tree.pool, runs, pool, starts)
    runs["start"], runs["room"], tree.state["pool_end"] = starts, rooms, end
    return tree._replace(pool=pool, merits=np.empty(len(pool)))
