"""Fits the bins to the rows again, and then the rows and the trees to the bins."""

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner.boosting.bins import BINS, RINGS, bins_of
from stream_app.learner.boosting.rings import ring_scores
from stream_app.learner.components import Learner
from stream_app.learner.features.encoding import NUMBER_BYTES
from stream_app.learner.features.window import latest_slots

PERIOD = 4096
"""The most rows between two looks at the bins."""


def moved_inputs(learner: Learner) -> Array:
    """A mask of those with a bin that has far more of the latest rows than of the earlier ones."""
    rows, moved = learner.booster.rows, np.zeros(learner.columns.input_count, bool)
    slots, latest = rows.slots, len(latest_slots(learner.window))
    for input in range(len(moved)):
        bins = rows.bins[0, slots, input]
        new, old = (np.bincount(each, minlength=BINS) for each in (bins[-latest:], bins[:-latest]))
        moved[input] = (new / new.sum() > 1.5 * old / max(old.sum(), 1) + 0.02)[1:].any()
    return moved


def rebin(learner: Learner, inputs: Array, sizes: Array) -> None:
    """`inputs` is a mask, and `sizes` are the categories' bytes in a snapshot."""
    booster, rows = learner.booster, learner.booster.rows
    for input in np.flatnonzero(inputs[: booster.input_limit]).tolist():
        _rebin_input(learner, input, sizes)
    count = rows.padded_count
    for ring in range(RINGS * inputs.any()):
        rows.scores[ring, :, :count] = ring_scores(booster.rings, ring, rows.bins[ring, :count])


def _rebin_input(learner: Learner, input: int, sizes: Array) -> None:
    """The stream tree's window has the latest rows' values. Older rows have only their bins."""
    rings, rows, bins = learner.booster.rings, learner.booster.rows, learner.booster.rings.bins
    slots, is_category = rows.slots, learner.columns.inputs["categorical"][input]
    latest = learner.window.inputs[latest_slots(learner.window, len(slots)), input]
    owners = learner.vocabulary.categories["input"][: len(sizes)]
    categories = np.flatnonzero(owners == input) if is_category else None
    values, tables = [], []
    for ring in range(RINGS):
        older = rows.bins[ring, slots[: len(slots) - len(latest)], input]
        values.append(np.append(bins.typical_values(ring, input, categories)[older], latest))
        tables.append(bins.table(ring, input, is_category).copy())
    if categories is not None:
        bins.rank_categories(categories, values[0], sizes, NUMBER_BYTES * bins.cuts.shape[2])
    for ring in range(RINGS):
        if categories is None:
            bins.cut_numbers(ring, input, values[ring], min(len(slots), PERIOD))
        rows.bins[ring, slots, input] = bins_of(values[ring], bins.table(ring, input, is_category))
        sources = bins_of(bins.typical_values(ring, input, categories), tables[ring])
        _move_masks(rings.nodes[ring], input, sources)


def _move_masks(nodes: Array, input: int, sources: Array) -> None:
    """Each bin goes the way that its source went."""
    splits = (nodes["input"] == input) & (nodes["mask"] != 0)
    bits = nodes["mask"][splits, None] >> sources.astype(np.uint64) & np.uint64(1)
    nodes["mask"][splits] = (bits << np.arange(BINS, dtype=np.uint64)).sum(axis=1)
