"""The E-BST's steps for Python to call, on an observer that belongs to no tree."""

import numpy as np

from stream_app.trees import ebst
from stream_app.trees.compiled import lean_kernel
from stream_app.trees.layout import CUT, KEY, SUMS, Array
from stream_app.trees.merit import VARIANCE_REDUCTION, Judge


def add(nodes: Array, sums: Array) -> Array:
    """The nodes with these rows added. A row of `sums` is laid out as a node."""
    values, keys = sums[:, KEY].copy(), np.empty(len(sums))
    grown = np.concatenate([nodes, sums])
    return grown[: _add(grown, len(nodes), values, sums, keys, np.empty(len(sums), np.uint64))]


def merits(nodes: Array, least_weight: float) -> Array:
    """The variance reduction of the cut at each node."""
    outputs, found = (nodes.shape[1] - SUMS) // 2, np.empty(len(nodes))
    judge = Judge(nodes.sum(axis=0), np.ones(outputs) / outputs, VARIANCE_REDUCTION, least_weight)
    _score(nodes, judge, np.empty((2, nodes.shape[1])), found, np.zeros(1, CUT))
    return found


@lean_kernel
def prune(nodes: Array, merits: Array, bar: float) -> int:
    return ebst.prune(nodes, merits, bar)


@lean_kernel
def _add(nodes: Array, size: int, values: Array, sums: Array, keys: Array, places: Array) -> int:
    fresh = ebst.pick_keys(nodes[:size], values, len(values), len(values), keys, places)
    ebst.insert_keys(nodes, size, keys, fresh)
    ebst.add_rows(nodes[: size + fresh], values, len(values), sums, places)
    return size + fresh


@lean_kernel
def _score(nodes: Array, judge: Judge, scratch: Array, merits: Array, cuts: Array) -> None:
    ebst.best_cut(nodes, judge, scratch, merits, cuts[0])
