"""The latest rows, kept in a ring and linked leaf by leaf.

Leaves take in their rows in batches from here, and a new leaf starts from the rows that it would
have seen.
"""

import numpy as np

from stream_app.trees import tuning
from stream_app.trees.compiled import inlined, step, unsigned, vectorized
from stream_app.trees.layout import NONE, SHEET_ROWS, Array, Record, Sheet, Tree


@inlined
def oldest_serial(state: Record, rows: Array) -> int:
    return max(state.serial - len(rows), 0)


@inlined
def slot_of(rows: Array, serial: int) -> int:
    return unsigned(serial & (len(rows) - 1))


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
    share = tuning.OFFSET_SHARE if state.classifies else 0.0
    for column in range(tree.window.shape[1]):
        tree.window[slot, column] = values[column]
    for output in range(len(tree.outputs)):
        tree.offsets[slot, output] = tree.outputs[output].offset * share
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
    """Copy a leaf's latest rows onto the sheet, as columns. Returns how many."""
    rows, slots = tree.rows, sheet.places
    count, serial, oldest = 0, newest, oldest_serial(tree.state[0], rows)
    while serial >= oldest and count < min(most, SHEET_ROWS):
        slot = slots[unsigned(count)] = slot_of(rows, serial)
        sheet.weights[unsigned(count)], serial = rows[slot].weight, rows[slot].previous
        count += 1
    _gather(tree.window, slots, count, sheet.columns)
    _gather(tree.offsets, slots, count, sheet.offsets)
    return count


@vectorized
def _gather(table: Array, slots: Array, count: int, columns: Array) -> None:
    for first in range(0, count, 128):  # few enough rows to stay in the nearest cache
        block = slots[first : min(first + 128, count)]
        for column in range(table.shape[1]):
            values = columns[column, first:]
            for row in range(len(block)):
                values[row] = table[block[row], column]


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
