"""Target cells in, a column of numbers or of class numbers per target out."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from stream_app.id3.columns import by_field
from stream_app.records.batch import Field, SparseTable
from stream_app.records.limits import OUTPUT_BYTES, OUTPUTS, TARGETS, RecordError, json_size
from stream_app.records.rows import Refusal
from stream_app.records.task import class_of, task_for
from stream_app.snapshots.format import Class, Task

Floats = NDArray[np.float64]


class Targets:
    """Numbers each target's classes in the order first seen, within a stream model's limits."""

    def __init__(self, task: Task | None) -> None:
        self.task = task
        # By repr, since Python holds True equal to 1.
        self._classes: dict[str, dict[str, tuple[int, Class]]] = {}
        self._outputs = self._bytes = 0

    def classes(self, target: str) -> list[Class]:
        return [label for _, label in self._classes[target].values()]

    def read(self, cells: SparseTable) -> tuple[dict[str, Floats], list[Refusal]]:
        """Each target's column, with NaN where a row lacks it, and the rows not to be learned."""
        empty = cells.counts() == 0
        faults = dict.fromkeys(
            np.flatnonzero(empty).tolist(), RecordError("The record has no target.", "no_target")
        )
        self.task = self.task or _first_task(cells)
        columns: dict[str, Floats] = {}
        fields = [
            (field, np.arange(len(cells))[rows], values) for field, rows, values in by_field(cells)
        ]
        if self.task == "classification":
            fields = self._numbered(fields, cells.categories)
        for field, rows, values in fields:
            if field.name not in self._classes and len(self._classes) >= TARGETS:
                error = RecordError(f"A model has at most {TARGETS} targets.", "too_many_targets")
                faults |= dict.fromkeys(rows.tolist(), error)
            elif self.task == "classification" or field.kind == "number":
                self._classes.setdefault(field.name, {})
                columns.setdefault(field.name, np.full(len(cells), np.nan))[rows] = values
                error = RecordError("The model has no room for more classes.", "too_many_classes")
                faults |= dict.fromkeys(rows[np.isnan(values)].tolist(), error)
            else:
                for row in rows.tolist():
                    try:
                        task_for(cells.row(row), self.task)
                    except RecordError as refusal:
                        faults[row] = refusal.with_traceback(None)
        return columns, [
            Refusal(row, faults[row].cause, str(faults[row])) for row in sorted(faults)
        ]

    def _numbered(
        self, fields: list[tuple[Field, np.ndarray, Floats]], labels: list[str]
    ) -> list[tuple[Field, np.ndarray, Floats]]:
        """The same with class numbers for values, and NaN for classes that have no room."""
        sightings, numbers, picks = [], [], []
        for index, (field, rows, values) in enumerate(fields):
            if field.kind == "category":
                distinct, picked = labels, values.astype(np.intp)
            else:
                unique, picked = np.unique(values, return_inverse=True)
                distinct = unique.tolist()
            firsts = np.full(len(distinct), rows[-1] + 1)
            np.minimum.at(firsts, picked, rows)
            for place in np.flatnonzero(firsts <= rows[-1]).tolist():
                sightings.append((firsts[place], index, place, class_of(field, distinct[place])))
            numbers.append(np.full(len(distinct), np.nan))
            picks.append(picked)
        for _, index, place, label in sorted(sightings):
            numbers[index][place] = self._number(fields[index][0].name, label)
        return [
            (field, rows, number_of.take(picked))
            for (field, rows, _), number_of, picked in zip(fields, numbers, picks, strict=True)
        ]

    def _number(self, target: str, label: Class) -> float:
        classes, key = self._classes.get(target, {}), repr(label)
        if key not in classes:
            size = json_size([target, target, label])
            room = self._outputs < OUTPUTS and self._bytes + size <= OUTPUT_BYTES
            if not room or (not classes and len(self._classes) >= TARGETS):
                return np.nan
            self._classes.setdefault(target, classes)[key] = len(classes), label
            self._outputs, self._bytes = self._outputs + 1, self._bytes + size
        return self._classes[target][key][0]


def _first_task(cells: SparseTable) -> Task | None:
    for row in range(len(cells)):
        if targets := cells.row(row):
            with suppress(RecordError):
                return task_for(targets, None)
    return None
