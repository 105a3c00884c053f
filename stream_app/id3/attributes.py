"""Features as ID3 reads them: an attribute for each field, with a small code per row."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import Field, SparseTable

MISSING = 0
"""The code of a missing value. The others count from 1."""
MOST_CODES = 60_000
"""Codes fit in 16 bits."""
MOST_BINS = 4096
"""Numbers with more distinct values than this are cut only at this many quantiles."""
MOST_FIELDS = 5_000
RARE_SHARE = 0.01
MOST_RARE_FIELDS = 200
"""Each split on a field that few rows have parts only those from the rest, so it adds a level."""
FEW_ROWS = 100
"""In a table this small, a category of mostly distinct values is not taken for an id."""
NAMES_SHOWN = 10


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

    def cut_after(self, code: int) -> float:
        """A number with few digits, near the middle of the gap between this bin and the next."""
        below, above = float(self.highs[code - 1]), float(self.lows[code])
        middle, half_gap = below / 2 + above / 2, above / 2 - below / 2
        if half_gap > 0:
            middle = round(middle, -math.floor(math.log10(half_gap)))
        return middle if below <= middle < above else below


class Attribute(NamedTuple):
    field: Field
    codes: NDArray[np.unsignedinteger]
    size: int
    """Its highest code."""
    values: list[str] | Bins
    """The categories or the bins that its codes stand for, from code 1 on."""

    @property
    def ordered(self) -> bool:
        return isinstance(self.values, Bins)


class Encoder:
    """Gathers features, and codes them once all rows are known.

    Until then a category is held as a small number from 1 on, so that a large table fits.
    """

    def __init__(self) -> None:
        self._categories: dict[str, int] = {}
        self._pieces: dict[Field, list[tuple[slice | np.ndarray, np.ndarray]]] = {}

    def add(self, table: SparseTable, first: int, picks: np.ndarray | None = None) -> None:
        """Add rows from row `first` on: those of `table`, or those it `picks`, with -1 for none."""
        known = self._categories
        numbers = [known.setdefault(text, len(known) + 1) for text in table.categories]
        number_of = np.array(numbers, np.min_scalar_type(len(known)))
        for field in table.fields:
            self._pieces.setdefault(field, [])
        for field, rows, values in table.by_field():
            held = number_of.take(values.astype(np.intp)) if field.kind == "category" else values
            if picks is not None:
                held = _column([(rows, held)], len(table) + 1).take(picks)
            whole = picks is not None or len(rows) == len(table)
            self._pieces[field].append(
                (slice(first, first + len(held)) if whole else rows + first, held)
            )

    def finish(self, kept: NDArray[np.bool_]) -> tuple[list[Attribute], list[str]]:
        """The attributes of the `kept` rows in the order first seen, and warnings about others."""
        filled = {
            field: sum(len(values) for _, values in pieces)
            for field, pieces in self._pieces.items()
            if pieces
        }
        common = sum(count >= RARE_SHARE * len(kept) for count in filled.values())
        most = min(common + MOST_RARE_FIELDS, MOST_FIELDS)
        rarest = set(sorted(filled, key=lambda field: -filled[field])[most:])
        rows, texts = slice(None) if kept.all() else kept, ["", *self._categories]
        attributes, ids = [], []
        for field in (field for field in filled if field not in rarest):
            column = _column(self._pieces.pop(field), len(kept))[rows]
            if field.kind != "category":
                attributes += _binned(field, column)
            elif (coded := _coded(field, column, texts)) is None:
                ids.append(field)
            elif coded.size:
                attributes.append(coded)
        skipped = {
            "having too many different values, as ids do": ids,
            f"being rarer than {most:,} others": sorted(rarest),
        }
        return attributes, [_warning(why, fields) for why, fields in skipped.items() if fields]


def _column(pieces: list[tuple[slice | np.ndarray, np.ndarray]], size: int) -> np.ndarray:
    """A value for every row. The gaps are NaN among numbers, and MISSING among categories."""
    dtype = pieces[-1][1].dtype  # the widest, since categories only grow in number
    column = np.full(size, np.nan if dtype.kind == "f" else MISSING, dtype)
    for rows, values in pieces:
        column[rows] = values
    return column


def _coded(field: Field, numbers: np.ndarray, texts: list[str]) -> Attribute | None:
    """Categories coded in alphabetical order, or None if they look like ids."""
    counts = np.bincount(numbers)
    seen = sorted((np.flatnonzero(counts[1:]) + 1).tolist(), key=texts.__getitem__)
    if len(seen) > MOST_CODES or (
        len(numbers) > FEW_ROWS and 2 * len(seen) > max(counts[1:].sum(), FEW_ROWS)
    ):
        return None
    code_of = np.zeros(len(counts), np.min_scalar_type(len(seen)))
    code_of[seen] = np.arange(1, len(seen) + 1)
    return Attribute(field, code_of.take(numbers), len(seen), [texts[number] for number in seen])


def _binned(field: Field, numbers: NDArray[np.float64]) -> list[Attribute]:
    """One attribute, or none if every number is missing."""
    present = ~np.isnan(numbers)
    if not present.any():
        return []
    bins = Bins.of(numbers[present])
    codes = np.full(len(numbers), MISSING, np.min_scalar_type(len(bins.highs)))
    codes[present] = np.searchsorted(bins.highs, numbers[present]) + 1
    return [Attribute(field, codes, len(bins.highs), bins)]


def _warning(reason: str, fields: list[Field]) -> str:
    names = ", ".join(repr(field.name) for field in fields[:NAMES_SHOWN])
    more = f" and {len(fields) - NAMES_SHOWN:,} more" if len(fields) > NAMES_SHOWN else ""
    return f"Skipped for {reason}: {names}{more}."
