"""A parsed Protobuf message as a record."""

from collections.abc import Callable
from datetime import date
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import Error as JsonError
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError, Message

from stream_app.records.formats.logical_types import decimal, timestamp

WRAPPERS = frozenset(
    f"google.protobuf.{kind}Value"
    for kind in ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
) | {"google.type.Decimal"}
"""Messages that stand for their one field, `value`."""
FREE_FORM = frozenset(f"google.protobuf.{kind}" for kind in ("Struct", "Value", "ListValue"))
"""Messages that stand for any JSON."""
UNREADABLE = DecodeError, JsonError, ValueError, TypeError, ArithmeticError, LookupError
"""What parsing a message and making its record can raise."""


def _date(year: int, month: int, day: int) -> date | str | None:
    """A part that is left out is 0, as for a birthday without its year."""
    if year and month and day:
        return date(year, month, day)
    return f"{year}/{month}/{day}" if year or month or day else None


SCALARS: dict[str, Callable[..., Any]] = {
    "google.protobuf.Timestamp": lambda seconds, nanos: timestamp(
        10**6, seconds * 10**6 + nanos // 1000
    ),
    "google.protobuf.Duration": lambda seconds, nanos: seconds + nanos / 10**9,
    "google.type.Date": _date,
    "confluent.type.Decimal": lambda value, _precision, scale: decimal(value, scale),
}
"""Messages that stand for one value, which these make of their fields."""


def record_of(message: Message) -> Any:
    kind = message.DESCRIPTOR
    if kind.full_name in FREE_FORM:
        return MessageToDict(message)
    record = {field.name: field_value(message, field) for field in kind.fields}
    if kind.full_name in SCALARS:
        return SCALARS[kind.full_name](*record.values())
    return record["value"] if kind.full_name in WRAPPERS else record


def field_value(message: Message, field: FieldDescriptor) -> Any:
    """A field that can be unset is then missing. Any other is zero, which is never sent."""
    if field.has_presence and not message.HasField(field.name):
        return None
    value = getattr(message, field.name)
    if is_map(field):
        item = field.message_type.fields_by_name["value"]
        return {str(key): _plain(value[key], item) for key in sorted(value)}
    if not field.is_repeated:
        return _plain(value, field)
    is_plain = not field.message_type and not field.enum_type
    return value[:] if is_plain else [_plain(each, field) for each in value]


def is_map(field: FieldDescriptor) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _plain(value: Any, field: FieldDescriptor) -> Any:
    if field.message_type:
        return record_of(value)
    if field.enum_type:
        symbol = field.enum_type.values_by_number.get(value)
        return symbol.name if symbol else f"{field.enum_type.name} {value}"
    return value
