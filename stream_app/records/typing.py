"""Types a raw table by the rules of `values`, and finds the rows that break a limit."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.batch import Field, Kind, SparseTable
from stream_app.records.conventions import sentinels, standardize
from stream_app.records.limits import RecordError, check_name
from stream_app.records.lists import expand_lists
from stream_app.records.raw_table import RawTable, Values
from stream_app.records.spec import DEFAULT_READING, UTC, FeatureSpec, FieldRule
from stream_app.records.times import (
    CALENDAR,
    LIKELY_EPOCHS,
    TIME_KINDS,
    clock_seconds,
    epochs_clock_seconds,
    moments,
)
from stream_app.records.values import (
    category_text,
    number_text,
    too_many,
    type_target,
    type_value,
    unusable,
)

Faults = dict[int, RecordError]
"""Why rows cannot be used, by row. The first reason found stands."""

_KINDS: tuple[Kind, ...] = ("number", "category", "boolean", *TIME_KINDS)
_NUMBER, _CATEGORY, _BOOLEAN, _HOUR = range(4)


def type_features(
    raw: RawTable, faults: Faults, spec: FeatureSpec = DEFAULT_READING
) -> SparseTable:
    raw = expand_lists(raw, faults, spec)
    rules = list(map(spec.rule, raw.names))
    if spec.missing or spec.conventions:
        raw = _standardized(raw, rules)
    typing = _Typing(raw, faults, spec.time_zone)
    _, at, codes, _ = raw.values
    if any(categorical := [rule.is_categorical for rule in rules]):
        forced = np.array(categorical)[raw.columns]
        typing.numbers_as_categories(np.flatnonzero(forced & ~np.isnan(typing.values)))
        as_category = partial(category_text, exact_ids=spec.exact_ids)
        typing.apply(as_category, at[forced[at]], codes[forced[at]])
        at, codes = at[~forced[at]], codes[~forced[at]]
    typing.apply(type_value, at, codes)
    for span, chosen in [
        (CALENDAR, [rule.is_timestamp for rule in rules]),
        (LIKELY_EPOCHS, [rule.may_be_epoch for rule in rules]),
    ]:
        if any(chosen):
            typing.numbers_as_times(np.flatnonzero(np.array(chosen)[raw.columns]), span)
    return typing.finish("features", limits.FEATURES)


def _standardized(raw: RawTable, rules: list[FieldRule]) -> RawTable:
    numbers, at, codes, others = raw.values
    pairs, codes = np.unique(
        raw.columns[at].astype(np.int64) * len(others) + codes, return_inverse=True
    )
    cells = (divmod(pair, len(others)) for pair in pairs.tolist())
    others = [standardize(others[c], rules[n].missing, rules[n].convention) for n, c in cells]
    for missing in {rule.missing for rule in rules if rule.missing}:
        marked = np.array([rule.missing == missing for rule in rules])[raw.columns]
        numbers = np.where(marked & np.isin(numbers, sentinels(missing)), np.nan, numbers)
    return raw._replace(values=Values(numbers, at, codes, others))


def type_targets(raw: RawTable, faults: Faults) -> SparseTable:
    typing = _Typing(raw, faults)
    typing.apply(type_target, raw.values.at, raw.values.codes)
    return typing.finish("targets", limits.TARGETS)


class _Typing:
    """A raw table while it is typed. Each value starts as a number, or as NaN.

    Until `finish`, a time is of the kind hour, and its value is the seconds on its clock.
    """

    def __init__(self, raw: RawTable, faults: Faults, time_zone: str = UTC) -> None:
        self.raw, self.faults, self.time_zone = raw, faults, time_zone
        numbers = raw.values.numbers
        extremes = (extreme.reduce(numbers, initial=0) for extreme in (np.fmin, np.fmax))
        if max(map(abs, extremes)) > limits.LARGEST_NUMBER:
            numbers = np.where(np.abs(numbers) > limits.LARGEST_NUMBER, np.nan, numbers)
        self.values = numbers
        self.kinds = np.zeros(len(self.values), np.int8)
        self.categories: dict[str, int] = {}
        self.unusable: list[tuple[int, str, RecordError]] = []

    def numbers_as_categories(self, at: NDArray[np.intp]) -> None:
        self._own_values()
        numbers, codes = np.unique(self.values[at], return_inverse=True)
        found = [self._code(number_text(number)) for number in numbers.tolist()]
        self.values[at], self.kinds[at] = np.array(found)[codes], _CATEGORY

    def numbers_as_times(self, at: NDArray[np.intp], span: tuple[int, int]) -> None:
        """Those that are epoch times within the span."""
        at = at[self.kinds[at] == _NUMBER]
        seconds = epochs_clock_seconds(self.values[at], span, self.time_zone)
        if (found := ~np.isnan(seconds)).any():
            self._own_values()
            self.values[at[found]], self.kinds[at[found]] = seconds[found], _HOUR

    def apply(
        self, rule: Callable[[Any], Any], at: NDArray[np.intp], codes: NDArray[np.intp]
    ) -> None:
        """Type the values at these places, each distinct one once."""
        if not len(at):
            return
        self._own_values()
        others = self.raw.values.others
        kinds, values = [_NUMBER] * len(others), [np.nan] * len(others)
        errors: dict[int, RecordError] = {}
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            try:
                typed = rule(others[code])
            except RecordError as error:
                errors[code] = error.with_traceback(None)
                continue
            if type(typed) is str:
                kinds[code], values[code] = _CATEGORY, self._code(typed)
            elif type(typed) is datetime:
                kinds[code], values[code] = _HOUR, clock_seconds(typed, self.time_zone)
            elif typed is not None:
                kinds[code], values[code] = _BOOLEAN if type(typed) is bool else _NUMBER, typed
        self.kinds[at] = np.array(kinds, np.int8)[codes]
        self.values[at] = np.array(values, np.float64)[codes]
        if errors:
            bad = np.isin(codes, list(errors))
            rows, columns = self.raw.rows_of(at[bad]), self.raw.columns[at[bad]]
            for row, column, code in zip(rows.tolist(), columns, codes[bad], strict=True):
                name = self.raw.names[column]
                self.unusable.append((row, name, unusable(name, errors[code])))

    def finish(self, what: str, most: int) -> SparseTable:
        self._check_names()
        for row, _, error in sorted(self.unusable, key=lambda found: found[:2]):
            self.faults.setdefault(row, error)
        self._check_sizes(what, most)
        names, starts, columns, _ = self.raw
        if not self.kinds.any():
            fields = tuple(Field(name, "number") for name in names)
            return SparseTable(fields, [], starts, columns, self.values)
        ids, values = columns * len(_KINDS) + self.kinds, self.values
        if len(places := np.flatnonzero((self.kinds == _HOUR) & ~np.isnan(values))):
            # A time's value becomes its hour, and its other parts go in after it.
            parts = moments(values[places].astype(np.int64))
            values[places] = parts[:, 0]
            later = np.arange(1, len(TIME_KINDS))
            after = np.repeat(places + 1, len(later))
            ids = np.insert(ids, after, (ids[places, None] + later).ravel())
            values = np.insert(values, after, parts[:, 1:].ravel())
            starts = starts + len(later) * np.searchsorted(places, starts)
        used = np.zeros(len(names) * len(_KINDS), bool)
        used[ids] = True
        pairs = (divmod(field, len(_KINDS)) for field in np.flatnonzero(used).tolist())
        fields = tuple(Field(names[name], _KINDS[kind]) for name, kind in pairs)
        columns = (np.cumsum(used, dtype=np.int32) - 1)[ids]
        return SparseTable(fields, list(self.categories), starts, columns, values)

    def _own_values(self) -> None:
        """Before writing to them. A table of plain numbers is never copied."""
        if self.values is self.raw.values.numbers:
            self.values = self.values.copy()

    def _code(self, text: str) -> int:
        return self.categories.setdefault(text, len(self.categories))

    def _check_names(self) -> None:
        names = self.raw.names
        if max(map(len, names), default=0) <= limits.NAME_LENGTH:
            return
        too_long = np.array([len(name) > limits.NAME_LENGTH for name in names])
        places = np.flatnonzero(too_long[self.raw.columns] & ~np.isnan(self.values))
        self._own_values()
        self.values[places] = np.nan
        for row, column in zip(self.raw.rows_of(places), self.raw.columns[places], strict=True):
            try:
                check_name(names[column], "name")
            except RecordError as error:
                self.unusable.append((int(row), names[column], error.with_traceback(None)))

    def _check_sizes(self, what: str, most: int) -> None:
        names, starts, columns, _ = self.raw
        width = int(np.diff(starts).max(initial=0))
        if width > most:
            for row in np.flatnonzero(self._row_sums(1) > most).tolist():
                self.faults.setdefault(row, too_many(what, most))
        longest = max(map(len, names), default=0) + max(map(len, self.categories), default=0)
        if 4 * longest * width > limits.RECORD_BYTES:  # a character takes up to four bytes
            sizes = np.array([len(name.encode(errors="replace")) for name in names])[columns]
            lengths = np.array([len(text.encode(errors="replace")) for text in self.categories])
            at = np.flatnonzero((self.kinds == _CATEGORY) & ~np.isnan(self.values))
            sizes[at] += lengths[self.values[at].astype(np.intp)].astype(sizes.dtype)
            message = f"The record has more than {limits.RECORD_BYTES:,} bytes of names and text."
            for row in np.flatnonzero(self._row_sums(sizes) > limits.RECORD_BYTES).tolist():
                self.faults.setdefault(row, RecordError(message, "too_large"))

    def _row_sums(self, amounts: Any) -> NDArray[np.int64]:
        totals = np.concatenate([[0], np.cumsum(amounts * ~np.isnan(self.values))])
        return np.diff(totals[self.raw.starts])
