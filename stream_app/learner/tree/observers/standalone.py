"""The E-BST's steps for Python to call, on an observer that belongs to no tree."""

import numpy as np

from stream_app.jit.component import Array, Changed
from stream_app.jit.kernels import lean_kernel
from stream_app.jit.simd import LANES
from stream_app.learner.tree.observers import ebst
from stream_app.learner.tree.observers.criterion import (
    KEY,
    SPLIT,
    SUMS,
    VARIANCE_REDUCTION,
    Criterion,
)


def add(nodes: Array, sums: Array) -> Array:
    """The nodes with these rows added. A row of `sums` is laid out as a node."""
    keys, values = np.setdiff1d(sums[:, KEY], nodes[:, KEY]), _padded(sums[:, KEY])
    grown = np.concatenate([nodes, sums[: len(keys)]])
    _add(grown, keys, values, sums, np.empty((1, len(values)), np.int32))
    return grown


def merits(nodes: Array, least_weight: float) -> Array:
    """The variance reduction of the split at each node."""
    size, width = nodes.shape
    outputs, found = (width - SUMS) // 2, np.empty(size + LANES)
    criterion = Criterion(outputs=outputs, sums=width)
    criterion.kind, criterion.least_weight = VARIANCE_REDUCTION, least_weight
    criterion.scales[:], criterion.total[:] = np.ones(outputs) / outputs, nodes.sum(axis=0)
    _score(np.zeros(1, SPLIT), found, _padded(nodes), size, criterion)
    return found[:size]


def _padded(array: Array) -> Array:
    return np.concatenate([array, np.zeros((LANES, *array.shape[1:]))])


@lean_kernel
def prune(nodes: Changed[Array], merits: Array, bar: float) -> int:
    return ebst.prune(nodes, merits, bar)


@lean_kernel
def _add(
    nodes: Changed[Array], keys: Array, values: Array, sums: Array, places: Changed[Array]
) -> None:
    ebst.insert_keys(nodes, len(nodes) - len(keys), keys, len(keys))
    ebst.find_nodes(places[0], nodes, 0, values, len(sums))
    ebst.add_rows(nodes, places, sums)


@lean_kernel
def _score(
    splits: Changed[Array],
    merits: Changed[Array],
    nodes: Array,
    size: int,
    criterion: Changed[Criterion],
) -> None:
    ebst.best_threshold(splits[0], merits, nodes, size, criterion)
