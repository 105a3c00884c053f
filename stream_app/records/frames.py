"""Python's tables as batches: dicts, arrays, and pandas, Polars and Arrow frames."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.records.batch import Batch, SparseTable
from stream_app.records.limits import LARGEST_NUMBER, shown
from stream_app.records.objects import holds_objects, nested_records
from stream_app.records.raw_table import RawTable, Values
from stream_app.records.spec import DEFAULT_READING, DEFAULT_TARGET, FeatureSpec, covers, nearest
from stream_app.records.typing import Faults, type_features, type_targets
from stream_app.records.values import flatten


def feature_table(
    X: Any, reading: FeatureSpec = DEFAULT_READING, only: Collection[str] | None = None
) -> SparseTable:
    """Rows of features, or of `only` some. An array's columns are called x0, x1 and so on."""
    if only is not None and _library(X) == "pandas" and not _is_series(X):
        outermost = {name.partition(".")[0] for name in only}  # since a column may hold objects
        X = X.loc[:, [str(name).partition(".")[0] in outermost for name in X.columns]]
    raw = raw_table(X)
    if only is not None and any(name not in only for name in raw.names):
        raw = raw.select([name if name in only else None for name in raw.names])
    return _typed(type_features, raw, reading)


def number_matrix(X: Any) -> tuple[list[str], NDArray] | None:
    """The names and values of a table of nothing but numbers, with no copy where none is needed."""
    library = _library(X)
    if len(getattr(X, "shape", ())) != 2:
        return None
    if type(X) is np.ndarray and X.dtype.kind in "fiu":
        return [f"x{place}" for place in range(X.shape[1])], X
    if library == "pandas" and all(map(_is_plain_number, X.dtypes.values)):
        names = list(map(str, X.columns.tolist()))
        return (names, X.to_numpy(np.float64)) if len(set(names)) == len(names) else None
    if library == "polars" and X.width and all(x.is_float() or x.is_integer() for x in X.dtypes):
        return X.columns, X.cast(float).to_numpy()
    return None


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def target_table(y: Any) -> SparseTable:
    """One target as a sequence, called `target` unless it is a named series, or a table of them."""
    y = as_table(y)
    if _is_series(y):
        name = y.name if isinstance(getattr(y, "name", None), str) else None
        return _typed(type_targets, _from_columns([(name or DEFAULT_TARGET, _column(y))], len(y)))
    return _typed(type_targets, raw_table(y, "y"))


def to_batch(
    X: Any, y: Any = None, weights: Any = None, reading: FeatureSpec = DEFAULT_READING
) -> Batch:
    features = feature_table(X, reading)
    targets = SparseTable.empty(len(features)) if y is None else target_table(y)
    if len(targets) != len(features):
        raise InputError(f"There are {len(features)} rows of features but {len(targets)} targets.")
    return Batch(features, targets, checked_weights(weights, len(features)))


def table_batch(rows: Any, targets: Sequence[str], reading: FeatureSpec = DEFAULT_READING) -> Batch:
    """A table that holds its targets among its columns."""
    raw = raw_table(rows)
    for target in targets:
        if raw.names and target not in raw.names:
            near = shown(nearest(target, raw.names))
            raise InputError(f"There is no column {shown(target)}; the nearest is {near}.")
    features = raw.select([None if name in targets else name for name in raw.names])
    labels = raw.select([name if name in targets else None for name in raw.names])
    tables = _typed(type_features, features, reading), _typed(type_targets, labels)
    return Batch(*tables, np.ones(len(raw.starts) - 1))


def _typed(apply: Callable[..., SparseTable], raw: RawTable, *options: Any) -> SparseTable:
    """Raises for the first row that cannot be used."""
    faults: Faults = {}
    table = apply(raw, faults, *options)
    if faults:
        raise InputError(f"Row {min(faults)}: {faults[min(faults)]}")
    return table


def checked_weights(weights: Any, rows: int) -> NDArray[np.float64]:
    try:
        checked = np.broadcast_to(np.asarray(1 if weights is None else weights, float), rows).copy()
    except (TypeError, ValueError):
        raise InputError(f"The weights must be {rows} numbers, one for each row.") from None
    if not ((checked >= 0) & (checked <= LARGEST_NUMBER)).all():
        raise InputError("A weight must be a finite number, and not negative.")
    return checked


def as_table(table: Any) -> Any:
    """As it is, unless it is of another library that can give an array."""
    is_foreign = hasattr(table, "__array__") and not _library(table)
    return np.asarray(table) if is_foreign else table


def category_columns(table: Any) -> list[str]:
    """Those whose type says that they hold categories, as pandas' `category` does."""
    library = _library(table)
    if library == "pandas" and table.ndim == 2:
        return [str(name) for name, kind in table.dtypes.items() if kind.name == "category"]
    if library in ("polars", "pyarrow") and hasattr(table, "schema"):
        schema = table.head(0).to_arrow().schema if library == "polars" else table.schema
        return [field.name for field in schema if hasattr(field.type, "index_type")]
    return []


