"""ID3: a `TrainingSet` codes rows as attributes and targets, grows a tree, and gives a snapshot.

A `Window` holds a model's latest rows for the rebuild worker.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_app.id3.frames import add_columns, as_arrow
from stream_app.id3.training_set import TrainingSet
from stream_app.records.batch import Batch, SparseTable
from stream_app.records.frames import (
    category_columns,
    checked_weights,
    table_batch,
    target_table,
    with_categories,
)
from stream_app.records.spec import FeatureSpec, covers
from stream_app.records.task import Task
from stream_app.snapshots.snapshot import Snapshot


def build_tree(
    rows: Any,
    target: str | Sequence[str],
    max_depth: int | None = None,
    *,
    task: Task | None = None,
    weights: Any = None,
    categorical: Collection[str] = (),
    timestamp: Collection[str] = (),
    time_zone: str | None = None,
) -> Snapshot:
    """The ID3 tree of a list of dicts, or of a pandas, Polars or Arrow frame.

    `target` names the column to predict, or several. Mostly numeric targets mean regression
    unless `task` says otherwise. `weights` has one for each row. The features named in
    `categorical` get a branch for each value even where it is a number. Those in `timestamp` hold
    epoch times, and `time_zone` is the clock that gives times their hour and day.
    """
    targets = [target] if isinstance(target, str) else list(target)
    reading = FeatureSpec.of(categorical, timestamp, time_zone)
    reading = with_categories(reading, [n for n in category_columns(rows) if n not in targets])
    training = TrainingSet(task)
    if (frame := as_arrow(rows)) is None:
        batch = table_batch(rows, targets, reading)
    else:
        table_batch(frame.slice(0, 0), targets)  # names the column nearest to a wrong target
        labels = [name for name in frame.column_names if covers(targets, name)]
        add_columns(training.features, frame.drop_columns(labels), reading)
        no_features = SparseTable.empty(len(frame))
        batch = Batch(no_features, target_table(frame.select(labels)), np.ones(len(frame)))
    training.add(replace(batch, weights=checked_weights(weights, len(batch))))
    del batch, frame  # not held while the tree grows
    return training.build(max_depth, warnings=training.refusal_warnings()).with_reading(reading)


def compile_kernels() -> None:
    """Load ID3's machine code, or build it, so that no rebuild has to wait for that."""
    build_tree([{"x": 0, "y": 0}, {"x": 1, "y": 1}], "y").predict([{"x": 0}])
