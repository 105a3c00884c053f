"""Decimals and times, which Avro, Protobuf and Kafka Connect store as integers and bytes.

A time of day or a duration stays the number that it is stored as.
"""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

Rule = Callable[[Any], Any]
"""From a stored value to what it stands for."""

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"

_LOCAL_EPOCH, _EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
INFINITY = 9_223_372_036_825_200_000
"""Debezium's number for PostgreSQL's `infinity`. As nanoseconds it would pass for the year 2262."""


def decimal(unscaled: bytes, scale: int) -> int | float:
    """Without a scale it stays an integer, since it may be an id."""
    digits = int.from_bytes(unscaled, signed=True)
    return float(f"{digits}e{-scale}") if scale else digits


def timestamp(per_second: int, ticks: int, epoch: datetime = _EPOCH) -> datetime | None:
    """None beyond the years 1 to 9999, which is how databases and programs write "never"."""
    try:
        if abs(ticks) < INFINITY:
            return epoch + timedelta(0, 0, ticks * 10**6 // per_second)
    except OverflowError:
        pass
    return None


def _local(per_second: int) -> Rule:
    return partial(timestamp, per_second, epoch=_LOCAL_EPOCH)


def _date(days: int) -> date | None:
    midnight = timestamp(1, days * 86_400)
    return midnight and midnight.date()


TIMES: dict[str, Rule] = {
    "date": _date,
    "timestamp-millis": partial(timestamp, 10**3),
    "timestamp-micros": partial(timestamp, 10**6),
    "timestamp-nanos": partial(timestamp, 10**9),
    "local-timestamp-millis": _local(10**3),
    "local-timestamp-micros": _local(10**6),
    "local-timestamp-nanos": _local(10**9),
    "org.apache.kafka.connect.data.Date": _date,
    "org.apache.kafka.connect.data.Timestamp": partial(timestamp, 10**3),
    "io.debezium.time.Date": _date,
    "io.debezium.time.Timestamp": _local(10**3),
    "io.debezium.time.MicroTimestamp": _local(10**6),
    "io.debezium.time.NanoTimestamp": _local(10**9),
}
"""By Avro's logical type, or by the name of Connect's schema. Each takes an integer."""
