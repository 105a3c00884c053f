"""Rows gathered for ID3, and the snapshot that is built from them."""

import bisect
from collections.abc import Iterable
from functools import cached_property
from itertools import compress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.id3.attributes import Attribute, Encoder
from stream_app.id3.growing import LEAF, GrownTree, grow
from stream_app.id3.snapshot_nodes import describe, splits_by_strength
from stream_app.id3.targets import Targets
from stream_app.records.batch import Batch, SparseTable
from stream_app.records.limits import shown
from stream_app.records.spec import DEFAULT_MODEL
from stream_app.records.task import Task
from stream_app.snapshots.format import Document, Metrics, Output
from stream_app.snapshots.snapshot import Snapshot

FEW_NUMBERS = 10
LEAST_SPLIT_BYTES = 100
"""No split and its children take less JSON than this."""


class TrainingSet:
    """Takes all of its rows, and then builds one tree."""

    def __init__(self, task: Task | None = None) -> None:
        self.features = Encoder()
        self._task, self._rows = task, 0
        self._labels: list[SparseTable] = []
        self._weights: list[NDArray[np.float64]] = []

    def add(self, batch: Batch) -> None:
        self.features.add(batch.features, self._rows)
        self._labels.append(batch.targets)
        self._weights.append(batch.weights)
        self._rows += len(batch)

    @cached_property
    def targets(self) -> Targets:
        """No row may be added after this is read."""
        labels, self._labels = SparseTable.concatenate(self._labels), []
        return Targets(labels, self._task)

    @property
    def records(self) -> int:
        return self._rows - len(self.targets.refused)

    @cached_property
    def kept(self) -> NDArray[np.bool_]:
        """Whether each row is learned: it has a weight, and is not refused."""
        kept = np.concatenate([np.empty(0), *self._weights]) > 0
        kept[[refusal.position for refusal in self.targets.refused]] = False
        return kept

    def refusal_warnings(self) -> list[str]:
        return [
            f"{len(self.targets.refused):,} of the rows could not be learned. "
            f"Row {first.position}: {first.message}"
            for first in self.targets.refused[:1]
        ]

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
        if not self.kept.any():
            cause = "There are no rows with a target, and a weight above 0, to learn from."
            raise InputError(" ".join([cause, *self.refusal_warnings()]))
        attributes, skipped = self.features.finish(self.kept)
        values, weights = self.targets.values, np.concatenate(self._weights)
        self._weights.clear()
        present = (~np.isnan(values) & self.kept).any(axis=1)
        if not self.kept.all():
            values, weights = values[present].compress(self.kept, axis=1), weights[self.kept]
        classes = dict(compress(self.targets.classes.items(), present))
        regression = self.targets.task == "regression"
        header = Document(
            model=name,
            learner="id3",
            task="regression" if regression else "classification",
            targets=list(classes),
            version=self.records if version is None else version,
            records=self.records,
            metrics=metrics or Metrics(),
            warnings=[*warnings, *skipped, *(_like_classes(classes, values) if regression else ())],
            inputs=[],
            outputs=[
                Output(target, label) for target in classes for label in classes[target] or (None,)
            ],
            nodes=[],
        )
        counts = None if regression else list(map(len, classes.values()))
        tree = grow(attributes, values, counts, weights, max_depth)
        return _snapshot(header, tree, attributes, size_limit)


def _like_classes(names: Iterable[str], targets: NDArray[np.float64]) -> list[str]:
    return [
        f"If the few whole numbers of {shown(name)} are classes, use --task classification."
        for name, values in zip(names, targets, strict=True)
        if 0 < np.nanmax(values) - np.nanmin(values) < FEW_NUMBERS and np.nanmax(values % 1) == 0
    ]


def _snapshot(
    header: Document, tree: GrownTree, attributes: list[Attribute], limit: int | None
) -> Snapshot:
    """With as many of the strongest splits as fit in `limit` bytes."""
    if limit is None:
        nodes, inputs = describe(tree, attributes, np.flatnonzero(tree.attributes != LEAF))
        return Snapshot(replace(header, nodes=nodes, inputs=inputs))
    splits = splits_by_strength(tree)

    def strongest(count: int) -> Snapshot:
        nodes, inputs = describe(tree, attributes, splits[:count])
        note = f"To fit a message, it keeps the strongest {count:,} of its {len(splits):,} splits."
        warnings = header.warnings + [note] * (count < len(splits))
        return Snapshot(replace(header, nodes=nodes, inputs=inputs, warnings=warnings))

    most = min(len(splits), limit // LEAST_SPLIT_BYTES)
    if len((snapshot := strongest(most)).to_json()) <= limit:
        return snapshot
    count = bisect.bisect(range(1, most), limit, key=lambda n: len(strongest(n).to_json()))
    return strongest(count)
