"""What one value means. Each is typed alone, so batching cannot change a result."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import product
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np

from stream_app.records import limits
from stream_app.records.limits import LARGEST_NUMBER, RecordError, check_name, shown
from stream_app.records.raw_table import EXACT
from stream_app.records.times import parse_timestamp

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
_WHOLE = re.compile(r"-?[0-9]+")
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


def type_value(value: Any) -> float | str | datetime | None:
    """A feature's value as a number, a category or a timestamp; None if it is missing."""
    if type(value) is str and len(value) <= limits.CATEGORY_LENGTH:  # the common cases first
        if value[:1] not in "0123456789+-.":
            return _WORDS.get(value, value)
        if at := parse_timestamp(value):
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


def category_text(value: Any, exact_ids: bool = True) -> str | None:
    """A value of a categorical feature. With `exact_ids`, a long integer keeps all its digits."""
    typed = type_value(value)
    if (
        exact_ids
        and isinstance(typed, float)
        and abs(typed) >= EXACT
        and _WHOLE.fullmatch(str(value))
    ):
        return str(value)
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
    if type(value).__name__ in ("Interval", "Period"):  # pandas' too, as it writes them to CSV
        return str(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    names: dict[type, str] = {list: "an array", dict: "an object", bytes: "raw bytes"}
    raise RecordError(names.get(type(value), f"a value of type {type(value).__name__}"))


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
    """Nested objects under dotted names. Of two values under one name, the last counts."""
    if depth > limits.NESTING:
        raise RecordError(f"The record nests more than {limits.NESTING} objects deep.", "too_deep")
    check_name(prefix, "name")  # early, since every field below would repeat it
    flat: dict[Any, Any] = {}
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            inner = flatten(value, f"{name}.", depth + 1)
            flat |= inner | {k: flat[k] for k in flat.keys() & inner.keys() if inner[k] is None}
        elif value is not None or name not in flat:  # a null is the same as no value
            flat[name] = value
    return flat


def too_many(what: str, limit: int) -> RecordError:
    return RecordError(f"The record has more than {limit:,} {what}.", f"too_many_{what}")
