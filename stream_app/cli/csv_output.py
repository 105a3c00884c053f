"""Predictions as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, BinaryIO

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""All but tab and newline."""
_FORMULA = re.compile(r"\s*[=+@-].|\t.", re.DOTALL)


def write_csv(file: BinaryIO, columns: Sequence[Iterable[Any]]) -> None:
    """In UTF-8 whatever the locale, with None as an empty cell."""
    text = io.StringIO()
    rows = zip(*(map(_cell, column) for column in columns), strict=True)
    csv.writer(text, lineterminator="\n").writerows(rows)
    file.write(text.getvalue().encode())


def write_header(file: BinaryIO, names: Iterable[str]) -> None:
    write_csv(file, [[name] for name in names])


def _cell(value: Any) -> Any:
    if type(value) is str:
        return _as_text(value)
    return str(value).lower() if type(value) is bool else value


@lru_cache(maxsize=1024)
def _as_text(text: str) -> str:
    """Such that no spreadsheet runs it, and no terminal obeys it."""
    text = _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)
    return f"'{text}" if _FORMULA.match(text) else text
