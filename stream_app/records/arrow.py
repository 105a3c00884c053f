"""Arrow's columns as untyped values. Only callers that hold Arrow data import this."""

import numpy as np
import pyarrow as pa

from stream_app.records.raw_table import Values


def flat_columns(table: pa.Table | pa.RecordBatch) -> list[tuple[str, pa.Array]]:
    """A table's columns in one piece each, with those of structs under dotted names."""
    if isinstance(table, pa.RecordBatch):
        table = pa.Table.from_batches([table])
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    arrays = [column.combine_chunks() for column in table.columns]
    return list(zip(table.column_names, arrays, strict=True))


def arrow_values(array: pa.Array) -> Values:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return arrow_values(array.dictionary_decode())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        numbers = to_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
        return Values.from_numbers(numbers, lambda place: array[place].as_py())
    if pa.types.is_duration(kind):
        ticks = to_numpy(array.cast(pa.int64()).cast(pa.float64(), safe=False), np.float64, np.nan)
        return Values(ticks / (np.timedelta64(1, "s") / np.timedelta64(1, kind.unit)))
    if pa.types.is_map(kind):
        return Values.from_list(array.to_pylist(maps_as_pydicts="lossy"))
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return Values.from_list(array.to_pylist())
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind) or pa.types.is_string_view(kind):
        array = array.cast(pa.large_string())
    encoded = array.dictionary_encode()
    codes = to_numpy(encoded.indices, np.int32, -1)
    return Values.from_codes(codes, encoded.dictionary.to_pylist())


def to_numpy(array: pa.Array, dtype: type, gap: float) -> np.ndarray:
    """Arrow's own `to_numpy` imports pandas, which takes longer than learning a small file."""
    if array.null_count == len(array):
        return np.full(len(array), gap, dtype)
    validity, data = array.buffers()
    span = slice(array.offset, array.offset + len(array))
    values: np.ndarray = np.frombuffer(data, dtype, span.stop)[span]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span]
    return np.where(valid, values, dtype(gap))
