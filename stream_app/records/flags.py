"""Flags: features with two values, which some write as booleans and others as 0 and 1."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from stream_app.records.batch import Field, SparseTable

Flag = tuple[float | str, float | str]
"""False and true, as a model knows them."""
TRUTH: dict[float | str, int] = {0.0: 0, "0": 0, "false": 0, 1.0: 1, "1": 1, "true": 1}
"""By typed value. Only a categorical feature has the categories "0" and "1"."""

_CATEGORIES = (("false", "true"), ("0", "1"))

_Spellings = dict[str, list[tuple[int, float, float | str]]]
"""By feature, each way in which a table may hold true or false: its column, value and meaning."""
# Many models read their own rows of one table.
_tables: WeakKeyDictionary[SparseTable, _Spellings] = WeakKeyDictionary()


def find_flags(
    inputs: Iterable[tuple[Field, float | None, float | None]],
    categories: Mapping[str, Collection[str]],
) -> dict[str, Flag]:
    """From each input with its least and greatest value, and the known categories by feature."""
    flags: dict[str, Flag | None] = {}
    for (name, kind), low, high in inputs:
        is_only_input, flags[name] = name not in flags, None
        if is_only_input and kind == "number" and (low or 0) >= 0 and (high or 0) <= 1:
            flags[name] = 0.0, 1.0
        elif is_only_input and kind == "category" and (known := categories.get(name)):
            flags[name] = next((x for x in _CATEGORIES if all(c in x for c in known)), None)
    return {name: flag for name, flag in flags.items() if flag}


def respell(
    table: SparseTable, flags: Mapping[str, Flag], start: int = 0, stop: int | None = None
) -> SparseTable:
    """With the flags of these rows as the model knows them. The same table if they are already."""
    if not flags:
        return table
    changes = []
    span = slice(table.starts[start], table.starts[len(table) if stop is None else stop])
    spellings = _spellings(table)
    for name in sorted(flags.keys() & spellings.keys()):
        for column, value, given in spellings[name]:
            if given not in flags[name]:
                is_it = (table.columns[span] == column) & (table.values[span] == value)
                if is_it.any():
                    cells = np.flatnonzero(is_it) + span.start
                    changes.append((cells, name, flags[name][TRUTH[given]]))
    if not changes:
        return table
    fields = {field: column for column, field in enumerate(table.fields)}
    codes = {text: code for code, text in enumerate(table.categories)}
    columns, values = table.columns.copy(), table.values.copy()
    for cells, name, known in changes:
        field = Field(name, "category" if isinstance(known, str) else "number")
        columns[cells] = fields.setdefault(field, len(fields))
        values[cells] = codes.setdefault(known, len(codes)) if isinstance(known, str) else known
    return SparseTable(tuple(fields), list(codes), table.starts, columns, values)


def _spellings(table: SparseTable) -> _Spellings:
    if (found := _tables.get(table)) is None:
        texts = [(code, text) for code, text in enumerate(table.categories) if text in TRUTH]
        by_kind: dict[str, list[Any]] = {"category": texts, "number": [(0.0, 0.0), (1.0, 1.0)]}
        found = _tables[table] = {}
        for column, (name, kind) in enumerate(table.fields):
            own = [(column, value, meaning) for value, meaning in by_kind.get(kind, ())]
            found.setdefault(name, []).extend(own)
    return found
