"""The targets of a training set: its task, its classes, and the rows that do not suit them."""

import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.batch import Field, SparseTable
from stream_app.records.limits import RecordError, json_size, shown
from stream_app.records.rows import Refusal
from stream_app.records.spec import DEFAULT_TARGET
from stream_app.records.task import Class, Task, class_of, task_for
from stream_app.records.values import BOOLEANS, MISSING_MARKERS

STRAY_SHARE = 0.1
"""Bare targets among named ones, or the reverse, are strays up to this share of the others."""

_MIXED = "Most rows have a number and a class as targets: use two models, or --task classification."

_Column = tuple[Field, NDArray[np.intp], NDArray[np.float64]]
"""As `SparseTable.by_field` gives them."""


class Targets:
    """Without a `task`, most of the rows decide it, so that a few stray values cannot."""

    def __init__(self, table: SparseTable, task: Task | None) -> None:
        self._table, self._faults = table, dict[int, RecordError]()
        self._refuse(np.flatnonzero(table.counts() == 0), "The record has no target.", "no_target")
        columns = self._without_stray_form(list(table.by_field()))
        self.task = task or self._usual_task(columns)
        names = list(dict.fromkeys(field.name for field, _, _ in columns))
        self.classes: dict[str, list[Class]] = {name: [] for name in names[: limits.TARGETS]}
        """Each target's, in the order first seen. Empty in a regression."""
        for field, rows, _ in columns:
            if field.name not in self.classes:
                message = f"A model has at most {limits.TARGETS} targets."
                self._refuse(rows, message, "too_many_targets")
            elif self.task is None or (self.task == "regression" and field.kind != "number"):
                self._refuse_unsuited(rows)
        columns = [column for column in columns if column[0].name in self.classes]
        self.values = np.full((len(self.classes), len(table)), np.nan)
        """[target, row]: a number, or an index into `classes`. NaN where the row lacks it."""
        if self.task == "classification":
            columns = self._numbered(columns)
        for field, rows, values in columns:
            self.values[names.index(field.name), rows] = values
        faults = sorted(self._faults.items())
        self.refused = [Refusal(row, error.cause, str(error)) for row, error in faults]
        del self._table  # not held while the tree grows

    def _refuse(self, rows: NDArray[np.intp], message: str, cause: str) -> None:
        """A row's first cause stands."""
        self._faults = dict.fromkeys(rows.tolist(), RecordError(message, cause)) | self._faults

    def _refuse_unsuited(self, rows: NDArray[np.intp]) -> None:
        for row in rows.tolist():
            try:
                task_for(self._table.row(row), self.task)
                raise RecordError(_MIXED, "bad_target")
            except RecordError as error:
                self._faults.setdefault(row, error.with_traceback(None))

    def _without_stray_form(self, columns: list[_Column]) -> list[_Column]:
        """A few `{"minutes": 3}` among bare targets, or the reverse, are not another target."""
        bare, named = np.zeros((2, len(self._table)), bool)
        for field, rows, _ in columns:
            (bare if field.name == DEFAULT_TARGET else named)[rows] = True
        rare, usual = sorted([bare, named], key=np.count_nonzero)
        few = rare.sum() < usual.sum() and rare.sum() <= max(1, STRAY_SHARE * usual.sum())
        if not few or not rare.any() or (rare & usual).any():
            return columns
        name = next(field.name for field, rows, _ in columns if rare[rows[0]])
        other = next(field.name for field, rows, _ in columns if usual[rows[0]])
        message = f"The target is called {shown(name)}, but most rows have {shown(other)}."
        self._refuse(np.flatnonzero(rare), message, "bad_target")
        return [column for column in columns if usual[column[1][0]]]

    def _usual_task(self, columns: list[_Column]) -> Task | None:
        """None if most rows have both a number and a class. Markers such as NA do not count."""
        numeric, classed = np.zeros((2, len(self._table)), bool)
        is_class = np.array([text not in MISSING_MARKERS for text in self._table.categories])
        for field, rows, values in columns:
            counted = rows[is_class[values.astype(np.intp)]] if field.kind == "category" else rows
            (numeric if field.kind == "number" else classed)[counted] = True
        votes: dict[Task | None, int] = {  # a tie goes to the first, which refuses no row
            "classification": (classed & ~numeric).sum(),
            "regression": (numeric & ~classed).sum(),
            None: (numeric & classed).sum(),
        }
        return max(votes, key=votes.__getitem__) if classed.any() else "regression"

    def _numbered(self, columns: list[_Column]) -> list[_Column]:
        """The same with class numbers for values. Classes past a model's limits are refused."""
        sightings, numbers, picks = [], [], []
        for index, (field, rows, values) in enumerate(columns):
            distinct: list[Class]
            if field.kind == "category":
                # Release 0.2.0 stored "true" as text.
                distinct = [BOOLEANS.get(text, text) for text in self._table.categories]
                picked = values.astype(np.intp)
            else:
                unique, picked = np.unique(values, return_inverse=True)
                distinct = [class_of(field, value) for value in unique.tolist()]
            firsts = np.full(len(distinct), len(self._table))
            np.minimum.at(firsts, picked, rows)
            for place in np.flatnonzero(firsts < len(self._table)).tolist():
                sightings.append((firsts[place], index, place, distinct[place]))
            numbers.append(np.full(len(distinct), np.nan))
            picks.append(picked)
        known: dict[tuple[str, str], int] = {}  # by repr, since Python holds True equal to 1
        room = limits.OUTPUT_BYTES
        for _, index, place, label in sorted(sightings):
            name = columns[index][0].name
            key, size = (name, repr(label)), json_size([name, name, label])
            if key not in known and len(known) < limits.OUTPUTS and size <= room:
                known[key], room = len(self.classes[name]), room - size
                self.classes[name].append(label)
            numbers[index][place] = known.get(key, np.nan)
        numbered = []
        for (field, rows, _), number_of, picked in zip(columns, numbers, picks, strict=True):
            numbered.append((field, rows, values := number_of.take(picked)))
            message = "The model has no room for more classes."
            self._refuse(rows[np.isnan(values)], message, "too_many_classes")
        return numbered
