"""Many records as JSON in one buffer, from which messages are cut."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import starts_of
from stream_app.records.values import plain

encode = msgspec.json.Encoder(enc_hook=plain, decimal_format="number").encode


class JsonRecords(NamedTuple):
    """Record `r` is `data[starts[r]:starts[r + 1]]`, which ends with a comma."""

    data: memoryview
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, records: Sequence[Any]) -> "JsonRecords":
        texts = list(map(encode, records))
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        return cls(memoryview(b",".join([*texts, b""])), starts_of(sizes + 1))

    def slice(self, start: int, stop: int) -> "JsonRecords":
        return JsonRecords(self.data, self.starts[start : stop + 1])

    def messages(self, most_records: int, most_bytes: int) -> Iterator[tuple[bytes, int]]:
        """Arrays, or bare objects if `most_records` is 1, each with its number of records."""
        starts, start = self.starts, 0
        while start < len(starts) - 1:
            fitting = int(starts.searchsorted(starts[start] + most_bytes)) - 1
            stop = max(min(start + most_records, fitting), start + 1)
            text = self.data[starts[start] : starts[stop] - 1]
            yield b"".join([b"[", text, b"]"] if most_records > 1 else [text]), stop - start
            start = stop
