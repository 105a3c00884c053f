"""Infers how each column spells its numbers, dates and gaps, and makes that standard."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.records.conventions import sentinels
from stream_app.records.envelopes import role_of
from stream_app.records.files.layout import MOST_COLUMNS, FileLayout
from stream_app.records.files.spellings import Cell, CellKind, interpret, loosely, tidy
from stream_app.records.limits import RecordError, shown
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable, Values
from stream_app.records.spec import RecordSpec, Role, covers
from stream_app.records.typing import Faults
from stream_app.records.values import NUMBER, type_value

_CHOICES: dict[CellKind, set[str]] = {
    "number": {"point", "comma"},
    "date": {"day-first", "month-first"},
}
_CATEGORIES_COMPARED = 200
_PADDED = re.compile(r"[+-]?0[0-9]+(\.[0-9]*)?")
_OPTIONS = {"number": "--decimal point or comma", "date": "--date-order day-first or month-first"}


@dataclass
class _ColumnStats:
    """What has been seen of a column so far."""

    counts: Counter[CellKind] = field(default_factory=Counter)
    proven: set[str] = field(default_factory=set)
    """The conventions that are the only reading of one of its cells."""
    spellings: dict[str, str] = field(default_factory=dict)
    """The first of its categories, by their loose form."""
    local: bool = False
    """Whether a cell of it was in a local spelling."""
    assumed: str | None = None
    """The convention by which its ambiguous cells were read."""
    noted: bool = False

    @property
    def kind(self) -> CellKind:
        """The kind of most of its cells. With nothing but markers so far, it counts as numbers."""
        kinds: tuple[CellKind, ...] = ("number", "date", "text")
        padded_as = "number" if self.counts["number"] else "text"
        return max(kinds, key=lambda k: self.counts[k] + (k == padded_as) * self.counts["padded"])


class Scanned(NamedTuple):
    """Parsed rows, with each distinct cell of each column that is not yet a number."""

    parsed: Parsed
    columns: list[int]
    cells: list[Any]
    lines: list[int]
    """The line on which each first occurs."""
    codes: NDArray[np.intp]
    starts_file: bool
    size: int
    """Roughly, in bytes."""


class AmbiguousError(InputError):
    """A cell can be read in two ways. More of the file may show which is right."""


class Conventions:
    def __init__(
        self,
        spec: RecordSpec,
        layout: FileLayout,
        note: Callable[[str], None],
        place: Callable[[int], str],
    ) -> None:
        """`place` names the line at a position."""
        self.spec, self.layout, self.note, self.place = spec, layout, note, place
        self.columns: dict[Any, _ColumnStats] = defaultdict(_ColumnStats)
        self.commas_group = False
        """Whether, with nothing else to go by, 1,234 is over a thousand."""
        self._first = True

    def start_file(self, commas_group: bool) -> None:
        self.commas_group, self._first = commas_group, True

    def of_features(self) -> dict[str, str]:
        """The convention of each feature that was not simply in the standard spelling."""
        found, of_file = {}, {kind: self._proven_by_file(kind) for kind in _CHOICES}
        for name, column in self.columns.items():
            if column.kind in _CHOICES and role_of(name, self.spec)[0] == "feature":
                known = self._given(column.kind) or column.assumed
                own = column.proven & _CHOICES[column.kind]
                proven = {known} if known else own or of_file[column.kind]
                if len(proven) == 1 and (column.local or proven == {"comma"}):
                    [found[name]] = proven
        return found

    def _given(self, kind: CellKind) -> str | None:
        return self.layout.decimal if kind == "number" else self.layout.date_order

    def _proven_by_file(self, kind: CellKind) -> set[str]:
        alike = (column.proven for column in self.columns.values() if column.kind == kind)
        return _CHOICES[kind] & set().union(*alike)

    def scan(self, parsed: Parsed) -> Scanned:
        names, _, places, (numbers, at, codes, others) = parsed.raw
        while len(self.columns) > MOST_COLUMNS:  # JSON that has ids as keys brings ever more
            self.columns.popitem()
        columns = [self.columns[name] for name in names]
        held = np.bincount(places[~np.isnan(numbers)], minlength=len(names))
        fractional = np.bincount(places[np.floor(numbers) < numbers], minlength=len(names))
        for name, count, fractions in zip(names, held.tolist(), fractional.tolist(), strict=True):
            self.columns[name].counts["number"] += count
            if name in parsed.decimal_commas:
                self.columns[name].proven.add("comma")
            elif fractions:
                self.columns[name].proven.add("point")
        pairs = places[at].astype(np.int64) * len(others) + codes
        pairs, first, codes, counts = _unique(pairs, len(names) * len(others))
        indices, cells = (pairs // max(len(others), 1)).tolist(), []
        roles = [role_of(name, self.spec)[0] for name in names]
        for pair, index, count in zip(pairs.tolist(), indices, counts.tolist(), strict=True):
            cell = others[pair % len(others)]
            if type(cell) is str:
                cell = self._interpret(cell, roles[index])
                if cell.text not in self.layout.missing:
                    columns[index].counts[cell.kind] += count
                if cell.meanings and len(cell.meanings) == 1:
                    columns[index].proven.update(cell.meanings)
            cells.append(cell)
        lines = parsed.positions[parsed.raw.rows_of(at[first])].tolist()
        starts_file, self._first = self._first, False
        texts = sum(len(other) for other in others if type(other) is str)
        size = 12 * len(places) + 24 * len(codes) + 400 * len(cells) + 2 * texts
        return Scanned(parsed, indices, cells, lines, codes, starts_file, size)

    def _interpret(self, text: str, role: Role) -> Cell:
        if role in ("model", "id"):
            return Cell("text", tidy(text))
        cell = interpret(text)
        may_be_number = role == "target" and self.spec.task != "classification"
        return Cell("padded", cell.text) if may_be_number and _PADDED.fullmatch(cell.text) else cell

    def rewrite(self, scanned: Scanned, final: bool) -> tuple[RawTable, Faults]:
        """Raises AmbiguousError until enough has been scanned."""
        raw = scanned.parsed.raw
        texts = self.layout.text_columns
        kinds = ["text" if name in texts else self.columns[name].kind for name in raw.names]
        resolved: dict[int, str] = {}
        others, strays = [], []
        for index, cell, line in zip(scanned.columns, scanned.cells, scanned.lines, strict=True):
            kind = kinds[index]
            if not isinstance(cell, Cell):
                others.append(cell)
            elif cell.text in self.layout.missing or (cell.kind == "marker" and kind != "text"):
                others.append(None)
            elif cell.meanings and cell.kind == kind:
                meanings = set(cell.meanings.values())
                if len(meanings) > 1 or (kind == "date" and len(cell.meanings) == 1):
                    name = raw.names[index]
                    if index not in resolved:
                        resolved[index] = self._resolve(name, cell, line, final)
                        self.columns[name].assumed = resolved[index]
                    if resolved[index] not in cell.meanings:
                        trouble = f"is not {resolved[index]}"
                        raise InputError(self._ambiguity(name, cell, line, trouble))
                    meanings = {cell.meanings[resolved[index]]}
                [standard] = meanings
                self.columns[raw.names[index]].local |= standard != cell.text
                others.append(_as_number(standard) if kind == "number" else standard)
            elif cell.kind == "padded" and (kind == "number" or self.spec.task == "regression"):
                others.append(_as_number(cell.text))
            else:
                if kind == "number" and cell.kind in ("text", "date"):
                    strays.append(len(others))
                elif kind == "text":
                    self._note_similar_spelling(raw.names[index], cell.text, line)
                others.append(cell.text)
        values = self._without_sentinels(raw.values._replace(codes=scanned.codes, others=others))
        faults = self._check_text_among_numbers(scanned, strays, kinds) if strays else {}
        return raw._replace(values=values), faults

    def _resolve(self, name: Any, cell: Cell, line: int, final: bool) -> str:
        """By an option, the column's other cells, the training data, or the other columns."""
        if given := self._given(cell.kind):
            return given
        choices = _CHOICES[cell.kind]
        proven = (
            self.columns[name].proven & choices
            or {self.layout.conventions.get(name, "")} & choices
            or self._proven_by_file(cell.kind)
        )
        if not proven and cell.kind == "date" and cell.text.count(".") >= 2:
            return "day-first"  # nobody puts the month first with points
        if not proven and cell.kind == "number" and final:
            proven = {"point"} if self.commas_group or "." in cell.text else set()
        if len(proven) != 1:
            trouble = "has neighbours written both ways" if proven else "can be read in two ways"
            raise AmbiguousError(self._ambiguity(name, cell, line, trouble))
        return proven.pop()

    def _ambiguity(self, key: Any, cell: Cell, line: int, trouble: str) -> str:
        where = f"in {shown(getattr(key, 'name', key))} on {self.place(line)}"
        return f"{shown(cell.text)} {where} {trouble}; give {_OPTIONS[cell.kind]}."

    def _note_similar_spelling(self, key: Any, text: str, line: int) -> None:
        """Oslo and OSLO may be meant as one, but only the file's owner knows."""
        column = self.columns[key]
        has_many = len(column.spellings) > _CATEGORIES_COMPARED
        if column.noted or has_many or not 2 < len(text) < 200:
            return
        first = column.spellings.setdefault(loosely(text).rstrip("."), text)
        if type_value(first) != type_value(text):
            column.noted = True
            self.note(
                f"{shown(getattr(key, 'name', key))} has both {shown(first)} and, on "
                f"{self.place(line)}, {shown(text)}. They are different categories."
            )

    def _without_sentinels(self, values: Values) -> Values:
        """`--missing -200` matches the number however it is spelled."""
        if not (gaps := sentinels(self.layout.missing)):
            return values
        others = [None if _number(other) in gaps else other for other in values.others]
        numbers = np.where(np.isin(values.numbers, gaps), np.nan, values.numbers)
        return values._replace(numbers=numbers, others=others)

    def _check_text_among_numbers(
        self, scanned: Scanned, strays: list[int], kinds: list[CellKind]
    ) -> Faults:
        """Text among numbers is a category in a feature, but not in a target or a row of units."""
        raw, faults = scanned.parsed.raw, {}
        at = np.flatnonzero(np.isin(scanned.codes, strays))
        rows, codes = raw.rows_of(raw.values.at[at]), scanned.codes[at]
        if scanned.starts_file and 1 < (rows == 0).sum() > kinds.count("number") / 2:
            faults[0] = RecordError("The row looks like units, not data.", "units")
        for row, code in sorted(zip(rows.tolist(), codes.tolist(), strict=True)):
            key, text = raw.names[scanned.columns[code]], scanned.cells[code].text
            role, name = role_of(key, self.spec)
            column = self.columns[key]
            if row in faults or covers(self.spec.categorical, name):
                continue
            if role == "target" and self.spec.task != "classification":
                faults[row] = RecordError(
                    f"The target {shown(name)} is {shown(text)} among numbers; if they are all "
                    "classes, give --task classification.",
                    "text_target",
                )
            elif role == "feature" and not column.noted:
                column.noted = True
                self.note(
                    f"{shown(name)} has text among its numbers, first {shown(text)} on "
                    f"{self.place(scanned.parsed.positions[row])}. It is a category unless "
                    "--missing names it."
                )
        return faults


def _as_number(text: str) -> int | float | str:
    """Text that a float would round, such as a long id, stays text."""
    if len(text) > sys.float_info.dig:
        return text
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _unique(keys: NDArray[np.int64], bound: int) -> tuple[NDArray[np.intp], ...]:
    """As `np.unique` with all of its results, but without sorting if the keys are small."""
    if bound > 8 * len(keys):
        return np.unique(keys, True, True, True)
    counts = np.bincount(keys)
    distinct = np.flatnonzero(counts)
    places = np.empty(len(counts), np.intp)
    places[distinct] = np.arange(len(distinct))
    codes, first = places[keys], np.full(len(distinct), len(keys))
    np.minimum.at(first, codes, np.arange(len(keys)))
    return distinct, first, codes, counts[distinct]


def _number(text: Any) -> float | None:
    if type(text) in (int, float):
        return text
    return float(text) if type(text) is str and re.fullmatch(NUMBER, text) else None
