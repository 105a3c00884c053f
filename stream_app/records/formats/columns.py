"""What the columnar fast paths share: many messages' bytes, read a field at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.batch import starts_of
from stream_app.records.formats.deserializer import Decoded
from stream_app.records.formats.logical_types import Rule
from stream_app.records.formats.slices import Offsets
from stream_app.records.raw_table import Values
from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import Column, UncheckedBatch

Present = NDArray[np.bool_]
_PADDING = 16
"""Bytes after the last message, so that a read that starts at its end stays inside."""


class Messages:
    def __init__(self, raw: bytes, starts: Offsets, ends: Offsets) -> None:
        self.raw, self.bytes = raw, np.frombuffer(raw, np.uint8)
        self.starts, self.ends = starts, ends
        self.everywhere = np.ones(len(starts), bool)
        self.doubtful = np.zeros(len(starts), bool)
        """The messages to leave to the format's own library, which reads or refuses them."""

    def numbers_at(self, starts: Offsets, dtype: str) -> NDArray[Any]:
        size = len(self.raw) - np.dtype(dtype).itemsize + 1
        return np.ndarray((size,), dtype, self.raw, strides=(1,))[starts]

    def convert(
        self, codes: NDArray[np.intp], distinct: list[Any], rule: Rule, present: Present
    ) -> Values:
        converted, failed = [], np.zeros(len(distinct), bool)
        for code, value in enumerate(distinct):
            try:
                converted.append(rule(value))
            except (ValueError, TypeError, ArithmeticError, LookupError):
                converted.append(None)
                failed[code] = True
        self.doubtful |= failed[codes] & present
        return Values.from_codes(np.where(present, codes, -1), converted)


def joined(values: Sequence[bytes]) -> tuple[bytes, Offsets]:
    """All their bytes and some zeros; and where each starts and the last one ends."""
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    return b"".join([*values, bytes(_PADDING)]), starts_of(sizes)


def decode_columns(
    values: Sequence[bytes],
    leaves: Mapping[Any, Any],
    read: Callable[[Messages], Mapping[Any, Column]],
    spec: RecordSpec,
) -> Decoded:
    """`leaves` is a flat template, and `read` gives a column for each of its values."""
    raw, starts = joined(values)
    taken = np.diff(starts) <= limits.MESSAGE_BYTES
    while len(positions := np.flatnonzero(taken)):
        messages = Messages(raw, starts[positions], starts[positions + 1])
        found = read(messages)
        if not messages.doubtful.any():
            columns = {key: found[leaf] for key, leaf in leaves.items()}
            batch = UncheckedBatch.from_columns(columns, spec, positions)
            return [batch], np.flatnonzero(~taken).tolist()
        taken[positions] = ~messages.doubtful
    return [], range(len(values))
