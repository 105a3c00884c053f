"""Finds the fields in Protobuf's wire format, where each is a tag and then a value."""

from typing import Any

import numpy as np

from stream_app.jit.kernels import inlined, lean_kernel

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
SKIPPED, UNEXPECTED = -1, -2
"""In place of a field's wire type: pass over it, or doubt any message that has it."""
ABSENT = -1


@inlined
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The value and the place after it, which is past `end` if there is no whole varint."""
    value: Any = 0
    for place in range(min(10, end - at)):
        byte = np.int64(data[at + place])
        value |= (byte & 127) << (7 * place)
        if byte < 128:
            return value, at + place + 1
    return 0, end + 1


@inlined
def _fixed(data: np.ndarray, at: int, end: int, size: int) -> tuple[int, int]:
    value: Any = 0
    if at + size <= end:
        for place in range(size):
            value |= np.int64(data[at + place]) << (8 * place)
    return value, at + size


@inlined
def _find(numbers: np.ndarray, number: int, guess: int) -> int:
    """Fields usually come in the order of their numbers, so the search starts at a guess."""
    for field in range(guess, len(numbers)):
        if numbers[field] == number:
            return field
    for field in range(guess):
        if numbers[field] == number:
            return field
    return ABSENT


@lean_kernel
def scan(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    numbers: np.ndarray,
    wire_types: np.ndarray,
    bits: np.ndarray,
    sizes: np.ndarray,
    doubtful: np.ndarray,
) -> None:
    """Fills `bits` and `sizes`, which are (fields, messages), for the fields that are there.

    A number has its bits and the size 0. A delimited value has its start and its size. A message
    is doubtful if it is malformed, holds a group, or has a field twice or of another wire type.
    """
    for message in range(len(starts)):
        at, end, field = starts[message], ends[message], ABSENT
        while at < end and not doubtful[message]:
            tag, after = _varint(data, at, min(end, at + 5))
            wire_type, value, size = tag & 7, 0, 0
            if not 8 <= tag < 1 << 32:
                at = end + 1
            elif wire_type == VARINT:
                value, at = _varint(data, after, end)
            elif wire_type == FIXED64:
                value, at = _fixed(data, after, end, 8)
            elif wire_type == FIXED32:
                value, at = _fixed(data, after, end, 4)
            elif wire_type == DELIMITED:
                size, value = _varint(data, after, end)
                at = value + size if 0 <= size <= end else end + 1
            else:
                at = end + 1
            field = _find(numbers, tag >> 3, field + 1)
            if at > end:
                doubtful[message] = True
            elif field != ABSENT and wire_types[field] != SKIPPED:
                if wire_types[field] != wire_type or sizes[field, message] != ABSENT:
                    doubtful[message] = True
                else:
                    bits[field, message], sizes[field, message] = value, size
