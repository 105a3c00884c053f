"""One Python record at a time, written where the kernels read it, with no batch built around it.

Learning a row takes the kernel under a microsecond, so each call and attribute here counts.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import compress
from math import hypot
from operator import is_
from struct import Struct
from threading import get_ident
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_app.learner.features.encoding import Examples, HashedTable
from stream_app.models.hashing import field_key, text_key
from stream_app.records import limits
from stream_app.records.batch import Batch, Field, Kind, SparseTable
from stream_app.records.flags import TRUTH, Flag
from stream_app.records.known_features import KnownFeatures, warn_unused
from stream_app.records.limits import LARGEST_NUMBER, RecordError, json_size, shown
from stream_app.records.one_record import type_record
from stream_app.records.values import as_dict, flatten, type_target, unusable

if TYPE_CHECKING:
    from stream_app.models.stream import StreamModel

TARGET_KINDS: dict[type, Kind] = {float: "number", str: "category", bool: "boolean"}

_NUMBERS = frozenset({float, int, np.float64})
_SCALARS = _NUMBERS | {str, bool, np.int64, np.bool_, np.str_, type(None)}
_are_numbers, _are_scalars = _NUMBERS.issuperset, _SCALARS.issuperset


@lru_cache(maxsize=4096)
def _hashed(text: str) -> tuple[int, int]:
    return text_key(text), json_size(text)


class _Writer:
    """Writes a row's features, or its targets."""

    def __init__(self, table: HashedTable) -> None:
        self._table = table
        table.resize(rows=2)
        self._lay_out(())

    def write(self, fields: tuple[Field, ...], values: list[Any]) -> None:
        if fields is not self.fields and fields != self.fields:
            self._lay_out(fields)
        for code, place in enumerate(self.categories):
            self.texts[code], values[place] = (text := values[place]), code
            self._keys[code], self._sizes[code] = _hashed(text)
        self.put(*values)

    def copy(self) -> SparseTable:
        values = self._table.values[None, : len(self.fields)]
        return SparseTable.from_matrix(self.fields, list(self.texts), values.copy())

    def _lay_out(self, fields: tuple[Field, ...]) -> None:
        table, count = self._table, len(fields)
        if count > len(table.values):
            table.resize(cells=count, fields=count, texts=count)
            table.columns[:] = np.arange(count)
        table.starts[1] = count
        table.field_keys[:count] = list(map(field_key, fields))
        self.fields, self._keys, self._sizes = fields, table.text_keys.data, table.text_sizes.data
        self.categories = [i for i, field in enumerate(fields) if field.kind == "category"]
        self.are_numbers = [field.kind != "category" for field in fields]
        self.texts = [""] * len(self.categories)
        self.put = partial(Struct(f"{count}d").pack_into, table.values.data, 0)


