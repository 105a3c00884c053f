"""The ways in which people and spreadsheets write one number or date."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

from stream_app.records.values import MISSING_MARKERS, type_value

CellKind = Literal["gap", "marker", "number", "date", "text", "padded"]
"""Padded is a target such as 05: a number among numbers, and otherwise a code."""

_LONGEST = 60
_AMOUNT = re.compile(r"([+-]?)[$€£¥]? ?([+-]?[\d.,' ]*\d(?:[eE][+-]?\d+)?) ?[%$€£]?", re.ASCII)
_IN_BRACKETS = re.compile(r"^([$€£¥]?) ?\((.*)\)$")
"""How accounts write a negative amount."""
_GROUPED = r"[+-]?(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:{0}\d{{3}})+|)(?:{1}\d+)?(?:[eE][+-]?\d+)?"
_NUMBERS = {
    "point": (re.compile(_GROUPED.format("[, ']", r"\.")), str.maketrans("", "", ", '")),
    "comma": (re.compile(_GROUPED.format("[. ']", ",")), str.maketrans(",", ".", ". '")),
}
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: month
    for month, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})([-/. ]) ?(\d{1,2}|[a-z]{3,9})(?:\2|[,.] )(\d{4}|\d{1,2})"
    r"(?:(?:,? +|t)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(?:([ap])m)?"
    r" ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)


class Cell(NamedTuple):
    kind: CellKind
    text: str
    meanings: dict[str, Any] | None = None
    """For a number or date in a local spelling, its value under each convention that fits it."""


def tidy(text: str) -> str:
    """Without padding, and with one spelling for each accent and space."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip("\ufeff")
    return text.strip().rstrip("\0")


def loosely(text: str) -> str:
    """Equal for texts that differ only in case, spacing or the width of their letters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def interpret(written: str) -> Cell:
    text = tidy(written)
    if text in MISSING_MARKERS:
        return Cell("marker", text)
    if len(text) > _LONGEST:
        return Cell("text", text)
    typed = type_value(text)
    if typed is None or isinstance(typed, datetime):
        return Cell("gap" if typed is None else "date", text)
    if text[0].isalpha() and text[:3].lower() not in _MONTHS:
        return Cell("text", text)
    narrow = text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")
    if meanings := _numbers(narrow):
        return Cell("number", text, meanings)
    if isinstance(typed, float):
        return Cell("number", text)
    meanings = _dates(narrow.lower())
    return Cell("date", text, meanings) if meanings else Cell("text", text)


def _numbers(text: str) -> dict[str, Any]:
    """As text in the standard spelling, since a float would spoil a long id."""
    amount = _AMOUNT.fullmatch(_IN_BRACKETS.sub(r"-\1\2", text))
    digits = amount[1] + amount[2] if amount else ""
    return {
        convention: digits.translate(standard)
        for convention, (pattern, standard) in _NUMBERS.items()
        if digits and pattern.fullmatch(digits)
    }


def _dates(text: str) -> dict[str, Any]:
    match = _DATE.fullmatch(text)
    if not match:
        return {}
    first, mark, second, third, hour, minute, seconds, half, zone = match.groups()
    named = first.isalpha() or second.isalpha()
    if first.isdigit() and len(first) == 4:
        orders = dict.fromkeys(("day-first", "month-first"), (first, second, third))
    elif named:
        order = (third, first, second) if first.isalpha() else (third, second, first)
        orders = dict.fromkeys(("day-first", "month-first"), order)
    elif len(third) == 4 or (mark == "/" and len(third) == 2):
        orders = {"day-first": (third, second, first), "month-first": (third, first, second)}
    else:
        return {}
    if mark == " " and not named:
        return {}
    hours = int(hour or 0) % 12 + 12 * (half == "p") if half else int(hour or 0)
    meanings, offset = {}, "Z" if zone and zone.isalpha() else zone or ""
    for convention, (year, month, day) in orders.items():
        with suppress(ValueError):
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
            parts = century + int(year), _MONTHS.get(month) or int(month), int(day)
            moment = datetime(*parts, hours, int(minute or 0), int(seconds or 0))
            meanings[convention] = (moment if hour else moment.date()).isoformat() + offset
    return meanings
