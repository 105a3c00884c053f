"""The rows of a Parquet file."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.arrow import arrow_values, flat_columns
from stream_app.records.files.source import FileSource
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable

_PANDAS_INDEX = "__index_level_0__"


def parquet_chunks(
    source: FileSource, choose: Callable[[list[str]], list[str]]
) -> Iterator[Parsed]:
    """`choose` is given the names of all columns, and returns those to read."""
    with ExitStack() as stack:
        file = source.file
        if source.compressed or source.size is None:  # the index is at the end, so it must seek
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source.stream, file)
        try:
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            names = _flat_names(parquet.schema_arrow)
            wanted = set(choose([name for name in names if name != _PANDAS_INDEX]))
            index, done = parquet.metadata, 0
            stored = sum(index.row_group(n).total_byte_size for n in range(index.num_row_groups))
            row_bytes = max(8 * len(names), stored // max(index.num_rows, 1), 1)
            size = max(limits.FILE_CHUNK // row_bytes, 1)
            for batch in parquet.iter_batches(size, use_threads=False):
                columns = {n: arrow_values(a) for n, a in flat_columns(batch) if n in wanted}
                rows = np.arange(done + 1, done + len(batch) + 1)
                yield Parsed(RawTable.from_columns(columns, len(batch)), rows, [])
                done += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"it is not valid Parquet: {str(error).strip()}") from None


def _flat_names(fields: pa.Schema | list[pa.Field]) -> list[str]:
    return [
        name
        for field in fields
        for name in (
            _flat_names(field.flatten()) if pa.types.is_struct(field.type) else [field.name]
        )
    ]
