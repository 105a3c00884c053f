"""Which features have a column, which have a slope, and which have both.

A column lets the tree split on a feature, but costs time in every record. So where many features
are scattered over the records, each gets a slope, and only the common ones keep a column.
"""

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner.components import Learner
from stream_app.learner.features.window import latest_slots
from stream_app.learner.reshaping import OPEN_INPUTS
from stream_app.models.names import NameKeeper
from stream_app.models.sparse_names import SparseName

JUDGED_ROWS = 1024
MANY_SCATTERED = 16
RARE_SHARE, COMMON_SHARE = 1 / 16, 1 / 8
"""Of the rows. They differ, so that no feature keeps losing and gaining its column."""
LEAST_COMMON_ROWS = 16
MEMORY_ROWS = 100_000
"""Of the totals that say what a sparse feature is worth."""


def review(keeper: NameKeeper) -> None:
    learner = keeper.learner
    if learner.sparse.count:
        _give_columns(keeper)
    inputs = learner.columns.inputs[: learner.columns.input_count]
    least = 1 if learner.sparse.takes_new_fields else MANY_SCATTERED
    if len(inputs) < least or (inputs["seen"] < 0.9 * learner.window.end).sum() < least:
        return
    scattered, rare = _scattered_and_rare(learner)
    if scattered.sum() < least:
        return
    known = np.isin(learner.vocabulary.input_keys[: len(inputs)], learner.sparse.in_use["key"])
    if len(numbers := np.flatnonzero(scattered & ~known & ~inputs["categorical"])):
        names = [SparseName(keeper.names.inputs[input]) for input in numbers.tolist()]
        keeper.add_sparse(learner.vocabulary.input_keys[numbers].tolist(), names)
    rare[learner.tree.nodes["input"][learner.tree.live_splits()]] = False
    if rare.mean() > 0.25 and (learner.sparse.takes_new_fields or len(inputs) >= OPEN_INPUTS):
        _take_columns(keeper, rare)


def _scattered_and_rare(learner: Learner) -> tuple[Array, Array]:
    """Masks. A scattered input comes and goes, unlike one that has just begun or ended."""
    slots = latest_slots(learner.window, JUDGED_ROWS)
    present = ~np.isnan(learner.window.inputs[slots, : learner.columns.input_count])
    counts, rows_since_first = present.sum(axis=0), len(slots) - present.argmax(axis=0)
    runs = present[0] + (present[1:] > present[:-1]).sum(axis=0)
    scattered = (counts > 0) & (2 * counts < rows_since_first) & (4 * runs >= counts)
    return scattered, (scattered | (counts == 0)) & (counts < RARE_SHARE * len(slots))


def _take_columns(keeper: NameKeeper, rare: Array) -> None:
    """Their categories become sparse features, and keep their effects."""
    learner, names, sparse = keeper.learner, keeper.names, keeper.learner.sparse
    categories = learner.vocabulary.categories[: len(names.categories)]
    moved = np.flatnonzero(rare[categories["input"]])
    keys, effects = categories["key"][moved], learner.effects.values[moved]
    new = moved[~np.isin(keys, sparse.in_use["key"])].tolist()
    named = [SparseName(names.inputs[categories["input"][c]], names.categories[c]) for c in new]
    sparse.takes_new_fields = True
    keeper.drop_inputs(rare)
    if new:
        keeper.add_sparse(categories["key"][new].tolist(), named)
    _, places, sources = np.intersect1d(sparse.in_use["key"], keys, return_indices=True)
    sparse.slopes[places] += effects[sources]


def _give_columns(keeper: NameKeeper) -> None:
    """To the fields that have been common since the last check. They keep their slopes."""
    learner, sparse = keeper.learner, keeper.learner.sparse
    features, rows = sparse.in_use, learner.window.end - sparse.checked_at
    _, owners = np.unique(features["field_key"], return_inverse=True)
    counts = np.bincount(owners, features["recent"])[owners]
    common = np.flatnonzero(counts >= max(COMMON_SHARE * rows, LEAST_COMMON_ROWS))
    fields = {keeper.names.sparse[index].field for index in common.tolist()}
    kept = MEMORY_ROWS / (MEMORY_ROWS + rows)
    features["total"] *= kept
    features["squares"] *= kept
    features["recent"], sparse.rows = 0, kept * (sparse.rows + rows)
    sparse.checked_at = learner.window.end
    if fields := fields.difference(keeper.names.inputs):
        keeper.add_fields(sorted(fields))
