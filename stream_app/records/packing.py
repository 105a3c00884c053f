"""A sparse table as bytes, and back again with every index checked."""

from typing import Any

import msgspec
import numpy as np

from stream_app.errors import InputError
from stream_app.records.batch import Field, Kind, SparseTable, starts_of
from stream_app.records.limits import LARGEST_NUMBER

_RANGES: dict[Kind, tuple[float, float]] = {
    "number": (-LARGEST_NUMBER, LARGEST_NUMBER),
    "boolean": (0, 1),
    "hour": (0, 24),
    "weekday": (0, 6),
    "day": (1, 31),
    "month": (1, 12),
    "date": (-719_162, 2_932_896),  # the years 1 to 9999
}


class PackedTable(msgspec.Struct):
    names: list[str]
    kinds: list[list[Kind]]
    """Of each name. The fields are all of these pairs, in order."""
    categories: list[str] = msgspec.field(name="labels")
    counts: bytes
    """Values in each row, as uint16."""
    columns: bytes
    """As the smallest unsigned type that holds the number of fields."""
    values: bytes


def pack_table(table: SparseTable) -> PackedTable:
    """The table must be compact, which keeps a row within what uint16 counts."""
    places: dict[str, list[int]] = {}
    for place, field in enumerate(table.fields):
        places.setdefault(field.name, []).append(place)
    order = [place for group in places.values() for place in group]
    renumbered = np.argsort(order).astype(_column_type(len(order)))
    return PackedTable(
        list(places),
        [[table.fields[place].kind for place in group] for group in places.values()],
        table.categories,
        np.diff(table.starts).astype("<u2").tobytes(),
        renumbered[table.columns].tobytes(),
        table.values.astype("<f8", copy=False).tobytes(),
    )


def unpack_table(packed: PackedTable, rows: int, *, targets: bool) -> SparseTable:
    require(len(packed.names) == len(packed.kinds), "a name has no kind")
    named = zip(packed.names, packed.kinds, strict=True)
    fields = tuple(Field(name, kind) for name, kinds in named for kind in kinds)
    require(len(set(fields)) == len(fields), "a field is named twice")
    require(len(set(packed.categories)) == len(packed.categories), "a category is given twice")
    kinds = {field.kind for field in fields}
    allowed = kinds <= {"number", "category", "boolean"} if targets else "boolean" not in kinds
    require(allowed, "a field is of the wrong kind")
    starts = starts_of(unpack(packed.counts, "<u2", rows))
    columns = unpack(packed.columns, _column_type(len(fields)), starts[-1])
    require(not len(columns) or int(columns.max()) < len(fields), "a value has no field")
    values = unpack(packed.values, "<f8", starts[-1])
    table = SparseTable(fields, packed.categories, starts, columns.astype(np.int32), values)
    require(_in_range(table, kinds), "a value is out of range")
    require(_once_each(table), "a row holds a field twice")
    return table


def unpack(raw: bytes, dtype: Any, length: int) -> Any:
    """A copy, since numba compiles again for an array that is read-only."""
    require(len(raw) == length * np.dtype(dtype).itemsize, "a column has the wrong length")
    return np.frombuffer(raw, dtype).astype(np.dtype(dtype).newbyteorder("="))


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def _column_type(fields: int) -> np.dtype:
    return np.min_scalar_type(fields).newbyteorder("<")


def _in_range(table: SparseTable, kinds: set[Kind]) -> bool:
    if not (np.abs(table.values) <= LARGEST_NUMBER).all():
        return False
    if kinds <= {"number"}:
        return True
    ranges = _RANGES | {"category": (0, len(table.categories) - 1)}
    low, high = np.array([ranges[field.kind] for field in table.fields]).T
    whole = np.array([field.kind not in ("number", "hour") for field in table.fields])
    at = np.flatnonzero((high < LARGEST_NUMBER)[table.columns])
    values, columns = table.values[at], table.columns[at]
    inside = (values >= low[columns]) & (values <= high[columns])
    return bool((inside & ((values == np.floor(values)) | ~whole[columns])).all())


def _once_each(table: SparseTable) -> bool:
    rising = np.ones(len(table.columns) + 1, bool)
    rising[1:-1] = table.columns[1:] > table.columns[:-1]
    rising[table.starts] = True
    if rising.all():
        return True
    rows = np.repeat(np.arange(len(table)), np.diff(table.starts))
    return bool(np.diff(np.sort(rows * len(table.fields) + table.columns)).all())
