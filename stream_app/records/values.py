"""What one value means. Each is typed alone, so batching cannot change a result."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import product
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.batch import Field, Kind
from stream_app.records.limits import LARGEST_NUMBER, RecordError, check_name, shown

MISSING_MARKERS = frozenset(
    {"NA", "N/A", "n/a", "na", "N.A.", "n.a.", "#N/A", "#NA", "<NA>", "?", "-", "--", "–", "—", "."}
    | {"null", "NULL", "Null", "None", "none", "nil", "\\N", "missing", "NaT"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
"""Text that stands for a gap among numbers. Anywhere else it is a category like any other."""

NUMBER = r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
"""Text that spells a number. A leading zero makes a code, such as "01234"."""

BOOLEANS = {"true": True, "false": False}
"""As a target, text that is a boolean in JSON is that boolean, as "1" is the number 1."""

_NUMBER = re.compile(NUMBER)
_ZONE = r"(?:Z| ?UTC| ?[+-]\d\d(?::?\d\d)?)?"
_TIMESTAMP = re.compile(
    rf"(\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?|\d{{8}}T\d{{4}}(?:\d\d)?)(?:[.,]\d+)?{_ZONE}",
    re.ASCII,
)
NOT_FINITE = frozenset(
    sign + word
    for sign in ("", "+", "-")
    for word in ("nan", "NaN", "NAN", "inf", "Inf", "infinity", "Infinity")
)
_WORDS = dict.fromkeys(NOT_FINITE) | {
    "".join(letters): word
    for word in ("true", "false")
    for letters in product(*zip(word, word.upper(), strict=True))
}
_EPOCH = date(1970, 1, 1).toordinal()
_PLAIN_NUMBERS = frozenset({float, int, np.float64})


class Moment(NamedTuple):
    """The parts of a timestamp, by the clock as written. `batch.Kind` defines each."""

    hour: float
    weekday: float
    day: float
    month: float
    date: float


TIME_KINDS: tuple[Kind, ...] = ("hour", "weekday", "day", "month", "date")


def type_value(value: Any) -> float | str | datetime | None:
    """A feature's value as a number, a category or a timestamp; None if it is missing."""
    if type(value) is str and len(value) <= limits.CATEGORY_LENGTH:  # the common cases first
        if value[:1] not in "0123456789+-.":
            return _WORDS.get(value, value)
        if at := _timestamp(value):
            return at
    if type(value) is datetime:
        return value
    typed = type_target(value)
    if isinstance(typed, bool):
        return "true" if typed else "false"
    return type_value(typed) if isinstance(typed, str) and type(value) is not str else typed


def type_target(value: Any) -> float | str | bool | None:
    """A target's value as a number, text or a boolean; None if it is missing."""
    if type(value) is not str and type(value) is not float:
        value = plain(value)
    if type(value) is str:
        if not value or value in NOT_FINITE:
            return None
        if len(value) > limits.CATEGORY_LENGTH:
            raise RecordError(f"text of over {limits.CATEGORY_LENGTH:,} characters", "too_long")
        if not _NUMBER.fullmatch(value):
            return BOOLEANS.get(value, value)
        value = float(value)
    return value if value is not None and abs(value) <= LARGEST_NUMBER else None


def number_text(number: float) -> str:
    """The category that a number stands for: 12, 12.0 and "12" are all "12"."""
    number = float(number)
    return str(int(number)) if number.is_integer() and abs(number) < 1e21 else repr(number)


def category_text(value: Any) -> str | None:
    """A value of a feature that is known to be categorical."""
    typed = type_value(value)
    if isinstance(typed, datetime):
        return str(plain(value))
    return number_text(typed) if isinstance(typed, float) else typed


