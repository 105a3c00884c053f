"""The names of a model's sparse features, and which of them stay when room runs out."""

from typing import NamedTuple

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner import reshaping
from stream_app.learner.components import Learner
from stream_app.models.hashing import field_key
from stream_app.records.batch import Field
from stream_app.records.limits import json_size

DIGITS = 7
"""Of a sparse feature's numbers in a snapshot, so that it holds more features."""
SLOPE_BYTES = DIGITS + 8
FEATURE_BYTES = 88 + SLOPE_BYTES
"""The most that one takes in a snapshot, besides its name and its slopes."""
FEATURE_MEMORY = 400
MEMORY_SHARE = 8
"""They may take an eighth of the budget."""
LEAST_RESERVE = 16_384
KEPT = 0.75
"""Of their room, so that many features can enter before the next ones give way."""


class SparseName(NamedTuple):
    field: Field
    category: str | None = None


class SparseNames:
    """Keeps the names in step with the learner's sparse features."""

    def __init__(self, learner: Learner, names: list[SparseName], memory_budget: int) -> None:
        self._learner, self._names, self._budget = learner, names, memory_budget
        self._text = sum(_text_sizes(names))
        self._room = 0

    @property
    def memory(self) -> int:
        return self._text + FEATURE_MEMORY * len(self._names)

    @property
    def reserved(self) -> tuple[int, int]:
        """Bytes of the snapshot and of memory. They double, so that limits seldom change."""
        if not self._names:
            return 0, 0
        size = min(max(1 << self._size.bit_length(), LEAST_RESERVE), self._room)
        return size, int(size * self._memory_per_byte)

    def set_room(self, size: int) -> None:
        """In the snapshot."""
        self._room = max(min(size, int(self._budget / MEMORY_SHARE / self._memory_per_byte)), 0)
        if self._size > self._room:
            self._make_room(0)

    def add(self, keys: list[int], names: list[SparseName]) -> bool:
        """Returns whether others had to give way, or some of these found no room."""
        texts = _text_sizes(names)
        if is_full := self._size + sum(texts) + len(names) * self._feature_bytes > self._room:
            sizes = np.cumsum(np.add(texts, self._feature_bytes))
            if count := int(np.searchsorted(sizes, self._room // 2, "right")):
                self._make_room(int(sizes[count - 1]))
            for key in keys[count:]:
                self._learner.vocabulary.forget_sightings(key)
            keys, names, texts = keys[:count], names[:count], texts[:count]
        fields = np.array([field_key(name.field) for name in names], np.uint64)
        reshaping.add_sparse(self._learner, np.array(keys, np.uint64), fields)
        self._names += names
        self._text += sum(texts)
        return is_full

    def drop(self, dropped: Array) -> list[str]:
        """By a mask. Returns their fields' names."""
        names, kept = list(self._names), np.flatnonzero(~dropped)
        self._learner.sparse.keep(kept)
        self._names[:] = [names[index] for index in kept.tolist()]
        self._text = sum(_text_sizes(self._names))
        return [names[index].field.name for index in np.flatnonzero(dropped).tolist()]

    def _make_room(self, coming: int) -> None:
        """Those that change the scores the least give way."""
        learner = self._learner
        changes = learner.sparse.squared_changes(learner.window.end)
        worth = (changes / np.maximum(learner.columns.outputs["variance"], 1e-300)).sum(axis=1)
        order = np.argsort(-worth, kind="stable")
        sizes = np.cumsum(np.take(_text_sizes(self._names), order) + self._feature_bytes)
        dropped = np.zeros(len(order), bool)
        dropped[order] = sizes > min(KEPT * self._room, self._room - coming)
        self.drop(dropped)

    @property
    def _feature_bytes(self) -> int:
        return FEATURE_BYTES + SLOPE_BYTES * len(self._learner.columns.outputs)

    @property
    def _size(self) -> int:
        return self._text + self._feature_bytes * len(self._names)

    @property
    def _memory_per_byte(self) -> float:
        return (FEATURE_MEMORY + 16 * len(self._learner.columns.outputs)) / self._feature_bytes


def _text_sizes(names: list[SparseName]) -> list[int]:
    return [json_size(field.name) + (json_size(text) if text else 0) for field, text in names]
