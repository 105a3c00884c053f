"""The split criterion: how good splits are, from the sums on their left, eight at a time."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import (
    LANES,
    Vector,
    before,
    first_true,
    greatest,
    simd_slices,
    slice_at,
    total,
    where,
)

# An observer's node is a row of floats: its key, its weight, then two sums per output.
KEY, WEIGHT, SUMS = 0, 1, 2
RESIDUAL, TARGET = 0, 1
"""Which of an output's two sums."""
SQUARES = RESIDUAL
"""For variance reduction, the squares of the targets take the residuals' place."""
VARIANCE_REDUCTION = 2
LEAST_ROWS = 5
"""On each side of a split."""
MEMBERS = 8
"""The most categories that one split names."""

TEST = {
    "input": "i4",
    "missing_left": "?",
    "categorical": "?",
    "threshold": "f8",  # numbers up to and including it go left
    "gap_low": "f8",  # no value seen so far lies between these two
    "gap_high": "f8",
    "members": ("i4", MEMBERS),  # categories that go left, padded with NONE
}
SPLIT = record(merit="f8", **TEST)


class Criterion(Component):
    """Its arrays of sums are laid out as a node."""

    kind: int = RESIDUAL
    """RESIDUAL or TARGET for the fall in that sum of squares, or VARIANCE_REDUCTION."""
    least_weight: float = 0.0
    tail: float = 0.0
    """How much heavier than a normal distribution's the residuals' tails are."""
    scales: Array = array("f8", "outputs")
    """The weight of each output."""
    total: Array = array("f8", "sums")
    """Of all the leaf's rows."""
    missing: Array = array("f8", "sums")
    """Of those that lack the input being searched."""
    left: Array = array("f8", "sums")
    """Of those that the search has passed."""
    sides: Array = array("f8", "sums", LANES)
    """Of the left side of each split being scored."""


@inlined
def aim(criterion: Changed[Criterion], total: Array, kind: int, least_weight: float) -> None:
    criterion.kind, criterion.least_weight = kind, least_weight
    copy_node(criterion.total, total)


@inlined
def clear(node: Changed[Array]) -> None:
    for column in range(len(node)):
        node[column] = 0.0


@inlined
def copy_node(node: Changed[Array], other: Array) -> None:
    for column in range(len(node)):
        node[column] = other[column]


@inlined
def start_search(criterion: Changed[Criterion], nodes: Array, size: int) -> None:
    """What an observer's nodes lack of the leaf's total is its missing values.

    It has `size` nodes. The array goes on for a vector more, since searches read whole vectors.
    """
    missing = criterion.missing
    clear(criterion.left)
    for column in range(WEIGHT, len(missing)):
        sums = 0.0
        if column == WEIGHT or _has_missing(criterion):
            for some in simd_slices(size):
                sums += where(before(some, size), nodes[:, column][some], 0.0)
            missing[column] = criterion.total[column] - total(sums)
        else:
            missing[column] = 0.0


@inlined
def _has_missing(criterion: Criterion) -> bool:
    return criterion.missing[WEIGHT] > 1e-9 * criterion.total[WEIGHT]


@inlined
def add_node(node: Changed[Array], other: Array) -> None:
    for column in range(WEIGHT, len(node)):
        node[column] += other[column]


@inlined
def variance(weight: Vector, total: Vector, squares: Vector) -> Vector:
    """The sample variance, with weights counting as rows."""
    return where(weight > 1, max(squares - total * total / weight, 0.0) / (weight - 1), 0.0)


@inlined
def leaf_variance(sums: Array, output: int) -> float:
    """Of an output's targets, in a textbook tree."""
    first = SUMS + 2 * output
    return variance(sums[WEIGHT], sums[first + TARGET], sums[first + SQUARES])


@step
def _variance_reductions(criterion: Criterion, times: float) -> Vector:
    whole, merits, weight = criterion.total, 0.0, _left(criterion, times, WEIGHT)
    rest = whole[WEIGHT] - weight
    for output in range(len(criterion.scales)):
        sums, squares = SUMS + 2 * output + TARGET, SUMS + 2 * output + SQUARES
        side = _left(criterion, times, sums), _left(criterion, times, squares)
        after = weight * variance(weight, side[0], side[1])
        after += rest * variance(rest, whole[sums] - side[0], whole[squares] - side[1])
        merits += criterion.scales[output] * (leaf_variance(whole, output) - after / whole[WEIGHT])
    return merits


@inlined
def _left(criterion: Criterion, times: float, column: int) -> Vector:
    return criterion.sides[column][slice_at(0)] + times * criterion.missing[column]


@inlined
def discount(criterion: Criterion, merit: Vector, smaller_side: Vector) -> Vector:
    """Bernstein's correction: with heavy tails, a few rows can give a high merit by chance."""
    return (
        merit / (1.0 + criterion.tail * np.sqrt(merit / smaller_side))
        if criterion.tail > 0
        else merit
    )


@inlined
def _merits(criterion: Criterion, times: float) -> Vector:
    """The merit of sending each side, and `times` the missing values, to the left."""
    whole, merits, weight = criterion.total, 0.0, _left(criterion, times, WEIGHT)
    rest = whole[WEIGHT] - weight
    if criterion.kind == VARIANCE_REDUCTION:
        merits = _variance_reductions(criterion, times)
    else:
        for output in range(len(criterion.scales)):
            column = SUMS + 2 * output + criterion.kind
            gap = _left(criterion, times, column) * whole[WEIGHT] - whole[column] * weight
            merits += criterion.scales[output] * gap * gap
        merits = discount(criterion, merits / (weight * rest * whole[WEIGHT]), min(weight, rest))
    return where(min(weight, rest) < criterion.least_weight, 0.0, merits)


@inlined
def score_sides(criterion: Criterion) -> tuple[Vector, Vector]:
    """Each side's merit, and whether missing values go left: by default, with the heavier side."""
    merits = _merits(criterion, 0.0)
    if not _has_missing(criterion):
        return merits, 2 * criterion.sides[WEIGHT][slice_at(0)] >= criterion.total[WEIGHT]
    others = _merits(criterion, 1.0)
    return max(merits, others), others > merits


@inlined
def improve(split: Changed[Record], merits: Vector, missing_left: Vector) -> int:
    """Give `split` the best of these merits, if it is better. Returns its lane, or else NONE."""
    best = greatest(max(0.0, merits))
    if not best > split.merit:
        return NONE
    lane = first_true(merits == best)
    split.merit, split.missing_left = best, first_true((merits == best) & missing_left) == lane
    return lane
