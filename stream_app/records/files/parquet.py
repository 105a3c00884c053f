"""The rows of a Parquet file."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.arrow import arrow_values, flat_columns, to_numpy
from stream_app.records.files.layout import check_width
from stream_app.records.files.source import FileSource
from stream_app.records.objects import nested_records
from stream_app.records.parsed import Parsed, parse_each
from stream_app.records.raw_table import RawTable, Values
from stream_app.records.values import flatten

_PANDAS_INDEX = "__index_level_0__"
_SAMPLE_ROWS = 16
_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class ParquetParser:
    def __init__(self, source: FileSource) -> None:
        self.file = source.file
        if source.compressed or source.part.size is None:  # the index is at the end: it must seek
            self.file = source.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(source.stream, self.file)
        with _explained():
            self.metadata = pq.read_metadata(self.file)
            check_width(self.metadata.num_columns)
            columns = flat_columns(
                pa.Table.from_batches([], self.metadata.schema.to_arrow_schema())
            )
        self.names = [name for name, _ in columns if name != _PANDAS_INDEX]
        self.maps = {name for name, array in columns if pa.types.is_map(array.type)}
        """These columns are objects, whose fields are known only as the rows are read."""

    def chunks(self, wanted: Collection[str]) -> Iterator[Parsed]:
        with _explained():
            parquet = pq.ParquetFile(
                self.file,
                metadata=self.metadata,
                read_dictionary=self._dictionary_columns(),
                buffer_size=1 << 16,
                pre_buffer=False,
            )
            done, size = 0, self._rows_at_once(parquet)
            for batch in parquet.iter_batches(size, use_threads=False):
                columns = {n: _values(a) for n, a in flat_columns(batch) if n in wanted}
                rows = np.arange(done + 1, done + len(batch) + 1)
                if self.maps.isdisjoint(columns):
                    yield Parsed(RawTable.from_columns(columns, len(batch)), rows, [])
                else:
                    records = zip(rows.tolist(), nested_records(columns), strict=True)
                    yield parse_each(records, lambda record: record, flatten)
                done += len(batch)

    def _dictionary_columns(self) -> list[str]:
        """Text that is stored once for many rows stays so, or a small file could fill memory."""
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        names = set(self.names)
        for group in groups:
            stored = map(group.column, range(group.num_columns))
            names &= {
                column.path_in_schema
                for column in stored
                if column.physical_type == "BYTE_ARRAY"
                and column.has_dictionary_page
                and not any(encoding.startswith("DELTA") for encoding in column.encodings)
            }
        return sorted(names)

    def _rows_at_once(self, parquet: pq.ParquetFile) -> int:
        """By their size as stored, or as the first few are in memory if that is more."""
        index = self.metadata
        stored = sum(index.row_group(n).total_byte_size for n in range(index.num_row_groups))
        first = next(parquet.iter_batches(_SAMPLE_ROWS, use_threads=False), None)
        plain = [] if first is None else [c for c in first if not pa.types.is_dictionary(c.type)]
        sampled = sum(column.nbytes for column in plain) // _SAMPLE_ROWS
        row_bytes = max(8 * len(self.names), stored // max(index.num_rows, 1), sampled, 1)
        return max(limits.FILE_CHUNK // row_bytes, 1)


def _values(array: pa.Array) -> Values:
    if not pa.types.is_dictionary(array.type) or array.type.value_type not in _TEXTS:
        return arrow_values(array)
    used = array.indices.dictionary_encode()
    texts = array.dictionary.take(used.dictionary).to_pylist()
    return Values.from_codes(to_numpy(used.indices, np.int32, -1), texts)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"it is not valid Parquet: {str(error).strip()}") from None
