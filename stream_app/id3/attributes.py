"""Attributes as ID3 reads them: a small code per row."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = 0
"""The code of a missing value. The others count from 1."""
MOST_CODES = 60_000
"""Codes fit in 16 bits."""
MOST_BINS = 4096
"""Numbers with more distinct values than this are cut only at this many quantiles."""


class Attribute(NamedTuple):
    codes: NDArray[np.unsignedinteger]
    size: int
    """Its highest code."""
    ordered: bool
    """Whether its codes are bins of rising numbers, to be cut into intervals."""


class Bins(NamedTuple):
    """The least and greatest number that each code stands for, from code 1 on."""

    lows: NDArray[np.float64]
    highs: NDArray[np.float64]

    @classmethod
    def of(cls, numbers: NDArray[np.float64]) -> "Bins":
        rising = np.sort(numbers)
        highs = np.unique(rising)
        if len(highs) > MOST_BINS:
            ends = np.arange(1, MOST_BINS + 1) * len(rising) // MOST_BINS
            highs = np.unique(rising[ends - 1])
        lows = rising[np.append(0, np.searchsorted(rising, highs[:-1], side="right"))]
        return cls(lows, highs)

    def codes(self, numbers: NDArray[np.float64]) -> NDArray[np.intp]:
        return np.searchsorted(self.highs, numbers) + 1

    def cut_after(self, code: int) -> float:
        """A number with few digits, near the middle of the gap between this bin and the next."""
        below, above = float(self.highs[code - 1]), float(self.lows[code])
        middle, half_gap = below / 2 + above / 2, above / 2 - below / 2
        if half_gap > 0:
            middle = round(middle, -math.floor(math.log10(half_gap)))
        return middle if below <= middle < above else below
