"""Avro's fast path: NumPy reads many messages of one schema, a field at a time.

It knows records of scalars that may be null, which is what tables become.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.envelopes import leaves_of
from stream_app.records.formats.columns import Messages, Present
from stream_app.records.formats.logical_types import Rule
from stream_app.records.formats.slices import distinct_slices
from stream_app.records.raw_table import Values


def read_fields(template: dict[str, Any], messages: Messages) -> dict[Any, Values]:
    """The column of each of the template's leaves."""
    cursor = Cursor(messages)
    columns = {read: read(cursor, messages.everywhere) for read in leaves_of(template)}
    messages.doubtful |= cursor.at != cursor.ends
    return columns


class Cursor:
    """A place in each message. A read moves on only in those where the value is `present`."""

    def __init__(self, messages: Messages) -> None:
        self.messages, self.bytes, self.doubtful = messages, messages.bytes, messages.doubtful
        self.at, self.ends = messages.starts, messages.ends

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
        values = self.messages.numbers_at(self.at, dtype)
        self.skip(np.full(len(values), values.itemsize), present)
        return values

    def strings(self, present: Present) -> tuple[NDArray[np.intp], list[bytes]]:
        """Strings or bytes: each one's index among the distinct ones, and those."""
        sizes = self.integers(present)
        starts = self.at
        self.skip(sizes, present)
        return distinct_slices(self.messages.raw, starts, self.at)


Read = Callable[[Cursor, Present], Values]


def template_of(schema: Any) -> dict[str, Any]:
    """A record whose values are their own readers. ValueError if the schema needs fastavro."""
    if not _is_record(schema):
        raise ValueError("not a record")
    return {
        field["name"]: template_of(kind) if _is_record(kind := field["type"]) else _reader(kind)
        for field in schema["fields"]
    }


def _is_record(schema: Any) -> bool:
    return isinstance(schema, dict) and schema["type"] == "record" and "rule" not in schema


def _reader(kind: Any) -> Read:
    """A new object for each field, by which its column is found."""
    if isinstance(kind, list) and len(kind) == 2 and "null" in kind:
        branch = 1 - kind.index("null")
        return partial(_nullable, branch, _reader(kind[branch]))
    details = kind if isinstance(kind, dict) else {"type": kind}
    match details["type"], details.get("rule"):
        case "int" | "long", None:
            return partial(_integers)
        case "int" | "long", rule if rule:
            return partial(_from_integers, rule)
        case "float" | "double" as name, None:
            return partial(_floats, "<f4" if name == "float" else "<f8")
        case "boolean", None:
            return partial(_from_integers, {0: False, -1: True}.__getitem__)  # the byte 1 is -1
        case "enum", None:
            return partial(_from_integers, dict(enumerate(details["symbols"])).__getitem__)
        case "string", None:
            return partial(_from_strings, bytes.decode)
        case "bytes", rule if rule:
            return partial(_from_strings, rule)
    raise ValueError("not a plain scalar")


def _nullable(branch: int, read: Read, cursor: Cursor, present: Present) -> Values:
    branches = cursor.integers(present)
    cursor.doubtful |= (branches != 0) & (branches != 1)
    return read(cursor, present & (branches == branch))


def _integers(cursor: Cursor, present: Present) -> Values:
    integers = cursor.integers(present)
    return Values.from_numbers(np.where(present, integers, np.nan), integers.item)


def _floats(dtype: str, cursor: Cursor, present: Present) -> Values:
    with np.errstate(invalid="ignore"):  # bytes that are no value may spell a signalling NaN
        return Values(np.where(present, cursor.fixed(dtype, present).astype(np.float64), np.nan))


def _from_integers(rule: Rule, cursor: Cursor, present: Present) -> Values:
    distinct, codes = np.unique(cursor.integers(present), return_inverse=True)
    return cursor.messages.convert(codes, distinct.tolist(), rule, present)


def _from_strings(rule: Rule, cursor: Cursor, present: Present) -> Values:
    return cursor.messages.convert(*cursor.strings(present), rule, present)
