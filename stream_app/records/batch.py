"""The one shape in which rows reach a model, whatever they were read from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "category", "boolean", "hour", "weekday", "day", "month", "date"]
"""What a field's values mean.

- number: the value itself.
- category: an index into the table's `categories`. A boolean feature is "true" or "false".
- boolean: 0 or 1. Only targets have this kind, so that their classes keep their type.
- The rest are the parts of a time, on the clock of its time zone: hour (0 to 24, with minutes and
  whole seconds as its fraction), weekday (Monday is 0), day (1 to 31), month (1 to 12) and date
  (whole days since 1970-01-01). Only features have them.
"""


class Field(NamedTuple):
    """One kind of value under one name. `doors: 2, "5more"` is two fields."""

    name: str
    kind: Kind


@dataclass(frozen=True, eq=False)
class SparseTable:
    """Rows of typed values, in compressed sparse row form.

    Row `r` holds `values[starts[r]:starts[r + 1]]`, and `columns` gives each one's field. NaN
    means the same as an absent value, so a dense matrix needs no copy. A row holds a field at most
    once. The order of fields, categories and a row's values means nothing, and some may be unused.
    """

    fields: tuple[Field, ...]
    categories: list[str]
    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def from_matrix(
        cls, fields: tuple[Field, ...], categories: list[str], matrix: NDArray[np.float64]
    ) -> "SparseTable":
        rows, width = matrix.shape
        starts = np.arange(rows + 1, dtype=np.int64) * width
        columns = np.tile(np.arange(width, dtype=np.int32), rows)
        return cls(fields, categories, starts, columns, np.ascontiguousarray(matrix).ravel())

    @classmethod
    def empty(cls, rows: int) -> "SparseTable":
        return cls.from_matrix((), [], np.empty((rows, 0)))

    def slice(self, start: int, stop: int) -> "SparseTable":
        """Consecutive rows, sharing their values with these."""
        starts = self.starts[start : stop + 1]
        return self._gather(starts - starts[0], slice(starts[0], starts[-1]))

    def take(self, rows: NDArray[np.integer]) -> "SparseTable":
        """The rows at these indices, in their order."""
        if are_consecutive(rows):
            return self.slice(rows[0], rows[-1] + 1)
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = starts_of(counts)
        places = np.repeat(self.starts[rows] - starts[:-1], counts) + np.arange(starts[-1])
        return self._gather(starts, places)

    def take_or_empty(self, rows: NDArray[np.integer], wanted: NDArray[np.bool_]) -> "SparseTable":
        """As `take`, with an empty row wherever one is not wanted."""
        taken, counts = self.take(rows[wanted]), np.zeros(len(rows), np.int64)
        counts[wanted] = np.diff(taken.starts)
        return replace(taken, starts=starts_of(counts))

    @classmethod
    def concatenate(cls, parts: Sequence["SparseTable"]) -> "SparseTable":
        if len(parts) <= 1:
            return parts[0] if parts else cls.empty(0)
        fields: dict[Field, int] = {}
        categories: dict[str, int] = defaultdict(count().__next__)
        columns, values = [], []
        for part in parts:
            places = [fields.setdefault(field, len(fields)) for field in part.fields]
            codes = list(map(categories.__getitem__, part.categories))
            in_place = places == list(range(len(places)))
            columns.append(part.columns if in_place else np.array(places, np.int32)[part.columns])
            values.append(part._recoded(np.array(codes)) if codes else part.values)
        starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
        return cls(
            tuple(fields), list(categories), starts, np.concatenate(columns), np.concatenate(values)
        )

    def compact(self) -> "SparseTable":
        """The same rows, without NaN and without unused fields and categories."""
        held = ~np.isnan(self.values)
        if not held.all():
            return self._gather(starts_of(self.counts()), held).compact()
        used = np.zeros(len(self.fields), bool)
        used[self.columns] = True
        named = np.zeros(len(self.categories), bool)
        named[self.values[self._category_places()].astype(np.intp)] = True
        return SparseTable(
            tuple(self.fields[column] for column in np.flatnonzero(used).tolist()),
            [self.categories[code] for code in np.flatnonzero(named).tolist()],
            self.starts,
            self.columns if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[self.columns],
            self.values if named.all() else self._recoded(np.cumsum(named) - 1),
        )

    def counts(self) -> NDArray[np.int64]:
        """How many values each row really holds."""
        gaps = np.flatnonzero(np.isnan(self.values))
        return np.diff(self.starts - np.searchsorted(gaps, self.starts))

    def _category_places(self) -> NDArray[np.intp]:
        """The places in `values` that hold an index into `categories`."""
        categories = np.array([field.kind == "category" for field in self.fields], bool)
        if not categories.any():
            return np.empty(0, np.intp)
        return np.flatnonzero(categories[self.columns] & ~np.isnan(self.values))

    def by_field(self) -> Iterator[tuple[Field, NDArray[np.intp], NDArray[np.float64]]]:
        """Each field that has values, with their rows in rising order and those values."""
        if are_dense(self.columns, len(self), len(self.fields)):
            for place, field in enumerate(self.fields):
                values = self.values[place :: len(self.fields)].copy()
                if len(rows := np.flatnonzero(~np.isnan(values))):
                    yield field, rows, values if len(rows) == len(self) else values[rows]
            return
        places = np.flatnonzero(~np.isnan(self.values))
        columns = self.columns[places]
        places = places[np.argsort(columns, kind="stable")]
        rows = np.repeat(np.arange(len(self)), np.diff(self.starts))
        parts = np.split(places, np.cumsum(np.bincount(columns)))
        for field, part in zip(self.fields, parts, strict=False):
            if len(part):
                yield field, rows[part], self.values[part]

    def row(self, index: int) -> dict[Field, float | str]:
        """One row's values, with categories in place of their indices."""
        span = slice(self.starts[index], self.starts[index + 1])
        fields = [self.fields[column] for column in self.columns[span].tolist()]
        return {
            field: self.categories[int(value)] if field.kind == "category" else value
            for field, value in zip(fields, self.values[span].tolist(), strict=True)
            if value == value
        }

    def _gather(self, starts: NDArray[np.int64], at: Any) -> "SparseTable":
        return SparseTable(self.fields, self.categories, starts, self.columns[at], self.values[at])

    def _recoded(self, codes: NDArray[np.integer]) -> NDArray[np.float64]:
        at, values = self._category_places(), self.values.copy()
        values[at] = codes[values[at].astype(np.intp)]
        return values