def with_categories(reading: FeatureSpec, names: Iterable[str]) -> FeatureSpec:
    new = {name for name in names if not covers(reading.timestamps, name)}
    if new.issubset(reading.categorical):
        return reading
    categorical = tuple(sorted(new.union(reading.categorical)))
    return msgspec.structs.replace(reading, categorical=categorical)


def _library(value: Any) -> str:
    """The library that this object is from, found without importing any."""
    packages = [base.__module__.partition(".")[0] for base in type(value).__mro__]
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "scipy")), "")


def _is_series(y: Any) -> bool:
    if hasattr(y, "shape"):
        return len(y.shape) == 1
    if isinstance(y, Mapping):
        return False
    return _library(y) == "pyarrow" or not any(
        isinstance(first, Mapping | list | tuple | np.ndarray) for first in y[:1]
    )


def raw_table(table: Any, prefix: str = "x") -> RawTable:
    """`prefix` begins the names of an array's columns."""
    if isinstance(table, RawTable):
        return table
    library = _library(table)
    if library == "scipy":
        table = table.toarray()
    elif library and not _is_series(table):
        return _from_columns(_frame_columns(table, library), len(table))
    if isinstance(table, Mapping):
        if not all(np.ndim(column) == 1 for column in table.values()):
            raise InputError("Expected many rows, not one record: put it in a list.")
        rows = max(map(len, table.values()), default=0)
        return _from_columns([(name, _column(column)) for name, column in table.items()], rows)
    if not hasattr(table, "__array__"):
        table = list(table)
        if all(issubclass(kind, Mapping) for kind in set(map(type, table))):
            return _from_dicts(table)
        table = np.array(table, object)
    return _from_array(np.asarray(table), prefix)


def _from_dicts(records: list[Any]) -> RawTable:
    if set(map(type, records)) <= {dict}:
        raw = RawTable.from_dicts(records)
        nested = any(isinstance(value, dict) for value in raw.values.others)
        if not nested and all(type(name) is str for name in raw.names):
            return raw
    return RawTable.from_dicts([flatten(record) for record in records])


def _from_array(array: np.ndarray, prefix: str) -> RawTable:
    if array.dtype.names:
        columns = [(name, _column(array[name])) for name in array.dtype.names]
        return _from_columns(columns, len(array))
    if array.ndim == 1 and len(array) and all(isinstance(row, Mapping) for row in array):
        return _from_dicts(array.tolist())
    if array.ndim != 2:
        raise InputError(
            "Expected a list of dicts, a data frame or a 2-D array with rows of one length, "
            f"not an array of shape {array.shape}. Reshape your data to (rows, features)."
        )
    names = [f"{prefix}{place}" for place in range(array.shape[1])]
    if array.dtype.kind in "fiu":
        raw = RawTable.from_matrix(names, array)
        return raw._replace(values=Values.from_array(raw.values.numbers))
    return _from_columns(list(zip(names, map(_column, array.T), strict=True)), len(array))


def _from_columns(columns: list[tuple[Any, Values]], rows: int) -> RawTable:
    for name, times in Counter(str(name) for name, _ in columns).items():
        if times > 1:
            raise InputError(f"There are {times} columns called {shown(name)}.")
    if any(len(column.numbers) != rows for _, column in columns):
        raise InputError("The columns differ in length.")
    named = {str(name): column for name, column in columns}
    if any(map(holds_objects, named.values())):
        return RawTable.from_dicts(list(map(flatten, nested_records(named))))
    return RawTable.from_columns(named, rows)


def _frame_columns(frame: Any, library: str) -> list[tuple[Any, Values]]:
    if library == "pandas":
        return [(name, _column(series)) for name, series in frame.items()]
    from stream_app.records.arrow import arrow_values, flat_columns

    table = frame.to_arrow() if library == "polars" else frame
    return [(name, arrow_values(array)) for name, array in flat_columns(table)]


def _column(series: Any) -> Values:
    library = _library(series)
    if library in ("polars", "pyarrow"):
        from stream_app.records.arrow import arrow_values

        array = series.to_arrow() if library == "polars" else series
        return arrow_values(array.combine_chunks() if hasattr(array, "chunks") else array)
    if library == "pandas":
        if series.dtype.kind in "fiu":
            numbers = series.to_numpy(np.float64, na_value=np.nan)
            if series.dtype.kind == "f":
                return Values(numbers)
            return Values.from_numbers(numbers, series.array.__getitem__)
        if series.dtype != object:  # among objects, pandas takes True for 1
            codes, distinct = series.factorize()
            if hasattr(distinct, "to_pydatetime"):  # far quicker to read than pandas' own
                distinct = distinct.to_pydatetime()
            return Values.from_codes(codes, distinct.tolist())
    elif isinstance(series, np.ndarray):
        if series.dtype.kind in "fiu":
            return Values.from_array(series)
        if series.dtype.kind in "mM":
            distinct, codes = np.unique(series, return_inverse=True)
            return Values.from_codes(codes, list(distinct))
    return Values.from_list(series.tolist() if hasattr(series, "tolist") else list(series))
