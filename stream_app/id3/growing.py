"""Growing the tree a level at a time: value its nodes, choose their splits, partition the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.id3.attributes import Attribute
from stream_app.id3.node_values import NodeValues, is_mixed, node_values
from stream_app.id3.splits import (
    MOMENTS,
    MOST_CUTS,
    NO_CUT,
    TOLERANCE,
    Codes,
    Floats,
    Level,
    Splits,
    fill_branches,
    try_splits,
)
from stream_app.records.batch import Field

LEAF = -1


class GrownTree(NamedTuple):
    """One entry per node that has rows. Parents come first, and siblings in branch order."""

    parents: NDArray[np.intp]
    """The root is its own parent."""
    branches: Codes
    """The parent's branch that leads here: MISSING, a category's code, or an interval from 1 on."""
    weights: Floats
    values: Floats
    margins: Floats
    attributes: NDArray[np.intp]
    """What the node splits on, or LEAF."""
    cuts: Codes
    gains: Floats
    """The impurity that the split removes: its gain times the node's weight."""


class _Choice(NamedTuple):
    attributes: NDArray[np.intp]
    cuts: Codes
    gains: Floats


def grow(
    attributes: Sequence[Attribute],
    targets: Floats,
    classes: Sequence[int] | None,
    weights: Floats,
    max_depth: int | None,
) -> GrownTree:
    """`classes` counts those of each target, or is None for a regression. Weights are above 0."""
    level = _root_level(targets, classes, weights)
    parents, branches = np.zeros(1, np.intp), np.zeros(1, np.uint16)
    unused = np.ones((1, len(attributes)), bool)
    fitted = node_values(level, None)
    spreads = np.sqrt(fitted.variances[0])
    levels: list[GrownTree] = []
    first = 0
    while True:
        may_split = is_mixed(level) & (len(levels) != max_depth)
        choice = _choose(attributes, _centred(level, fitted, spreads), may_split, unused)
        weights = np.add.reduceat(level.weights, level.starts[:-1])
        levels.append(GrownTree(parents, branches, weights, fitted.values, fitted.margins, *choice))
        if (choice.attributes == LEAF).all():
            return GrownTree._make(np.concatenate(arrays) for arrays in zip(*levels, strict=True))

        level, above, branches = _partition(attributes, level, choice)
        fitted = node_values(level, fitted.take(above))
        unused = unused[above]
        unused[np.arange(len(above)), choice.attributes[above]] = False
        parents = first + above
        first += len(weights)


def _root_level(targets: Floats, classes: Sequence[int] | None, weights: Floats) -> Level:
    count = len(weights)
    return Level(
        starts=np.array([0, count], np.int64),
        rows=np.arange(count, dtype=np.uint32),
        weights=weights,
        targets=targets,
        spans=np.cumsum([0, *(classes or [MOMENTS] * len(targets))]),
        regression=classes is None,
        weighted=bool((weights != 1).any()),
    )


def _centred(level: Level, fitted: NodeValues, spreads: Floats) -> Level:
    """Numbers as distances from their node's mean, in units of each target's deviation."""
    if not level.regression:
        return level
    distances = level.targets - np.repeat(fitted.values.T, np.diff(level.starts), axis=1)
    distances /= np.where(spreads > 0, spreads, 1)[:, None]
    return level._replace(targets=np.ascontiguousarray(distances))


def _choose(
    attributes: Sequence[Attribute],
    level: Level,
    may_split: NDArray[np.bool_],
    unused: NDArray[np.bool_],
) -> _Choice:
    """Each node's best attribute, even at no gain; the first of them in a tie."""
    count, sizes = len(may_split), np.diff(level.starts)
    cuts = np.full((count, MOST_CUTS), NO_CUT, np.uint16)
    choice = _Choice(np.full(count, LEAF), cuts, np.zeros(count))
    whole, least_cost, divisible = np.zeros(count), np.full(count, np.inf), np.zeros(count, bool)
    constant = Attribute(Field("", "category"), np.zeros(level.rows.max() + 1, np.uint16), 0, [])
    whole[may_split] = try_splits(constant, level, np.flatnonzero(may_split)).impurity
    textbook = not any(attribute.ordered for attribute in attributes)

    for index, attribute in enumerate(attributes):
        nodes = np.flatnonzero(may_split & unused[:, index])
        if not len(nodes):
            continue
        splits = try_splits(attribute, level, nodes)
        cost = splits.impurity if textbook else _on_new_rows(splits, sizes[nodes], whole[nodes])
        divisible[nodes] |= splits.branches > 1
        better = cost < least_cost[nodes] - TOLERANCE * whole[nodes]
        winners = nodes[better]
        least_cost[winners] = cost[better]
        choice.attributes[winners] = index
        choice.cuts[winners] = splits.cuts[better]
        choice.gains[winners] = np.maximum(whole[winners] - splits.impurity[better], 0)
    # Rows that are alike in every attribute would get the same answer below any further split.
    choice.attributes[~divisible] = LEAF
    return choice


def _on_new_rows(splits: Splits, rows: NDArray[np.int64], whole: Floats) -> Floats:
    """The impurity to expect on other rows, by generalised cross-validation.

    By plain gain, a category with hundreds of values would beat any few intervals by chance alone.
    """
    spare = rows - splits.branches
    impurity = np.where(spare > 0, splits.impurity, whole)
    return np.where(splits.branches > 1, impurity * (rows / np.maximum(spare, 1)) ** 2, np.inf)


def _partition(
    attributes: Sequence[Attribute], level: Level, choice: _Choice
) -> tuple[Level, NDArray[np.intp], Codes]:
    """The next level, with the parent of each of its nodes and the branch that leads there."""
    branches = np.full(len(level.rows), NO_CUT, np.uint16)
    for index in np.unique(choice.attributes[choice.attributes != LEAF]):
        nodes = np.flatnonzero(choice.attributes == index)
        codes = attributes[index].codes.astype(np.uint16, copy=False)
        fill_branches(codes, attributes[index].ordered, level, nodes, choice.cuts, branches)
    # A stable sort by branch alone, which is a radix sort, keeps each child's rows together.
    # The rows of leaves come last.
    places = np.argsort(branches, kind="stable")[: np.count_nonzero(branches != NO_CUT)]
    branches = branches[places]
    sizes = np.diff(level.starts)
    parents = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)[places]
    firsts = np.flatnonzero(
        np.r_[True, (branches[1:] != branches[:-1]) | (parents[1:] != parents[:-1])]
    )
    below = level._replace(
        starts=np.append(firsts, len(places)),
        rows=level.rows[places],
        weights=level.weights[places] if level.weighted else level.weights[: len(places)],
        targets=level.targets.take(places, axis=1),
    )
    return below, parents[firsts].astype(np.intp), branches[firsts]
