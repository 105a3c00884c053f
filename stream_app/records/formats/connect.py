"""Kafka Connect's JSON, where each value travels with its schema."""

import base64
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from stream_app.records import limits
from stream_app.records.limits import RecordError

_EPOCH = datetime(1970, 1, 1)


def is_wrapped(record: dict[Any, Any]) -> bool:
    return (
        len(record) == 2
        and "payload" in record
        and isinstance(record.get("schema", ""), dict | None)
    )


def unwrap(record: dict[str, Any]) -> Any:
    """The payload, with decimals as numbers and times as text."""
    try:
        return _convert(record["payload"], record["schema"] or {}, limits.NESTING)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
        message = "The payload does not match its Kafka Connect schema."
        raise RecordError(message, "undecodable") from None


def _convert(value: Any, schema: dict[str, Any], depth: int) -> Any:
    if value is None or not depth:
        return value
    if convert := _LOGICAL.get(schema.get("name", "")):
        return convert(value, schema)
    if schema.get("type") == "struct":
        value = dict(value.items())
        for field in schema["fields"]:
            if "name" in field or field["type"] in ("struct", "map"):
                value[field["field"]] = _convert(value.get(field["field"]), field, depth - 1)
    elif schema.get("type") == "map":  # written as pairs unless its keys are text
        pairs = value.items() if isinstance(value, dict) else value
        return {str(key): _convert(item, schema["values"], depth - 1) for key, item in pairs}
    return value


def _decimal(value: Any, schema: dict[str, Any]) -> Any:
    if not isinstance(value, str):  # decimal.format=NUMERIC
        return value
    unscaled = int.from_bytes(base64.b64decode(value, validate=True), signed=True)
    return float(Decimal(f"{unscaled}e{-int(schema['parameters']['scale'])}"))


def _since_epoch(seconds: int, per: int = 1) -> Callable[[Any, Any], str]:
    return lambda value, _: (_EPOCH + timedelta(seconds=int(value) * seconds // per)).isoformat()


_LOGICAL: dict[str, Callable[[Any, Any], Any]] = {
    "org.apache.kafka.connect.data.Decimal": _decimal,
    "org.apache.kafka.connect.data.Date": _since_epoch(86_400),
    "org.apache.kafka.connect.data.Timestamp": _since_epoch(1, per=10**3),
    "io.debezium.time.Date": _since_epoch(86_400),
    "io.debezium.time.Timestamp": _since_epoch(1, per=10**3),
    "io.debezium.time.MicroTimestamp": _since_epoch(1, per=10**6),
    "io.debezium.time.NanoTimestamp": _since_epoch(1, per=10**9),
}
