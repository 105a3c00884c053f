"""One Python record at a time, written where the kernels read it, with no batch built around it."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from stream_app.learner.features.encoding import Examples, HashedTable
from stream_app.models.hashing import field_key, text_key
from stream_app.records import limits
from stream_app.records.batch import Batch, Field, Kind, SparseTable
from stream_app.records.limits import RecordError, json_size, shown
from stream_app.records.one_record import type_record
from stream_app.records.spec import DEFAULT_TARGET
from stream_app.records.times import TIME_KINDS
from stream_app.records.values import as_dict, flatten, type_target, unusable

TARGET_KINDS: dict[type, Kind] = {float: "number", str: "category", bool: "boolean"}
_ONE_NUMBER = (Field(DEFAULT_TARGET, "number"),)


class _Writer:
    """Writes a row's features, or its targets."""

    def __init__(self, table: HashedTable, room: int) -> None:
        self.table = table
        table.resize(rows=2, cells=room, fields=room, texts=room)
        table.columns[:] = np.arange(room)
        self.fields: tuple[Field, ...] = ()
        self.texts: list[str] = []
        self._values = self.table.values[:0]
        self._categories: list[int] = []

    def write(self, fields: tuple[Field, ...], values: list[Any]) -> None:
        if fields is not self.fields and fields != self.fields:
            self.fields, self._values = fields, self.table.values[: len(fields)]
            self._categories = [i for i, field in enumerate(fields) if field.kind == "category"]
            self.table.starts[1] = len(fields)
            self.table.field_keys[: len(fields)] = list(map(field_key, fields))
        if self._categories:
            self.texts = [values[place] for place in self._categories]
            self.table.text_keys[: len(self.texts)] = list(map(text_key, self.texts))
            self.table.text_sizes[: len(self.texts)] = list(map(json_size, self.texts))
            for code, place in enumerate(self._categories):
                values[place] = code
        self._values[:] = values

    def copy(self) -> SparseTable:
        return SparseTable.from_matrix(self.fields, self.texts, self._values[None].copy())


class OneRow:
    def __init__(self, categorical: Collection[str], as_known: Callable[[Any, Any], Any]) -> None:
        """`as_known` has the last word on a target, from its value as given and as typed."""
        self._categorical, self._as_known = categorical, as_known
        self.examples = Examples(rows=1)
        self._features = _Writer(self.examples.features, limits.FEATURES * len(TIME_KINDS))
        self._targets = _Writer(self.examples.targets, limits.TARGETS)
        self._weights = self.examples.weights

    def ask(self, x: Mapping[Any, Any]) -> None:
        if type(x) is not dict:
            x = as_dict(x)
        self._features.write(*type_record(x, self._categorical))

    def label(self, y: Any, weight: float, name: str) -> None:
        """`name` is that of a target which is given bare."""
        if not 0 <= weight <= limits.LARGEST_NUMBER:
            raise RecordError(f"A weight must be finite and not negative, not {shown(weight)}.")
        self._weights[0] = weight
        if type(y) is float and abs(y) <= limits.LARGEST_NUMBER and name == DEFAULT_TARGET:
            self._targets.write(_ONE_NUMBER, [y])
            return
        fields, values = [], []
        for target, value in (flatten(y) if isinstance(y, Mapping) else {name: y}).items():
            try:
                typed = self._as_known(value, type_target(value))
            except RecordError as error:
                raise unusable(target, error) from None
            if typed is not None:
                fields.append(Field(limits.check_name(target, "name"), TARGET_KINDS[type(typed)]))
                values.append(typed)
        if not 0 < len(fields) <= limits.TARGETS:
            raise RecordError(f"A record needs from 1 to {limits.TARGETS} targets, not {shown(y)}.")
        self._targets.write(tuple(fields), values)

    @property
    def categories(self) -> list[str]:
        return self._features.texts

    def batch(self) -> Batch:
        return Batch(self._features.copy(), self._targets.copy(), self._weights.copy())
