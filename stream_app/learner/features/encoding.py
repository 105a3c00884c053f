"""Turns a sparse, hashed record into a dense row of the model's own inputs and outputs."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Component, array
from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, step
from stream_app.learner.features.columns import RARE, Columns
from stream_app.learner.features.vocabulary import (
    ENTRY,
    Vocabulary,
    add_category,
    combine,
    count_sighting,
    is_due_to_enter,
    look_up,
)

ROWS_AHEAD = 12
MOST_CELLS = 16_384
NUMBER_BYTES = 25
"""The most that a number takes in a snapshot."""


class HashedTable(Component):
    """A `SparseTable` with hashes in place of its field names and texts."""

    starts: Array = array("i8", "rows")
    columns: Array = array("i4", "cells")
    values: Array = array("f8", "cells")
    field_keys: Array = array("u8", "fields")
    """Odd for a category, whose value indexes `text_keys`."""
    text_keys: Array = array("u8", "texts")
    text_sizes: Array = array("i8", "texts")
    """In a snapshot."""


class Examples(Component):
    features: HashedTable
    targets: HashedTable
    weights: Array = array("f8", "rows")


class Row(Component):
    """The record in hand. NaN is a missing value, and a category is its id."""

    inputs: Array = array("f8", "inputs")
    outputs: Array = array("f8", "outputs")
    present: int = 0
    """How many inputs it has."""
    category_count: int = 0
    categories: Array = array("i8", "inputs")
    """Its categories that have ids, rising, so that sums do not depend on the order of fields."""
    rare_keys: Array = array("u8", "inputs")
    """The key of each input whose value is RARE."""
    unknown_count: int = 0
    unknown: Array = array(ENTRY, MOST_CELLS)
    """The key and cell of each field, category or class that should enter the vocabulary."""
    unseen_count: int = 0
    unseen: Array = array("u8", MOST_CELLS)
    """The keys of its other unknown fields."""
    input_guesses: Array = array("i8", "inputs")
    """The input of each of the last record's cells. Most records repeat them."""
    sparse_count: int = 0
    sparse: Array = array("i8", MOST_CELLS)
    sparse_values: Array = array("f8", MOST_CELLS)
    """Its sparse features, and their values."""


@inlined
def prefetch_rows(table: HashedTable, index: int) -> None:
    """Rows are read too slowly for the processor to fetch the next ones by itself."""
    cells = table.starts[index + 1] - table.starts[index]
    start = table.starts[index] + ROWS_AHEAD * cells
    prefetch(table.starts, index + ROWS_AHEAD, index + ROWS_AHEAD + 1)
    prefetch(table.values, start, start + cells)
    prefetch(table.columns, start, start + cells)


@inlined
def value_key(table: HashedTable, cell: int) -> np.uint64:
    field_key, value = table.field_keys[table.columns[cell]], table.values[cell]
    if field_key & np.uint64(1):
        return combine(field_key, table.text_keys[int(value)])
    return combine(field_key, np.float64(value + 0.0).view(np.uint64))


@inlined
def _note_unknown(row: Changed[Row], key: np.uint64, cell: int) -> None:
    if row.unknown_count < len(row.unknown):
        row.unknown[row.unknown_count].key, row.unknown[row.unknown_count].code = key, cell
        row.unknown_count += 1


@inlined
def note_sighting(row: Changed[Row], vocabulary: Vocabulary, key: np.uint64, cell: int) -> None:
    if is_due_to_enter(vocabulary, key):
        _note_unknown(row, key, cell)
    elif row.unseen_count < len(row.unseen):
        row.unseen[row.unseen_count] = key
        row.unseen_count += 1


@inlined
def _find_input(row: Changed[Row], vocabulary: Vocabulary, key: np.uint64, position: int) -> int:
    if position >= len(row.input_guesses):
        return look_up(vocabulary.input_table, key)
    input = row.input_guesses[position]
    if vocabulary.input_keys[input] != key:
        input = look_up(vocabulary.input_table, key)
        row.input_guesses[position] = max(input, 0)
    return input


@inlined
def _insert_category(row: Changed[Row], category: int) -> None:
    place = row.category_count
    while place > 0 and row.categories[place - 1] > category:
        row.categories[place] = row.categories[place - 1]
        place -= 1
    row.categories[place] = category
    row.category_count += 1


