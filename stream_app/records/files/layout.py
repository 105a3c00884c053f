"""What a user can say about a file where the reader cannot tell."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from stream_app.errors import InputError

MOST_COLUMNS = 20_000


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns.")


@dataclass(frozen=True)
class FileLayout:
    """None means that the reader infers it."""

    format: Literal["csv", "jsonl", "parquet"] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    """Empty if cells are never quoted."""
    escape: str | None = None
    skip_lines: int | None = None
    header: bool | None = None
    columns: tuple[str, ...] = ()
    """Names for the columns of a file that has no header."""
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    missing: tuple[str, ...] = ()
    conventions: Mapping[str, str] = field(default_factory=dict)
    """How a model's training data wrote each column, for cells that the column leaves open."""
    text_columns: frozenset[str] = frozenset()
    """Those that held text in that data, where a marker such as NA was a category."""

    def __post_init__(self) -> None:
        quote = '"' if self.quote is None else self.quote
        marks = {"delimiter": self.delimiter, "quote": quote or None, "escape": self.escape}
        for what, mark in marks.items():
            if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in "\r\n\0"):
                raise InputError(f"The {what} must be one ASCII character, not {mark!r}.")
            if mark and list(marks.values()).count(mark) > 1:
                raise InputError(f"The delimiter, quote and escape cannot share {mark!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no text encoding called {self.encoding!r}.") from None

    def csv_options(self, delimiter: str) -> dict[str, Any]:
        """The dialect for Python's `csv`. Unless options say otherwise, it is RFC 4180's."""
        return {
            "delimiter": delimiter,
            "quotechar": '"' if self.quote is None else self.quote or None,
            "quoting": csv.QUOTE_NONE if self.quote == "" else csv.QUOTE_MINIMAL,
            "escapechar": self.escape,
            "skipinitialspace": True,
        }
