"""Reads many Avro messages of one schema at once, a field at a time, in NumPy.

It knows records of scalars that may be null, which is what tables become. Anything else is
fastavro's, as is any message that it cannot vouch for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.raw_table import Values, factorize

Present = NDArray[np.bool_]
_EPOCH = datetime(1970, 1, 1)
_PER_SECOND = {
    f"{clock}timestamp-{unit}": ticks
    for clock in ("", "local-")
    for unit, ticks in (("millis", 10**3), ("micros", 10**6))
}


class Cursor:
    """A place in each message. A read moves on only in those where the value is `present`."""

    PADDING = 16
    """Bytes after the last message, so that a read that starts at its end stays inside."""

    def __init__(self, raw: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> None:
        self.raw, self.bytes = raw, np.frombuffer(raw, np.uint8)
        self.at, self.ends = starts, ends
        self.doubtful = np.zeros(len(starts), bool)

    def sound(self) -> NDArray[np.bool_]:
        return ~self.doubtful & (self.at == self.ends)

    def skip(self, sizes: NDArray[np.int64], present: Present) -> None:
        moved = self.at + np.clip(sizes, 0, limits.MESSAGE_BYTES) * present
        self.doubtful |= (moved > self.ends) | ((sizes < 0) & present)
        self.at = np.minimum(moved, self.ends)

    def integers(self, present: Present) -> NDArray[np.int64]:
        """Zigzag varints: seven bits a byte, until a byte below 128."""
        byte = self.bytes[self.at] * present
        bits, sizes = (byte & 127).astype(np.int64), np.ones(len(byte), np.int64)
        longer = np.flatnonzero(byte > 127)
        for place in range(1, 9):
            if not len(longer):
                break
            byte = self.bytes[self.at[longer] + place]
            bits[longer] |= (byte & 127).astype(np.int64) << (7 * place)
            sizes[longer] += 1
            longer = longer[byte > 127]
        self.doubtful[longer] = True
        self.skip(sizes, present)
        return (bits >> 1) ^ -(bits & 1)

    def fixed(self, dtype: str, present: Present) -> NDArray[Any]:
        size = np.dtype(dtype).itemsize
        at_every_byte = np.ndarray((len(self.raw) - size + 1,), dtype, self.raw, strides=(1,))
        values = at_every_byte[self.at]
        self.skip(np.full(len(values), size), present)
        return values

    def chunks(self, present: Present) -> tuple[NDArray[np.intp], list[bytes]]:
        """Strings or bytes: each one's index among the distinct ones, and those."""
        sizes = self.integers(present)
        starts = self.at
        self.skip(sizes, present)
        if (self.at - starts).max() < 8:  # short codes, each of which fits one integer
            words = np.ndarray((len(self.raw) - 7,), "<i8", self.raw, strides=(1,))[starts]
            ones = np.int64(1) << (8 * (self.at - starts))
            _, first, codes = np.unique(words & (ones - 1) | ones, True, True)
            return codes, self._slices(starts[first], self.at[first])
        return factorize(self._slices(starts, self.at), len(starts))

    def _slices(self, starts: NDArray[np.int64], stops: NDArray[np.int64]) -> list[bytes]:
        raw = self.raw
        return [raw[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]

    def convert(
        self, codes: NDArray[np.intp], distinct: list[Any], rule: Callable, present: Present
    ) -> Values:
        converted = []
        for code, value in enumerate(distinct):
            try:
                converted.append(rule(value))
            except (ValueError, ArithmeticError, LookupError):
                converted.append(None)
                self.doubtful |= (codes == code) & present
        return Values.from_codes(np.where(present, codes, -1), converted)


Read = Callable[[Cursor, Present], Values]


@dataclass(eq=False)
class Reader:
    read: Read
    branch: int | None
    """For a union with null, the branch that holds a value."""


class Plan(NamedTuple):
    probe: dict[str, Any]
    """A record whose values are the readers."""
    readers: list[Reader]

    def read(self, cursor: Cursor) -> dict[Reader, Values]:
        columns = {}
        everywhere = np.ones(len(cursor.at), bool)
        for reader in self.readers:
            present = everywhere
            if reader.branch is not None:
                branches = cursor.integers(everywhere)
                cursor.doubtful |= (branches != 0) & (branches != 1)
                present = branches == reader.branch
            columns[reader] = reader.read(cursor, present)
        return columns


def plan_for(schema: Any) -> Plan:
    """Raises ValueError for a schema that this module does not know."""
    if not isinstance(schema, dict) or schema["type"] != "record":
        raise ValueError("not a record")
    plan = Plan({}, [])
    for field in schema["fields"]:
        kind, branch = field["type"], None
        if isinstance(kind, dict) and kind["type"] == "record":
            plan.probe[field["name"]], readers = plan_for(kind)
            plan.readers.extend(readers)
            continue
        if isinstance(kind, list) and len(kind) == 2 and "null" in kind:
            branch = 1 - kind.index("null")
            kind = kind[branch]
        plan.readers.append(Reader(_scalar(kind), branch))
        plan.probe[field["name"]] = plan.readers[-1]
    return plan


def _scalar(kind: Any) -> Read:
    details = kind if isinstance(kind, dict) else {"type": kind}
    match details["type"], details.get("logicalType"):
        case "int" | "long", None:
            return _integers
        case "float" | "double" as name, None:
            return partial(_floats, "<f4" if name == "float" else "<f8")
        case "boolean", None:
            return partial(_from_integers, {0: False, -1: True}.__getitem__)  # the byte 1 is -1
        case "enum", None:
            return partial(_from_integers, dict(enumerate(details["symbols"])).__getitem__)
        case "int", "date":
            return partial(_from_integers, lambda days: (_EPOCH + timedelta(days)).date())
        case "long", logical if logical in _PER_SECOND:
            return partial(_timestamps, _PER_SECOND[logical], logical.startswith("local"))
        case "string", None:
            return partial(_from_chunks, bytes.decode)
        case "bytes", "decimal":
            return partial(_from_chunks, partial(_decimal, details))
    raise ValueError("not a plain scalar")


def _integers(cursor: Cursor, present: Present) -> Values:
    integers = cursor.integers(present)
    return Values.from_numbers(np.where(present, integers, np.nan), integers.item)


def _floats(dtype: str, cursor: Cursor, present: Present) -> Values:
    with np.errstate(invalid="ignore"):  # bytes that are no value may spell a signalling NaN
        return Values(np.where(present, cursor.fixed(dtype, present).astype(np.float64), np.nan))


def _from_integers(rule: Callable[[int], Any], cursor: Cursor, present: Present) -> Values:
    distinct, codes = np.unique(cursor.integers(present), return_inverse=True)
    return cursor.convert(codes, distinct.tolist(), rule, present)


def _timestamps(per_second: int, local: bool, cursor: Cursor, present: Present) -> Values:
    def spell(ticks: int) -> str:
        moment = _EPOCH + timedelta(microseconds=ticks * (10**6 // per_second))
        return moment.isoformat() + ("" if local else "+00:00")

    return _from_integers(spell, cursor, present)


def _from_chunks(rule: Callable[[bytes], Any], cursor: Cursor, present: Present) -> Values:
    return cursor.convert(*cursor.chunks(present), rule, present)


def _decimal(details: dict[str, Any], raw: bytes) -> Decimal:
    unscaled = int.from_bytes(raw, signed=True)
    if len(str(abs(unscaled))) > details["precision"]:
        raise ValueError("more digits than the schema allows")
    return Decimal(f"{unscaled}e{-details.get('scale', 0)}")