@inlined
def encode_inputs(
    row: Changed[Row], vocabulary: Vocabulary, table: HashedTable, index: int
) -> None:
    for input in range(len(row.inputs)):
        row.inputs[input] = np.nan
    row.present = row.category_count = row.unknown_count = row.unseen_count = row.sparse_count = 0
    first = table.starts[index]
    for cell in range(first, table.starts[index + 1]):
        value, key = table.values[cell], table.field_keys[table.columns[cell]]
        if np.isnan(value):
            continue
        input = _find_input(row, vocabulary, key, cell - first)
        if input == NONE:
            if vocabulary.field_sightings == 1:
                _note_unknown(row, key, cell)
            elif vocabulary.field_sightings > 1:
                note_sighting(row, vocabulary, key, cell)
            continue
        row.present += 1
        if key & np.uint64(1):
            key = row.rare_keys[input] = value_key(table, cell)
            value = look_up(vocabulary.category_table, key)
            if value != RARE and row.category_count < len(row.categories):
                _insert_category(row, int(value))
            elif is_due_to_enter(vocabulary, key):
                _note_unknown(row, key, cell)
        row.inputs[input] = value


@inlined
def encode_outputs(
    row: Changed[Row],
    vocabulary: Vocabulary,
    columns: Columns,
    one_hot: bool,
    table: HashedTable,
    index: int,
) -> bool:
    """Returns whether the record has a target."""
    for output in range(len(row.outputs)):
        row.outputs[output] = np.nan
    row.unknown_count, has_target = 0, False
    for cell in range(table.starts[index], table.starts[index + 1]):
        if np.isnan(table.values[cell]):
            continue
        key = value_key(table, cell) if one_hot else table.field_keys[table.columns[cell]]
        output, has_target = look_up(vocabulary.output_table, key), True
        if output == NONE:
            _note_unknown(row, key, cell)
        elif one_hot:
            for other in range(len(row.outputs)):
                if columns.outputs[other].target == columns.outputs[output].target:
                    row.outputs[other] = other == output
        else:
            row.outputs[output] = table.values[cell]
    return has_target


@step
def sort(keys: Changed[Array], count: int) -> None:
    """The first `count`, by Shell sort."""
    for gap in (701, 132, 23, 4, 1):
        for index in range(gap, count):
            place, key = index, keys[index]
            while place >= gap and keys[place - gap] > key:
                keys[place] = keys[place - gap]
                place -= gap
            keys[place] = key


@step
def count_sightings(
    vocabulary: Changed[Vocabulary], columns: Changed[Columns], row: Changed[Row], serial: int
) -> None:
    """Of the row's rare categories and unknown fields, in an order that is not the record's own."""
    sort(row.unseen, row.unseen_count)
    for index in range(row.unseen_count):
        count_sighting(vocabulary, row.unseen[index], serial)
    for input in range(columns.input_count):
        if columns.inputs[input].categorical and row.inputs[input] == RARE:
            columns.inputs[input].novel += count_sighting(vocabulary, row.rare_keys[input], serial)


@step
def admit_category(vocabulary: Changed[Vocabulary], row: Row, table: HashedTable) -> bool:
    """Give an id to one of the row's unknown categories, if there is room and no field is new.

    The one with the lowest key goes first, whatever the order of the fields.
    """
    first = row.unknown[0]
    for place in range(row.unknown_count):
        if row.unknown[place].key == table.field_keys[table.columns[row.unknown[place].code]]:
            return False
        first = row.unknown[place] if row.unknown[place].key < first.key else first
    text = int(table.values[first.code])
    size = vocabulary.category_bytes + table.text_sizes[text] + 3 + NUMBER_BYTES * len(row.outputs)
    too_long = (
        size > vocabulary.category_limit or table.text_sizes[text] > vocabulary.longest_category
    )
    room = min(len(vocabulary.categories), len(vocabulary.category_table) // 2)
    if too_long or vocabulary.category_count >= room:
        return False
    input = look_up(vocabulary.input_table, table.field_keys[table.columns[first.code]])
    add_category(vocabulary, first.key, input, text)
    vocabulary.category_bytes = size
    return True
