"""Finds the distinct slices of a buffer, so that Python makes an object only for each of those."""

import secrets

import numpy as np
from numpy.typing import NDArray

from stream_app.jit.kernels import inlined, lean_kernel

Offsets = NDArray[np.int64]
_FREE = -1
_MULTIPLIER = secrets.randbits(63) | 1
"""Random, so that no input is slow on purpose. No result depends on it."""


def slices(raw: bytes, starts: Offsets, stops: Offsets) -> list[bytes]:
    return [raw[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]


def distinct_slices(
    raw: bytes, starts: Offsets, stops: Offsets
) -> tuple[NDArray[np.intp], list[bytes]]:
    """Each slice's index among the distinct ones, and those in order of appearance."""
    codes, firsts = np.empty(len(starts), np.intp), np.empty(len(starts), np.intp)
    table = np.full(2 * len(starts) + 1, _FREE, np.int32)
    data = np.frombuffer(raw, np.uint8)
    firsts = firsts[: _number(data, starts, stops, _MULTIPLIER, table, codes, firsts)]
    return codes, slices(raw, starts[firsts], stops[firsts])


@inlined
def are_equal(data: np.ndarray, start: int, other: np.ndarray, other_start: int, size: int) -> bool:
    differences = 0
    for place in range(size):
        differences |= data[start + place] ^ other[other_start + place]
    return differences == 0


@lean_kernel
def _number(
    data: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    multiplier: int,
    table: np.ndarray,
    codes: np.ndarray,
    firsts: np.ndarray,
) -> int:
    """Fills `codes`, and `firsts` with each code's first slice. `table` has open addressing."""
    count = 0
    for item in range(len(starts)):
        start, size = starts[item], stops[item] - starts[item]
        hash_ = size
        for place in range(start, start + size):
            hash_ = ((hash_ ^ (hash_ >> 32)) + data[place]) * multiplier
        slot = ((hash_ >> 32) & 0xFFFF_FFFF) * len(table) >> 32
        while table[slot] != _FREE:
            first = firsts[table[slot]]
            if stops[first] - starts[first] == size and are_equal(
                data, start, data, starts[first], size
            ):
                break
            slot = slot + 1 if slot + 1 < len(table) else 0
        if table[slot] == _FREE:
            table[slot], firsts[count], count = count, item, count + 1
        codes[item] = table[slot]
    return count
