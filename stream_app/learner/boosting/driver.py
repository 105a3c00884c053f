"""What Python does for the boosted model between rows: regrow trees, and size its arrays."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import get_ident

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner.boosting.bins import RINGS
from stream_app.learner.boosting.booster import Booster
from stream_app.learner.boosting.rebinning import PERIOD, moved_inputs, rebin
from stream_app.learner.boosting.regrowing import regrow
from stream_app.learner.boosting.rings import LEAST_ROWS, TREES, Rows, ring_scores
from stream_app.learner.boosting.workspace import SKETCH, workspace_for
from stream_app.learner.components import Learner
from stream_app.learner.features.window import latest_slots
from stream_app.learner.importance import scattered
from stream_app.learner.metrics import LOSS, LOSS_BASELINE

GROWTH = 0.012
"""A tree is regrown each time that the rows have grown by this share, within the next two."""
LEAST_WAIT = 8
MOST_WAIT = 1024
LEAF_ROWS = 4
THREAD_ROWS = 4096
"""With fewer rows, handing a ring to another thread takes longer than regrowing its tree."""


@cache
def _second_thread(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "treewire-boosting")


def _unexplained(learner: Learner) -> float:
    """The stream tree's loss as a share of its baseline's."""
    sums = (learner.metrics.overall + learner.metrics.block).tolist()
    shares = [min(each[LOSS] / each[LOSS_BASELINE], 1) for each in sums if each[LOSS_BASELINE] > 0]
    return sum(shares) / len(shares) if shares else 1.0


def _regrow_ring(learner: Learner, ring: int, unexplained: float) -> None:
    booster, columns, outputs = learner.booster, learner.columns, len(learner.columns.outputs)
    is_narrow = outputs <= 1 + (learner.loss.classifies and len(learner.metrics.block) == 1)
    sizes = len(booster.rows.weights), len(columns.inputs), outputs, 2 if is_narrow else SKETCH
    inputs = min(columns.input_count, booster.input_limit)
    work = workspace_for(*sizes, get_ident())
    rows = booster.rows
    regrow(
        booster.rings,
        rows,
        work,
        ring,
        rows.padded_count,
        columns,
        learner.loss,
        inputs,
        2 * booster.leaf_limit - 1,
        unexplained,
    )


def regrow_next(learner: Learner) -> None:
    """Regrow a tree in each ring, and make room for the rows until the next time."""
    booster, rows = learner.booster, learner.booster.rows
    unexplained, wait = _unexplained(learner), int(GROWTH * booster.age)
    if rows.end >= THREAD_ROWS and (os.cpu_count() or 1) > 1:
        other = _second_thread(os.getpid()).submit(_regrow_ring, learner, 1, unexplained)
        try:
            _regrow_ring(learner, 0, unexplained)
        finally:  # if no core was free to start it, waiting would gain nothing
            _regrow_ring(learner, 1, unexplained) if other.cancel() else other.result()
    elif rows.end:
        for ring in range(RINGS):
            _regrow_ring(learner, ring, unexplained)
    booster.rings.turn, wait = booster.rings.turn + 1, min(max(wait, LEAST_WAIT), MOST_WAIT)
    booster.next_regrowth = learner.window.end + wait
    if rows.end + wait > len(rows.weights) < rows.limit:
        resize_rows(rows, min(1 << (rows.end + wait).bit_length(), rows.limit))


def resize_rows(rows: Rows, size: int) -> None:
    kept = rows.slots[-size:]
    rows.take("ring_rows", kept)
    rows.resize(ring_rows=size)
    rows.end = len(kept)


def start(learner: Learner, sizes: Array) -> None:
    """Grow the rings afresh, from the stream tree's window. `sizes` are as for `rebin`."""
    booster, rows, window = learner.booster, learner.booster.rows, learner.window
    booster.rings.clear()
    slots, rows.end = latest_slots(window, rows.limit), 0
    resize_rows(rows, min(max(1 << len(slots).bit_length(), LEAST_ROWS), rows.limit))
    booster.age = rows.end = len(slots)
    rows.targets[:, : rows.end] = window.outputs[slots].T
    rows.weights[: rows.end] = window.weights[slots] / (learner.columns.mean_weight or 1)
    booster.rings.intercepts[:] = learner.columns.outputs["mean"] * (not learner.loss.classifies)
    rebin(learner, np.ones(learner.columns.input_count, bool), sizes)
    _resize_trees(booster)
    for _ in range(min(1 + rows.end // 16, 2 * TREES)):  # the first trees had no others' help
        regrow_next(learner)
    _measure_inputs(learner)


def check(learner: Learner, sizes: Callable[[], Array]) -> None:
    """Keep the bins and the trees' size in step with the rows."""
    serial, exact = learner.window.end, learner.window.limit
    if serial.bit_count() == 1 and serial <= exact:
        rebin(learner, np.ones(learner.columns.input_count, bool), sizes())
    elif serial % max(min(exact, PERIOD), 1024) == 0:
        rebin(learner, moved_inputs(learner), sizes())
    else:
        return
    _resize_trees(learner.booster)
    _measure_inputs(learner)


def _resize_trees(booster: Booster) -> None:
    """Few rows need only small trees."""
    leaves = min(max(booster.rows.end // LEAF_ROWS, 4), booster.leaf_limit)
    booster.rings.resize(ring_nodes=max(2 * leaves - 1, booster.rings.node_counts.max()))


def forget_before(booster: Booster, recent: int, kept: float) -> None:
    """After drift: all but the `recent` rows keep only this share of their weight."""
    older = booster.rows.slots[:-recent]
    booster.rows.weights[older] *= kept
    booster.age = min(booster.age, int(recent + kept * booster.age))
    booster.next_regrowth = 0


def _measure_inputs(learner: Learner) -> None:
    """Their permutation importance in the first ring, on a sample of the latest rows."""
    booster, rings = learner.booster, learner.booster.rings
    used = np.unique(rings.nodes["input"][0][rings.nodes["mask"][0] != 0])
    booster.changes[:] = 0
    if len(used) and (count := min(booster.rows.end, 256, max(4096 // len(used), 16)) // 8 * 8):
        sample = booster.rows.bins[0, scattered(booster.rows.slots[-8192:], count)]
        scores = ring_scores(rings, 0, sample)
        for input in used:
            permuted = sample.copy()
            permuted[:, input] = np.roll(sample[:, input], count // 2)
            booster.changes[input] = ((ring_scores(rings, 0, permuted) - scores) ** 2).mean(axis=1)
