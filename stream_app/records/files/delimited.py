"""The rows of CSV and its kin. Arrow parses them; `csv` first repairs an irregular chunk."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.arrow import arrow_values
from stream_app.records.files.header import Header
from stream_app.records.files.layout import FileLayout
from stream_app.records.files.numbers import (
    column_values,
    comma_values,
    has_decimal_commas,
    may_group_thousands,
)
from stream_app.records.files.quoting import RowReader
from stream_app.records.files.spellings import tidy
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable
from stream_app.records.rows import Refusal

_LONGEST_BLANK = 64 << 20
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


class DelimitedParser:
    def __init__(
        self, header: Header, layout: FileLayout, wanted: Collection[str], verbatim: Collection[str]
    ) -> None:
        """`verbatim` columns stay text."""
        self.header, self.verbatim = header, verbatim
        self.wanted = [name for name in header.names if name in wanted] or header.names[:1]
        self.rows = RowReader(layout, header.delimiter)
        self.points_group = {
            name
            for name in self.wanted
            if (layout.decimal or layout.conventions.get(name)) == "comma"
            or (not layout.decimal and header.delimiter != ",")
        }
        """The columns in which 1.234 may be over a thousand."""

    def chunks(self, text: TextIO) -> Iterator[Parsed]:
        line = self.header.lines
        for _ in range(line):
            text.readline(limits.MESSAGE_BYTES)
        # Each column of a chunk has a fixed cost, so a wide table's chunks are larger.
        ahead, size = "", limits.FILE_CHUNK * min(len(self.wanted) // 250 + 1, 4)
        while chunk := ahead + _read_lines(text, size):
            # Empty rows count only where data follows them, so they wait for the next chunk.
            end = self._end_of_data(chunk)
            ahead = _read_lines(text, 1)
            following = io.StringIO(ahead and chunk[end:] + ahead)
            parsed, taken = self._parse(chunk[:end], line, chain(following, text), last=not ahead)
            yield parsed
            line, ahead = line + taken, following.read()

    def _end_of_data(self, chunk: str) -> int:
        if len(self.header.names) == 1 or len(chunk) > _LONGEST_BLANK:
            return len(chunk)  # in a single column, "" is how a gap is written
        end = len(chunk.rstrip(f' \t\n"\x1a{self.header.delimiter}'))
        return end and chunk.find("\n", end) + 1

    def _parse(
        self, chunk: str, line: int, following: Iterator[str], last: bool
    ) -> tuple[Parsed, int]:
        """The rows, and the lines read: more than the chunk has, if it ends inside a quote."""
        count = chunk.count("\n")
        refusals: list[Refusal] = []
        if last and self._ends_in_total(chunk):
            chunk, count = chunk[: -len(_last_line(chunk))], count - 1
            refusals.append(Refusal(line + count + 1, "total", "The row looks like a total."))
        lines = np.arange(line + 1, line + count + 1)
        table = self._regular(chunk, count)
        if table is None:
            repaired, lines, count = self._repair(chunk, line, following, refusals)
            table = self._table(repaired)
        columns, decimal_commas = {}, set()
        for name in self.wanted:
            texts = table[name].combine_chunks()
            if name in self.verbatim:
                columns[name] = arrow_values(texts)
            elif name in self.points_group and has_decimal_commas(texts):
                columns[name] = comma_values(texts)
                decimal_commas.add(name)
            elif name in self.points_group and may_group_thousands(texts):
                columns[name] = arrow_values(texts)
            else:
                columns[name] = column_values(texts)
        raw = RawTable.from_columns(columns, len(lines))
        return Parsed(raw, lines, refusals, decimal_commas=decimal_commas), count

    def _ends_in_total(self, chunk: str) -> bool:
        final = _last_line(chunk)
        word = final.partition(self.header.delimiter)[0]
        return bool(_TOTAL.fullmatch(word.strip('" '))) and chunk.count(word) == 1

    def _regular(self, chunk: str, count: int) -> pa.Table | None:
        """The chunk's table, if each of its lines is plainly one row of data."""
        if not self.rows.is_plain(chunk):
            return None
        for name in self.header.cells[:1]:
            start = rf'\ufeff?"?{re.escape(name)}'
            if name and name in chunk and re.search(f"^{start}", chunk, re.MULTILINE):
                return None
        try:
            table = self._table(chunk)
        except pa.ArrowInvalid:
            return None
        return table if len(table) == count else None

    def _table(self, text: str) -> pa.Table:
        data = (text or "\n").encode()
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=[""] * self.header.row_names + self.header.names,
                use_threads=False,
                block_size=len(data) + 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.header.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(self.wanted, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                include_columns=self.wanted,
            ),
        )

    def _repair(
        self, chunk: str, line: int, following: Iterator[str], refusals: list[Refusal]
    ) -> tuple[str, NDArray[np.int64], int]:
        """The chunk's usable rows written regularly, the line of each, and the lines read."""
        delimiter, names, titles, needed, _, row_names = self.header
        repaired, lines, taken = io.StringIO(), [], 0
        writer = csv.writer(repaired, delimiter=delimiter, lineterminator="\n")
        for start, taken, cells in self.rows.read(chunk, line, following):  # noqa: B007
            if not cells:
                continue
            name, cells = cells[:row_names], cells[row_names:]
            if len(cells) < needed or "".join(cells[len(names) :]).strip():
                message = f"The row has {len(cells)} cells, but the table has {needed} columns."
                refusals.append(Refusal(start, "wrong_width", message))
            elif titles and tidy(cells[0]) == titles[0] and list(map(tidy, cells)) == titles:
                refusals.append(Refusal(start, "header", "The row repeats the header."))
            else:
                writer.writerow(name + (cells + [""] * (len(names) - len(cells)))[: len(names)])
                lines.append(start)
        return repaired.getvalue(), np.array(lines, np.int64), max(taken, chunk.count("\n"))


def _read_lines(text: TextIO, size: int) -> str:
    """About this many characters, in whole lines."""
    chunk = text.read(size)
    rest = text.readline(limits.MESSAGE_BYTES)
    if len(rest) == limits.MESSAGE_BYTES:
        raise InputError(f"it has a line of over {limits.MESSAGE_BYTES:,} characters.")
    chunk += rest
    return chunk if not chunk or chunk.endswith("\n") else f"{chunk}\n"


def _last_line(chunk: str) -> str:
    return chunk[chunk.rfind("\n", 0, -1) + 1 :]
