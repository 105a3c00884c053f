"""JSON and MessagePack, which need no schema."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from stream_app.records import limits
from stream_app.records.envelopes import flat_record
from stream_app.records.formats import connect
from stream_app.records.formats.deserializer import Decoded, Deserializer
from stream_app.records.formats.typed_decoder import (
    MSGPACK_STARTS,
    SparseDecoder,
    TypedDecoder,
    widen,
)
from stream_app.records.limits import RecordError
from stream_app.records.spec import RecordSpec

_SAMPLE_RECORDS = 100
_FIRST_WAIT, _LONGEST_WAIT = 1_000, 4_000_000
"""Bytes of messages that must miss the fast path before its decoder is made again."""


class Schemaless(Deserializer):
    """Learns a topic's fields from the messages that its fast path misses."""

    def __init__(self) -> None:
        self._template: dict[Any, Any] = {}
        self._decoder: TypedDecoder | SparseDecoder | None = None
        self._messages = self._missed = self._missed_bytes = 0
        self._wait = _FIRST_WAIT

    def decode(self, value: bytes) -> Any:
        return decode(value)

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        decoded = self._decoder.decode(values, spec) if self._decoder else None
        batches, left = decoded or super().decode_many(values, spec, labels)
        missed = [values[position] for position in left]
        self._messages += len(values)
        self._missed += len(missed)
        self._missed_bytes += sum(map(len, missed))
        if self._missed_bytes >= self._wait:
            if 50 * self._missed >= self._messages:  # a few odd records must not slow the others
                self._wait = min(4 * self._wait, _LONGEST_WAIT)
                self._adapt(missed, spec, labels)
            self._messages = self._missed = self._missed_bytes = 0
        return batches, left

    def _adapt(self, missed: list[bytes], spec: RecordSpec, labels: bool) -> None:
        widths = []
        spread = missed[:: len(missed) // _SAMPLE_RECORDS + 1]
        for record in islice(_records(spread), _SAMPLE_RECORDS):
            with suppress(RecordError, RecursionError):
                widths.append(len(flat_record(record, spec, labels) or ()))
                widen(self._template, record)
        if not widths:
            return
        try:
            self._decoder = TypedDecoder(self._template, spec, labels)
        except (ValueError, RecursionError):
            self._template, self._decoder = {}, None
            return
        if self._decoder.width > 32 + 4 * sum(widths) / len(widths):
            self._template, self._decoder = {}, SparseDecoder(spec)


def _records(values: list[bytes]) -> Iterator[Any]:
    for value in values:
        with suppress(RecordError):
            decoded = decode(value)
            yield from decoded if type(decoded) is list else [decoded]


def decode(value: bytes, what: str = "message") -> Any:
    if not value:
        raise RecordError(f"The {what} has no value: it is a tombstone, or empty.", "tombstone")
    if len(value) > limits.MESSAGE_BYTES:
        raise RecordError(f"The {what} is over {limits.MESSAGE_BYTES:,} bytes.", "too_large")
    packed = value[:1] in MSGPACK_STARTS
    try:
        return msgspec.msgpack.decode(value) if packed else _decode_json(value)
    except RecursionError:
        raise RecordError(f"The {what} nests over {limits.NESTING} deep.", "too_deep") from None
    except (msgspec.MsgspecError, ValueError, TypeError, OverflowError) as error:
        message = f"The {what} is not valid {'MessagePack' if packed else 'JSON'}: {error}."
        if value[0] == 0:
            message = f"The {what} starts with a schema's id, so it needs --schema-registry."
        raise RecordError(message, "undecodable") from None


def _decode_json(value: bytes) -> Any:
    try:
        is_wrapped = value.startswith(connect.START)
        return connect.decode_wrapped(value) if is_wrapped else msgspec.json.decode(value)
    except (msgspec.MsgspecError, ValueError):
        # Python's own producers write NaN and Infinity, which only its own parser reads.
        decoded = json.loads(value)
        msgspec.json.encode(decoded)  # that parser also lets half a surrogate pair through
        return decoded
