"""A table in less memory than a `SparseTable` takes, with every value kept exactly."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import SparseTable, are_dense

DENSE_SHARE = 0.5
"""A table with this share of its cells filled takes less memory as a matrix."""
ROWS_TO_SCALE = 1000
"""For fewer rows, finding the columns' scales would cost more than it saves."""
_GAP = np.iinfo(np.int32).min


class DenseTable:
    """Most features are counts, codes or short decimals. Such columns are kept as scaled int32."""

    def __init__(self, table: SparseTable, matrix: NDArray[np.float64]) -> None:
        self.fields, self.categories = table.fields, table.categories
        self._is_scaled, self._scales = np.zeros(matrix.shape[1], bool), np.empty(0)
        self._integers = np.empty((len(matrix), 0), np.int32)
        if len(matrix) >= ROWS_TO_SCALE:
            self._scale(matrix)
        self._floats = matrix.compress(~self._is_scaled, axis=1)

    def take(self, rows: NDArray[np.intp]) -> SparseTable:
        matrix = self._floats.take(rows, axis=0)
        if len(self._scales):
            integers, floats = self._integers.take(rows, axis=0), matrix
            matrix = np.empty((len(rows), len(self.fields)))
            matrix[:, self._is_scaled] = np.where(integers == _GAP, np.nan, integers / self._scales)
            matrix[:, ~self._is_scaled] = floats
        return SparseTable.from_matrix(self.fields, self.categories, matrix)

    def _scale(self, matrix: NDArray[np.float64]) -> None:
        largest = np.fmax.reduce(np.abs(matrix), axis=0, initial=1)
        scales, is_gap = 10 ** np.floor(np.log10(2e9 / largest)), np.isnan(matrix)
        integers = np.where(is_gap, _GAP, np.rint(matrix * scales)).astype(np.int32)
        is_exact = (integers / scales).view(np.int64) == matrix.view(np.int64)
        self._is_scaled = (is_exact | is_gap).all(axis=0)
        self._integers, self._scales = (
            integers.compress(self._is_scaled, 1),
            scales[self._is_scaled],
        )


def smallest(table: SparseTable) -> SparseTable | DenseTable:
    """A copy that shares nothing with the block that it came from."""
    table = table.compact()
    shape = len(table), len(table.fields)
    if are_dense(table.columns, *shape):
        return DenseTable(table, table.values.reshape(shape))
    if len(table.values) < DENSE_SHARE * shape[0] * shape[1]:
        return replace(table, columns=table.columns.copy(), values=table.values.copy())
    matrix = np.full(shape, np.nan)
    matrix[np.repeat(np.arange(shape[0]), np.diff(table.starts)), table.columns] = table.values
    return DenseTable(table, matrix)
