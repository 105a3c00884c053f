"""One Python record at a time, written where the kernels read it, with no batch built around it."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from stream_app.jit.reference import Reference
from stream_app.learner.grower import Examples
from stream_app.learner.layout import ROWS_AXES, Rows
from stream_app.models.hashing import field_key, label_key
from stream_app.records import limits
from stream_app.records.batch import Batch, Field, SparseTable
from stream_app.records.limits import RecordError, json_size, shown
from stream_app.records.spec import DEFAULT_TARGET
from stream_app.records.values import (
    TIME_KINDS,
    as_dict,
    flatten,
    type_record,
    type_target,
    unusable,
)

_ONE_NUMBER = (Field(DEFAULT_TARGET, "number"),)


class _Side:
    """A row's features, or its targets."""

    def __init__(self, room: int) -> None:
        self.rows = Rows(*(np.empty(room + 1, dtype) for dtype, _ in ROWS_AXES.values()))
        self.rows.starts[:2], self.rows.columns[:] = 0, np.arange(room + 1)
        self.fields: tuple[Field, ...] = ()
        self.labels: list[str] = []
        self._values = self.rows.values[:0]
        self._categories: list[int] = []

    def write(self, fields: tuple[Field, ...], values: list[Any]) -> None:
        if fields is not self.fields and fields != self.fields:
            self.fields, self._values = fields, self.rows.values[: len(fields)]
            self._categories = [i for i, field in enumerate(fields) if field.kind == "category"]
            self.rows.starts[1] = len(fields)
            self.rows.field_keys[: len(fields)] = list(map(field_key, fields))
        if self._categories:
            self.labels = [values[place] for place in self._categories]
            self.rows.label_keys[: len(self.labels)] = list(map(label_key, self.labels))
            self.rows.label_sizes[: len(self.labels)] = list(map(json_size, self.labels))
            for code, place in enumerate(self._categories):
                values[place] = code
        self._values[:] = values

    def cells(self) -> SparseTable:
        return SparseTable.from_matrix(self.fields, self.labels, self._values[None].copy())


class OneRow:
    def __init__(self, categorical: Collection[str], text_stays_text: bool) -> None:
        self._categorical, self._text_stays_text = categorical, text_stays_text
        self._features = _Side(limits.FEATURES * len(TIME_KINDS))
        self._targets = _Side(limits.TARGETS)
        self._weights = np.ones(1)
        sides = Reference(self._features.rows), Reference(self._targets.rows)
        self.examples = Examples(*sides, self._weights)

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
                typed = type_target(value)
            except RecordError as error:
                raise unusable(target, error) from None
            if self._text_stays_text and isinstance(value, str) and value:
                typed = str(value)
            if typed is not None:
                kind = {str: "category", bool: "boolean"}.get(type(typed), "number")
                fields.append(Field(limits.check_name(target, "name"), kind))  # type: ignore[arg-type]
                values.append(typed)
        if not 0 < len(fields) <= limits.TARGETS:
            raise RecordError(f"A record needs from 1 to {limits.TARGETS} targets, not {shown(y)}.")
        self._targets.write(tuple(fields), values)

    @property
    def labels(self) -> list[str]:
        return self._features.labels

    def batch(self) -> Batch:
        return Batch(self._features.cells(), self._targets.cells(), self._weights.copy())
