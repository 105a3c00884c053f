"""Reads a text column's plain numbers in Arrow, which is far quicker than a cell at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_app.records.arrow import arrow_values, to_numpy
from stream_app.records.raw_table import Values
from stream_app.records.values import NUMBER

_SAMPLE = 2_000


def column_values(texts: pa.Array) -> Values:
    """Cells that plainly spell a number may become one. The others stay text."""
    if texts.null_count == len(texts):
        return arrow_values(texts)
    if (numbers := _only_numbers(texts)) is not None:
        return Values.from_numbers(numbers, lambda place: texts[place].as_py())
    if len(texts[:_SAMPLE].unique()) < _SAMPLE // 4:  # repeats are looked at only once
        return arrow_values(texts)
    return _numbers_among_text(texts)


def comma_values(texts: pa.Array) -> Values:
    """For a column that `has_decimal_commas`."""
    return _numbers_among_text(pc.replace_substring(texts, ",", "."))


def _numbers_among_text(texts: pa.Array) -> Values:
    texts = pc.ascii_trim_whitespace(texts)
    spelled = pc.match_substring_regex(texts, f"^{NUMBER}$")
    numeric = to_numpy(spelled.cast(pa.int8()), np.int8, 0).astype(bool)
    numbers = np.full(len(texts), np.nan)
    numbers[numeric] = to_numpy(texts.filter(spelled).cast(pa.float64()), np.float64, 0)
    if len(Values.from_numbers(numbers, int).at):  # long ids, which must stay exact
        return arrow_values(texts)
    others = arrow_values(texts.filter(pc.invert(spelled), null_selection_behavior="emit_null"))
    return others._replace(numbers=numbers, at=np.flatnonzero(~numeric)[others.at])


def has_decimal_commas(texts: pa.Array) -> bool:
    """Whether all its commas are decimal ones beyond doubt, and it has no points."""
    marked = _holding(texts, ",")
    return (
        _all_match(marked, r"(0|[1-9]\d*),\d+")
        and not _all_match(marked, r"[1-9]\d{0,2},\d{3}")
        and not len(_holding(texts, "."))
    )


def may_group_thousands(texts: pa.Array) -> bool:
    """Whether it has points, and each could stand between thousands."""
    return _all_match(_holding(texts, "."), r"[1-9]\d{0,2}(\.\d{3})+(,\d*)?")


def _holding(texts: pa.Array, mark: str) -> pa.Array:
    return texts.filter(pc.match_substring(texts, mark))


def _all_match(texts: pa.Array, digits: str) -> bool:
    """False for no texts. The first few settle most columns."""
    return all(
        pc.all(pc.match_substring_regex(some, rf"^\s*[+-]?{digits}\s*$")).as_py()
        for some in (texts[:20], texts)
    )


def _only_numbers(texts: pa.Array) -> NDArray[np.float64] | None:
    """The column's numbers if it holds nothing else. Arrow alone would take 007 and INF too."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    raw = data[: int(bounds[-1])].to_pybytes()
    if raw.translate(None, b"0123456789.+-eE"):
        return None
    characters = np.frombuffer(raw + b"\0\0\0", np.uint8)
    first = bounds[:-1] + (characters[bounds[:-1]] < ord("."))  # after any sign
    zeros = np.flatnonzero((characters[first] == ord("0")) & (first + 1 < bounds[1:]))
    if (characters[first[zeros] + 1] - np.uint8(ord("0")) <= 9).any():
        return None
    try:
        return to_numpy(texts.cast(pa.float64()), np.float64, np.nan)
    except pa.ArrowInvalid:
        return None
