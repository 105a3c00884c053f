"""Kafka Connect's JSON, where each value travels with its schema."""

import base64
from functools import lru_cache
from typing import Any

import msgspec

from stream_app.records import limits
from stream_app.records.formats.logical_types import (
    CONNECT_DECIMAL,
    TIMES,
    VARIABLE_DECIMAL,
    decimal,
)
from stream_app.records.limits import RecordError

START = b'{"schema":{'
"""Of what Connect writes."""


class _Wrapped(msgspec.Struct, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: Any


_decode_wrapped = msgspec.json.Decoder(_Wrapped).decode
_decode_schema = lru_cache(maxsize=32)(msgspec.json.decode)


def decode_wrapped(value: bytes) -> dict[str, Any]:
    """The schema is most of each message and seldom changes, so it is parsed only when new."""
    wrapped = _decode_wrapped(value)
    return {"schema": _decode_schema(bytes(wrapped.schema)), "payload": wrapped.payload}


def is_wrapped(record: dict[Any, Any]) -> bool:
    return (
        len(record) == 2
        and "payload" in record
        and isinstance(record.get("schema", ""), dict | None)
    )


def unwrap(record: dict[str, Any]) -> Any:
    """The payload, with decimals as numbers and times as datetimes."""
    try:
        return _convert(record["payload"], record["schema"] or {}, limits.NESTING)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
        message = "The payload does not match its Kafka Connect schema."
        raise RecordError(message, "undecodable") from None


def _convert(value: Any, schema: dict[str, Any], depth: int) -> Any:
    if value is None or not depth:
        return value
    if (name := schema.get("name")) in TIMES:
        return TIMES[name](int(value))
    if name == CONNECT_DECIMAL:
        return _decimal(value, schema["parameters"]["scale"])
    if name == VARIABLE_DECIMAL:
        return variable_decimal(value)
    if schema.get("type") == "struct":
        value = dict(value.items())
        for field in schema["fields"]:
            if "name" in field or field["type"] in ("struct", "map", "array"):
                value[field["field"]] = _convert(value.get(field["field"]), field, depth - 1)
    elif schema.get("type") == "array":
        return [_convert(item, schema["items"], depth - 1) for item in value]
    elif schema.get("type") == "map":  # written as pairs unless its keys are text
        pairs = value.items() if isinstance(value, dict) else value
        return {str(key): _convert(item, schema["values"], depth - 1) for key, item in pairs}
    return value


def _decimal(value: Any, scale: Any) -> Any:
    if not isinstance(value, str):  # decimal.format=NUMERIC
        return value
    return decimal(base64.b64decode(value, validate=True), int(scale))


def variable_decimal(value: dict[str, Any]) -> Any:
    """Debezium's form of a NUMERIC column that has no fixed scale."""
    return _decimal(value["value"], value["scale"])
