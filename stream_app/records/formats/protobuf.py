"""Protobuf, as Google's library reads it. A schema is a file, which may hold many message types."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message_factory import GetMessageClass

from stream_app.records.envelopes import flat_template, is_envelope
from stream_app.records.formats.columns import decode_columns
from stream_app.records.formats.deserializer import Decoded, Deserializer, Schema
from stream_app.records.formats.protobuf_columns import MessageColumns
from stream_app.records.formats.protobuf_schemas import load_schemas
from stream_app.records.formats.protobuf_values import (
    FREE_FORM,
    SCALARS,
    UNREADABLE,
    WRAPPERS,
    record_of,
)
from stream_app.records.limits import RecordError
from stream_app.records.spec import RecordSpec


class Protobuf(Deserializer):
    """The message types of the last of `schemas`, which may import the others."""

    def __init__(self, schemas: list[Schema]) -> None:
        self._pool, self._file = load_schemas(schemas)
        self._types: dict[str, MessageType] = {}

    def select(self, value: bytes, start: int) -> tuple[Deserializer, int]:
        """Before the body comes a list: the type's index in the file, and in each type around it.

        The empty list stands for the file's first type.
        """
        names, types = [self._file.package], self._file.message_type
        try:
            depth, start = _index(value, start)
            for _ in range(depth or 1):
                index, start = _index(value, start) if depth else (0, start)
                names.append(types[index].name)
                types = types[index].nested_type
        except IndexError:
            message = "The message names none of the message types in its Protobuf schema."
            raise RecordError(message, "undecodable") from None
        if (name := ".".join(filter(None, names))) not in self._types:
            self._types[name] = MessageType(self._pool.FindMessageTypeByName(name))
        return self._types[name], start

    def decode(self, value: bytes) -> Any:
        kind, start = self.select(value, 0)
        return kind.decode(value[start:])


def _index(value: bytes, start: int) -> tuple[int, int]:
    """A zigzag varint that is not negative, and the place after it."""
    bits = 0
    for place, byte in enumerate(value[start : start + 5]):
        bits |= (byte & 127) << 7 * place
        if byte < 128 and not bits & 1:
            return bits >> 1, start + place + 1
    raise IndexError


class MessageType(Deserializer):
    def __init__(self, kind: Descriptor) -> None:
        self._kind, self._parse = kind, GetMessageClass(kind).FromString

    def decode(self, value: bytes) -> Any:
        try:
            return record_of(self._parse(value))
        except UNREADABLE:
            message = "The message does not match its Protobuf schema."
            raise RecordError(message, "undecodable") from None

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        try:
            template = self._columns.template
            leaves = flat_template(template, spec, labels)
        except ValueError:
            return super().decode_many(values, spec, labels)
        # With --target, whether such a record is an envelope depends on which of the two are set.
        if spec.targets and is_envelope(template, spec):
            return super().decode_many(values, spec, labels)
        return decode_columns(values, leaves, self._columns.read, spec)

    @cached_property
    def _columns(self) -> MessageColumns:
        name = self._kind.full_name
        if name in FREE_FORM or name in WRAPPERS or name in SCALARS:
            raise ValueError("its fields are not those of its record")
        return MessageColumns(self._kind)
