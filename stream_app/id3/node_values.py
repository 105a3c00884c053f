"""What the nodes of a level predict: class shares, or means with a margin."""

from typing import NamedTuple

import numpy as np

from stream_app.id3.splits import Floats, Level

NORMAL_90 = 1.645
"""Deviations either side of the mean that hold 90% of a normal distribution."""
PRIOR_ROWS = 2
"""The parent's variance counts as this many rows, or a node of one row would have none."""


class NodeValues(NamedTuple):
    """[node, output]. Classes have no variances."""

    values: Floats
    variances: Floats
    margins: Floats

    def take(self, nodes: np.ndarray) -> "NodeValues":
        return NodeValues(*(array[nodes] for array in self))


def node_values(level: Level, parents: NodeValues | None) -> NodeValues:
    """Where none of a node's rows has some target, the node takes its parent's value for it."""
    with np.errstate(invalid="ignore", divide="ignore"):
        fitted = _means(level, parents) if level.regression else _shares(level)
    if parents is not None:
        for own, inherited in zip(fitted, parents, strict=True):
            np.copyto(own, inherited, where=np.isnan(own))
    return fitted


def is_mixed(level: Level) -> np.ndarray:
    """Whether each node's rows differ in any target."""
    highest = np.fmax.reduceat(level.targets, level.starts[:-1], axis=1)
    lowest = np.fmin.reduceat(level.targets, level.starts[:-1], axis=1)
    return np.logical_or.reduce(highest > lowest)


def _shares(level: Level) -> NodeValues:
    sizes = np.diff(level.starts)
    shares = []
    for classes, count in zip(level.targets, np.diff(level.spans), strict=True):
        # Each node has a slot per class, and a last one for rows that lack the target.
        slots = np.repeat(np.arange(len(sizes)) * (count + 1), sizes)
        np.add(slots, np.fmin(classes, count), out=slots, casting="unsafe")
        histogram = np.bincount(slots, level.weights, len(sizes) * (count + 1))
        histogram = histogram.reshape(len(sizes), -1)[:, :count]
        shares.append(histogram / histogram.sum(axis=1, keepdims=True))
    none = np.empty((len(sizes), 0))
    return NodeValues(np.hstack(shares), none, none)


def _means(level: Level, parents: NodeValues | None) -> NodeValues:
    firsts, sizes = level.starts[:-1], np.diff(level.starts)
    present = ~np.isnan(level.targets)
    rows = np.add.reduceat(present, firsts, axis=1, dtype=np.int64).T
    weights = np.add.reduceat(present * level.weights, firsts, axis=1).T

    def mean(values: Floats) -> Floats:
        weighted = np.where(present, values * level.weights, 0)
        return np.add.reduceat(weighted, firsts, axis=1).T / weights

    # Counted from the node's least value, so that equal values have exactly that mean.
    least = np.fmin.reduceat(level.targets, firsts, axis=1).T
    means = least + mean(level.targets - np.repeat(least.T, sizes, axis=1))
    squares = rows * mean((level.targets - np.repeat(means.T, sizes, axis=1)) ** 2)
    if parents is None:
        variances = squares / np.maximum(rows - 1, 1)
    else:
        variances = (squares + PRIOR_ROWS * parents.variances) / (rows - 1 + PRIOR_ROWS)
    return NodeValues(means, variances, NORMAL_90 * np.sqrt(variances * (1 + 1 / rows)))
