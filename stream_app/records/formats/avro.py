"""Avro: fastavro reads any message, and NumPy reads many of one schema a field at a time.

The NumPy path knows records of scalars that may be null, which is what tables become.
"""

import io
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import fastavro
import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.batch import starts_of
from stream_app.records.envelopes import flat_template, leaves_of
from stream_app.records.formats.deserializer import PREFIX_BYTES, Decoded, Deserializer
from stream_app.records.limits import RecordError
from stream_app.records.raw_table import Values, factorize
from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import UncheckedBatch

Present = NDArray[np.bool_]
_EPOCH = datetime(1970, 1, 1)
_PER_SECOND = {
    f"{clock}timestamp-{unit}": ticks
    for clock in ("", "local-")
    for unit, ticks in (("millis", 10**3), ("micros", 10**6))
}
_PADDING = 16
"""Bytes after the last message, so that a read that starts at its end stays inside."""


class Avro(Deserializer):
    """Messages of one schema, which is the last of `schemas`. It may refer to the others."""

    def __init__(self, schemas: list[str]) -> None:
        named: dict[str, Any] = {}
        try:
            for schema in schemas:
                self._schema = fastavro.parse_schema(msgspec.json.decode(schema), named)
        except Exception as error:  # fastavro raises many kinds
            raise RecordError(f"is not valid Avro: {str(error)[:200]}") from None

    def decode(self, value: bytes) -> Any:
        body = io.BytesIO(value[PREFIX_BYTES:])
        try:
            decoded = fastavro.schemaless_reader(body, self._schema, None)
            if not body.read(1):
                return decoded
        except Exception:  # fastavro raises many kinds
            pass
        raise RecordError("The message does not match its Avro schema.", "undecodable")

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        try:
            template = _template(self._schema)
            readers = flat_template(template, spec, labels)
        except ValueError:
            return super().decode_many(values, spec, labels)
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        raw, starts = b"".join([*values, bytes(_PADDING)]), starts_of(sizes)
        taken = sizes <= limits.MESSAGE_BYTES
        while len(messages := np.flatnonzero(taken)):
            cursor = Cursor(raw, starts[messages] + PREFIX_BYTES, starts[messages + 1])
            read = {reader: reader(cursor, cursor.everywhere) for reader in leaves_of(template)}
            taken[messages] = ~cursor.doubtful & (cursor.at == cursor.ends)
            if taken[messages].all():  # or else read again, without the doubtful messages
                columns = {key: read[reader] for key, reader in readers.items()}
                batch = UncheckedBatch.from_columns(columns, spec, messages)
                return [batch], np.flatnonzero(~taken).tolist()
        return super().decode_many(values, spec, labels)


class Cursor:
    """A place in each message. A read moves on only in those where the value is `present`."""

    def __init__(self, raw: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> None:
        self.raw, self.bytes = raw, np.frombuffer(raw, np.uint8)
        self.at, self.ends = starts, ends
        self.everywhere = np.ones(len(starts), bool)
        self.doubtful = np.zeros(len(starts), bool)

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

    def strings(self, present: Present) -> tuple[NDArray[np.intp], list[bytes]]:
        """Strings or bytes: each one's index among the distinct ones, and those."""
        sizes = self.integers(present)
        starts = self.at
        self.skip(sizes, present)
        if (self.at - starts).max() < 8:  # each fits one integer, which NumPy can compare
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


def _template(schema: Any) -> dict[str, Any]:
    """A record whose values are their own readers. ValueError if the schema needs fastavro."""
    if not _is_record(schema):
        raise ValueError("not a record")
    return {
        field["name"]: _template(kind) if _is_record(kind := field["type"]) else _reader(kind)
        for field in schema["fields"]
    }


def _is_record(schema: Any) -> bool:
    return isinstance(schema, dict) and schema["type"] == "record"


def _reader(kind: Any) -> Read:
    """A new object for each field, by which its column is found."""
    if isinstance(kind, list) and len(kind) == 2 and "null" in kind:
        branch = 1 - kind.index("null")
        return partial(_nullable, branch, _reader(kind[branch]))
    details = kind if isinstance(kind, dict) else {"type": kind}
    match details["type"], details.get("logicalType"):
        case "int" | "long", None:
            return partial(_integers)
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
            return partial(_from_strings, bytes.decode)
        case "bytes", "decimal":
            return partial(_from_strings, partial(_decimal, details))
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


def _from_integers(rule: Callable[[int], Any], cursor: Cursor, present: Present) -> Values:
    distinct, codes = np.unique(cursor.integers(present), return_inverse=True)
    return cursor.convert(codes, distinct.tolist(), rule, present)


def _timestamps(per_second: int, local: bool, cursor: Cursor, present: Present) -> Values:
    def spell(ticks: int) -> str:
        moment = _EPOCH + timedelta(microseconds=ticks * (10**6 // per_second))
        return moment.isoformat() + ("" if local else "+00:00")

    return _from_integers(spell, cursor, present)


def _from_strings(rule: Callable[[bytes], Any], cursor: Cursor, present: Present) -> Values:
    return cursor.convert(*cursor.strings(present), rule, present)


def _decimal(details: dict[str, Any], raw: bytes) -> Decimal:
    unscaled = int.from_bytes(raw, signed=True)
    if len(str(abs(unscaled))) > details["precision"]:
        raise ValueError("more digits than the schema allows")
    return Decimal(f"{unscaled}e{-details.get('scale', 0)}")
