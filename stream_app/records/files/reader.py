"""A file's rows, a chunk at a time, read as the same records in messages would be."""

import csv
import gzip
import lzma
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import PurePath
from typing import NamedTuple

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.envelopes import role_of
from stream_app.records.files.conventions import AmbiguousError, Conventions, Scanned
from stream_app.records.files.header import find_header
from stream_app.records.files.json_lines import document_lines, is_document, json_chunks
from stream_app.records.files.layout import FileLayout
from stream_app.records.files.source import FileSource
from stream_app.records.limits import shown
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable
from stream_app.records.rows import Refusal, Rows, in_order
from stream_app.records.spec import RecordSpec, nearest
from stream_app.records.typing import Faults
from stream_app.records.unchecked import UncheckedBatch

LOOK_AHEAD = 200_000_000
"""About the most bytes held while it is not yet clear how dates or numbers are written."""

_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}


class Chunk(NamedTuple):
    rows: Rows
    """Their positions are line numbers."""
    refusals: list[Refusal]
    raw: RawTable
    """The same records before typing, for sending on. It still holds those in `faults`."""
    unchecked: UncheckedBatch
    """The same again, split into features, targets and metadata."""
    faults: Faults


class FileReader:
    """Iterate over it once. The path "-" is standard input."""

    def __init__(
        self,
        path: str,
        spec: RecordSpec,
        layout: FileLayout,
        *,
        keep_questions: bool = False,
        strict: bool = True,
    ) -> None:
        """If `strict`, every field that `spec` names must be in the file."""
        self.path, self.spec, self.layout = path, spec, layout
        self.keep_questions, self.strict = keep_questions, strict
        self.notes: list[str] = []
        """What was assumed about the file that its owner should know."""
        self.names: set[str] = set()
        """The columns or fields seen so far, wanted or not."""
        self.unit = "line"
        """What a position counts."""
        self.source = FileSource(path)
        self._conventions = Conventions(spec, layout, self.notes.append)

    def __iter__(self) -> Iterator[Chunk]:
        try:
            yield from self._chunks()
        except UnicodeError as error:
            encoding = getattr(error, "encoding", self.layout.encoding)
            cause = f"it is not all {encoding}; name its encoding with --encoding, such as cp1252."
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
            cause = f"it is damaged or cut short ({error})."
        except (InputError, csv.Error) as error:
            cause = str(error)
        else:
            return
        finally:
            self.source.close()
        raise InputError(f"Cannot read {self.source.name}: {cause}")

    def _chunks(self) -> Iterator[Chunk]:
        waiting: deque[Scanned] = deque()
        for parsed in self._parse():
            waiting.append(self._conventions.scan(parsed))
            held = sum(scanned.size for scanned in waiting)
            yield from self._release(waiting, final=held > LOOK_AHEAD)
        yield from self._release(waiting, final=True)

    def _release(self, waiting: deque[Scanned], final: bool) -> Iterator[Chunk]:
        while waiting:
            try:
                raw, faults = self._conventions.rewrite(waiting[0], final)
            except AmbiguousError:
                if final:
                    raise
                return
            parsed = waiting.popleft().parsed._replace(raw=raw)
            unchecked = UncheckedBatch.from_parsed(parsed, self.spec)
            rows, refused = unchecked.check(
                self.spec, self.keep_questions, faults=faults, suggest=False
            )
            yield Chunk(rows, in_order(parsed.refusals + refused), raw, unchecked, faults)

    def _parse(self) -> Iterator[Parsed]:
        # Arrow is imported only for the formats that need it.
        source, layout = self.source, self.layout
        source.decompress()
        if layout.format == "parquet" or (not layout.format and source.head.startswith(b"PAR1")):
            from stream_app.records.files.parquet import parquet_chunks

            self.unit = "row"
            yield from parquet_chunks(source, self._choose)
            return
        beginning, text = source.text(layout.encoding, self.notes.append)
        if self._format(beginning) == "jsonl":
            if is_document(beginning):
                self.unit, text = "record", document_lines(text)
            yield from map(self._wanted_only, json_chunks(text, self.spec))
            self._check_named(self.names)
            return
        from stream_app.records.files.delimited import DelimitedParser

        csv.field_size_limit(limits.MESSAGE_BYTES)
        expected = {name for _, name in self.spec.named_fields()}
        header = find_header(beginning, layout, expected, self.notes.append)
        self._conventions.commas_group = header.delimiter == ","
        points_group = layout.decimal == "comma" or (header.delimiter != "," and not layout.decimal)
        verbatim = [name for name in header.names if self.spec.role(name) in ("model", "id")]
        parser = DelimitedParser(header, self._choose(header.names), verbatim, points_group)
        yield from map(self._wanted_only, parser.chunks(text))

    def _format(self, beginning: str) -> str:
        suffixes = [_SUFFIXES.get(suffix) for suffix in PurePath(self.path.lower()).suffixes[-2:]]
        braced = beginning.lstrip(" \t\n[").startswith("{")
        return self.layout.format or next(filter(None, suffixes), "jsonl" if braced else "csv")

    def _choose(self, names: list[str]) -> list[str]:
        self.names.update(names)
        self._check_named(names)
        return [name for name in names if self.spec.role(name) != "ignored"]

    def _wanted_only(self, parsed: Parsed) -> Parsed:
        keys = parsed.raw.names
        roles = [role_of(key, self.spec) for key in keys]
        self.names.update(name for _, name in roles)
        kept = [
            None if role == "ignored" else key for key, (role, _) in zip(keys, roles, strict=True)
        ]
        return parsed._replace(raw=parsed.raw.select(kept))

    def _check_named(self, names: Collection[str]) -> None:
        if self.strict and names and (unmatched := self.spec.unmatched(names)):
            option, name = unmatched[0]
            raise InputError(
                f"it has no column {shown(name)} for {option}; the nearest is "
                f"{shown(nearest(name, names))}."
            )
