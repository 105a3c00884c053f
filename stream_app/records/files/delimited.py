"""The rows of CSV and its kin. Arrow parses them; `csv` first mends an irregular stretch."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.arrow import arrow_values, to_numpy
from stream_app.records.files import sheet
from stream_app.records.files.header import Header
from stream_app.records.files.sheet import Sheet
from stream_app.records.files.spellings import tidy
from stream_app.records.grid import Grid, Values
from stream_app.records.rows import Refusal
from stream_app.records.values import NUMBER

_LONGEST_BLANK = 64 << 20
_GLANCE = 2_000
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


class DelimitedParser:
    def __init__(
        self, header: Header, wanted: Collection[str], verbatim: Collection[str], points_group: bool
    ) -> None:
        """`verbatim` columns stay text. `points_group` says that 1.234 may be over a thousand."""
        self.header, self.verbatim, self.points_group = header, verbatim, points_group
        self.wanted = [name for name in header.names if name in wanted] or header.names[:1]

    def sheets(self, text: TextIO) -> Iterator[Sheet]:
        line = self.header.lines
        for _ in range(line):
            text.readline(limits.MESSAGE_BYTES)
        ahead = ""
        while chunk := ahead + _read_lines(text, sheet.CHUNK_SIZE):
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
    ) -> tuple[Sheet, int]:
        """A sheet and the lines that it took, which are more if the chunk ends inside a quote."""
        count = chunk.count("\n")
        refusals: list[Refusal] = []
        if last and self._ends_in_total(chunk):
            chunk, count = chunk[: -len(_last_line(chunk))], count - 1
            refusals.append(Refusal(line + count + 1, 0, "total", "The row looks like a total."))
        lines = np.arange(line + 1, line + count + 1)
        table = self._regular(chunk, count)
        if table is None:
            mended, lines, count = self._mend(chunk, line, following, refusals)
            table = self._table(mended)
        columns = {name: self._values(name, table[name].combine_chunks()) for name in self.wanted}
        return Sheet.of(Grid.from_columns(columns, len(lines)), lines, refusals), count

    def _ends_in_total(self, chunk: str) -> bool:
        final = _last_line(chunk)
        word = final.partition(self.header.delimiter)[0]
        return bool(_TOTAL.fullmatch(word.strip('" '))) and chunk.count(word) == 1

    def _regular(self, chunk: str, count: int) -> pa.Table | None:
        """The chunk's table, if each of its lines is plainly one row of data."""
        if '"' in chunk and (_last_line(chunk).count('"') % 2 or ' "' in chunk):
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
                column_names=self.header.names, use_threads=False, block_size=len(data) + 1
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

    def _mend(
        self, chunk: str, line: int, following: Iterator[str], refusals: list[Refusal]
    ) -> tuple[str, NDArray[np.int64], int]:
        """The chunk's usable rows written regularly, the line of each, and the lines read."""
        delimiter, names, titles, needed, _ = self.header
        mended, lines, taken = io.StringIO(), [], 0
        writer = csv.writer(mended, delimiter=delimiter, lineterminator="\n")
        for start, taken, cells in self._rows(chunk, line, following):  # noqa: B007
            if len(cells) < needed or "".join(cells[len(names) :]).strip():
                message = f"The row has {len(cells)} cells, but the table has {needed} columns."
                refusals.append(Refusal(start, 0, "wrong_width", message))
            elif titles and tidy(cells[0]) == titles[0] and list(map(tidy, cells)) == titles:
                refusals.append(Refusal(start, 0, "header", "The row repeats the header."))
            else:
                writer.writerow((cells + [""] * (len(names) - len(cells)))[: len(names)])
                lines.append(start)
        return mended.getvalue(), np.array(lines, np.int64), max(taken, chunk.count("\n"))

    def _rows(
        self, chunk: str, line: int, following: Iterator[str]
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Each row that is not blank: its line, the lines read so far, and its cells."""
        texts = io.StringIO(chunk).readlines()
        delimiter = self.header.delimiter
        reader = csv.reader(
            chain(texts, following), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        while (taken := reader.line_num) < len(texts):
            try:
                cells = next(reader)
            except csv.Error as error:
                # Text after a closing quote is harmless, unless that quote swallowed other rows.
                if reader.line_num > taken + 1 or "expected after" not in str(error):
                    raise InputError(
                        f"line {line + taken + 1} opens a quote that is not closed properly."
                    ) from None
                cells = next(csv.reader([texts[taken]], delimiter=delimiter, skipinitialspace=True))
            if texts[taken].strip(" \n") and not texts[taken].startswith("```"):
                yield line + taken + 1, reader.line_num, cells

    def _values(self, name: str, texts: pa.Array) -> Values:
        """Cells that plainly spell a number become one here, which is far quicker than later."""
        if name in self.verbatim or texts.null_count == len(texts):
            return arrow_values(texts)
        numbers = _plain_numbers(texts)
        if numbers is not None:
            values = Values.from_numbers(numbers, lambda place: texts[place].as_py())
        elif len(texts[:_GLANCE].unique()) < _GLANCE // 4:  # repeats are looked at only once
            return arrow_values(texts)
        else:
            texts = pc.ascii_trim_whitespace(texts)
            spelled = pc.match_substring_regex(texts, f"^{NUMBER}$")
            numeric = to_numpy(spelled.cast(pa.int8()), np.int8, 0).astype(bool)
            others = arrow_values(
                texts.filter(pc.invert(spelled), null_selection_behavior="emit_null")
            )
            numbers = np.full(len(texts), np.nan)
            numbers[numeric] = to_numpy(texts.filter(spelled).cast(pa.float64()), np.float64, 0)
            values = Values(numbers, np.flatnonzero(~numeric)[others.at], *others[2:])
            if len(Values.from_numbers(numbers, int).at):
                return arrow_values(texts)
        return arrow_values(texts) if self.points_group and _only_grouped(texts) else values


def _plain_numbers(texts: pa.Array) -> NDArray[np.float64] | None:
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


def _only_grouped(texts: pa.Array) -> bool:
    """Whether the column has points, and each could stand between thousands."""
    pointed = texts.filter(pc.match_substring(texts, "."))
    grouped = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
    return bool(len(pointed) and pc.all(pc.match_substring_regex(pointed, grouped)).as_py())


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
