"""Turns sparse, hashed cells into a dense row of the tree's own inputs and outputs.

Hash tables hold the codes of fields, categories and classes. A row with a new field or class
stops the kernel, since Python has to make room for it.
"""

from typing import Any

import numpy as np

from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, lean_kernel, step
from stream_app.learner.layout import (
    CATEGORIES,
    INPUTS,
    NONE,
    NUMBER_BYTES,
    OUTPUTS,
    RARE,
    Array,
    Rows,
    Sheet,
    Tree,
)

SIGHTINGS_TO_NAME = 3
"""A category seen fewer times may be an id or an address, and stays out of the model."""
SIGHTINGS = 4096
ROWS_AHEAD = 12
_signed: Any = np.int64
_COUNT = np.uint64(3)  # a sighting keeps its count in the key's low bits
_MIX = np.uint64(0x9E3779B97F4A7C15)


@inlined
def pair(field_key: np.uint64, value_key: np.uint64) -> np.uint64:
    """The key of one value of one field."""
    mixed = (field_key * _MIX ^ value_key) * _MIX
    return mixed ^ (mixed >> np.uint64(32))


@inlined
def _place(names: Array, key: np.uint64) -> int:
    mask = len(names) - 1
    place = _signed(key >> np.uint64(8)) & mask
    while names[place].key != key and names[place].key != 0:
        place = (place + 1) & mask
    return place


@inlined
def look_up(names: Array, key: np.uint64) -> int:
    entry = names[_place(names, key)]
    return entry.code if entry.key != 0 else NONE


@lean_kernel
def enter(names: Array, keys: Array, first_code: int) -> None:
    for index in range(len(keys)):
        entry = names[_place(names, keys[index])]
        entry.key, entry.code = keys[index], first_code + index


@inlined
def _cell_key(rows: Rows, cell: int) -> np.uint64:
    field_key, value = rows.field_keys[rows.columns[cell]], rows.values[cell]
    if field_key & np.uint64(1):
        return pair(field_key, rows.label_keys[int(value)])
    return pair(field_key, np.float64(value + 0.0).view(np.uint64))


@inlined
def _sighting(sightings: Array, key: np.uint64, serial: int) -> int:
    """Where a category's sightings are counted: one of two places, so that rivals can share."""
    first = _signed(key >> np.uint64(8)) & (len(sightings) - 2)
    for place in (first, first + 1):
        if sightings[place] | _COUNT == key | _COUNT:
            return place
    if sightings[first] == 0 or sightings[first + 1] == 0:
        return first + (sightings[first] != 0)
    return first + _signed(pair(key, np.uint64(serial)) >> np.uint64(63))


@inlined
def read_ahead(rows: Rows, row: int) -> None:
    """Rows are read too slowly for the processor to fetch the next ones by itself."""
    cells = rows.starts[row + 1] - rows.starts[row]
    start = rows.starts[row] + ROWS_AHEAD * cells
    prefetch(rows.starts, row + ROWS_AHEAD, row + ROWS_AHEAD + 1)
    prefetch(rows.values, start, start + cells)
    prefetch(rows.columns, start, start + cells)


@inlined
def read_inputs(tree: Tree, sheet: Sheet, rows: Rows, row: int) -> tuple[int, int]:
    """Fill the sheet's row and ids. Returns how many ids, and how many cells need a name.

    Those cells and their keys are listed in the sheet's `new`, as far as it has room.
    """
    for column in range(len(tree.inputs)):
        sheet.row[column] = np.nan
    ids = unnamed = 0
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        value = rows.values[cell]
        if np.isnan(value):
            continue
        key = rows.field_keys[rows.columns[cell]]
        input = _input_of(tree, sheet, key, cell - rows.starts[row])
        needs_name = input == NONE
        if input != NONE and tree.inputs[input].categorical:
            key = _cell_key(rows, cell)
            value = look_up(tree.names[CATEGORIES], key)
            if value != RARE and ids < len(sheet.ids):
                _insert(sheet.ids, ids, int(value))
                ids += 1
            else:
                seen = tree.sightings[_sighting(tree.sightings, key, 0)]
                needs_name = seen == (key & ~_COUNT) + np.uint64(SIGHTINGS_TO_NAME - 1)
        if input != NONE:
            sheet.row[input] = value
        if needs_name and unnamed < len(sheet.new):
            sheet.new[unnamed].key, sheet.new[unnamed].code = key, cell
            unnamed += 1
    return ids, unnamed


