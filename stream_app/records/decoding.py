"""One message's bytes as Python values: JSON or MessagePack."""

import json
from typing import Any

import msgspec

from stream_app.records import limits
from stream_app.records.limits import RecordError

_PACKED_STARTS = frozenset([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
"""The first bytes of MessagePack's maps and arrays. No JSON text starts with one."""


def is_packed(value: bytes) -> bool:
    return bool(value) and value[0] in _PACKED_STARTS


def decode(value: bytes) -> Any:
    if not value:
        raise RecordError("The message has no value: it is a tombstone, or empty.", "tombstone")
    if len(value) > limits.MESSAGE_BYTES:
        raise RecordError(f"The message is over {limits.MESSAGE_BYTES:,} bytes.", "too_large")
    packed = value[0] in _PACKED_STARTS
    try:
        return msgspec.msgpack.decode(value) if packed else _decode_json(value)
    except RecursionError:
        raise RecordError(f"The message nests over {limits.NESTING} deep.", "too_deep") from None
    except (msgspec.MsgspecError, ValueError, TypeError, OverflowError) as error:
        message = f"The message is not valid {'MessagePack' if packed else 'JSON'}: {error}."
        if value[0] == 0:
            message = "The message looks like Avro, which needs --schema-registry."
        raise RecordError(message, "undecodable") from None


def _decode_json(value: bytes) -> Any:
    try:
        return msgspec.json.decode(value)
    except (msgspec.MsgspecError, ValueError):
        # Python's own producers write NaN and Infinity, which only its own parser reads.
        decoded = json.loads(value)
        msgspec.json.encode(decoded)  # that parser also lets half a surrogate pair through
        return decoded