def plain(value: Any) -> float | str | bool | None:
    """Any library's scalar as the JSON value that stands for it."""
    if value is None or type(value) is bool:
        return value
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, str | UUID | time):
        return str(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value.astype("datetime64[s]"))
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, int | Real | Decimal):
        try:
            return float(value)
        except (OverflowError, ValueError):
            return None
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' gaps, without importing it
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    names: dict[type, str] = {list: "an array", dict: "an object", bytes: "raw bytes"}
    raise RecordError(names.get(type(value), f"a value of type {type(value).__name__}"))


def _timestamp(text: str) -> datetime | None:
    match = _TIMESTAMP.fullmatch(text)
    try:
        return datetime.fromisoformat(match[1]) if match else None
    except ValueError:
        return None


def moment(at: datetime) -> Moment:
    return _parts(at.toordinal(), at.month, at.day, at.hour, at.minute, at.second)


def moments(times: Sequence[datetime]) -> NDArray[np.float64]:
    """A row for each one's moment."""
    fields = map(attrgetter, ("month", "day", "hour", "minute", "second"))
    readers: list[Any] = [datetime.toordinal, *fields]
    clock = (np.fromiter(map(read, times), np.int64, len(times)) for read in readers)
    return np.column_stack(_parts(*clock))


def _parts(ordinal: Any, month: Any, day: Any, hour: Any, minute: Any, second: Any) -> Moment:
    return Moment(
        hour + minute / 60 + second / 3600, (ordinal - 1) % 7, day, month, ordinal - _EPOCH
    )


def unusable(name: str, error: RecordError) -> RecordError:
    """The whole sentence for a value that the functions above refused."""
    message = f"The field {shown(name)} holds {error}, which is neither a number nor a category."
    return RecordError(message, error.cause)


def as_dict(record: Any) -> dict[Any, Any]:
    """Any mapping, or a row of a pandas frame."""
    try:
        return dict(record.items())
    except AttributeError:
        given = type(record).__name__
        raise RecordError(f"A record must be a dict of features, not {given}.") from None


def flatten(record: Mapping[Any, Any], prefix: str = "", depth: int = 1) -> dict[Any, Any]:
    """Nested objects under dotted names."""
    if depth > limits.NESTING:
        raise RecordError(f"The record nests more than {limits.NESTING} objects deep.", "too_deep")
    check_name(prefix, "name")  # early, since every field below would repeat it
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}.", depth + 1))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def type_record(
    record: Mapping[Any, Any], categorical: Collection[str] = ()
) -> tuple[tuple[Field, ...], list[Any]]:
    """One record's fields, and for each a number or a category. Missing values are left out."""
    values = list(record.values())
    if _PLAIN_NUMBERS.issuperset(map(type, values)) and not categorical:
        try:
            if math.hypot(*values) <= LARGEST_NUMBER:  # false if any is NaN
                return _number_fields(*record), values
        except OverflowError:
            pass
    fields: list[Field] = []
    values = []
    for name, value in flatten(record).items():
        try:
            typed = category_text(value) if name in categorical else type_value(value)
        except RecordError as error:
            raise unusable(name, error) from None
        if isinstance(typed, datetime):
            fields += [_field(name, kind) for kind in TIME_KINDS]
            values += moment(typed)
        elif typed is not None:
            fields.append(_field(name, "category" if isinstance(typed, str) else "number"))
            values.append(typed)
    if len(fields) > limits.FEATURES and len({name for name, _ in fields}) > limits.FEATURES:
        raise too_many("features", limits.FEATURES)
    return tuple(fields), values


def too_many(what: str, limit: int) -> RecordError:
    return RecordError(f"The record has more than {limit:,} {what}.", f"too_many_{what}")


@lru_cache(maxsize=8192)
def _field(name: str, kind: Kind) -> Field:
    return Field(check_name(name, "name"), kind)


@lru_cache(maxsize=64)
def _number_fields(*names: Any) -> tuple[Field, ...]:
    if len(names) > limits.FEATURES:
        raise too_many("features", limits.FEATURES)
    return tuple(_field(str(name), "number") for name in names)
