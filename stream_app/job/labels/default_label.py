"""The label of a record whose wait ends without one, and how reported labels are fitted to it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import Batch, Field, SparseTable, starts_of
from stream_app.records.frames import target_table
from stream_app.records.values import BOOLEANS


class DefaultLabel:
    def __init__(self, by_target: dict[str, Any]) -> None:
        self.targets = by_target.keys()
        self.row = Batch(SparseTable.empty(1), target_table([by_target]), np.ones(1))

    def fit(self, targets: SparseTable, labelled: NDArray[np.bool_]) -> SparseTable:
        """`targets` must list the default's fields, as a table that was joined with `row` does."""
        for field in self.row.targets.fields:
            targets = _respelled(targets, field)
        return self._filled(targets, labelled) if len(self.targets) > 1 else targets

    def _filled(self, targets: SparseTable, labelled: NDArray[np.bool_]) -> SparseTable:
        """With the default for each target that a label leaves out."""
        size, both = len(targets), SparseTable.concatenate([targets.compact(), self.row.targets])
        own, defaults = np.split(np.arange(len(both.values)), [both.starts[size]])
        _, names = np.unique([field.name for field in both.fields], return_inverse=True)
        rows = np.repeat(np.arange(size), np.diff(both.starts[:-1]))
        is_given = np.zeros((size, names.max() + 1), bool)
        is_given[rows, names[both.columns[own]]] = True
        lacking, which = np.nonzero(labelled[:, None] & ~is_given[:, names[both.columns[defaults]]])
        rows = np.append(rows, lacking)
        cells = np.append(own, defaults[which])[np.argsort(rows, kind="stable")]
        starts = starts_of(np.bincount(rows, minlength=size))
        return replace(both, starts=starts, columns=both.columns[cells], values=both.values[cells])


def _respelled(targets: SparseTable, default: Field) -> SparseTable:
    """A yes or no takes the default's type, be it written as true, as 1, or as pandas' "True"."""
    if default.kind == "category":
        return targets
    texts = np.array([BOOLEANS.get(text.lower(), np.nan) for text in targets.categories])
    columns, values = targets.columns.copy(), targets.values.copy()
    for column, field in enumerate(targets.fields):
        if field.name == default.name and field != default:
            cells = np.flatnonzero((targets.columns == column) & ~np.isnan(targets.values))
            given = texts[values[cells].astype(int)] if field.kind == "category" else values[cells]
            cells = cells[is_flag := np.isin(given, (0, 1))]
            columns[cells], values[cells] = targets.fields.index(default), given[is_flag]
    return replace(targets, columns=columns, values=values)
