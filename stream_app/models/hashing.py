"""Batches as the kernels read them, with a hash in place of each name."""

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_app.learner.features.encoding import Examples, HashedTable
from stream_app.learner.features.vocabulary import combine
from stream_app.records.batch import Batch, Field, SparseTable
from stream_app.records.limits import json_size

# Many models read their own rows of one batch.
_examples: WeakKeyDictionary[Batch, Examples] = WeakKeyDictionary()


def examples_of(batch: Batch) -> Examples:
    if (examples := _examples.get(batch)) is None:
        examples = _examples[batch] = Examples()
        examples.weights = np.require(batch.weights, np.float64, ["C", "A"])
        _fill(examples.features, batch.features)
        _fill(examples.targets, batch.targets)
    return examples


def text_key(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))


@lru_cache(maxsize=65_536)
def field_key(field: Field) -> int:
    """Odd for a category, and never 0, which marks a free entry in a hash table."""
    return text_key(f"{field.kind} {field.name}") & ~1 | 2 | (field.kind == "category")


def boolean_key(target: str, label: bool) -> int:
    with np.errstate(over="ignore"):
        keys = np.uint64(field_key(Field(target, "boolean"))), np.float64(label).view(np.uint64)
        return int(combine.py_func(*keys))  # type: ignore[attr-defined]


def _fill(hashed: HashedTable, table: SparseTable) -> None:
    hashed.starts = np.require(table.starts, np.int64, ["C", "A"])
    hashed.columns = np.require(table.columns, np.int32, ["C", "A"])
    hashed.values = np.require(table.values, np.float64, ["C", "A"])
    hashed.field_keys = np.fromiter(map(field_key, table.fields), np.uint64)
    hashed.text_keys = np.fromiter(map(text_key, table.categories), np.uint64)
    hashed.text_sizes = np.fromiter(map(json_size, table.categories), np.int64)
