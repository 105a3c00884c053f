"""The best split on one attribute, and the impurity that it leaves, in every node of a level.

Impurity is entropy in bits for classes and variance for numbers, times the weight of the rows,
summed over the targets. A split's gain is the impurity that it removes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.id3.attributes import MISSING, MOST_CODES, Attribute
from stream_app.jit.kernels import kernel, step

MOST_CUTS = 7
NO_CUT = MOST_CODES + 1
"""Pads a node's cuts. No code lies above it."""
LEAST_SHARE = 0.02
"""A further cut must add this share to what the earlier ones gained."""
MANY_ROWS = 100
"""A larger node is cut at its median if its best cut gains no more than noise would."""
TOLERANCE = 1e-10
"""Gains tie when they differ by less than this share of the node's impurity."""

WEIGHT, SUM, SQUARES = range(3)
MOMENTS = 3

Floats = NDArray[np.float64]
Codes = NDArray[np.uint16]


class Level(NamedTuple):
    """The rows of a level's nodes. Node `k` has places `starts[k]` to `starts[k + 1]`."""

    starts: NDArray[np.int64]
    rows: NDArray[np.uint32]
    weights: Floats
    targets: Floats
    """[target, place]: a class's number or a value near zero. NaN where the row lacks it."""
    spans: NDArray[np.int64]
    """Target `t` has columns `spans[t]` to `spans[t + 1]` of a histogram: classes or moments."""
    regression: bool
    weighted: bool
    """Whether any weight is not 1. Not reading them makes a large classification 10% faster."""


class Splits(NamedTuple):
    """One entry per node."""

    impurity: Floats
    branches: NDArray[np.int64]
    """Those that have rows."""
    cuts: Codes
    """[node, MOST_CUTS]: the last code of each interval but the last."""


class _Workspace(NamedTuple):
    codes: int
    """How many the attribute has, with MISSING only if it occurs."""
    histogram: Floats
    """[code, column]; all zero between nodes, like `counts`."""
    counts: NDArray[np.int64]
    found: Codes
    """The codes in the node, so that a small node never costs as much as a wide attribute."""
    running: Floats
    """Row `i` is the sum of the bins of the first `i` codes found."""
    edges: NDArray[np.int64]
    """Where the intervals start and end, as rows of `running`."""


def try_splits(attribute: Attribute, level: Level, nodes: NDArray[np.intp]) -> Splits:
    """Split each of `nodes` on the attribute."""
    size, width = attribute.size + 1, level.spans[len(level.spans) - 1]
    work = _Workspace(
        codes=attribute.size + int(attribute.codes.min() == MISSING),
        histogram=np.zeros((size, width)),
        counts=np.zeros(size, np.int64),
        found=np.zeros(size, np.uint16),
        running=np.zeros((size + 1, width)),
        edges=np.zeros(MOST_CUTS + 2, np.int64),
    )
    splits = Splits(
        impurity=np.zeros(len(nodes)),
        branches=np.zeros(len(nodes), np.int64),
        cuts=np.full((len(nodes), MOST_CUTS), NO_CUT, np.uint16),
    )
    codes = attribute.codes.astype(np.uint16, copy=False)
    _try_splits(codes, attribute.ordered, level, nodes, work, splits)
    return splits


@kernel
def _try_splits(
    codes: Codes,
    ordered: bool,
    level: Level,
    nodes: NDArray[np.intp],
    work: _Workspace,
    splits: Splits,
) -> None:
    found, edges = work.found, work.edges
    for at, node in enumerate(nodes):
        start, stop = level.starts[node], level.starts[node + 1]
        count = _find_codes(codes, level.rows[start:stop], ordered, work)
        _fill_histogram(codes, level, start, stop, work.histogram)
        if ordered:
            found[:count].sort()
        _accumulate(work, count)

        # Every category is a branch of its own. Among numbers, only the missing ones are.
        alone = int(found[0] == MISSING) if ordered else count
        splits.branches[at] = alone
        for i in range(alone):
            splits.impurity[at] += _impurity(level, work.running, i, i + 1)
        if alone < count:
            intervals = _choose_intervals(level, work, alone, count)
            splits.branches[at] += intervals
            for i in range(intervals):
                splits.impurity[at] += _impurity(level, work.running, edges[i], edges[i + 1])
            for i in range(1, intervals):
                splits.cuts[at, i - 1] = (found[edges[i] - 1] + found[edges[i]] - 1) // 2
        for i in range(count):
            work.counts[found[i]] = 0


@step
def _find_codes(codes: Codes, rows: NDArray[np.uint32], ordered: bool, work: _Workspace) -> int:
    """Fill `found` and return its length. Only numbers need their rows counted."""
    counts, count = work.counts, 0
    for row in rows:
        code = codes[row]
        if counts[code] == 0:
            work.found[count], counts[code] = code, 1
            count += 1
            if count == work.codes and not ordered:
                break
        elif ordered:
            counts[code] += 1
    return count


