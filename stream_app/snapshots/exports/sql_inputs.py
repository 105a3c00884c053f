"""The rules of `records.values` in SQL, so that a column may have any type."""

from collections.abc import Collection

from stream_app.errors import InputError
from stream_app.records.limits import LARGEST_NUMBER
from stream_app.records.values import NOT_FINITE, TIME_KINDS
from stream_app.snapshots.exports.dialects import Dialect
from stream_app.snapshots.format import Document

Step = dict[str, str]
"""Expressions by the name of their column."""


def typing_steps(
    document: Document, used: list[int], categorical: Collection[str], sql: Dialect
) -> dict[str, Step]:
    """From the table `source` to a column `x<n>` for each input used, NULL where it is missing."""
    categories = document.categories()
    names = list(dict.fromkeys(document.inputs[index].name for index in used))
    if sql.ignores_case:
        _refuse_twins(names)
    places = {name: place for place, name in enumerate(names)}
    fields: Step = {}
    inputs: Step = {}
    for index in used:
        name, kind = document.inputs[index].name, document.inputs[index].kind
        field, column = f"f{places[name]}", f"source.{sql.name(name)}"
        text = f"CAST({column} AS TEXT)"
        if kind in TIME_KINDS:
            fields[f"{field}_time"] = _timestamp(text, sql)
            inputs[f"x{index}"] = _calendar_part(f"{field}_time", kind, sql)
        elif kind == "number":
            fields[f"{field}_number"] = sql.to_number(column, text)
            inputs[f"x{index}"] = _if_usable(f"{field}_number", f"{field}_number", sql)
        else:
            is_flag = bool(categories[name]) and categories[name] <= {"true", "false"}
            fields[f"{field}_text"] = sql.flag_to_text(column) if is_flag else text
            if name in categorical:
                fields[f"{field}_number"] = sql.to_number(column, text)
            inputs[f"x{index}"] = _category(field, name in categorical, sql)
    return {"fields": fields, "inputs": inputs}


def _refuse_twins(names: list[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (twin := seen.setdefault(name.encode().lower(), name)) != name:
            raise InputError(f"This database cannot tell the features {twin!r} and {name!r} apart.")


def _if_usable(number: str, result: str, sql: Dialect) -> str:
    return f"CASE WHEN ABS({number}) <= {sql.number(LARGEST_NUMBER)} THEN {result} END"


def _category(field: str, is_forced: bool, sql: Dialect) -> str:
    text, number = f"{field}_text", f"{field}_number"
    gaps = ", ".join(sql.text(gap) for gap in ["", *sorted(NOT_FINITE)])
    if is_forced:
        category = (
            f"CASE WHEN ABS({number}) < 9e18 THEN CASE WHEN {number} = CAST({number} AS BIGINT) "
            f"THEN CAST(CAST({number} AS BIGINT) AS TEXT) ELSE CAST({number} AS TEXT) END "
            f"ELSE {text} END"
        )
        others = f"WHEN {sql.is_number(text)} THEN {_if_usable(number, category, sql)}"
    else:
        others = f"WHEN {sql.is_number(text)} OR {sql.is_timestamp(text)} THEN NULL"
    return (
        f"CASE WHEN {text} IN ({gaps}) THEN NULL {others} "
        f"WHEN LOWER({text}) IN ('true', 'false') THEN LOWER({text}) ELSE {text} END"
    )


def _timestamp(text: str, sql: Dialect) -> str:
    """Its date and clock as written, filled out to the seconds."""
    has_clock = f"SUBSTR({text}, 11, 1) IN ('T', ' ') AND SUBSTR({text}, 14, 1) = ':'"
    return (
        f"CASE WHEN {sql.is_timestamp(text)} THEN CASE "
        f"WHEN NOT ({has_clock}) THEN SUBSTR({text}, 1, 10) || 'T00:00:00' "
        f"WHEN SUBSTR({text}, 17, 1) = ':' THEN SUBSTR({text}, 1, 19) "
        f"ELSE SUBSTR({text}, 1, 16) || ':00' END END"
    )


def _calendar_part(timestamp: str, kind: str, sql: Dialect) -> str:
    def digits(start: int) -> str:
        return f"CAST(SUBSTR({timestamp}, {start}, 2) AS {sql.real})"

    days = sql.days_since_1970(f"SUBSTR({timestamp}, 1, 10)")
    return {
        "hour": f"{digits(12)} + {digits(15)} / 60 + {digits(18)} / 3600",
        "weekday": f"CAST(({days} % 7 + 10) % 7 AS {sql.real})",
        "day": digits(9),
        "month": digits(6),
        "date": f"CAST({days} AS {sql.real})",
    }[kind]
