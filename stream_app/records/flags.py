"""Flags: features with two values, which some write as booleans and others as 0 and 1."""

from collections.abc import Collection, Iterable, Mapping

from stream_app.records.batch import Field, SparseTable

Flag = tuple[float, float] | tuple[str, str]
"""False and true, as a model knows them."""
TRUTH: dict[float | str, int] = {0.0: 0, "0": 0, "false": 0, 1.0: 1, "1": 1, "true": 1}
"""By typed value. Only a categorical feature has the categories "0" and "1"."""

_CATEGORIES = (("false", "true"), ("0", "1"))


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


def respell(table: SparseTable, flags: Mapping[str, Flag]) -> SparseTable:
    """The rows with their flags as the model knows them: the same table, if they are already."""
    if not flags:
        return table
    texts = TRUTH.keys() & table.categories
    changes = [
        (place, given, flag[TRUTH[given]])
        for place, (name, kind) in enumerate(table.fields)
        if (flag := flags.get(name))
        for given in (texts if kind == "category" else (0.0, 1.0) if kind == "number" else ())
        if given not in flag
    ]
    if not changes:
        return table
    fields = {field: place for place, field in enumerate(table.fields)}
    codes = {text: code for code, text in enumerate(table.categories)}
    columns, values = table.columns.copy(), table.values.copy()
    for place, given, known in changes:
        value = codes[given] if isinstance(given, str) else given
        if (cells := (table.columns == place) & (table.values == value)).any():
            is_text = isinstance(known, str)
            field = Field(table.fields[place].name, "category" if is_text else "number")
            columns[cells] = fields.setdefault(field, len(fields))
            values[cells] = codes.setdefault(str(known), len(codes)) if is_text else known
    return SparseTable(tuple(fields), list(codes), table.starts, columns, values)
