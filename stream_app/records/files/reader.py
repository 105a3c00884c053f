"""The rows of some files, a chunk at a time, read as the same records in messages would be."""

import csv
import lzma
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.envelopes import role_of
from stream_app.records.files.conventions import AmbiguousError, Conventions, Scanned
from stream_app.records.files.layout import FileLayout
from stream_app.records.files.parser import FileParser
from stream_app.records.files.parts import Part, find_parts
from stream_app.records.files.source import FileSource
from stream_app.records.limits import shown
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable
from stream_app.records.rows import Refusal, Rows, in_order
from stream_app.records.spec import CHOOSING, FeatureSpec, RecordSpec, nearest
from stream_app.records.typing import Faults
from stream_app.records.unchecked import UncheckedBatch

LOOK_AHEAD = 200_000_000
"""About the most bytes held while it is not yet clear how dates or numbers are written."""
_NOT_TEXT = (type(None), bool, int, float)
_PART_LINES = 1 << 40
"""A position is a line's number, plus this for each file before its own."""


class Chunk(NamedTuple):
    rows: Rows
    """`FileReader.place` says where their positions are."""
    refusals: list[Refusal]
    raw: RawTable
    """The same records before typing, for sending on. It still holds those in `faults`."""
    faults: Faults


class FileReader:
    """Iterate over it once. A path is a file, a folder, or "-" for standard input."""

    def __init__(
        self,
        paths: Sequence[str],
        spec: RecordSpec,
        layout: FileLayout,
        *,
        keep_questions: bool = False,
        strict: bool = True,
        typed: bool = True,
    ) -> None:
        """If `strict`, every field that `spec` names must be in the files.

        Unless `typed`, features are only checked, and a chunk's `rows` may come without them.
        """
        if learned := spec.learned:
            missing = tuple(dict.fromkeys(layout.missing + learned.missing))
            layout = replace(layout, missing=missing, conventions=learned.conventions)
        self.spec, self.layout = spec, layout
        self.keep_questions, self.strict, self.typed = keep_questions, strict, typed
        self.parts = find_parts(paths, {name for _, name in spec.named_fields()})
        self.name = ", ".join(paths) if len(self.parts) > 1 else self.parts[0].name
        self.size = sum(part.size or 0 for part in self.parts)
        self.notes: list[str] = []
        """What was assumed about the files that their owner should know."""
        self.names: set[str] = set()
        """The columns or fields seen so far, wanted or not."""
        self._conventions = Conventions(spec, layout, self.notes.append, self.place)
        self.reading = self._reading()
        """How the features have been read so far. Unlike a method, it is safe in another thread."""
        self._parser = FileParser(spec, layout, self._note)
        self._waiting: deque[Scanned] = deque()
        self._held = 0
        self._units: list[str] = []
        self._source: FileSource | None = None
        self._bytes_before = 0
        self._first_columns: tuple[Part, set[str]] | None = None

    def bytes_read(self) -> int:
        return self._bytes_before + (self._source.position() if self._source else 0)

    def place(self, position: int) -> str:
        """Such as "line 3", with the file's name if there are several."""
        index, line = divmod(position, _PART_LINES)
        where = f"{self._units[index]} {line}"
        return f"{where} of {self.parts[index].name}" if len(self.parts) > 1 else where

    def __iter__(self) -> Iterator[Chunk]:
        for parsed in self._parse():
            self._waiting.append(self._conventions.scan(parsed))
            self._held += self._waiting[-1].size
            if self._held >= limits.FILE_CHUNK:  # a small part says too little about its columns
                yield from self._release(final=self._held > LOOK_AHEAD)
        if self.names:
            self._check_named(self.name, self.spec.unmatched(self.names), self.names)
        yield from self._release(final=True)

    def _release(self, final: bool) -> Iterator[Chunk]:
        while self._waiting:
            try:
                raw, faults = self._conventions.rewrite(self._waiting[0], final)
            except InputError as error:
                if isinstance(error, AmbiguousError) and not final:
                    return
                raise InputError(f"Cannot read {self.name}: {error}") from None
            self._held -= self._waiting[0].size
            parsed = self._waiting.popleft().parsed._replace(raw=raw)
            if not self.typed and _is_far_within_limits(raw):
                parsed = parsed._replace(raw=self._without_features(raw))
            spec = self.spec
            if not self.strict and spec.model_field not in self.names:
                spec = replace(spec, model_field=None)
            rows, refused = UncheckedBatch.from_parsed(parsed, spec).check(
                spec, self.keep_questions, faults=faults, suggest=False
            )
            self.reading = self._reading()
            yield Chunk(rows, in_order(parsed.refusals + refused), raw, faults)

    def _reading(self) -> FeatureSpec:
        found: dict[str, Any] = {**self.layout.conventions, **self._conventions.of_features()}
        return structs.replace(self.spec.reading, missing=self.layout.missing, conventions=found)

    def _without_features(self, raw: RawTable) -> RawTable:
        roles = {key: role_of(key, self.spec)[0] for key in raw.names}
        return raw.select([None if role == "feature" else key for key, role in roles.items()])

    def _parse(self) -> Iterator[Parsed]:
        for index, part in enumerate(self.parts):
            self._units.append("line")
            with _opened(part) as source:
                self._source, table = source, self._parser.open(source)
                if table is None and len(self.parts) == 1:
                    raise InputError("it is empty.")
                if table is None:  # a task that has no rows still writes its part
                    continue
                self._units[-1] = table.unit
                if table.declared:
                    self._check_columns(index, table.names)
                self._conventions.start_file(commas_group=table.delimiter == ",")
                start = index * _PART_LINES
                for parsed in table.chunks:
                    self.names |= table.names
                    refusals = [r._replace(position=start + r.position) for r in parsed.refusals]
                    yield parsed._replace(positions=start + parsed.positions, refusals=refusals)
            self._bytes_before += part.size or 0

    def _check_columns(self, index: int, names: set[str]) -> None:
        """Each file must have the target, but a table may gain or lose features between parts."""
        part = self.parts[index]
        needed = [pair for pair in self.spec.unmatched(names) if pair[0] not in CHOOSING]
        self._check_named(part.name, needed, names)
        self.names |= names
        if self._first_columns is None:
            self._first_columns = part, names
            for later in self.parts[index + 1 :]:  # so that a typo is found before any row is used
                if not self.strict or not self.spec.unmatched(self.names):
                    break
                if later.size is None:  # a pipe can be read only once
                    return
                with _opened(later) as source:
                    table = FileParser(self.spec, self.layout, lambda _: None).open(source)
                if table and not table.declared:
                    return
                self.names |= table.names if table else set()
            self._check_named(self.name, self.spec.unmatched(self.names), self.names)
        first, columns = self._first_columns
        if differing := sorted(names ^ columns):
            if not (names & columns) - part.partition.keys():
                raise InputError(f"it has none of the columns of {first.name}.")
            self._note(f"Only some files have {shown(differing[0])}; in the others it is missing.")

    def _check_named(self, where: str, unmatched: list[tuple[str, str]], names: set[str]) -> None:
        if self.strict and unmatched:
            option, name = unmatched[0]
            raise _NamedError(
                f"Cannot read {where}: it has no column {shown(name)} for {option}; the nearest "
                f"is {shown(nearest(name, names))}."
            )

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _is_far_within_limits(raw: RawTable) -> bool:
    """Whether it holds only numbers and short texts, too few for a row to be refused."""
    texts = [*raw.names, *(each for each in raw.values.others if type(each) not in _NOT_TEXT)]
    if len(raw.names) > limits.FEATURES or not set(map(type, texts)) <= {str}:
        return False
    longest = max(map(len, texts), default=0)
    return longest <= limits.NAME_LENGTH and 8 * longest * len(raw.names) <= limits.RECORD_BYTES


class _NamedError(InputError):
    """An error that already names its file."""


@contextmanager
def _opened(part: Part) -> Iterator[FileSource]:
    """Whatever goes wrong with the file becomes one sentence that names it."""
    with FileSource(part) as source:
        try:
            yield source
            return
        except _NamedError:
            raise
        except UnicodeError as error:
            encoding = getattr(error, "encoding", "in one encoding")
            cause = f"it is not all {encoding}; name its encoding with --encoding, such as cp1252."
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            cause = f"it is damaged or cut short ({error})."
        except (InputError, csv.Error) as error:
            cause = str(error)
    raise _NamedError(f"Cannot read {part.name}: {cause}")
