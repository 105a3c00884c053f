"""Protobuf's fast path: a kernel finds the fields of many messages, and NumPy makes the columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.timestamp_pb2 import Timestamp
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.formats import protobuf_wire as wire
from stream_app.records.formats.columns import Messages, Present, joined
from stream_app.records.formats.protobuf_values import (
    FREE_FORM,
    SCALARS,
    UNREADABLE,
    WRAPPERS,
    field_value,
    is_map,
)
from stream_app.records.formats.slices import Offsets, distinct_slices, slices
from stream_app.records.raw_table import Values, factorize
from stream_app.records.unchecked import Column

_NUMBERS = {
    Field.TYPE_DOUBLE: (wire.FIXED64, "f8"),
    Field.TYPE_FLOAT: (wire.FIXED32, "f4"),
    Field.TYPE_FIXED64: (wire.FIXED64, "u8"),
    Field.TYPE_FIXED32: (wire.FIXED32, "u4"),
    Field.TYPE_SFIXED64: (wire.FIXED64, "i8"),
    Field.TYPE_SFIXED32: (wire.FIXED32, "i4"),
    Field.TYPE_UINT64: (wire.VARINT, "u8"),
    Field.TYPE_UINT32: (wire.VARINT, "u4"),
    Field.TYPE_INT64: (wire.VARINT, "i8"),
    Field.TYPE_INT32: (wire.VARINT, "i4"),
    Field.TYPE_SINT64: (wire.VARINT, "i8"),
    Field.TYPE_SINT32: (wire.VARINT, "i4"),
    Field.TYPE_ENUM: (wire.VARINT, "i4"),
    Field.TYPE_BOOL: (wire.VARINT, "u8"),
}
"""Each numeric type's wire type, and what its bits spell."""