@dataclass(frozen=True, eq=False)
class Batch:
    """Checked rows. A row with no target value is a question, never an example."""

    features: SparseTable
    targets: SparseTable
    weights: NDArray[np.float64]
    """Finite and not negative."""

    def __len__(self) -> int:
        return len(self.weights)

    def slice(self, start: int, stop: int) -> "Batch":
        features, targets = self.features.slice(start, stop), self.targets.slice(start, stop)
        return Batch(features, targets, self.weights[start:stop])

    def take(self, rows: NDArray[np.integer]) -> "Batch":
        return Batch(self.features.take(rows), self.targets.take(rows), self.weights[rows])

    @classmethod
    def concatenate(cls, parts: Sequence["Batch"]) -> "Batch":
        return cls(
            SparseTable.concatenate([part.features for part in parts]),
            SparseTable.concatenate([part.targets for part in parts]),
            np.concatenate([np.empty(0), *(part.weights for part in parts)]),
        )

    def without(self, is_dropped: Callable[[str], bool]) -> "Batch":
        """The same rows, without the features whose names it picks."""
        table = self.features
        if not any(dropped := [is_dropped(field.name) for field in table.fields]):
            return self
        values = np.where(np.array(dropped)[table.columns], np.nan, table.values)
        return replace(self, features=replace(table, values=values).compact())

    def copy(self) -> "Batch":
        """A slice would keep all the rows around it in memory."""
        features, targets = (
            replace(table, columns=table.columns.copy(), values=table.values.copy())
            for table in (self.features, self.targets)
        )
        return Batch(features, targets, self.weights.copy())

    def spans(self, size: int) -> list[tuple[int, int]]:
        """The start and stop of each piece of this many rows. Even no rows are one piece."""
        return list(pairwise([*range(0, len(self) or 1, size), len(self)]))

    def compact(self) -> "Batch":
        return Batch(self.features.compact(), self.targets.compact(), self.weights)


def are_dense(columns: NDArray[np.int32], rows: int, width: int) -> bool:
    """Whether values in these columns give every row every column, in order."""
    if len(columns) != rows * width:
        return False
    return bool((columns.reshape(rows, width) == np.arange(width, dtype=np.int32)).all())


def are_consecutive(rows: NDArray[np.integer]) -> bool:
    return len(rows) > 0 and bool((np.diff(rows) == 1).all())


def pick(items: Sequence[Any], rows: NDArray[np.integer]) -> list[Any]:
    if are_consecutive(rows):
        return list(items[rows[0] : rows[-1] + 1])
    return list(map(items.__getitem__, rows.tolist()))


def starts_of(counts: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where consecutive runs of these lengths start, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts
