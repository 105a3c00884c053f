"""ID3 as a model: rows in, a snapshot out."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from stream_app.id3.frames import as_arrow, distinct_values
from stream_app.id3.table import Table
from stream_app.records.frames import checked_weights, table_batch, target_table
from stream_app.records.spec import covers
from stream_app.snapshots.format import Task
from stream_app.snapshots.snapshot import Snapshot


def build_tree(
    rows: Any,
    target: str | Sequence[str],
    max_depth: int | None = None,
    *,
    task: Task | None = None,
    weights: Any = None,
    categorical: Collection[str] = (),
) -> Snapshot:
    """The ID3 tree of a list of dicts, or of a pandas, Polars or Arrow frame.

    `target` names the column to predict, or several. Numeric targets mean regression unless
    `task` says otherwise. `weights` has one for each row. The features named in `categorical`
    get a branch for each value even where it is a number.
    """
    targets = [target] if isinstance(target, str) else list(target)
    categorical = [categorical] if isinstance(categorical, str) else categorical
    table = Table(task)
    if (frame := as_arrow(rows)) is None:
        batch = table_batch(rows, targets, categorical)
        weights = checked_weights(weights, len(batch))
        refused = table.add(replace(batch, weights=weights))
    else:
        table_batch(frame.slice(0, 0), targets)  # names the column nearest to a wrong target
        answers = [name for name in frame.column_names if covers(targets, name)]
        refused = table.add_columns(
            distinct_values(frame.drop_columns(answers), categorical),
            target_table(frame.select(answers)),
            checked_weights(weights, len(frame)),
        )
    warnings = [
        f"{len(refused):,} of the rows could not be learned. Row {first.position}: {first.message}"
        for first in refused[:1]
    ]
    return table.build(max_depth, warnings=warnings)


def compile_kernels() -> None:
    """Load ID3's machine code, or build it, so that no rebuild has to wait for that."""
    build_tree([{"x": 0, "y": 0}, {"x": 1, "y": 1}], "y").predict([{"x": 0}])
