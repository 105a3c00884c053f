"""The codes of a model's fields, categories and classes, found by the hashes of their names."""

from typing import Any

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Component, array, record
from stream_app.jit.kernels import inlined, lean_kernel

SIGHTINGS_TO_ENTER = 3
"""A category enters the model the third time it is seen, so one-off values take no memory."""
SIGHTINGS = 4096
ENTRY = record(key="u8", code="i8")
"""Of a hash table with linear probing. The key 0 marks a free entry."""
CATEGORY = record(key="u8", input="i8", text="i8")
"""`text` indexes the texts of the rows that brought it in, for Python to look up then."""

_signed: Any = np.int64
_COUNT = np.uint64(3)  # a sighting keeps its count in the key's low bits
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Vocabulary(Component):
    field_sightings: int = 1
    """At which sighting a new field enters: at once while there are few, and at 0 never."""
    category_count: int = 0
    category_bytes: int = 0
    """What the categories take in a snapshot."""
    category_limit: int = 0
    longest_category: int = 0
    """The kernel adds a category by itself only within these two limits."""
    input_keys: Array = array("u8", "inputs")
    output_keys: Array = array("u8", "outputs")
    categories: Array = array(CATEGORY, "categories")
    sightings: Array = array("u8", "sightings")
    """A fixed-size count of the categories and fields that have not entered yet."""
    input_table: Array = array(ENTRY, "table")
    output_table: Array = array(ENTRY, "table")
    category_table: Array = array(ENTRY, "table")

    def rehash(self) -> None:
        self.input_table = hash_table(self.input_keys[self.input_keys != 0])
        self.output_table = hash_table(self.output_keys)
        self.category_table = hash_table(self.categories["key"][: self.category_count].copy())

    def forget_sightings(self, key: int) -> None:
        self.sightings[self.sightings | _COUNT == np.uint64(key) | _COUNT] = 0


def hash_table(keys: Array, room: int = 8) -> Array:
    """From each key to its place. With them, or with `room` keys, it is a quarter full at most."""
    table = np.zeros(4 << max(room, len(keys)).bit_length(), ENTRY)
    _fill(table, keys)
    return table


@inlined
def combine(field_key: np.uint64, value_key: np.uint64) -> np.uint64:
    """The key of one value of one field."""
    mixed = (field_key * _MIX ^ value_key) * _MIX
    return mixed ^ (mixed >> np.uint64(32))


@inlined
def _probe(table: Array, key: np.uint64) -> int:
    mask = len(table) - 1
    place = _signed(key >> np.uint64(8)) & mask
    while table[place].key != key and table[place].key != 0:
        place = (place + 1) & mask
    return place


@inlined
def look_up(table: Array, key: np.uint64) -> int:
    entry = table[_probe(table, key)]
    return entry.code if entry.key != 0 else NONE


@inlined
def insert(table: Changed[Array], key: np.uint64, code: int) -> None:
    entry = table[_probe(table, key)]
    entry.key, entry.code = key, code


@lean_kernel
def _fill(table: Changed[Array], keys: Array) -> None:
    for code in range(len(keys)):
        insert(table, keys[code], code)


@inlined
def _sighting(sightings: Array, key: np.uint64, serial: int) -> int:
    """Where a key is counted. Each key has two places; if others hold both, it evicts one."""
    first = _signed(key >> np.uint64(8)) & (len(sightings) - 2)
    for place in (first, first + 1):
        if sightings[place] | _COUNT == key | _COUNT:
            return place
    if sightings[first] == 0 or sightings[first + 1] == 0:
        return first + (sightings[first] != 0)
    return first + _signed(combine(key, np.uint64(serial)) >> np.uint64(63))


@inlined
def is_due_to_enter(vocabulary: Vocabulary, key: np.uint64) -> bool:
    seen = vocabulary.sightings[_sighting(vocabulary.sightings, key, 0)]
    return seen == (key & ~_COUNT) + np.uint64(SIGHTINGS_TO_ENTER - 1)


@inlined
def count_sighting(vocabulary: Changed[Vocabulary], key: np.uint64, serial: int) -> bool:
    """Returns whether it is the first."""
    sightings, place = vocabulary.sightings, _sighting(vocabulary.sightings, key, serial)
    is_first = sightings[place] | _COUNT != key | _COUNT
    count = np.uint64(0) if is_first else sightings[place] & _COUNT
    sightings[place] = key & ~_COUNT | min(count + np.uint64(1), np.uint64(SIGHTINGS_TO_ENTER - 1))
    return is_first


@inlined
def forget_sighting(vocabulary: Changed[Vocabulary], key: np.uint64) -> None:
    if len(vocabulary.sightings):
        vocabulary.sightings[_sighting(vocabulary.sightings, key, 0)] = 0


@inlined
def add_category(vocabulary: Changed[Vocabulary], key: np.uint64, input: int, text: int) -> None:
    category = vocabulary.categories[vocabulary.category_count]
    category.key, category.input, category.text = key, input, text
    insert(vocabulary.category_table, key, vocabulary.category_count)
    vocabulary.category_count += 1
    forget_sighting(vocabulary, key)
