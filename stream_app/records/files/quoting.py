"""Splits lines into cells with Python's `csv`, where they are too irregular for Arrow."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stream_app.errors import InputError
from stream_app.records.files.layout import FileLayout

_MOST_DETECTIONS = 10
_SAMPLE_LINES = 30
_SAMPLE_CHARACTERS = 100_000


class RowReader:
    """A row that breaks the standard's rules for quotes is read in CleverCSV's dialect."""

    def __init__(self, layout: FileLayout, delimiter: str) -> None:
        self.delimiter = delimiter
        self.options = self._other_options = layout.csv_options(delimiter)
        is_given = layout.quote is not None or layout.escape is not None
        self._detections_left = 0 if is_given else _MOST_DETECTIONS

    def is_plain(self, chunk: str) -> bool:
        """Whether Arrow, with its default quoting, would split these lines as `read` does."""
        quote, escape = self.options["quotechar"], self.options["escapechar"]
        if (escape and escape in chunk) or (quote not in ('"', None) and quote in chunk):
            return False
        if '"' not in chunk:
            return True
        ends = rf"\x{ord(self.delimiter):02x}\n"
        cell = rf'"(?:[^"\t\n]|"")*"| *(?:[^ "{ends}][^{ends}]*)?'
        lines = pa.scalar(chunk, pa.large_string())
        return (
            quote == '"' and pc.match_substring_regex(lines, f"^(?:(?:{cell})[{ends}])*$").as_py()
        )

    def read(
        self, chunk: str, line: int, following: Iterator[str]
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's line, the lines read so far, and its cells, of which a blank has none."""
        texts = io.StringIO(chunk).readlines()

        def lines_from(start: int) -> Iterator[str]:
            for place in count(start):
                if place == len(texts):
                    texts.append(next(following, ""))
                if not texts[place]:
                    del texts[place]
                    return
                yield texts[place]

        def row_at(start: int, options: dict[str, Any], strict: bool) -> tuple[list[str], int]:
            reader = csv.reader(lines_from(start), strict=strict, **options)
            return next(reader), start + reader.line_num

        def irregular_row_at(start: int) -> tuple[list[str], int]:
            with suppress(csv.Error):
                return row_at(start, self._other(texts[start : start + _SAMPLE_LINES]), True)
            with suppress(csv.Error):
                # Text after a closing quote is harmless, unless that quote swallowed other rows.
                cells, stop = row_at(start, self.options, False)
                if stop == start + 1 and "\n" not in cells[-1] and '\\"' not in texts[start]:
                    return cells, stop
            raise InputError(
                f"line {line + start + 1} opens a quote that is not closed properly. If quotes "
                "are plain text there, give --quote none; if they are escaped, --escape."
            )

        start = 0
        while start < len(texts):
            try:
                cells, stop = row_at(start, self.options, True)
            except csv.Error:
                cells, stop = irregular_row_at(start)
            else:
                # In TSV, a quoted tab may rather be two stray quotes with rows between them.
                if self.delimiter == "\t" and "\t" in "".join(cells):
                    cells, stop = irregular_row_at(start)
            blank = not texts[start].strip(" \n") or texts[start].startswith("```")
            yield line + start + 1, stop, [] if blank else cells
            start = stop

    def _other(self, lines: list[str]) -> dict[str, Any]:
        """The dialect of these lines. Once one is found, it serves for the rest of the file."""
        if self._other_options is self.options and self._detections_left:
            import clevercsv  # slow to import

            self._detections_left -= 1
            sample = "".join(lines)[:_SAMPLE_CHARACTERS].replace("\0", "")
            with suppress(clevercsv.Error):
                found = clevercsv.Detector().detect(sample, delimiters=[self.delimiter])
                if found and found.escapechar == "\\":
                    self._other_options = self.options | {"escapechar": "\\"}
                elif found and not found.quotechar and self.delimiter == "\t":
                    # In CSV, a quote that is never closed is more likely damage.
                    self._other_options = self.options | {"quoting": csv.QUOTE_NONE}
        return self._other_options
