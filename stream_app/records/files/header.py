"""Where a delimited file's table starts, and what its columns are called."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any, NamedTuple

from stream_app.errors import InputError
from stream_app.records.files.layout import FileLayout, check_width
from stream_app.records.files.spellings import interpret, loosely, tidy
from stream_app.records.limits import shown

_DELIMITERS = ",;\t|\x01"
_SAMPLE_ROWS = 60
_UNNAMED = re.compile(r"column_\d+")


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    cells: list[str]
    """The header's row as written; empty if there is none."""
    needed: int
    """The fewest cells that a row may have: columns without names may be left off its end."""
    lines: int
    """Lines above the first row of data."""
    row_names: bool = False
    """Whether each row starts with a cell that the header leaves out, as R writes it."""


class _Row(NamedTuple):
    start: int
    stop: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_header(
    beginning: str, layout: FileLayout, expected: Collection[str], note: Callable[[str], None]
) -> Header:
    """`expected` are names that the caller looks for, which tell a header from a title."""
    lines = beginning.split("\n")
    skipped = layout.skip_lines or 0
    declared = re.fullmatch(r'"?sep=([,;\t|])"?\W*', lines[0])  # as spreadsheets write it
    skipped = max(skipped, bool(declared))
    lines = [f"{line}\n" for line in lines[skipped : skipped + 5 * _SAMPLE_ROWS]]
    for line in lines[:1]:  # before any work that grows with the width
        check_width(1 + max(map(line.count, layout.delimiter or _DELIMITERS)))
    delimiter = layout.delimiter or (declared[1] if declared else _delimiter(lines))
    rows = _sample(lines, layout.csv_options(delimiter))
    if not rows:
        raise InputError("it is empty.")
    has_no_header = layout.header is False or bool(layout.columns and not layout.header)
    if layout.skip_lines is not None:
        first = 0
    elif has_no_header:  # a row of data may be mostly gaps
        first = [len(row.cells) for row in rows].index(_usual_width(rows))
    else:
        first = _table_start(rows, expected)
    if first:
        note(f"The table starts on line {skipped + rows[first].start + 1}; --skip-lines sets that.")
    top, width = rows[first], len(rows[first].cells)
    check_width(width)
    below = rows[first + 1 :]
    row_names = not (has_no_header or layout.columns) and _has_row_names(top, below)
    if row_names:
        note("Each row has one cell more than the header, so its first was taken for its name.")
    headed = not has_no_header and (layout.header or row_names or _is_header(top, below, expected))
    if layout.columns and len(layout.columns) != width:
        raise InputError(f"it has {width} columns, but --columns names {len(layout.columns)}.")
    written = list(layout.columns) or (top.cells if headed else [""] * width)
    needed = max((n + 1 for n, name in enumerate(written) if name), default=width)
    return Header(
        delimiter,
        _names(written, expected),
        top.cells if headed else [],
        needed,
        skipped + (top.stop if headed else top.start),
        row_names,
    )


def _delimiter(lines: list[str]) -> str:
    sample = "".join(lines[:_SAMPLE_ROWS]).replace("\0", "")
    sample = sample[: sample.find("\n", max(20_000, 3 * len(lines[0]) if lines else 0)) + 1 or None]
    candidates = [mark for mark in _DELIMITERS if mark in sample]
    if '" "' in sample.partition("\n")[0]:  # as R's write.table parts its names
        candidates.append(" ")
    if len(candidates) < 2:
        return candidates[0] if candidates else ","
    import clevercsv  # slow to import, and most files leave it nothing to decide

    try:
        dialect = clevercsv.Detector().detect(sample[:100_000], delimiters=candidates)
    except clevercsv.Error:
        dialect = None
    if not dialect or not dialect.delimiter:
        raise InputError("its delimiter is not clear; give it with --delimiter.")
    return dialect.delimiter


def _has_row_names(top: _Row, below: list[_Row]) -> bool:
    """The rule of R's read.table. A delimiter at the end of each row is not such a cell."""
    return (
        all(len(row.cells) == len(top.cells) + 1 for row in below)
        and len({row.cells[0] for row in below}) == len(below)
        and any(row.cells[-1] for row in below)
    )


def _sample(lines: list[str], options: dict[str, Any]) -> list[_Row]:
    reader = csv.reader(lines, **options)
    rows, start = [], 0
    for cells in islice(reader, 5 * _SAMPLE_ROWS):
        rows.append(_Row(start, reader.line_num, [tidy(cell) for cell in cells]))
        start = reader.line_num
    return [row for row in rows if row.filled][:_SAMPLE_ROWS]


def _table_start(rows: list[_Row], expected: Collection[str]) -> int:
    """The first row as full as those of a table, or the first of them with an expected name."""
    usual = sorted(row.filled for row in rows)[len(rows) // 2]
    full = [n for n, row in enumerate(rows) if 2 * row.filled > usual]
    named = [n for n in full if _holds_any(rows[n], expected)]
    named = [n for n in named if n == full[0] or _looks_like_names(rows[n], rows[n + 1 :])]
    if named:
        return max(named, key=lambda n: (_holds_any(rows[n], expected), -n))
    return next((n for n in full if len(rows[n].cells) >= _usual_width(rows) - 1), 0)


def _usual_width(rows: list[_Row]) -> int:
    return statistics.mode(len(row.cells) for row in rows)


def _looks_like_names(row: _Row, below: list[_Row]) -> bool:
    """False for a row of data that happens to hold a name, such as y in a column of y and n."""
    cells = {(place, cell) for place, cell in enumerate(row.cells) if cell}
    recurs = any(cells & set(enumerate(other.cells)) for other in below)
    return not recurs and 2 * sum(interpret(cell).kind == "text" for _, cell in cells) > len(cells)


def _is_header(top: _Row, below: list[_Row], expected: Collection[str]) -> bool:
    if _holds_any(top, expected):
        return True
    if expected and all(_UNNAMED.fullmatch(name) for name in expected):
        return False
    # A header has text above a column of numbers or dates, and a row of data has not.
    measured = [
        interpret(cell).kind
        for place, cell in enumerate(top.cells)
        if any(interpret(c).kind in ("number", "date") for r in below for c in r.cells[place:][:1])
    ]
    if measured and "text" not in measured:
        raise InputError(
            "its first row looks like data, not a header. Name the columns with --columns, or "
            f"call them column_1 to column_{len(top.cells)} with --no-header, or insist with "
            "--header."
        )
    return True


def _holds_any(row: _Row, names: Collection[str]) -> int:
    return len(set(map(loosely, names)) & set(map(loosely, row.cells)))


def _names(written: list[str], expected: Collection[str]) -> list[str]:
    """A name that differs from an expected one only in case or spacing takes its spelling."""
    spelled = {loosely(name): name for name in expected if name not in written}
    names: dict[str, None] = {}
    seen = Counter[str]()
    for place, cell in enumerate(written, 1):
        name = cell if cell in expected else spelled.get(loosely(cell), cell) or f"column_{place}"
        seen[name] += 1
        if seen[name] > 1 and name in expected:
            raise InputError(f"it has more than one column called {shown(name)}.")
        while name in names:
            name = f"{name}_{place}"
        names[name] = None
    return list(names)
