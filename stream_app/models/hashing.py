"""Batches as the kernels read them, with a hash in place of each name."""

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_app.jit.reference import Reference
from stream_app.learner.grower import Examples
from stream_app.learner.layout import Array, Rows
from stream_app.records.batch import Batch, Field, SparseTable
from stream_app.records.limits import json_size

# Many models read their own rows of one batch.
_examples: WeakKeyDictionary[Batch, Examples] = WeakKeyDictionary()


def examples_of(batch: Batch) -> Examples:
    if (examples := _examples.get(batch)) is None:
        weights = np.require(batch.weights, np.float64, ["C", "W", "A"])
        examples = _examples[batch] = Examples(_rows(batch.features), _rows(batch.targets), weights)
    return examples


def label_key(label: str) -> int:
    return xxh3_64_intdigest(label.encode(errors="surrogatepass"))


@lru_cache(maxsize=65_536)
def field_key(field: Field) -> int:
    """Odd for a category, and never 0, which marks a free place in a hash table."""
    return label_key(f"{field.kind} {field.name}") & ~1 | 2 | (field.kind == "category")


def field_keys(fields: tuple[Field, ...]) -> Array:
    return np.fromiter(map(field_key, fields), np.uint64, len(fields))


def _rows(cells: SparseTable) -> Reference:
    rows = Rows(
        np.require(cells.starts, np.int64, ["C", "A"]),
        np.require(cells.columns, np.int32, ["C", "A"]),
        np.require(cells.values, np.float64, ["C", "A"]),
        field_keys(cells.fields),
        np.fromiter(map(label_key, cells.categories), np.uint64, len(cells.categories)),
        np.fromiter(map(json_size, cells.categories), np.int64, len(cells.categories)),
    )
    return Reference(rows)
