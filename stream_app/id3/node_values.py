"""What the nodes of a level answer: class shares, or means with a margin."""

from typing import NamedTuple

import numpy as np

from stream_app.id3.splits import Floats, Level

NORMAL_90 = 1.645
"""Deviations either side of the mean that hold 90% of a normal distribution."""
BORROWED_ROWS = 2
"""A node's variance leans on its parent's as on this many rows, or one row would claim none."""


class Answers(NamedTuple):
    """[node, output]. Classes have no variances."""

    values: Floats
    variances: Floats
    margins: Floats

    def take(self, nodes: np.ndarray) -> "Answers":
        return Answers(*(array[nodes] for array in self))


def answer(level: Level, parents: Answers | None) -> Answers:
    """A node none of whose rows has a target answers for that target as its parent does."""
    with np.errstate(invalid="ignore", divide="ignore"):
        answers = _means(level, parents) if level.regression else _shares(level)
    if parents is not None:
        for own, inherited in zip(answers, parents, strict=True):
            np.copyto(own, inherited, where=np.isnan(own))
    return answers


def is_mixed(level: Level) -> np.ndarray:
    """Whether each node's rows differ in any target."""
    highest = np.fmax.reduceat(level.targets, level.starts[:-1], axis=1)
    lowest = np.fmin.reduceat(level.targets, level.starts[:-1], axis=1)
    return np.logical_or.reduce(highest > lowest)


def _shares(level: Level) -> Answers:
    sizes = np.diff(level.starts)
    shares = []
    for classes, count in zip(level.targets, np.diff(level.spans), strict=True):
        # Each node has a slot per class, and a last one for rows that lack the target.
        slots = np.repeat(np.arange(len(sizes)) * (count + 1), sizes)
        np.add(slots, np.fmin(classes, count), out=slots, casting="unsafe")
        tally = np.bincount(slots, level.weights, len(sizes) * (count + 1))
        tally = tally.reshape(len(sizes), -1)[:, :count]
        shares.append(tally / tally.sum(axis=1, keepdims=True))
    none = np.empty((len(sizes), 0))
    return Answers(np.hstack(shares), none, none)


def _means(level: Level, parents: Answers | None) -> Answers:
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
        variances = (squares + BORROWED_ROWS * parents.variances) / (rows - 1 + BORROWED_ROWS)
    return Answers(means, variances, NORMAL_90 * np.sqrt(variances * (1 + 1 / rows)))
