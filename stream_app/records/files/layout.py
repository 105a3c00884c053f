"""What a user can say about a file where the reader cannot tell."""

from dataclasses import dataclass
from typing import Literal

from stream_app.errors import InputError


@dataclass(frozen=True)
class FileLayout:
    """None means that the reader infers it."""

    format: Literal["csv", "jsonl", "parquet"] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    skip_lines: int | None = None
    header: bool | None = None
    columns: tuple[str, ...] = ()
    """Names for the columns of a file that has no header."""
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"The delimiter must be one ASCII character or `tab`, not {mark!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no text encoding called {self.encoding!r}.") from None