@inlined
def _input_of(tree: Tree, sheet: Sheet, key: np.uint64, position: int) -> int:
    """Rows mostly hold the same fields in the same order, which spares looking them up."""
    if position >= len(sheet.guesses):
        return look_up(tree.names[INPUTS], key)
    input = sheet.guesses[position]
    if tree.inputs[input].key != key:
        input = look_up(tree.names[INPUTS], key)
        sheet.guesses[position] = max(input, 0)
    return input


@inlined
def _insert(ids: Array, place: int, category: int) -> None:
    """Keep them sorted: sums over them must not depend on the order of a row's cells."""
    while place > 0 and ids[place - 1] > category:
        ids[place] = ids[place - 1]
        place -= 1
    ids[place] = category


@inlined
def count_sightings(tree: Tree, sheet: Sheet, rows: Rows, row: int) -> None:
    """Count the row's rare categories, in the order of their inputs."""
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        if not np.isnan(rows.values[cell]):
            input = look_up(tree.names[INPUTS], rows.field_keys[rows.columns[cell]])
            if tree.inputs[input].categorical and sheet.row[input] == RARE:
                sheet.keys[input] = _cell_key(rows, cell)
    for input in range(tree.state[0].inputs):
        if tree.inputs[input].categorical and sheet.row[input] == RARE:
            key = sheet.keys[input]
            place = _sighting(tree.sightings, key, tree.state[0].serial)
            if tree.sightings[place] | _COUNT != key | _COUNT:
                tree.sightings[place] = key & ~_COUNT
                tree.inputs[input].novel += 1
            tree.sightings[place] += np.uint64(1)


@inlined
def read_outputs(tree: Tree, sheet: Sheet, rows: Rows, row: int) -> tuple[int, int]:
    """Fill the sheet's outputs. Returns how many targets the row has, and how many need a name."""
    first = len(tree.inputs)
    for output in range(len(tree.outputs)):
        sheet.row[first + output] = np.nan
    present = unnamed = 0
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        if np.isnan(rows.values[cell]):
            continue
        present += 1
        classifies = tree.state[0].classifies
        key = _cell_key(rows, cell) if classifies else rows.field_keys[rows.columns[cell]]
        output = look_up(tree.names[OUTPUTS], key)
        if output == NONE:
            sheet.new[unnamed].key, sheet.new[unnamed].code = key, cell
            unnamed = min(unnamed + 1, len(sheet.new) - 1)
        elif classifies:
            for other in range(len(tree.outputs)):
                if tree.outputs[other].target == tree.outputs[output].target:
                    sheet.row[first + other] = other == output
        else:
            sheet.row[first + output] = rows.values[cell]
    return present, unnamed


@step
def name_category(tree: Tree, sheet: Sheet, rows: Rows, unnamed: int) -> bool:
    """Give an id to one of the row's unnamed categories, if there is room and no field is new.

    The one with the lowest key goes first, whatever the order of the cells.
    """
    state, first = tree.state[0], sheet.new[0]
    for place in range(unnamed):
        if sheet.new[place].key == rows.field_keys[rows.columns[sheet.new[place].code]]:
            return False
        first = sheet.new[place] if sheet.new[place].key < first.key else first
    label, names = int(rows.values[first.code]), tree.names[CATEGORIES]
    size = state.category_bytes + rows.label_sizes[label] + 3 + NUMBER_BYTES * len(tree.outputs)
    too_long = size > state.category_limit or rows.label_sizes[label] > state.longest_label
    if too_long or state.categories >= min(len(tree.categories), len(names) // 2):
        return False
    category, name = tree.categories[state.categories], names[_place(names, first.key)]
    category.key, category.label, category.count = first.key, label, 0
    category.input = look_up(tree.names[INPUTS], rows.field_keys[rows.columns[first.code]])
    name.key, name.code = first.key, state.categories
    state.categories, state.category_bytes = state.categories + 1, size
    tree.sightings[_sighting(tree.sightings, first.key, 0)] = 0
    return True


def turn_away(sightings: Array, key: int) -> None:
    """Forget that a category has been seen."""
    sightings[sightings | _COUNT == np.uint64(key) | _COUNT] = 0
