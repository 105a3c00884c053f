"""The latest rows, kept in a ring and linked leaf by leaf.

Leaves take in their rows in batches from here, and a new leaf starts from the rows that it would
have seen.
"""

import numpy as np

from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import before, simd_slices, slice_at, where
from stream_app.learner import tuning
from stream_app.learner.layout import MOST_WINDOW_ROWS, NONE, SHEET_ROWS, Array, Record, Sheet, Tree


@inlined
def oldest_serial(state: Record, rows: Array) -> int:
    return max(state.serial - len(rows), 0)


@inlined
def slot_of(rows: Array, serial: int) -> int:
    return serial & (len(rows) - 1)


@inlined
def enqueue(state: Record, queue: Array, leaves: Array, leaf: int) -> None:
    if not leaves[leaf].queued:
        leaves[leaf].queued = True
        queue[state.due] = leaf
        state.due += 1


@inlined
def hand_to(tree: Tree, index: int, serial: int) -> None:
    """Make a row the leaf's newest, and queue the leaf if it has waited long enough."""
    slot = slot_of(tree.rows, serial)
    leaf, row = tree.leaves[index], tree.rows[slot]
    for output in range(len(tree.outputs)):
        fitted, value = (
            tree.leaf_outputs[index, output],
            tree.window[slot, len(tree.inputs) + output],
        )
        if not np.isnan(value):
            fitted.weight += row.weight
            fitted.total += row.weight * (value - fitted.origin)
    tree.gaps[slot] = min(serial - leaf.newest, MOST_WINDOW_ROWS)
    row.leaf, row.previous, leaf.newest = index, leaf.newest, serial
    if leaf.unobserved == 0:
        leaf.oldest_unobserved = serial
    leaf.weight += row.weight
    leaf.rows += 1
    leaf.unfitted += 1
    leaf.unobserved += 1
    leaf.waited += 1
    full = leaf.unobserved >= SHEET_ROWS
    if leaf.unfitted >= leaf.fit_at or leaf.waited >= leaf.attempt_at or full:
        enqueue(tree.state[0], tree.queue, tree.leaves, index)


@inlined
def keep_row(tree: Tree, leaf: int, values: Array, weight: float, error: float) -> None:
    state = tree.state[0]
    slot = slot_of(tree.rows, state.serial)
    prefetch(tree.window, slot + 2, slot + 3)
    for column in range(tree.window.shape[1]):
        tree.window[slot, column] = values[column]
    for output in range(len(tree.outputs) if state.classifies else 0):
        tree.offsets[slot, output] = tree.outputs[output].offset * tuning.OFFSET_SHARE
    tree.rows[slot].weight, tree.rows[slot].error = weight, error
    hand_to(tree, leaf, state.serial)
    tree.leaves[leaf].visits += 1
    state.serial += 1
    # The next row takes the oldest one's place, so its leaf must have seen it by then.
    if state.serial >= state.window_limit:
        owner = tree.rows[slot_of(tree.rows, state.serial)].leaf
        if owner != NONE and is_overdue(state, tree.leaves[owner]):
            enqueue(state, tree.queue, tree.leaves, owner)


@inlined
def is_overdue(state: Record, leaf: Record) -> bool:
    expiring = leaf.oldest_unobserved <= state.serial - state.window_limit
    return leaf.unobserved >= SHEET_ROWS or (leaf.unobserved > 0 and expiring)


@step
def lay_out(tree: Tree, sheet: Sheet, newest: int, most: int) -> int:
    """Copy a leaf's latest rows onto the sheet, as columns. Returns how many.

    After them come rows of missing values, to fill the last lanes.
    """
    state, rows, slots, count, serial = tree.state[0], tree.rows, sheet.places[0], 0, newest
    while serial >= oldest_serial(state, rows) and count < min(most, SHEET_ROWS):
        slot = slots[count] = slot_of(rows, serial)
        prefetch(tree.window, slot, slot + 1)
        prefetch(rows, slot, slot + 1)
        serial, count = serial - tree.gaps[slot], count + 1
    slots[slice_at(count)] = 0.0
    for some in simd_slices(count):
        places, real = slots[some], before(some, count)
        sheet.weights[some] = where(real, rows["weight"][places], 0.0)
        for column in range(len(sheet.columns)):
            sheet.columns[column][some] = where(real, tree.window[:, column][places], np.nan)
        for output in range(len(tree.outputs) if state.classifies else 0):
            sheet.offsets[output][some] = tree.offsets[:, output][places]
    return count


@step
def unlink(state: Record, rows: Array, newest: int) -> int:
    """Take a leaf's rows from it. Returns the oldest, with the links turned to run forward."""
    serial, later, oldest = newest, NONE, oldest_serial(state, rows)
    while serial >= oldest:
        row = rows[slot_of(rows, serial)]
        row.leaf = NONE
        earlier, row.previous = row.previous, later
        later, serial = serial, earlier
    return later
