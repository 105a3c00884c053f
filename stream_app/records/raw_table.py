"""Many values that are not yet typed, held so that each distinct text is looked at only once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import are_dense, starts_of

EXACT = 2**53
"""A float holds every integer below this size."""

_NOWHERE = np.empty(0, np.intp)
_NUMBER, _TEXT, _BOOLEAN, _OTHER = range(4)
_KINDS = {float: _NUMBER, np.float64: _NUMBER, int: _NUMBER, type(None): _NUMBER}
_KINDS |= {str: _TEXT, bool: _BOOLEAN}


def factorize(items: Iterable[Any], size: int) -> tuple[NDArray[np.intp], list[Any]]:
    """Each item's index among the distinct ones, and those in order of appearance."""
    index: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(index.__getitem__, items), np.intp, size), list(index)


class Values(NamedTuple):
    """A run of values. Place `at[i]` holds `others[codes[i]]`, and any other its number."""

    numbers: NDArray[np.float64]
    at: NDArray[np.intp] = _NOWHERE
    codes: NDArray[np.intp] = _NOWHERE
    others: Sequence[Any] = ()

    @classmethod
    def from_codes(cls, codes: NDArray[np.integer], others: Sequence[Any]) -> "Values":
        """A negative code is a missing value."""
        at = np.flatnonzero(codes >= 0)
        return cls(np.full(len(codes), np.nan), at, codes[at].astype(np.intp), others)

    @classmethod
    def from_numbers(cls, numbers: NDArray[np.float64], exact: Callable[[int], Any]) -> "Values":
        """`exact` gives the value at a place where rounding may have spoiled a long id."""
        at = np.flatnonzero(np.abs(numbers) >= EXACT)
        if not len(at):
            return cls(numbers)
        numbers = numbers.copy()
        numbers[at] = np.nan
        return cls(numbers, at, np.arange(len(at)), [exact(place) for place in at.tolist()])

    @classmethod
    def from_array(cls, array: NDArray[np.number]) -> "Values":
        """From integers or floats."""
        numbers = array.astype(np.float64, copy=False)
        return cls(numbers) if array.dtype.kind == "f" else cls.from_numbers(numbers, array.item)

    @classmethod
    def from_list(cls, items: Sequence[Any]) -> "Values":
        size = len(items)
        kinds = np.frombuffer(bytes(map(_KINDS.get, map(type, items), repeat(_OTHER))), np.uint8)
        try:
            if not kinds.any():
                return cls.from_numbers(np.fromiter(items, np.float64, size), items.__getitem__)
            objects, numbers = np.fromiter(items, object, size), np.full(size, np.nan)
            numbers[kinds == _NUMBER] = objects[kinds == _NUMBER]
        except OverflowError:  # an integer beyond any float
            return cls.from_codes(np.arange(size), items)
        huge = np.abs(numbers) >= EXACT
        numbers[huge], kinds = np.nan, np.where(huge, _OTHER, kinds)
        text, boolean, other = (np.flatnonzero(kinds == kind) for kind in (_TEXT, _BOOLEAN, _OTHER))
        text_codes, texts = factorize(objects[text].tolist(), len(text))
        boolean_codes = objects[boolean].astype(np.intp) + len(texts)
        codes = np.concatenate([text_codes, boolean_codes, np.arange(len(other)) + len(texts) + 2])
        others = [*texts, False, True, *objects[other].tolist()]
        return cls(numbers, np.concatenate([text, boolean, other]), codes, others)

    def where(self, keep: NDArray[np.bool_]) -> "Values":
        kept = keep[self.at]
        at = (np.cumsum(keep) - 1)[self.at[kept]]
        return Values(self.numbers[keep], at, self.codes[kept], self.others)

    def tolist(self) -> list[Any]:
        """Whole numbers come back as integers, and gaps as None."""
        whole = (np.floor(self.numbers) == self.numbers) & (np.abs(self.numbers) < EXACT)
        objects = np.where(whole, self.numbers, 0).astype(np.int64).astype(object)
        gaps = np.isnan(self.numbers)
        fractional = np.flatnonzero(~(whole | gaps))
        objects[fractional], objects[gaps] = self.numbers[fractional], None
        objects[self.at] = np.fromiter(self.others, object, len(self.others))[self.codes]
        return objects.tolist()


class RawTable(NamedTuple):
    """Rows of named values. Row `r` holds places `starts[r]` to `starts[r + 1]` of `values`."""

    names: Sequence[Any]
    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    """Each value's index into `names`."""
    values: Values

    @classmethod
    def from_matrix(cls, names: Sequence[str], matrix: NDArray[np.float64]) -> "RawTable":
        rows, width = matrix.shape
        starts = np.arange(rows + 1, dtype=np.int64) * width
        columns = np.tile(np.arange(width, dtype=np.int32), rows)
        return cls(names, starts, columns, Values(matrix.ravel()))

    @classmethod
    def from_columns(cls, columns: Mapping[str, Values], rows: int) -> "RawTable":
        at, codes = [_NOWHERE], [_NOWHERE]
        others: list[Any] = []
        for place, column in enumerate(columns.values()):
            if len(column.at):
                at.append(column.at * len(columns) + place)
                codes.append(column.codes + len(others))
                others += column.others
        by_column = np.array([column.numbers for column in columns.values()])
        matrix = by_column.reshape(len(columns), rows).T.copy()
        values = Values(matrix.ravel(), np.concatenate(at), np.concatenate(codes), others)
        return cls.from_matrix(list(columns), matrix)._replace(values=values)

    @classmethod
    def from_dicts(cls, records: Sequence[dict[Any, Any]]) -> "RawTable":
        starts = starts_of(np.fromiter(map(len, records), np.int64, len(records)))
        columns, names = factorize(chain.from_iterable(records), starts[-1])
        values = Values.from_list(list(chain.from_iterable(map(dict.values, records))))
        return cls(names, starts, columns.astype(np.int32), values)

    def select(self, names: Sequence[str | None]) -> "RawTable":
        """The same rows under new names, one for each old one. None leaves a column out."""
        wanted = np.array([name is not None for name in names], bool)
        if wanted.all():
            return self._replace(names=names)
        kept = [name for name in names if name is not None]
        if self.is_dense():
            return self._select_dense(kept, wanted)
        keep = wanted[self.columns]
        places = np.flatnonzero(keep)
        return RawTable(
            kept,
            np.searchsorted(places, self.starts),
            (np.cumsum(wanted, dtype=np.int32) - 1)[self.columns[places]],
            self.values.where(keep),
        )

    def is_dense(self) -> bool:
        return bool(self.names) and are_dense(self.columns, len(self.starts) - 1, len(self.names))

    def _select_dense(self, names: list[str], wanted: NDArray[np.bool_]) -> "RawTable":
        numbers, at, codes, others = self.values
        raw = RawTable.from_matrix(names, numbers.reshape(-1, len(wanted)).compress(wanted, axis=1))
        columns = self.columns[at]
        kept = np.flatnonzero(wanted[columns])
        at = at[kept] // len(wanted) * len(names) + (np.cumsum(wanted) - 1)[columns[kept]]
        return raw._replace(values=Values(raw.values.numbers, at, codes[kept], others))

    def column(self, place: int) -> list[Any]:
        """Each row's value in one column."""
        held = self.columns == place
        values = np.empty(len(self.starts) - 1, object)
        found = self.values.where(held).tolist()
        values[self.rows_of(np.flatnonzero(held))] = np.fromiter(found, object, len(found))
        return values.tolist()

    def rows_of(self, places: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.searchsorted(self.starts, places, side="right") - 1
