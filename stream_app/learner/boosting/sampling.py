"""The rows, inputs and gradients that choose a tree's splits."""

import numpy as np

from stream_app.jit.component import Array, Changed
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import simd_slices, total, where
from stream_app.learner.boosting.rings import Rings
from stream_app.learner.boosting.workspace import (
    MOST_INPUTS,
    MOST_SAMPLE,
    Workspace,
    draw,
    uniform,
)
from stream_app.learner.features.columns import Columns

USUAL_INPUTS = 32
USUAL_SAMPLE = 3072
SAMPLE_SHARE = 0.7
"""A tree is expected to see no more inputs and rows than these."""


@step
def sketch_gradients(work: Changed[Workspace], count: int) -> None:
    """The mean hessian, and the outputs' gradients or random signed sums of them."""
    outputs, lanes = len(work.gradients), work.histograms.shape[2] - 1
    for lane in range(1 + lanes):
        sums = work.sketch[lane]
        for some in simd_slices(count):
            sums[some] = 0.0
        for index in range(outputs):
            source, factor = work.gradients[index], work.units[index]
            if lane == 0:
                source, factor = work.hessians[index], 1 / outputs
            elif outputs <= lanes or lanes == 1:
                factor *= index == lane - 1
            elif uniform(work) < 0.5:
                factor = -factor
            for some in simd_slices(count * (factor != 0)):
                sums[some] += factor * source[some]


@step
def choose_inputs(
    work: Changed[Workspace], rings: Rings, ring: int, columns: Columns, eligible: int
) -> None:
    """At random, so that the trees differ, and more often those that have been of use."""
    usefulness, whole, expected = rings.usefulness[ring], 1e-300, 0.0
    for input in range(eligible):
        whole += np.sqrt(usefulness[input])
    for input in range(eligible):
        expected += _input_chance(usefulness[input], eligible / whole)
    thinning, first = min(USUAL_INPUTS / expected, 1.0), int(uniform(work) * eligible)
    work.input_count = 0
    for place in range(eligible):
        input = (first + place) % eligible
        chance = thinning * _input_chance(usefulness[input], eligible / whole)
        is_last_chance = place == eligible - 1 and work.input_count == 0
        if (uniform(work) < chance or is_last_chance) and work.input_count < MOST_INPUTS:
            work.inputs[work.input_count], work.gains[work.input_count] = input, 0.0
            work.categorical[work.input_count] = columns.inputs[input].categorical
            work.input_count += 1


@inlined
def _input_chance(usefulness: float, inverse_mean: float) -> float:
    return min(0.35 + 0.5 * np.sqrt(usefulness) * inverse_mean, 0.9)


@step
def sample_rows(work: Changed[Workspace], bins: Array, count: int) -> tuple[int, float]:
    """Rows with large gradients are likelier, and count for less.

    Returns how many there are, and the gain that a split of pure noise would have.
    """
    sketch, lanes, squares, hessians = work.sketch, work.histograms.shape[2], 0.0, 0.0
    for some in simd_slices(count):
        size = 0.0
        for lane in range(1, lanes):
            size += sketch[lane][some] * sketch[lane][some]
        work.chances[some], squares, hessians = size, squares + size, hessians + sketch[0][some]
    noise, whole, weighty = total(squares) / (total(hessians) + 1e-300), 0.0, 0.0
    for some in simd_slices(count):
        size = work.chances[some] = np.sqrt(work.chances[some] + noise * sketch[0][some])
        whole, weighty = whole + size, weighty + where(size > 0, 1.0, 0.0)
    factor = min(SAMPLE_SHARE * total(weighty), USUAL_SAMPLE) / (total(whole) + 1e-300)
    size, state = 0, work.random
    for row in range(count):
        state, number = draw(state)
        work.others[size] = row
        size += (number < factor * work.chances[row]) & (size < MOST_SAMPLE)
    work.random, squared = state, 0.0
    for place in range(size):
        row = work.others[place]
        inverse, work.order[place] = 1 / min(factor * work.chances[row], 1.0), place
        for lane in range(lanes):
            term = work.sample_sketch[place, lane] = inverse * sketch[lane, row]
            squared += term * term * (lane > 0)
        for chosen in range(work.input_count):
            work.sample_bins[place, chosen] = bins[row, work.inputs[chosen]]
    return size, squared / (total(hessians) + 1e-300)
