"""Adds a batch of rows to a leaf's observers."""

from stream_app.jit.component import Array, Changed, Component, Record, array
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import LANES
from stream_app.learner.features.columns import Columns
from stream_app.learner.least_squares import square
from stream_app.learner.tree.observers import ebst
from stream_app.learner.tree.observers.criterion import RESIDUAL, SUMS, WEIGHT
from stream_app.learner.tree.observers.pool import (
    BATCH_ROWS,
    PADDED_ROWS,
    Observers,
    capacity_for,
    extent,
    reserve,
    set_size,
)

FIRST_KEYS = 24
LATER_KEYS = 4
"""How many of a batch's values become keys. The others count toward the next key above them."""
OBSERVERS_AT_ONCE = 8


class KeyWorkspace(Component):
    sample: Array = array("f8", PADDED_ROWS)
    keys: Array = array("f8", PADDED_ROWS)
    key_nodes: Array = array("i4", PADDED_ROWS)
    row_nodes: Array = array("i4", OBSERVERS_AT_ONCE, PADDED_ROWS)


@inlined
def _most_keys(input: Record, size: int, every_key: bool) -> int:
    if every_key or input.categorical:
        return BATCH_ROWS
    return FIRST_KEYS if size == 0 else LATER_KEYS


@inlined
def pool_needed(
    observers: Observers, columns: Columns, index: int, leaf: Record, every_key: bool
) -> int:
    """The most pool that updating this leaf can take."""
    rows, moving, largest = min(leaf.unobserved, BATCH_ROWS), 0, 0
    for input in range(columns.input_count):
        span = observers.spans[index, input]
        size = span.size + min(rows, _most_keys(columns.inputs[input], span.size, every_key))
        moving, largest = moving + capacity_for(size) * (size > span.capacity), max(largest, size)
    # After those come the observer that places a threshold, and any observer's merits by target.
    exact = min(leaf.rows + 1, BATCH_ROWS)
    return moving + capacity_for(exact) + max(largest, exact) + LANES


@inlined
def _add_totals(observers: Changed[Observers], leaf: int, sums: Array) -> None:
    observers.rows[leaf] += len(sums)
    for column in range(WEIGHT, sums.shape[1]):
        total = squares = cubes = 0.0
        for row in range(len(sums)):
            total += sums[row, column]
            squares += square(sums[row, column])
            cubes += square(sums[row, column]) * abs(sums[row, column])
        observers.totals[leaf, column] += total
        if column >= SUMS and (column - SUMS) % 2 == RESIDUAL:
            observers.noise[leaf, (column - SUMS) // 2] += squares
            observers.cubes[leaf, (column - SUMS) // 2] += cubes


@step
def observe(
    observers: Changed[Observers],
    columns: Columns,
    leaf: int,
    values: Array,
    sums: Array,
    inputs: tuple[int, int],
    every_key: bool,
    work: Changed[KeyWorkspace],
) -> None:
    """Feed a range of `inputs`. `values` is (inputs, rows); `sums` is what each row adds."""
    _add_totals(observers, leaf, sums)
    count, waiting = len(sums), 0
    for input in range(*inputs):
        span = observers.spans[leaf, input]
        nodes = observers.pool[extent(span)]
        most = _most_keys(columns.inputs[input], span.size, every_key)
        new = ebst.pick_keys(
            work.keys, nodes, values[input], count, most, work.sample, work.key_nodes
        )
        reserve(observers, span, span.size + new)
        ebst.insert_keys(observers.pool[span.start :], span.size, work.keys, new)
        set_size(observers, span, span.size + new)
        nodes = observers.pool[extent(span)]
        ebst.find_nodes(work.row_nodes[waiting], nodes, span.start, values[input], count)
        waiting += span.size > 0
        if waiting == OBSERVERS_AT_ONCE or input == inputs[1] - 1:
            ebst.add_rows(observers.pool, work.row_nodes[:waiting], sums)
            waiting = 0
