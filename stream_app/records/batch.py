"""The one shape in which rows reach a model, whatever they were read from."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "category", "boolean", "hour", "weekday", "day", "month", "date"]
"""What a field's values mean.

- number: the value itself.
- category: an index into the table's `labels`. A boolean feature is the label "true" or "false".
- boolean: 0 or 1. Only targets have this kind, so that their classes keep their type.
- The rest are the parts of a timestamp, by the clock as written: hour (0 to 24, with minutes and
  whole seconds as its fraction), weekday (Monday is 0), day (1 to 31), month (1 to 12) and date
  (whole days since 1970-01-01). Only features have them.
"""


class Field(NamedTuple):
    """One kind of value under one name. `doors: 2, "5more"` is two fields."""

    name: str
    kind: Kind


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of typed values, in compressed sparse row form.

    Row `r` holds `values[starts[r]:starts[r + 1]]`, and `columns` gives each one's field. NaN
    means the same as an absent cell, so a dense matrix needs no copy. A row holds a field at most
    once. The order of fields, labels and a row's cells means nothing, and some may be unused.
    """

    fields: tuple[Field, ...]
    labels: list[str]
    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def from_matrix(
        cls, fields: tuple[Field, ...], labels: list[str], matrix: NDArray[np.float64]
    ) -> "Cells":
        rows, width = matrix.shape
        starts = np.arange(rows + 1, dtype=np.int64) * width
        columns = np.tile(np.arange(width, dtype=np.int32), rows)
        return cls(fields, labels, starts, columns, np.ascontiguousarray(matrix).ravel())


@dataclass(frozen=True, eq=False)
class Batch:
    """Checked rows. A row with no target value is a question, never an example."""

    features: Cells
    targets: Cells
    weights: NDArray[np.float64]
    """Finite and not negative."""

    def __len__(self) -> int:
        return len(self.weights)
