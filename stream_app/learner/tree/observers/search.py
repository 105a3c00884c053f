"""Asks a leaf's observers for their best splits."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Record
from stream_app.jit.kernels import inlined, step
from stream_app.learner.features.columns import Columns
from stream_app.learner.tree.observers import categories, ebst
from stream_app.learner.tree.observers.criterion import TARGET, Criterion
from stream_app.learner.tree.observers.pool import Observers, extent, set_size


@inlined
def hoeffding_bound(log_inverse_delta: float, rows: float) -> float:
    return np.sqrt(log_inverse_delta / (2 * rows))


@inlined
def merit_ratio(splits: Array, best: int, second: int) -> float:
    return 0.0 if second == NONE else splits[second].merit / splits[best].merit


@step
def invert_noise(scales: Changed[Array], pooled: bool) -> None:
    """From each output's noise to its weight in a merit. Classes pool theirs, as Gini does."""
    total = 0.0
    for output in range(len(scales)):
        total += scales[output]
    for output in range(len(scales)):
        noise = total if pooled else len(scales) * scales[output]
        scales[output] = 1 / noise if noise > 0 else 0.0


@step
def best_split(
    split: Changed[Record],
    observers: Changed[Observers],
    columns: Columns,
    criterion: Changed[Criterion],
    leaf: int,
    input: int,
    most_members: int,
) -> None:
    span = observers.spans[leaf, input]
    nodes = observers.pool[span.start :]
    split.input, split.gap_low, split.gap_high = input, 0.0, 0.0
    if columns.inputs[input].categorical:
        categories.best_group(split, nodes, span.size, criterion, most_members)
    else:
        # Pruning goes by the other criteria, so merits by target go to the pool's free end.
        start = observers.pool_end if criterion.kind == TARGET else span.start
        ebst.best_threshold(split, observers.merits[start:], nodes, span.size, criterion)


@step
def best_two(
    splits: Changed[Array],
    observers: Changed[Observers],
    columns: Columns,
    criterion: Changed[Criterion],
    leaf: int,
    most_members: int,
) -> tuple[int, int]:
    """Write each input's best split. Returns the inputs of the best two, or NONE."""
    first, second = NONE, NONE
    for input in range(columns.input_count):
        best_split(splits[input], observers, columns, criterion, leaf, input, most_members)
        if splits[input].merit <= 0:
            continue
        if first == NONE or splits[input].merit > splits[first].merit:
            first, second = input, first
        elif second == NONE or splits[input].merit > splits[second].merit:
            second = input
    return first, second


@step
def prune_categories(
    observers: Changed[Observers], columns: Columns, leaf: int, scratch: Changed[Array]
) -> None:
    for input in range(columns.input_count):
        if columns.inputs[input].categorical:
            span = observers.spans[leaf, input]
            size = categories.merge_lightest(observers.pool[extent(span)], scratch)
            set_size(observers, span, size)