@step
def _fill_histogram(codes: Codes, level: Level, start: int, stop: int, histogram: Floats) -> None:
    rows, weights = level.rows[start:stop], level.weights[start:stop]
    for target in range(len(level.targets)):
        first, values = np.uint32(level.spans[target]), level.targets[target][start:stop]
        for place in range(len(rows)):
            code, value = codes[rows[place]], values[place]
            if math.isnan(value):
                continue
            weight = weights[place] if level.weighted else 1.0
            if level.regression:
                histogram[code, first + WEIGHT] += weight
                histogram[code, first + SUM] += weight * value
                histogram[code, first + SQUARES] += weight * value * value
            else:
                histogram[code, first + np.uint32(value)] += weight


@step
def _accumulate(work: _Workspace, count: int) -> None:
    """Move the histogram into running sums."""
    for i in range(count):
        code = work.found[i]
        for column in range(work.histogram.shape[1]):
            work.running[i + 1, column] = work.running[i, column] + work.histogram[code, column]
            work.histogram[code, column] = 0


@step
def _impurity(level: Level, running: Floats, start: int, stop: int) -> float:
    """The impurity of the rows that hold the codes found from `start` up to `stop`."""
    impurity = 0.0
    for target in range(len(level.targets)):
        first, last = level.spans[target], level.spans[target + 1]
        if level.regression:
            weight = running[stop, first + WEIGHT] - running[start, first + WEIGHT]
            total = running[stop, first + SUM] - running[start, first + SUM]
            squares = running[stop, first + SQUARES] - running[start, first + SQUARES]
            if weight > 0:
                impurity += max(squares - total * (total / weight), 0.0)
        else:
            weight = 0.0
            for column in range(first, last):
                weight += running[stop, column] - running[start, column]
            for column in range(first, last):
                share = running[stop, column] - running[start, column]
                if 0 < share < weight:
                    impurity -= share * math.log2(share / weight)
    return impurity


@step
def _choose_intervals(level: Level, work: _Workspace, start: int, stop: int) -> int:
    """Cut the codes from `start` up to `stop` greedily, fill `edges`, and count the intervals."""
    edges, rows = work.edges, 0
    for i in range(start, stop):
        rows += work.counts[work.found[i]]
    edges[0], edges[1] = start, stop
    whole = left = _impurity(level, work.running, start, stop)
    intervals = 1
    while intervals < min(MOST_CUTS + 1, stop - start):
        gain, edge = _best_cut(level, work, intervals, whole * TOLERANCE)
        # The Bayesian information criterion, for a cut's place and its new level.
        by_chance = left * 2 * math.log(rows) / rows
        convincing = gain > max(by_chance, LEAST_SHARE * (whole - left), whole * TOLERANCE)
        if not convincing and intervals > 1:
            break
        if not convincing and rows > MANY_ROWS:
            edge = _median(work, start, stop, rows)
        _insert(edges, intervals + 1, edge)
        intervals += 1
        left -= gain
        if not convincing:
            break
    return intervals


@step
def _best_cut(level: Level, work: _Workspace, intervals: int, tie: float) -> tuple[float, int]:
    running, best_gain, best_edge = work.running, -math.inf, 0
    for interval in range(intervals):
        start, stop = work.edges[interval], work.edges[interval + 1]
        whole = _impurity(level, running, start, stop)
        for edge in range(start + 1, stop):
            below = _impurity(level, running, start, edge)
            gain = whole - below - _impurity(level, running, edge, stop)
            if gain > best_gain + tie:
                best_gain, best_edge = gain, edge
    return best_gain, best_edge


@step
def _median(work: _Workspace, start: int, stop: int, rows: int) -> int:
    below = 0
    for edge in range(start + 1, stop):
        below += work.counts[work.found[edge - 1]]
        if 2 * below >= rows:
            return edge
    return stop - 1


@step
def _insert(rising: NDArray[np.int64], length: int, value: int) -> None:
    while rising[length - 1] > value:
        rising[length] = rising[length - 1]
        length -= 1
    rising[length] = value


@kernel
def fill_branches(
    codes: Codes, ordered: bool, level: Level, nodes: NDArray[np.intp], cuts: Codes, branches: Codes
) -> None:
    """Give each place of `nodes` its branch: its category's code, or its interval from 1 on."""
    for node in nodes:
        for place in range(level.starts[node], level.starts[node + 1]):
            branch = code = codes[level.rows[place]]
            if ordered and code != MISSING:
                branch = 1
                for i in range(MOST_CUTS):
                    branch += code > cuts[node, i]
            branches[place] = branch
