"""Columns that hold objects, such as Parquet's maps or a pandas column of dicts."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_app.records.raw_table import Values


def holds_objects(column: Values) -> bool:
    if {dict, list}.isdisjoint(map(type, column.others)):
        return False
    return any(type(value) is dict or _is_pairs(value) for value in column.others)


def nested_records(columns: Mapping[str, Values]) -> Iterator[dict[str, Any]]:
    """The rows as dicts, to be flattened as any record is, since each may have other keys."""
    listed = [
        map(_as_object, column.tolist()) if holds_objects(column) else column.tolist()
        for column in columns.values()
    ]
    return (dict(zip(columns, row, strict=True)) for row in zip(*listed, strict=True))


def _is_pairs(value: Any) -> bool:
    """Whether it is a map as pandas reads one from Parquet."""
    is_list = type(value) is list and bool(value)
    return is_list and all(type(item) is tuple and len(item) == 2 for item in value)


def _as_object(value: Any) -> Any:
    if value is None or (type(value) is list and not value):
        return {}
    return {key: _inner(each) for key, each in value} if _is_pairs(value) else value


def _inner(value: Any) -> Any:
    return _as_object(value) if _is_pairs(value) else value
