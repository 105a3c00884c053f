"""Gaps, numbers and dates as the file that a model learned from wrote them.

The file reader knows more spellings. These are the ones that every reader of a snapshot knows.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from stream_app.records.limits import RecordError
from stream_app.records.spec import Convention
from stream_app.records.times import parse_timestamp
from stream_app.records.values import NUMBER, type_target

SYMBOLS = "$€£¥% '"
"""Left out of a number."""
GROUP_MARKS = {"point": ",", "comma": "."}

_NUMBER = re.compile(NUMBER)
_MISPLACED = {
    name: re.compile(rf"[{mark}](?![0-9]{{3}}(?![0-9]))") for name, mark in GROUP_MARKS.items()
}
_STANDARD = {name: str.maketrans(",", ".", SYMBOLS + mark) for name, mark in GROUP_MARKS.items()}
_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?: (\d\d?)(:.*))?", re.ASCII | re.DOTALL)


def in_standard_spelling(text: str, convention: Convention) -> str:
    """Text that does not fit the convention stays as it is."""
    if convention in GROUP_MARKS:
        number = text.translate(_STANDARD[convention])
        fits = _NUMBER.fullmatch(number) and not _MISPLACED[convention].search(text)
        return number if fits else text
    if not (match := _DATE.fullmatch(text)):
        return text
    first, second, year, hour, rest = match.groups()
    day, month = (first, second) if convention == "day-first" else (second, first)
    timestamp = f"{year}-{month:0>2}-{day:0>2}" + (f" {hour:0>2}{rest}" if hour else "")
    return timestamp if parse_timestamp(timestamp) else text


def sentinels(missing: Collection[str]) -> list[float]:
    """The numbers among the markers of a gap. They match however they are spelled."""
    return [float(marker) for marker in missing if _NUMBER.fullmatch(marker)]


def standardize(value: Any, missing: Collection[str], convention: Convention | None) -> Any:
    """None for a gap, and a number or date in the standard spelling."""
    if isinstance(value, str):
        if value in missing:
            return None
        value = in_standard_spelling(value, convention) if convention else value
    with suppress(RecordError):  # typing will refuse it
        if missing and type(number := type_target(value)) is float and number in sentinels(missing):
            return None
    return value
