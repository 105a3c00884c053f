"""Scratch space for regrowing a tree."""

from functools import lru_cache

import numpy as np

from stream_app.jit.component import Array, Changed, Component, array, record
from stream_app.jit.kernels import inlined
from stream_app.jit.simd import LANES
from stream_app.learner.boosting.bins import BINS
from stream_app.learner.boosting.rings import MOST_LEAVES

MOST_INPUTS = 48
"""That one tree can split on."""
MOST_SAMPLE = 4096
SKETCH = 4
"""Splits are chosen on the hessian and at most three gradients, however many outputs there are."""
CANDIDATE = record(
    start="i8",  # its rows, in `order`
    stop="i8",
    depth="i8",
    histogram="i8",
    gain="f8",  # of its best split, which the next two describe
    place="i8",  # in `inputs`
    mask="u8",
)


class Workspace(Component):
    random: int = 0
    leaves: Array = array("i4", "rows")
    gradients: Array = array("f8", "outputs", "rows")
    hessians: Array = array("f8", "outputs", "rows")
    units: Array = array("f8", "outputs")
    """What makes each output's gradients comparable."""
    sketch: Array = array("f8", SKETCH, "rows")
    chances: Array = array("f8", "rows")
    input_count: int = 0
    inputs: Array = array("i8", MOST_INPUTS)
    categorical: Array = array("?", MOST_INPUTS)
    gains: Array = array("f8", MOST_INPUTS)
    sample_bins: Array = array("u1", MOST_SAMPLE + 1, "chosen")
    sample_sketch: Array = array("f8", MOST_SAMPLE + 1, "sketch")
    order: Array = array("i4", MOST_SAMPLE + 1)
    """The sampled rows, leaf by leaf."""
    others: Array = array("i4", MOST_SAMPLE + 1)
    candidates: Array = array(CANDIDATE, 2 * MOST_LEAVES)
    histograms: Array = array("f8", MOST_LEAVES, "chosen", "sketch", BINS)
    ranked: Array = array("f8", SKETCH, BINS)
    """A categorical input's histogram, with its bins in the order of `ranking`."""
    ranking: Array = array("i8", BINS)
    keys: Array = array("f8", BINS)
    cut_gains: Array = array("f8", BINS + LANES)
    sums: Array = array("f8", 2 * MOST_LEAVES, 3)
    leaf_weights: Array = array("f8", 2 * MOST_LEAVES)


@lru_cache(maxsize=8)
def workspace_for(rows: int, inputs: int, outputs: int, sketch: int, _thread: int) -> Workspace:
    return Workspace(rows=rows, chosen=min(inputs, MOST_INPUTS), outputs=outputs, sketch=sketch)


@inlined
def draw(state: int) -> tuple[int, float]:
    """The next state of a linear congruential generator, and a number from 0 to 1."""
    state = state * 6364136223846793005 + 1442695040888963407
    return state, (state >> 33 & 0x7FFFFFFF) * 2.0**-31


@inlined
def uniform(work: Changed[Workspace]) -> float:
    work.random, number = draw(work.random)
    return np.float64(number)
