"""The label of a record whose wait ends without one, and how reported labels are fitted to it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import Batch, Field, Kind, SparseTable, starts_of
from stream_app.records.frames import target_table

_OTHER_SPELLING: dict[Kind, Kind] = {"number": "boolean", "boolean": "number"}


class DefaultLabel:
    def __init__(self, by_target: dict[str, Any]) -> None:
        self.targets, self._by_target = by_target.keys(), by_target
        self.row = Batch(SparseTable.empty(1), target_table([by_target]), np.ones(1))

    def fit(self, targets: SparseTable, labelled: NDArray[np.bool_]) -> SparseTable:
        """`targets` must list the default's fields, as a table that was joined with `row` does."""
        for field in self.row.targets.fields:
            targets = _respelled(targets, field)
            if field.kind == "boolean":
                targets = _joined(targets, field, self._by_target[field.name])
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
    """With a default of 0 the label true is 1, and with false the label 1 is true."""
    other = default._replace(kind=_OTHER_SPELLING.get(default.kind, default.kind))
    if other == default or other not in targets.fields:
        return targets
    cells = (targets.columns == targets.fields.index(other)) & np.isin(targets.values, (0, 1))
    columns = np.where(cells, np.int32(targets.fields.index(default)), targets.columns)
    return replace(targets, columns=columns)


def _joined(targets: SparseTable, default: Field, value: bool) -> SparseTable:
    """The text "False", as pandas writes it, is no other class than the default false."""
    text, word = default._replace(kind="category"), str(value).lower()
    if text not in targets.fields:
        return targets
    codes = [code for code, each in enumerate(targets.categories) if each.lower() == word]
    cells = (targets.columns == targets.fields.index(text)) & np.isin(targets.values, codes)
    columns = np.where(cells, np.int32(targets.fields.index(default)), targets.columns)
    return replace(targets, columns=columns, values=np.where(cells, value, targets.values))
