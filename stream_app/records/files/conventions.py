"""Infers how each column spells its numbers, dates and gaps, and makes that standard."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.records.envelopes import role_of
from stream_app.records.files.layout import FileLayout
from stream_app.records.files.spellings import Cell, CellKind, interpret, loosely, tidy
from stream_app.records.limits import RecordError, shown
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable, Values
from stream_app.records.spec import RecordSpec, covers
from stream_app.records.typing import Faults
from stream_app.records.values import NUMBER, type_value

_CHOICES: dict[CellKind, set[str]] = {
    "number": {"point", "comma"},
    "date": {"day-first", "month-first"},
}
_CATEGORIES_COMPARED = 200
_OPTIONS = {"number": "--decimal point or comma", "date": "--date-order day-first or month-first"}


@dataclass
class _ColumnStats:
    """What has been seen of a column so far."""

    counts: Counter[CellKind] = field(default_factory=Counter)
    proven: set[str] = field(default_factory=set)
    """The conventions that are the only reading of one of its cells."""
    spellings: dict[str, str] = field(default_factory=dict)
    """The first of its categories, by their loose form."""
    noted: bool = False

    @property
    def kind(self) -> CellKind:
        """The kind of most of its cells. With nothing but markers so far, it counts as numbers."""
        kinds: tuple[CellKind, ...] = ("number", "date", "text")
        return max(kinds, key=lambda kind: self.counts[kind])


class Scanned(NamedTuple):
    """Parsed rows, with each distinct cell of each column that is not yet a number."""

    parsed: Parsed
    columns: list[int]
    cells: list[Any]
    lines: list[int]
    """The line on which each first occurs."""
    codes: NDArray[np.intp]

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return 12 * len(self.parsed.raw.columns) + 24 * len(self.codes) + 400 * len(self.cells)


class AmbiguousError(InputError):
    """A cell can be read in two ways. More of the file may show which is right."""


class Conventions:
    def __init__(self, spec: RecordSpec, layout: FileLayout, note: Callable[[str], None]) -> None:
        self.spec, self.layout, self.note = spec, layout, note
        self.columns: dict[Any, _ColumnStats] = defaultdict(_ColumnStats)
        self.commas_group = False
        """Whether, with nothing else to go by, 1,234 is over a thousand."""
        self._first = True

    def scan(self, parsed: Parsed) -> Scanned:
        names, _, places, (numbers, at, codes, others) = parsed.raw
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
        pairs, first, codes, counts = np.unique(pairs, True, True, True)
        indices, cells = (pairs // max(len(others), 1)).tolist(), []
        verbatim = [role_of(name, self.spec)[0] in ("model", "id") for name in names]
        for pair, index, count in zip(pairs.tolist(), indices, counts.tolist(), strict=True):
            cell = others[pair % len(others)]
            if type(cell) is str:
                cell = Cell("text", tidy(cell)) if verbatim[index] else interpret(cell)
                if cell.text not in self.layout.missing:
                    columns[index].counts[cell.kind] += count
                if cell.meanings and len(cell.meanings) == 1:
                    columns[index].proven.update(cell.meanings)
            cells.append(cell)
        return Scanned(
            parsed, indices, cells, parsed.positions[parsed.raw.rows_of(at[first])].tolist(), codes
        )

    def rewrite(self, scanned: Scanned, final: bool) -> tuple[RawTable, Faults]:
        """Raises AmbiguousError until enough has been scanned."""
        raw = scanned.parsed.raw
        kinds = [self.columns[name].kind for name in raw.names]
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
                    if resolved[index] not in cell.meanings:
                        raise _ambiguity(InputError, name, cell, line, f"is not {resolved[index]}")
                    meanings = {cell.meanings[resolved[index]]}
                others.append(meanings.pop())
            else:
                if kind == "number" and cell.kind in ("text", "date"):
                    strays.append(len(others))
                elif kind == "text":
                    self._note_similar_spelling(raw.names[index], cell.text, line)
                others.append(cell.text)
        values = self._without_sentinels(raw.values._replace(codes=scanned.codes, others=others))
        faults = self._check_text_among_numbers(scanned, strays, kinds) if strays else {}
        self._first = False
        return raw._replace(values=values), faults

    def _resolve(self, name: Any, cell: Cell, line: int, final: bool) -> str:
        """By an option, else by the column's other cells, else by the file's other columns."""
        if given := self.layout.decimal if cell.kind == "number" else self.layout.date_order:
            return given
        choices = _CHOICES[cell.kind]
        proven = self.columns[name].proven & choices
        if not proven:
            alike = [column for column in self.columns.values() if column.kind == cell.kind]
            proven = choices & set().union(*(column.proven for column in alike))
        if not proven and cell.kind == "date" and cell.text.count(".") >= 2:
            return "day-first"  # nobody puts the month first with points
        if not proven and cell.kind == "number" and final:
            proven = {"point"} if self.commas_group or "." in cell.text else set()
        if len(proven) != 1:
            trouble = "has neighbours written both ways" if proven else "can be read in two ways"
            raise _ambiguity(AmbiguousError, name, cell, line, trouble)
        return proven.pop()

    def _note_similar_spelling(self, key: Any, text: str, line: int) -> None:
        """Oslo and OSLO may be meant as one, but only the file's owner knows."""
        column = self.columns[key]
        if column.noted or len(column.spellings) > _CATEGORIES_COMPARED or len(text) < 3:
            return
        first = column.spellings.setdefault(loosely(text).rstrip("."), text)
        if type_value(first) != type_value(text):
            column.noted = True
            self.note(
                f"{shown(getattr(key, 'name', key))} has both {shown(first)} and, on line {line}, "
                f"{shown(text)}. They are different categories."
            )

    def _without_sentinels(self, values: Values) -> Values:
        """`--missing -200` matches the number however it is spelled."""
        sentinels = [number for number in map(_number, self.layout.missing) if number is not None]
        if not sentinels:
            return values
        others = [None if _number(other) in sentinels else other for other in values.others]
        numbers = np.where(np.isin(values.numbers, sentinels), np.nan, values.numbers)
        return values._replace(numbers=numbers, others=others)

    def _check_text_among_numbers(
        self, scanned: Scanned, strays: list[int], kinds: list[CellKind]
    ) -> Faults:
        """Text among numbers is a category in a feature, but not in a target or a row of units."""
        raw, faults = scanned.parsed.raw, {}
        at = np.flatnonzero(np.isin(scanned.codes, strays))
        rows, codes = raw.rows_of(raw.values.at[at]), scanned.codes[at]
        if self._first and 1 < (rows == 0).sum() > kinds.count("number") / 2:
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
                    f"{shown(name)} has text among its numbers, first {shown(text)} on line "
                    f"{scanned.parsed.positions[row]}. It is a category unless --missing names it."
                )
        return faults


def _ambiguity(
    error: type[InputError], key: Any, cell: Cell, line: int, trouble: str
) -> InputError:
    name = shown(getattr(key, "name", key))
    return error(
        f"{shown(cell.text)} in {name} on line {line} {trouble}; give {_OPTIONS[cell.kind]}."
    )


def _number(text: Any) -> float | None:
    return float(text) if type(text) is str and re.fullmatch(NUMBER, text) else None
