"""A leaf's sums of hessians and gradients by input and bin, and the best split that they show."""

import numpy as np

from stream_app.jit.component import Array, Changed, Record
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import greatest, running_totals, simd_slices, total, where
from stream_app.learner.boosting.bins import BINS, MISSING
from stream_app.learner.boosting.workspace import SKETCH, Workspace, uniform

EMPTY = 1e-7
"""Of a leaf's hessian. Subtraction leaves an empty bin not quite at zero."""
CATEGORY_RIDGE = 4.0
CATEGORY_PENALTY = 0.1


@inlined
def _add_rows(work: Changed[Workspace], leaf: Record, lanes: int) -> None:
    histogram, inputs = work.histograms[leaf.histogram], work.input_count
    for place in range(leaf.start, leaf.stop):
        bins, terms = work.sample_bins[work.order[place]], work.sample_sketch[work.order[place]]
        hessian, first, second, third = terms[0], terms[1], terms[lanes - 2], terms[lanes - 1]
        for input in range(inputs):
            bin = bins[input]
            histogram[input, 0, bin] += hessian
            histogram[input, 1, bin] += first
            if lanes == SKETCH:
                histogram[input, 2, bin] += second
                histogram[input, 3, bin] += third


@step
def fill(work: Changed[Workspace], leaf: Record) -> None:
    histogram = work.histograms[leaf.histogram]
    for input in range(work.input_count):
        for lane in range(histogram.shape[1]):
            for bins in simd_slices(BINS):
                histogram[input, lane][bins] = 0.0
    if histogram.shape[1] == SKETCH:  # a constant, so that each case gets a loop of its own
        _add_rows(work, leaf, SKETCH)
    else:
        _add_rows(work, leaf, 2)


@step
def subtract(histogram: Changed[Array], other: Array, inputs: int) -> None:
    for input in range(inputs):
        for lane in range(histogram.shape[1]):
            for bins in simd_slices(BINS):
                histogram[input, lane][bins] -= other[input, lane][bins]


@inlined
def _sum(values: Array) -> float:
    whole = 0.0
    for bins in simd_slices(BINS):
        whole += values[bins]
    return total(whole)


@inlined
def _scan(
    gains: Changed[Array],
    histogram: Array,
    lanes: int,
    whole: tuple[float, ...],
    first_goes_right: bool,
    ridge: float,
    least: float,
) -> float:
    """The gain of a cut after each bin. Returns the greatest."""
    best, moved = 0.0, -1.0 * first_goes_right
    h, a = moved * histogram[0, 0], moved * histogram[1, 0]
    b, c = moved * histogram[lanes - 2, 0], moved * histogram[lanes - 1, 0]
    for bins in simd_slices(BINS):
        weight, first = (
            h + running_totals(histogram[0][bins]),
            a + running_totals(histogram[1][bins]),
        )
        h, a = h + total(histogram[0][bins]), a + total(histogram[1][bins])
        left, right = first * first, (whole[1] - first) * (whole[1] - first)
        if lanes == SKETCH:
            second = b + running_totals(histogram[2][bins])
            third = c + running_totals(histogram[3][bins])
            b, c = b + total(histogram[2][bins]), c + total(histogram[3][bins])
            left += second * second + third * third
            right += (whole[2] - second) * (whole[2] - second)
            right += (whole[3] - third) * (whole[3] - third)
        rest = whole[0] - weight
        gain = (left * (rest + ridge) + right * (weight + ridge)) / (
            (weight + ridge) * (rest + ridge)
        )
        gain = gains[bins] = where(min(weight, rest) >= least, gain, 0.0)
        best = max(gain, best)
    return greatest(best)


@step
def _rank_categories(
    work: Changed[Workspace], histogram: Array, whole: tuple[float, ...], ridge: float
) -> int:
    """By their mean gradient, so that the best group is among the first few. Returns how many."""
    lane, count = 1 + int(uniform(work) * (len(histogram) - 1)), 0
    mean = whole[lane] / whole[0]
    for bin in range(BINS):
        if histogram[0, bin] > EMPTY * whole[0]:
            key = (histogram[lane, bin] - mean * histogram[0, bin]) / (histogram[0, bin] + ridge)
            place, count = count, count + 1
            while place > 0 and work.keys[place - 1] > key:
                work.keys[place], work.ranking[place] = (
                    work.keys[place - 1],
                    work.ranking[place - 1],
                )
                place -= 1
            work.keys[place], work.ranking[place] = key, bin
    for lane in range(len(histogram)):
        for bins in simd_slices(BINS):
            work.ranked[lane][bins] = 0.0
        for place in range(count):
            work.ranked[lane, place] = histogram[lane, work.ranking[place]]
    return count


@inlined
def _bit(bin: int) -> np.uint64:
    return np.uint64(1) << np.uint64(bin)


@step
def _mask(
    work: Workspace, weights: Array, whole: float, best: float, categories: int, way: int
) -> np.uint64:
    """Of the cut that was just scanned. What the leaf has not seen goes to the larger side."""
    cut, left = 0, weights[0] * (1 - way)
    while work.cut_gains[cut] != best and cut < BINS - 1:
        cut += 1
        left += weights[cut]
    if categories:
        mask = np.uint64(0)
        for place in range(categories):
            mask |= _bit(work.ranking[place]) * np.uint64((place <= cut) == (2 * left < whole))
        return mask
    first = last = cut
    while first > 0 and weights[first] <= EMPTY * whole:
        first -= 1
    while last < BINS - 2 and weights[last + 1] <= EMPTY * whole:
        last += 1
    mask = ~(_bit(min((first + last) // 2 * (first > 0), BINS - 2) + 1) - np.uint64(1))
    has_missing = weights[MISSING] > EMPTY * whole
    return mask | np.uint64(way if has_missing else 2 * left < whole)


@step
def find_split(work: Changed[Workspace], leaf: Changed[Record], ridge: float, least: float) -> None:
    histograms, lanes = work.histograms[leaf.histogram], work.histograms.shape[2]
    sums, wide = histograms[0], lanes == SKETCH
    whole = _sum(sums[0]), _sum(sums[1]), _sum(sums[lanes - 2]) * wide, _sum(sums[lanes - 1]) * wide
    unsplit = (whole[1] * whole[1] + whole[2] * whole[2] + whole[3] * whole[3]) / (whole[0] + ridge)
    for place in range(work.input_count * (whole[0] >= 2 * least)):
        histogram, categories = histograms[place], 0
        if work.categorical[place]:
            histogram, categories = (
                work.ranked,
                _rank_categories(work, histogram, whole, CATEGORY_RIDGE * ridge),
            )
        for way in range(1 + (categories == 0 and histogram[0, MISSING] > EMPTY * whole[0])):
            if wide:
                best = _scan(work.cut_gains, histogram, SKETCH, whole, way == 1, ridge, least)
            else:
                best = _scan(work.cut_gains, histogram, 2, whole, way == 1, ridge, least)
            # Sorting many categories finds some gain in any noise.
            gain = (best - unsplit) / (1 + CATEGORY_PENALTY * categories)
            if gain > leaf.gain:
                leaf.gain, leaf.place = gain, place
                leaf.mask = _mask(work, histogram[0], whole[0], best, categories, way)
