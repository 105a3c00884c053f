"""The E-BST's steps for Python to call, on an observer that belongs to no tree."""

import numpy as np

from stream_app.jit.kernels import lean_kernel
from stream_app.jit.simd import LANES
from stream_app.learner import ebst
from stream_app.learner.layout import CUT, KEY, SUMS, Array
from stream_app.learner.merit import VARIANCE_REDUCTION, Judge


def add(nodes: Array, sums: Array) -> Array:
    """The nodes with these rows added. A row of `sums` is laid out as a node."""
    keys, values = np.setdiff1d(sums[:, KEY], nodes[:, KEY]), _with_spare_lanes(sums[:, KEY])
    grown = np.concatenate([nodes, sums[: len(keys)]])
    _add(grown, keys, values, sums, np.empty((1, len(values)), np.int32))
    return grown


def merits(nodes: Array, least_weight: float) -> Array:
    """The variance reduction of the cut at each node."""
    size, width = nodes.shape
    outputs, found = (width - SUMS) // 2, np.empty(size + LANES)
    scales, sides = np.ones(outputs) / outputs, np.empty((width, LANES))
    judge = Judge(nodes.sum(axis=0), scales, VARIANCE_REDUCTION, least_weight, sides)
    _score(_with_spare_lanes(nodes)[:size], judge, np.empty((2, width)), found, np.zeros(1, CUT))
    return found[:size]


def _with_spare_lanes(array: Array) -> Array:
    return np.concatenate([array, np.zeros((LANES, *array.shape[1:]))])


@lean_kernel
def prune(nodes: Array, merits: Array, bar: float) -> int:
    return ebst.prune(nodes, merits, bar)


@lean_kernel
def _add(nodes: Array, keys: Array, values: Array, sums: Array, places: Array) -> None:
    ebst.insert_keys(nodes, len(nodes) - len(keys), keys, len(keys))
    ebst.find_nodes(nodes, 0, values, len(sums), places[0])
    ebst.add_rows(nodes, places, len(sums), sums)


@lean_kernel
def _score(nodes: Array, judge: Judge, scratch: Array, merits: Array, cuts: Array) -> None:
    ebst.best_cut(nodes, judge, scratch, merits, cuts[0])
