"""Batches of rows in, one compact attribute per field out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.id3.attributes import MISSING, MOST_CODES, Attribute, Bins
from stream_app.records.batch import Field, SparseTable, are_dense

FEW_ROWS = 100
"""In a table of no more rows than this, any category may well be seen only once."""
MOST_FIELDS = 5_000
NAMES_SHOWN = 10

Rows = slice | NDArray[np.integer]


class Column(NamedTuple):
    field: Field
    attribute: Attribute
    meanings: list[str] | Bins
    """The categories or the bins that its codes stand for, from code 1 on."""


def by_field(
    cells: SparseTable, first: int = 0
) -> Iterator[tuple[Field, Rows, NDArray[np.float64]]]:
    """Each field that has values, with those values and their rows, counted from `first`."""
    count, width = len(cells), len(cells.fields)
    used = slice(cells.starts[0], cells.starts[-1])
    columns, values = cells.columns[used], cells.values[used]
    rows = np.arange(first, first + count, dtype=np.uint32)
    if are_dense(columns, count, width):
        for field, column in zip(cells.fields, values.reshape(count, width).T, strict=True):
            column = np.ascontiguousarray(column)
            present = ~np.isnan(column)
            if present.all():
                yield field, slice(first, first + count), column
            elif present.any():
                yield field, rows[present], column[present]
        return
    places = np.flatnonzero(~np.isnan(values))
    places = places[np.argsort(columns[places], kind="stable")]
    rows = np.repeat(rows, np.diff(cells.starts))
    for part in np.split(places, np.flatnonzero(np.diff(columns[places])) + 1):
        if len(part):
            yield cells.fields[columns[part[0]]], rows[part], values[part]


class Columns:
    """Gathers features, holding a category in as few bytes as will tell them all apart."""

    def __init__(self) -> None:
        self._labels: dict[str, int] = {}
        self._pieces: dict[Field, list[tuple[Rows, np.ndarray]]] = {}

    def add(self, cells: SparseTable, first: int) -> None:
        """Add rows, the first of which is row `first` of the table."""
        for field, rows, values in self._held(cells, first):
            self._pieces[field].append((rows, values))

    def add_picked(self, distinct: SparseTable, picks: NDArray[np.integer]) -> None:
        """Add to every row of the table the row of `distinct` that it picks; -1 picks none."""
        for field, rows, values in self._held(distinct, 0):
            if len(values) == len(distinct) and picks.min(initial=0) >= 0:
                self._pieces[field].append((slice(None), values.take(picks)))
                continue
            place_of = np.full(len(distinct) + 1, -1, np.int32)
            place_of[rows] = np.arange(len(values))
            places = place_of.take(picks)
            filled = np.flatnonzero(places >= 0).astype(np.uint32)
            self._pieces[field].append((filled, values[places[filled]]))

    def _held(self, cells: SparseTable, first: int) -> Iterator[tuple[Field, Rows, np.ndarray]]:
        labels = self._labels
        numbers = [labels.setdefault(label, len(labels)) for label in cells.categories]
        renumbered = np.array(numbers, np.min_scalar_type(len(labels)))
        for field in cells.fields:
            self._pieces.setdefault(field, [])
        for field, rows, values in by_field(cells, first):
            is_label = field.kind == "category"
            yield field, rows, renumbered.take(values.astype(np.intp)) if is_label else values

    def finish(self, count: int) -> tuple[list[Column], list[str]]:
        """The columns that ID3 can use, in the order first seen, and warnings about the others."""
        filled = {
            field: sum(len(values) for _, values in pieces)
            for field, pieces in self._pieces.items()
        }
        rarest = set(sorted(filled, key=lambda field: -filled[field])[MOST_FIELDS:])
        labels = list(self._labels)
        columns, unique = [], []
        for field in filled:
            if field in rarest or not filled[field]:
                continue
            column = (
                self._categories(field, count, labels)
                if field.kind == "category"
                else self._bins(field, count)
            )
            if column is None:
                unique.append(field)
            else:
                columns.append(column)
        skipped = {
            "having too many different values, as ids do": unique,
            f"being rarer than {MOST_FIELDS:,} others": sorted(rarest),
        }
        return columns, [_warning(reason, fields) for reason, fields in skipped.items() if fields]

    def _categories(self, field: Field, count: int, labels: list[str]) -> Column | None:
        pieces = self._pieces.pop(field)
        numbers = np.concatenate([values for _, values in pieces])
        seen = np.bincount(numbers) > 0
        size = np.count_nonzero(seen)
        if size > MOST_CODES or (count > FEW_ROWS and 2 * size > max(len(numbers), FEW_ROWS)):
            return None
        alphabetical = sorted(np.flatnonzero(seen).tolist(), key=labels.__getitem__)
        code_of = np.zeros(len(seen), np.min_scalar_type(size))
        code_of[alphabetical] = np.arange(1, size + 1)
        codes = np.full(count, MISSING, code_of.dtype)
        for rows, values in pieces:
            codes[rows] = code_of.take(values)
        categories = [labels[number] for number in alphabetical]
        return Column(field, Attribute(codes, int(size), ordered=False), categories)

    def _bins(self, field: Field, count: int) -> Column:
        pieces = self._pieces.pop(field)
        bins = Bins.of(np.concatenate([values for _, values in pieces]))
        codes = np.full(count, MISSING, np.min_scalar_type(len(bins.highs)))
        for rows, values in pieces:
            codes[rows] = bins.codes(values)
        return Column(field, Attribute(codes, len(bins.highs), ordered=True), bins)


def _warning(reason: str, fields: list[Field]) -> str:
    names = ", ".join(repr(field.name) for field in fields[:NAMES_SHOWN])
    more = f" and {len(fields) - NAMES_SHOWN:,} more" if len(fields) > NAMES_SHOWN else ""
    return f"Skipped for {reason}: {names}{more}."