class MessageColumns:
    """Reads one message type. Raises ValueError for one that is too wide to be read by columns."""

    def __init__(self, kind: Descriptor, path: str = "", within: tuple[str, ...] = ()) -> None:
        self._kind, self._path, self._within = kind, path, (*within, kind.full_name)
        self._fields = list(kind.fields)
        self._numbers = np.array([field.number for field in self._fields], np.int64)
        self._wire_types = np.array(list(map(self._wire_type, self._fields)), np.int64)
        self._nested: dict[str, MessageColumns] = {}
        self.width = len(self._fields)
        for field, wire_type in zip(self._fields, self._wire_types, strict=True):
            if field.message_type and wire_type == wire.DELIMITED:
                nested = MessageColumns(field.message_type, self._leaf(field), self._within)
                self._nested[field.name] = nested
                self.width += nested.width
            if self.width > limits.FEATURES:
                raise ValueError("too many fields")

    @property
    def template(self) -> Any:
        """A record whose values are the keys of what `read` gives."""
        if self._kind.full_name in SCALARS or self._kind.full_name in WRAPPERS:
            return self._path
        leaves = {field.name: self._leaf(field) for field in self._fields}
        return leaves | {name: nested.template for name, nested in self._nested.items()}

    def read(self, messages: Messages) -> dict[str, Column]:
        return self._read(messages, messages.starts, messages.ends, messages.everywhere)

    def _leaf(self, field: Field) -> str:
        return f"{self._path}/{field.name}"

    def _wire_type(self, field: Field) -> int:
        if kind := field.message_type:
            # These have no fixed set of columns.
            is_open = is_map(field) or kind.full_name in FREE_FORM or kind.full_name in self._within
            if is_open or field.type == Field.TYPE_GROUP or len(self._within) >= limits.NESTING:
                return wire.UNEXPECTED
        if field.is_repeated:
            return wire.SKIPPED
        return _NUMBERS[field.type][0] if field.type in _NUMBERS else wire.DELIMITED

    def _read(
        self, messages: Messages, starts: Offsets, ends: Offsets, present: Present
    ) -> dict[str, Column]:
        bits = np.zeros((len(self._fields), len(starts)), np.int64)
        sizes = np.full(bits.shape, wire.ABSENT)
        fields = self._numbers, self._wire_types
        wire.scan(messages.bytes, starts, ends, *fields, bits, sizes, messages.doubtful)
        found = sizes != wire.ABSENT
        for oneof in self._kind.oneofs:
            if len(members := [field.index for field in oneof.fields]) > 1:
                messages.doubtful |= found[members].sum(axis=0) > 1

        columns = dict(self._lists(messages, starts, ends, present))
        for place, field in enumerate(self._fields):
            own = found[place] if field.has_presence else present
            if self._wire_types[place] == wire.UNEXPECTED:
                columns[self._leaf(field)] = Values(np.full(len(starts), np.nan))
            elif self._wire_types[place] == wire.DELIMITED:
                span = bits[place], bits[place] + np.maximum(sizes[place], 0)
                if field.name in self._nested:
                    columns |= self._nested[field.name]._read(messages, *span, own)
                else:
                    rule = bytes.decode if field.type == Field.TYPE_STRING else bytes
                    distinct = distinct_slices(messages.raw, *span)
                    columns[self._leaf(field)] = messages.convert(*distinct, rule, own)
            elif not field.is_repeated:
                columns[self._leaf(field)] = _numbers(messages, field, bits[place], own)
        return self._as_one_value(messages, columns, present)

    def _lists(
        self, messages: Messages, starts: Offsets, ends: Offsets, present: Present
    ) -> Iterator[tuple[str, Column]]:
        """Repeated fields become Python lists in any case, which the library makes fastest."""
        fields = [self._fields[n] for n in np.flatnonzero(self._wire_types == wire.SKIPPED)]
        if not fields:
            return
        parse, places = GetMessageClass(self._kind).FromString, np.flatnonzero(present)
        columns: list[list[Any]] = [[None] * len(starts) for _ in fields]
        pairs = list(zip(fields, columns, strict=True))
        bodies = slices(messages.raw, starts[places], ends[places])
        for place, body in zip(places.tolist(), bodies, strict=True):
            try:
                parsed = parse(body)
                for field, column in pairs:
                    column[place] = field_value(parsed, field)
            except UNREADABLE:
                messages.doubtful[place] = True
        yield from zip(map(self._leaf, fields), columns, strict=True)

    def _as_one_value(
        self, messages: Messages, columns: dict[str, Any], present: Present
    ) -> dict[str, Column]:
        if self._kind.full_name in WRAPPERS:
            return {self._path: columns[f"{self._path}/value"]}
        if not (make := SCALARS.get(self._kind.full_name)):
            return columns
        parts = zip(*(column.tolist() for column in columns.values()), strict=True)
        codes, distinct = factorize(parts, len(present))
        return {
            self._path: messages.convert(
                codes, distinct, lambda each: None if None in each else make(*each), present
            )
        }


def compile_kernels() -> None:
    raw, starts = joined([b""])
    MessageColumns(Timestamp.DESCRIPTOR).read(Messages(raw, starts[:1], starts[1:]))


def _numbers(messages: Messages, field: Field, bits: NDArray[np.int64], present: Present) -> Values:
    dtype = np.dtype(_NUMBERS[field.type][1])
    unsigned = bits.astype(f"u{dtype.itemsize}")
    if field.type in (Field.TYPE_SINT32, Field.TYPE_SINT64):  # zigzag
        unsigned = (unsigned >> 1) ^ -(unsigned & 1)
    numbers = unsigned.view(dtype)
    if field.type == Field.TYPE_BOOL:
        return Values.from_codes(np.where(present, numbers != 0, -1), [False, True])
    if field.enum_type:
        distinct, codes = np.unique(numbers, return_inverse=True)
        symbols = field.enum_type.values_by_number
        return messages.convert(codes, distinct.tolist(), lambda n: symbols[n].name, present)
    with np.errstate(invalid="ignore"):  # the bits may spell a signalling NaN
        floats = np.where(present, numbers.astype(np.float64), np.nan)
    return Values(floats) if dtype.kind == "f" else Values.from_numbers(floats, numbers.item)
