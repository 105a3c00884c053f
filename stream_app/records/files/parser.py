"""One file of any format as a table: its names, and its rows before they are typed."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, NamedTuple, TextIO

import numpy as np

from stream_app.records import limits
from stream_app.records.envelopes import role_of
from stream_app.records.files.header import Header, find_header
from stream_app.records.files.json_lines import document_lines, is_document, json_chunks, text_lines
from stream_app.records.files.layout import FileLayout
from stream_app.records.files.source import HEAD_BYTES, FileSource
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable, Values
from stream_app.records.spec import RecordSpec, covers

_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}


class Table(NamedTuple):
    chunks: Iterator[Parsed]
    names: set[str]
    """Of all its columns, wanted or not."""
    unit: str = "line"
    """What a position counts."""
    declared: bool = True
    """False for JSON and Parquet's maps, whose names are added as its chunks are read."""
    delimiter: str | None = None


class FileParser:
    """Arrow is imported only for the formats that need it."""

    def __init__(self, spec: RecordSpec, layout: FileLayout, note: Callable[[str], None]) -> None:
        self.spec, self.layout, self.note = spec, layout, note
        self._header: tuple[list[str], Header] | None = None

    def open(self, source: FileSource) -> Table | None:
        """None for a file with nothing in it."""
        if not source.head:
            return None
        source.decompress()
        given = self.layout.format
        if given == "parquet" or (not given and source.head.startswith(b"PAR1")):
            from stream_app.records.files.parquet import ParquetParser

            parquet = ParquetParser(source)
            named = [name for option, name in self.spec.named_fields() if option != "--ignore"]
            opened = {each for each in parquet.maps if any(covers([each], n) for n in named)}
            chunks = parquet.chunks(self._wanted(parquet.names) | opened)
            table = Table(chunks, set(parquet.names), "row", declared=not parquet.maps)
        else:
            beginning, text = source.text(self.layout.encoding, self.note)
            if not beginning.strip() and len(source.head) < HEAD_BYTES:
                return None
            is_json = (given or _format(source.part.path, beginning)) == "jsonl"
            table = self._json(beginning, text) if is_json else self._delimited(beginning, text)
        partition = {key: self._folder_value(key, v) for key, v in source.part.partition.items()}
        table.names.update(partition)
        return table._replace(chunks=self._completed(table, partition))

    def _json(self, beginning: str, text: TextIO) -> Table:
        whole = is_document(beginning)
        chunks = json_chunks(document_lines(text) if whole else text_lines(text), self.spec)
        return Table(chunks, set(), "record" if whole else "line", declared=False)

    def _delimited(self, beginning: str, text: TextIO) -> Table:
        from stream_app.records.files.delimited import DelimitedParser

        csv.field_size_limit(limits.MESSAGE_BYTES)
        header = self._find_header(beginning)
        verbatim = [name for name in header.names if self.spec.role(name) in ("model", "id")]
        wanted = self._wanted(header.names)
        parser = DelimitedParser(header, self.layout, wanted, verbatim)
        return Table(parser.chunks(text), set(header.names), delimiter=header.delimiter)

    def _find_header(self, beginning: str) -> Header:
        """Files that begin with the same header are read alike, however few rows they have."""
        if self._header:
            lines, header = self._header
            if header.cells and beginning.split("\n", header.lines)[: header.lines] == lines:
                return header
        expected = {name for _, name in self.spec.named_fields()}
        header = find_header(beginning, self.layout, expected, self.note)
        self._header = beginning.split("\n", header.lines)[: header.lines], header
        return header

    def _wanted(self, names: list[str]) -> set[str]:
        return {name for name in names if self.spec.role(name) != "ignored"}

    def _folder_value(self, key: str, text: str) -> str:
        """month=01 is a number like month=10. A longer one, such as zip=01234, is a code."""
        is_name = self.spec.role(key) in ("model", "id")
        return text[1] if re.fullmatch("0[0-9]", text) and not is_name else text

    def _completed(self, table: Table, partition: dict[str, str]) -> Iterator[Parsed]:
        """With the folders' columns, and without those that are ignored."""
        for parsed in table.chunks:
            raw = _with_constants(parsed.raw, partition)
            roles = [role_of(key, self.spec) for key in raw.names]
            table.names.update(name for _, name in roles)
            pairs = zip(raw.names, roles, strict=True)
            kept = [None if role == "ignored" else key for key, (role, _) in pairs]
            yield parsed._replace(raw=raw.select(kept))


def _format(path: str, beginning: str) -> str:
    suffixes = [_SUFFIXES.get(suffix) for suffix in PurePath(path.lower()).suffixes[-2:]]
    braced = beginning.lstrip(" \t\n[").startswith("{")
    return next(filter(None, suffixes), "jsonl" if braced else "csv")


def _with_constants(raw: RawTable, constants: dict[str, Any]) -> RawTable:
    """Each row ends with these values, unless the file has a column of that name itself."""
    added = {name: value for name, value in constants.items() if name not in raw.names}
    if not added:
        return raw
    numbers, at, codes, others = raw.values
    rows, width = len(raw.starts) - 1, len(added)
    ends, which = np.repeat(raw.starts[1:], width), np.tile(np.arange(width), rows)
    values = Values(
        np.insert(numbers, ends, np.nan),
        np.append(at + width * raw.rows_of(at), ends + np.arange(len(ends))),
        np.append(codes, which + len(others)),
        [*others, *added.values()],
    )
    columns = np.insert(raw.columns, ends, which + len(raw.names))
    return RawTable([*raw.names, *added], raw.starts + width * np.arange(rows + 1), columns, values)
