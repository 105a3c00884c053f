"""What each format's parser yields."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.records.raw_table import RawTable
from stream_app.records.rows import Refusal

CHUNK_SIZE = 4 << 20
"""Characters parsed at a time."""


class Sheet(NamedTuple):
    """Consecutive rows of a file, as written."""

    raw: RawTable
    lines: NDArray[np.int64]
    elements: NDArray[np.int32]
    """Each row's place in its line's array of records, else 0."""
    refusals: list[Refusal]
    decimal_commas: Collection[str] = ()
    """The columns whose numbers were written with them."""

    @classmethod
    def of(cls, raw: RawTable, lines: NDArray[np.int64], refusals: list[Refusal]) -> "Sheet":
        return cls(raw, lines, np.zeros(len(lines), np.int32), refusals)
