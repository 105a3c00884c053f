"""How good a split is, from the statistics on its left."""

from typing import NamedTuple

from stream_app.trees.compiled import inlined
from stream_app.trees.layout import RESIDUAL, SUMS, TARGET, WEIGHT, Array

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


@inlined
def clear(node: Array) -> None:
    for column in range(len(node)):
        node[column] = 0.0


@inlined
def copy_node(node: Array, other: Array) -> None:
    for column in range(len(node)):
        node[column] = other[column]


@inlined
def find_missing(missing: Array, total: Array, nodes: Array) -> None:
    """What an observer's nodes lack of the leaf's total is its missing values."""
    copy_node(missing, total)
    for node in range(len(nodes)):
        add_node(missing, nodes[node], -1.0)


@inlined
def add_node(node: Array, other: Array, times: float) -> None:
    for column in range(WEIGHT, len(node)):
        node[column] += times * other[column]


@inlined
def variance(weight: float, total: float, squares: float) -> float:
    """The sample variance, with weights counting as rows."""
    return max(squares - total * total / weight, 0.0) / (weight - 1) if weight > 1 else 0.0


@inlined
def _merit(judge: Judge, left: Array, extra: Array, times: float) -> float:
    """The merit of sending `left`, and `times` the `extra`, to the left."""
    total = judge.total
    weight = left[WEIGHT] + times * extra[WEIGHT]
    rest = total[WEIGHT] - weight
    if min(weight, rest) < judge.least_weight:
        return 0.0
    merit = 0.0
    if judge.criterion != VARIANCE_REDUCTION:
        for output in range(len(judge.scales)):
            column = SUMS + 2 * output + judge.criterion
            gap = (left[column] + times * extra[column]) * total[WEIGHT] - total[column] * weight
            merit += judge.scales[output] * gap * gap
        return merit / (weight * rest * total[WEIGHT])
    for output in range(len(judge.scales)):
        sums, squares = SUMS + 2 * output + TARGET, SUMS + 2 * output + RESIDUAL
        side = left[sums] + times * extra[sums], left[squares] + times * extra[squares]
        after = weight * variance(weight, side[0], side[1])
        after += rest * variance(rest, total[sums] - side[0], total[squares] - side[1])
        before = variance(total[WEIGHT], total[sums], total[squares])
        merit += judge.scales[output] * (before - after / total[WEIGHT])
    return merit


@inlined
def judge_cut(judge: Judge, left: Array, missing: Array) -> tuple[float, bool]:
    """A cut's merit, and whether missing values go left. Unseen, they follow the crowd."""
    merit = _merit(judge, left, missing, 0.0)
    if missing[WEIGHT] <= 1e-9 * judge.total[WEIGHT]:
        return merit, 2 * left[WEIGHT] >= judge.total[WEIGHT]
    other = _merit(judge, left, missing, 1.0)
    return max(merit, other), other > merit
