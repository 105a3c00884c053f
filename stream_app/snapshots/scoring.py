"""How well snapshots predict labelled rows that they have not learned."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from stream_app.records.batch import Batch, SparseTable
from stream_app.snapshots.answers import TargetAnswers
from stream_app.snapshots.format import Class, Document, Score
from stream_app.snapshots.snapshot import Snapshot


class _Mean(Struct, array_like=True):
    total: float = 0.0
    weight: float = 0.0

    def add(self, values: NDArray, weights: NDArray[np.float64]) -> None:
        self.total += float(values @ weights)
        self.weight += float(weights.sum())


class _TargetTally(Struct):
    error: _Mean = field(default_factory=_Mean)
    baseline: _Mean = field(default_factory=_Mean)
    last_value: _Mean = field(default_factory=_Mean)
    coverage: _Mean = field(default_factory=_Mean)


class Tally(Struct):
    """Running sums behind a `Score`.

    The baseline answers with the mean or the most frequent class at the snapshot's root. The
    last-value baseline compares neighbouring rows of one batch.
    """

    records: int = 0
    classifies: bool = False
    targets: dict[str, _TargetTally] = {}

    def add(self, snapshot: Snapshot, batch: Batch) -> None:
        """Scores the rows that hold a target for which the snapshot has an answer."""
        self.classifies = snapshot.task == "classification"
        scored = np.zeros(len(batch), dtype=bool)
        for target, column in snapshot.predict_cells(batch.features).items():
            root = _root_scores(snapshot.document, target)
            if root:
                sums = self.targets.setdefault(target, _TargetTally())
                add = _add_classes if self.classifies else _add_numbers
                scored |= add(sums, column, root, target, batch)
        self.records += int(scored.sum())

    def score(self) -> Score:
        error = self._average("error")
        return Score(
            records=self.records,
            mae=None if self.classifies else error,
            error_rate=error if self.classifies else None,
            baseline=self._average("baseline"),
            last_value_baseline=self._average("last_value"),
            coverage=self._average("coverage"),
        )

    def _average(self, measure: str) -> float | None:
        means = [getattr(sums, measure) for sums in self.targets.values()]
        values = [mean.total / mean.weight for mean in means if mean.weight > 0]
        return sum(values) / len(values) if values else None


def _root_scores(document: Document, target: str) -> list[float]:
    scores = zip(document.outputs, document.nodes[0].value, strict=True)
    return [score for output, score in scores if output.target == target]


def _add_numbers(
    sums: _TargetTally, column: TargetAnswers, root: list[float], target: str, batch: Batch
) -> NDArray[np.bool_]:
    truth = np.full(len(batch), np.nan)
    for kind, rows, values in _target_cells(batch.targets, target):
        if kind == "number":
            truth[rows] = values
    known = ~np.isnan(truth)
    truth, weights = truth[known], batch.weights[known]
    sums.error.add(np.abs(column.prediction_array[known] - truth), weights)
    sums.baseline.add(np.abs(root[0] - truth), weights)
    sums.last_value.add(np.abs(np.diff(truth)), weights[1:])
    if column.interval_array is not None:
        low, high = column.interval_array[known].T
        given = ~np.isnan(low)
        sums.coverage.add(((low <= truth) & (truth <= high))[given], weights[given])
    return known


def _add_classes(
    sums: _TargetTally, column: TargetAnswers, root: list[float], target: str, batch: Batch
) -> NDArray[np.bool_]:
    codes = {_class_key(label): code for code, label in enumerate(column.classes or ())}
    truth = np.full(len(batch), -1)
    for kind, rows, values in _target_cells(batch.targets, target):
        distinct, positions = np.unique(values, return_inverse=True)
        labels = [_class_of(kind, value, batch.targets) for value in distinct.tolist()]
        found = [codes.setdefault(_class_key(label), len(codes)) for label in labels]
        truth[rows] = np.array(found, dtype=int)[positions]
    known = truth >= 0
    truth, weights = truth[known], batch.weights[known]
    sums.error.add(column.choices[known] != truth, weights)
    sums.baseline.add(truth != np.argmax(root), weights)
    sums.last_value.add(np.diff(truth) != 0, weights[1:])
    return known


def _target_cells(cells: SparseTable, target: str) -> Iterator[tuple[str, NDArray, NDArray]]:
    """For each kind of value that the target has: the kind, its rows and their values."""
    rows = np.repeat(np.arange(len(cells)), np.diff(cells.starts))
    span = slice(cells.starts[0], cells.starts[-1])
    columns, values = cells.columns[span], cells.values[span]
    for column, (name, kind) in enumerate(cells.fields):
        if name == target:
            held = (columns == column) & ~np.isnan(values)
            yield kind, rows[held], values[held]


def _class_of(kind: str, value: float, cells: SparseTable) -> Class:
    if kind == "category":
        return cells.categories[int(value)]
    return bool(value) if kind == "boolean" else value


def _class_key(label: Class) -> tuple[bool, Class]:
    """Python holds True equal to 1, but they are two classes."""
    return isinstance(label, bool), label
