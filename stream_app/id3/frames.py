"""A data frame's features, read a column at a time so that each distinct text is typed once."""

from typing import Any

import numpy as np
import pyarrow as pa

from stream_app.id3.attributes import Encoder
from stream_app.records.arrow import to_numpy
from stream_app.records.frames import feature_table
from stream_app.records.spec import FeatureSpec


def as_arrow(rows: Any) -> pa.Table | None:
    """A pandas, Polars or Arrow frame as a table, if it has plain columns with distinct names."""
    if hasattr(rows, "iloc"):
        if rows.ndim != 2 or not rows.columns.is_unique or (rows.dtypes == "object").any():
            return None
        try:
            rows = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
        except (TypeError, pa.ArrowException):  # sparse columns, or categories of mixed types
            return None
    elif hasattr(rows, "schema") and hasattr(rows, "to_arrow"):
        rows = rows.to_arrow()
    if not isinstance(rows, pa.Table) or len(set(rows.column_names)) < rows.num_columns:
        return None
    kinds = (getattr(field.type, "value_type", field.type) for field in rows.schema)
    is_plain = not any(map(pa.types.is_nested, rows.schema.types)) and not any(
        isinstance(kind, pa.BaseExtensionType)
        for kind in kinds  # such as pandas' intervals
    )
    return rows if is_plain else None


def add_columns(encoder: Encoder, table: pa.Table, reading: FeatureSpec) -> None:
    for name, column in zip(table.column_names, table.columns, strict=True):
        picks = None
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = column.dictionary_encode()
        if pa.types.is_dictionary(column.type):
            coded = column.combine_chunks()
            column, picks = coded.dictionary, to_numpy(coded.indices.cast(pa.int64()), np.int64, -1)
        encoder.add(feature_table(pa.table({name: column}), reading), 0, picks)
