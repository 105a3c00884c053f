"""Types one record without building a table. `typing` gives many the same result."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import compress, repeat
from typing import Any

import numpy as np

from stream_app.records import limits
from stream_app.records.batch import Field, Kind
from stream_app.records.conventions import standardize
from stream_app.records.limits import LARGEST_NUMBER, RecordError, check_name
from stream_app.records.lists import LISTS, given_twice, list_features
from stream_app.records.spec import DEFAULT_READING, FeatureSpec
from stream_app.records.times import (
    CALENDAR,
    LIKELY_EPOCHS,
    TIME_KINDS,
    Moment,
    clock_seconds,
    epoch_clock_seconds,
    moment,
)
from stream_app.records.values import category_text, flatten, too_many, type_value, unusable

_PLAIN_NUMBERS = frozenset({float, int, np.float64})


def type_feature(name: str, value: Any, spec: FeatureSpec) -> float | str | Moment | None:
    """A value that is no list as a number, a category or a time; None if it is missing."""
    rule = spec.rule(name)
    if rule.convention or rule.missing:
        value = standardize(value, rule.missing, rule.convention)
    try:
        if rule.is_categorical:
            return category_text(value, spec.exact_ids)
        typed = type_value(value)
    except RecordError as error:
        raise unusable(name, error) from None
    if isinstance(typed, datetime):
        return moment(clock_seconds(typed, spec.time_zone))
    if isinstance(typed, float) and (rule.is_timestamp or rule.may_be_epoch):
        span = CALENDAR if rule.is_timestamp else LIKELY_EPOCHS
        if (seconds := epoch_clock_seconds(typed, span, spec.time_zone)) is not None:
            return moment(seconds)
    return typed


def type_record(
    record: Mapping[Any, Any], spec: FeatureSpec = DEFAULT_READING
) -> tuple[tuple[Field, ...], list[Any]]:
    """One record's fields, and for each a number or a category. Missing values are left out."""
    values = list(record.values())
    if _PLAIN_NUMBERS.issuperset(map(type, values)):
        try:
            if math.hypot(*values) <= LARGEST_NUMBER:  # false if any is NaN
                numbers, ruled = _number_fields(spec, *record)
                if not ruled or all(
                    type(type_feature(n, values[p], spec)) is float for p, n in ruled
                ):
                    return numbers, values
        except OverflowError:
            pass
    fields: list[Field] = []
    values = []
    for name, value in _without_lists(flatten(record), spec):
        typed = type_feature(name, value, spec)
        if isinstance(typed, Moment):
            fields += [_field(name, kind) for kind in TIME_KINDS]
            values += typed
        elif typed is not None:
            fields.append(_field(name, "category" if isinstance(typed, str) else "number"))
            values.append(typed)
    if len(fields) > limits.FEATURES and len({name for name, _ in fields}) > limits.FEATURES:
        raise too_many("features", limits.FEATURES)
    return tuple(fields), values


def _without_lists(flat: dict[str, Any], spec: FeatureSpec) -> Iterable[tuple[str, Any]]:
    for name in [name for name, value in flat.items() if isinstance(value, LISTS)]:
        for feature, value in zip(*list_features(name, flat.pop(name), spec), strict=True):
            if value is not None:
                if flat.get(feature) is not None:
                    raise given_twice(feature)
                flat[feature] = value
    return flat.items()


@lru_cache(maxsize=8192)
def _field(name: str, kind: Kind) -> Field:
    return Field(check_name(name, "name"), kind)


@lru_cache(maxsize=64)
def _number_fields(
    spec: FeatureSpec, *keys: Any
) -> tuple[tuple[Field, ...], list[tuple[int, str]]]:
    """Also the place and name of each whose number may be read as something else."""
    if len(keys) > limits.FEATURES:
        raise too_many("features", limits.FEATURES)
    names = list(map(str, keys))
    ruled = list(compress(enumerate(names), map(any, map(spec.rule, names))))
    return tuple(map(_field, names, repeat("number"))), ruled
