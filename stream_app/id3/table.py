"""Rows gathered for ID3, and the snapshot that is built from them."""

import bisect
from collections.abc import Iterable
from itertools import compress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.id3.columns import Column, Columns
from stream_app.id3.growing import LEAF, Examples, Tree, grow
from stream_app.id3.nodes import describe, splits_by_strength
from stream_app.id3.targets import Targets
from stream_app.records.batch import Batch, SparseTable
from stream_app.records.limits import shown
from stream_app.records.rows import Refusal
from stream_app.records.spec import DEFAULT_MODEL
from stream_app.snapshots.format import Document, Metrics, Output, Task
from stream_app.snapshots.snapshot import Snapshot

FEW_NUMBERS = 10
LEAST_SPLIT_BYTES = 100
"""No split and its children take less JSON than this."""


class Table:
    """Takes rows, and then builds one tree. Without a `task`, the first real target decides."""

    def __init__(self, task: Task | None = None) -> None:
        self._targets, self._columns = Targets(task), Columns()
        self._values: dict[str, list[tuple[int, NDArray[np.float64]]]] = {}
        self._weights: list[NDArray[np.float64]] = []
        self._rows = 0
        self.records = 0

    def add(self, batch: Batch) -> list[Refusal]:
        """Returns the rows that cannot be learned."""
        first = self._rows
        kept, refused = self._add_targets(batch.targets, batch.weights)
        self._columns.add(batch.features if kept is None else batch.features.take(kept), first)
        return refused

    def add_columns(
        self,
        columns: Iterable[tuple[SparseTable, NDArray[np.integer] | None]],
        targets: SparseTable,
        weights: NDArray[np.float64],
    ) -> list[Refusal]:
        """All the rows at once. A column is its cells, or its distinct ones and each row's pick."""
        kept, refused = self._add_targets(targets, weights)
        for cells, picks in columns:
            if picks is None:
                self._columns.add(cells if kept is None else cells.take(kept), 0)
            else:
                self._columns.add_picked(cells, picks if kept is None else picks[kept])
        return refused

    def _add_targets(
        self, cells: SparseTable, weights: NDArray[np.float64]
    ) -> tuple[NDArray[np.intp] | None, list[Refusal]]:
        """The rows that count, or None for all of them, and the refused."""
        values, refused = self._targets.read(cells)
        self.records += len(cells) - len(refused)
        counts = weights > 0
        counts[[refusal.position for refusal in refused]] = False
        kept = None if counts.all() else np.flatnonzero(counts)
        rows = slice(None) if kept is None else kept
        for name, column in values.items():
            self._values.setdefault(name, []).append((self._rows, column[rows]))
        self._weights.append(weights[rows])
        self._rows += len(self._weights[-1])
        return kept, refused

    def build(
        self,
        max_depth: int | None = None,
        *,
        name: str = DEFAULT_MODEL,
        version: int | None = None,
        metrics: Metrics | None = None,
        warnings: Iterable[str] = (),
        size_limit: int | None = None,
    ) -> Snapshot:
        """Uses up the rows. A tree above `size_limit` bytes of JSON loses its weakest splits."""
        if max_depth is not None and max_depth < 0:
            raise InputError(f"The max depth must be 0 or more, not {max_depth}.")
        if not self._rows:
            raise InputError(
                "There are no rows with a target, and a weight above 0, to learn from."
            )
        columns, skipped = self._columns.finish(self._rows)
        names, targets = self._target_matrix()
        classes = [self._targets.classes(target) for target in names]
        regression = self._targets.task == "regression"
        examples = Examples(
            attributes=[column.attribute for column in columns],
            targets=targets,
            classes=None if regression else [len(labels) for labels in classes],
            weights=np.concatenate(self._weights),
        )
        self._weights.clear()
        outline = Document(
            model=name,
            learner="id3",
            task="regression" if regression else "classification",
            targets=names,
            version=self.records if version is None else version,
            records=self.records,
            metrics=metrics or Metrics(),
            warnings=[*warnings, *skipped, *(_like_classes(names, targets) if regression else ())],
            inputs=[],
            outputs=[
                Output(target, label)
                for target, labels in zip(names, classes, strict=True)
                for label in (labels if labels else (None,))
            ],
            nodes=[],
        )
        return _fitted(outline, grow(examples, max_depth), columns, size_limit)

    def _target_matrix(self) -> tuple[list[str], NDArray[np.float64]]:
        matrix = np.full((len(self._values), self._rows), np.nan)
        for target, pieces in zip(matrix, self._values.values(), strict=True):
            for first, values in pieces:
                target[first : first + len(values)] = values
            pieces.clear()
        present = ~np.isnan(matrix).all(axis=1)
        return list(compress(self._values, present)), matrix if present.all() else matrix[present]


def _like_classes(names: list[str], targets: NDArray[np.float64]) -> list[str]:
    return [
        f"If the few whole numbers of {shown(name)} are classes, use --task classification."
        for name, values in zip(names, targets, strict=True)
        if 0 < np.nanmax(values) - np.nanmin(values) < FEW_NUMBERS and np.nanmax(values % 1) == 0
    ]


def _fitted(outline: Document, tree: Tree, columns: list[Column], limit: int | None) -> Snapshot:
    if limit is None:
        nodes, inputs = describe(tree, columns, np.flatnonzero(tree.attributes != LEAF))
        return Snapshot(replace(outline, nodes=nodes, inputs=inputs))
    splits = splits_by_strength(tree)

    def strongest(count: int) -> Snapshot:
        nodes, inputs = describe(tree, columns, splits[:count])
        note = f"To fit a message, it keeps the strongest {count:,} of its {len(splits):,} splits."
        warnings = outline.warnings + [note] * (count < len(splits))
        return Snapshot(replace(outline, nodes=nodes, inputs=inputs, warnings=warnings))

    most = min(len(splits), limit // LEAST_SPLIT_BYTES)
    if len((snapshot := strongest(most)).to_json()) <= limit:
        return snapshot
    count = bisect.bisect(range(1, most), limit, key=lambda n: len(strongest(n).to_json()))
    return strongest(count)