class OneRow:
    """For one thread at a time. Call `release` after changing the model in any other way."""

    def __init__(self, model: "StreamModel", as_known: Callable[[Any, Any], Any]) -> None:
        """`as_known` has the last word on a target, from its value as given and as typed."""
        self._model, self._as_known = model, as_known
        self._examples = Examples(rows=1)
        self._features = _Writer(self._examples.features)
        self._targets = _Writer(self._examples.targets)
        self._values: list[Any] = []
        self._is_flat: bool | None = None
        """Found out when a second record has the same names, which sparse ones seldom do."""
        self._weights: Any = self._examples.weights.data
        self._write_weight(1.0)
        self._number_target: str | None = None
        """The name of the target that is written, if it is one number."""
        self.release()

    def release(self) -> None:
        self._thread = 0
        self._names: list[Any] | None = None
        """With `_values`, the record that is written, unless it holds something mutable."""
        self._classes: dict[tuple[type, Any], tuple[tuple[Field, ...], list[Any]]] = {}
        """Bare classes as they were typed."""
        self._mismatch: Callable[[Field], str | None] | None = None
        self._category = lru_cache(1024, typed=True)(partial(_category, self._model))
        self._shape_is_flat = lru_cache(64, typed=True)(partial(_is_flat, self._model))

    def predict(self, x: Mapping[Any, Any]) -> list[float]:
        """A value for each of the model's outputs."""
        if self._write(x):
            self._warn_of_mismatches()
        if self._thread != get_ident():
            self._bind()
        if self._run(False)[0]:  # a leaf was due for an update, which needs memory
            self._model.answer(Batch(self._features.copy(), SparseTable.empty(1), np.ones(1)))
            self._bind()
        return self._answer()

    def learn(self, x: Mapping[Any, Any], y: Any, weight: float, name: str) -> Batch | None:
        """`name` is that of a bare target. A row with a new name is returned, and not learned."""
        # Most often the record has just been predicted. Equality would take True for 1.
        if not (
            type(x) is dict and [*x] == self._names and all(map(is_, x.values(), self._values))
        ):
            self._write(x)
        if weight is not self._weight:
            self._write_weight(weight)
        if name is self._number_target and type(y) in _NUMBERS and abs(y) <= LARGEST_NUMBER:
            self._targets.put(y)
        else:
            self._write_targets(y, name)
        if self._thread != get_ident():
            self._bind()
        stopped, done, _ = self._run(True)
        if texts := self._features.texts:
            self._model.note_categories(texts)
        if stopped:
            self.release()
            if not self._model.finish_row(self._examples, done, texts):
                return Batch(self._features.copy(), self._targets.copy(), np.array(self._weights))
        return None

    def _bind(self) -> None:
        self._run, record = self._model.bind(self._examples)
        self._answer, self._thread = record["value"].tolist, get_ident()

    def _write(self, x: Mapping[Any, Any]) -> bool:
        """Returns whether the record was unlike the last."""
        if type(x) is not dict:
            x = as_dict(x)
        names, values, features = [*x], [*x.values()], self._features
        is_alike = names == self._names
        if is_alike and self._is_flat is None:
            self._is_flat = self._shape_is_flat(features.fields, *names)
        if is_alike and self._is_flat:
            # A record like the last one needs no new layout, and its numbers need no typing.
            numbers = [*compress(values, features.are_numbers)] if features.texts else values
            try:
                if _are_numbers(map(type, numbers)) and hypot(*numbers) <= LARGEST_NUMBER:
                    if numbers is values:
                        features.put(*values)
                    else:
                        features.write(features.fields, self._with_categories(values))
                    self._values = values
                    return False
            except (OverflowError, TypeError):
                pass
        self._names, model = None, self._model
        fields, typed = _with_flags(*type_record(x, model.reading), model.flags)
        features.write(fields, typed)
        if _are_scalars(map(type, values)):
            self._names, self._values, self._is_flat = names, values, None
        return True

    def _warn_of_mismatches(self) -> None:
        """Sparse features are left out, since listing them would cost more than the record."""
        if self._mismatch is None:
            self._mismatch = lru_cache(4096)(KnownFeatures(self._model.dense_fields).mismatch)
        if any(map(self._mismatch, self._features.fields)):
            for sentence in KnownFeatures(self._model.fields).mismatches(self._features.copy()):
                warn_unused(sentence)

    def _with_categories(self, values: list[Any]) -> list[Any]:
        """Raises TypeError if a value is no category, where the last record had one."""
        typed, fields = values.copy(), self._features.fields
        for place in self._features.categories:
            typed[place] = self._category(fields[place].name, values[place])
        return typed

    def _write_weight(self, weight: Any) -> None:
        if not 0 <= weight <= LARGEST_NUMBER:
            raise RecordError(f"A weight must be finite and not negative, not {shown(weight)}.")
        self._weights[0] = self._weight = float(weight)

    def _write_targets(self, y: Any, name: str) -> None:
        regresses = self._model.task == "regression"
        if regresses or type(y) not in _SCALARS:
            fields, values = self._typed_targets(y, name)
        elif (key := (type(y), y)) in self._classes:
            fields, values = self._classes[key]
        else:
            fields, values = self._classes[key] = self._typed_targets(y, name)
        self._targets.write(fields, list(values))
        self._number_target = name if regresses and fields == ((name, "number"),) else None

    def _typed_targets(self, y: Any, name: str) -> tuple[tuple[Field, ...], list[Any]]:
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
        return tuple(fields), values


def _with_flags(
    fields: tuple[Field, ...], values: list[Any], flags: Mapping[str, Flag]
) -> tuple[tuple[Field, ...], list[Any]]:
    """As `flags.respell`, for one record."""
    for place, (name, kind) in enumerate(fields if flags else ()):
        if name in flags and kind in ("number", "category") and values[place] in TRUTH:
            values[place] = known = flags[name][TRUTH[values[place]]]
            if kind != (known_kind := TARGET_KINDS[type(known)]):
                fields = (*fields[:place], Field(name, known_kind), *fields[place + 1 :])
    return fields, values


def _category(model: "StreamModel", name: str, value: Any) -> str:
    fields, typed = _with_flags(*type_record({name: value}, model.reading), model.flags)
    if fields != ((name, "category"),):
        raise TypeError
    return typed[0]


def _is_flat(model: "StreamModel", fields: tuple[Field, ...], *keys: Any) -> bool:
    """Whether each key gives one field, and those that are numbers would be for any number."""
    return [field.name for field in fields] == [*map(str, keys)] and all(
        kind == "category"
        or not (any(model.reading.rule(name)) or isinstance(model.flags.get(name, [0])[0], str))
        for name, kind in fields
    )
