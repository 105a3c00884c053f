"""Predictions as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(file: BinaryIO, columns: Sequence[Iterable[Any]]) -> None:
    """In UTF-8 whatever the locale, with None as an empty cell."""
    text = io.StringIO()
    rows = zip(*(map(_cell, column) for column in columns), strict=True)
    csv.writer(text, lineterminator="\n").writerows(rows)
    file.write(text.getvalue().encode())


def write_header(file: BinaryIO, names: Iterable[str]) -> None:
    write_csv(file, [[name] for name in names])


def _cell(value: Any) -> Any:
    if type(value) is str and len(value) > 1 and value.startswith(_FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it
    return str(value).lower() if type(value) is bool else value
