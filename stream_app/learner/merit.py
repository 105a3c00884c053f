"""How good splits are, from the statistics on their left. They are judged eight at a time."""

from typing import NamedTuple

from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import (
    Vector,
    before,
    first_true,
    greatest,
    simd_slices,
    slice_at,
    total,
    where,
)
from stream_app.learner.layout import NONE, RESIDUAL, SUMS, TARGET, WEIGHT, Array, Record

LEAST_ROWS = 5
"""On each side of a split."""
VARIANCE_REDUCTION = 2


class Judge(NamedTuple):
    total: Array
    """The statistics of all the leaf's rows, laid out as an observer node."""
    scales: Array
    """The weight of each output."""
    criterion: int
    """RESIDUAL or TARGET for the fall in that sum of squares, or VARIANCE_REDUCTION."""
    least_weight: float
    sides: Array
    """What is on the left of each of the cuts being judged: a row per column of a node."""


@inlined
def clear(node: Array) -> None:
    for column in range(len(node)):
        node[column] = 0.0


@inlined
def copy_node(node: Array, other: Array) -> None:
    for column in range(len(node)):
        node[column] = other[column]


@inlined
def find_missing(missing: Array, judge: Judge, nodes: Array) -> None:
    """What an observer's nodes lack of the leaf's total is its missing values."""
    for column in range(WEIGHT, len(missing)):
        sums = 0.0
        if column == WEIGHT or _has_missing(judge, missing):
            for some in simd_slices(len(nodes)):
                sums += where(before(some, len(nodes)), nodes[:, column][some], 0.0)
            missing[column] = judge.total[column] - total(sums)
        else:
            missing[column] = 0.0


@inlined
def _has_missing(judge: Judge, missing: Array) -> bool:
    return missing[WEIGHT] > 1e-9 * judge.total[WEIGHT]


@inlined
def add_node(node: Array, other: Array) -> None:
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
    return variance(sums[WEIGHT], sums[first + TARGET], sums[first + RESIDUAL])


@step
def _variance_reductions(judge: Judge, missing: Array, times: float) -> Vector:
    whole, merits, weight = judge.total, 0.0, _left(judge, missing, times, WEIGHT)
    rest = whole[WEIGHT] - weight
    for output in range(len(judge.scales)):
        sums, squares = SUMS + 2 * output + TARGET, SUMS + 2 * output + RESIDUAL
        side = _left(judge, missing, times, sums), _left(judge, missing, times, squares)
        after = weight * variance(weight, side[0], side[1])
        after += rest * variance(rest, whole[sums] - side[0], whole[squares] - side[1])
        merits += judge.scales[output] * (leaf_variance(whole, output) - after / whole[WEIGHT])
    return merits


@inlined
def _left(judge: Judge, missing: Array, times: float, column: int) -> Vector:
    return judge.sides[column][slice_at(0)] + times * missing[column]


@inlined
def _merits(judge: Judge, missing: Array, times: float) -> Vector:
    """The merit of sending each side, and `times` the missing values, to the left."""
    whole, merits, weight = judge.total, 0.0, _left(judge, missing, times, WEIGHT)
    rest = whole[WEIGHT] - weight
    if judge.criterion == VARIANCE_REDUCTION:
        merits = _variance_reductions(judge, missing, times)
    else:
        for output in range(len(judge.scales)):
            column = SUMS + 2 * output + judge.criterion
            gap = _left(judge, missing, times, column) * whole[WEIGHT] - whole[column] * weight
            merits += judge.scales[output] * gap * gap
        merits /= weight * rest * whole[WEIGHT]
    return where(min(weight, rest) < judge.least_weight, 0.0, merits)


@inlined
def judge_cuts(judge: Judge, missing: Array) -> tuple[Vector, Vector]:
    """Each side's merit, and whether missing values go left. Unseen, they follow the crowd."""
    merits = _merits(judge, missing, 0.0)
    if not _has_missing(judge, missing):
        return merits, 2 * judge.sides[WEIGHT][slice_at(0)] >= judge.total[WEIGHT]
    others = _merits(judge, missing, 1.0)
    return max(merits, others), others > merits


@inlined
def improve(cut: Record, merits: Vector, missing_left: Vector) -> int:
    """Give `cut` the best of these merits, if it is better. Returns its lane, or else NONE."""
    best = greatest(max(0.0, merits))
    if not best > cut.merit:
        return NONE
    lane = first_true(merits == best)
    cut.merit, cut.missing_left = best, first_true((merits == best) & missing_left) == lane
    return lane
