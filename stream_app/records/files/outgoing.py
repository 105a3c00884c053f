"""A file's rows as JSON records for a topic."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_app.records.arrow import to_numpy
from stream_app.records.batch import starts_of
from stream_app.records.envelopes import Slot, role_of
from stream_app.records.files.reader import Chunk
from stream_app.records.json_records import JsonRecords, encode
from stream_app.records.raw_table import RawTable, Values
from stream_app.records.spec import RecordSpec

PIECE_BYTES = 2_000_000
"""About the most JSON that is written at once. It can be far larger than the rows in a file."""

Template = dict[str, Any]
"""A record with each column's index in the place of its value."""


def records_by_model(
    chunk: Chunk, spec: RecordSpec, model: str | None = None
) -> Iterator[tuple[str, JsonRecords]]:
    """Envelopes if the targets are known, and flat records otherwise. `model` overrides theirs."""
    raw, rows = chunk.raw, chunk.rows.for_model(model) if model else chunk.rows
    order = np.argsort(rows.model_codes, kind="stable")
    places = np.delete(np.arange(len(raw.starts) - 1), list(chunk.faults))[order]
    template, codes = _template(raw, spec, model), rows.model_codes[order]
    writer = _DenseWriter(raw, template) if raw.is_dense() else _SparseWriter(raw, template)
    step = max(PIECE_BYTES // writer.row_bytes, 1)
    for first in range(0, len(places), step):
        records, own = writer.write(places[first : first + step]), codes[first : first + step]
        starts = np.flatnonzero(np.diff(own, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(own)], strict=True):
            yield rows.models[own[start]], records.slice(start, stop)


def _template(raw: RawTable, spec: RecordSpec, model: str | None) -> Template:
    if not spec.targets and not any(isinstance(name, Slot) for name in raw.names):
        return {name: column for column, name in enumerate(raw.names)}
    envelope: Template = {"features": {}, "target": {}}
    for column, key in enumerate(raw.names):
        role, name = role_of(key, spec)
        if role in ("feature", "target"):
            envelope["features" if role == "feature" else role][name] = column
        else:
            envelope[role] = column
    return envelope | ({"model": model} if model else {})


def _parts(template: Template) -> Iterator[tuple[bytes, int | None]]:
    """Each column with the JSON before it, and then the end of the record with None."""
    lead = b""
    for token in _tokens(template):
        if isinstance(token, int):
            yield lead, token
        lead = b"" if isinstance(token, int) else lead + token
    yield lead + b",", None


def _tokens(template: Any) -> Iterator[bytes | int]:
    if not isinstance(template, dict):
        yield template if isinstance(template, int) else encode(template)
        return
    yield b"{"
    for place, (name, value) in enumerate(template.items()):
        yield b"," * bool(place) + encode(name) + b":"
        yield from _tokens(value)
    yield b"}"


class _DenseWriter:
    """Encodes each column's distinct values once, with their key. Arrow then copies them."""

    def __init__(self, raw: RawTable, template: Template) -> None:
        numbers, at, codes, others = raw.values
        rows, width = len(raw.starts) - 1, len(raw.names)
        by_column = numbers.reshape(rows, width).T.copy()
        other_codes = np.full(rows * width, -1, np.int32)
        other_codes[at] = codes
        texts: list[bytes] = []
        sizes: list[NDArray[np.int64]] = []
        picks, known = [], 0
        for lead, column in _parts(template):
            if column is None:
                own, values = np.zeros(rows, np.int32), [b""]
            else:
                own, values = _encoded(by_column[column], other_codes[column::width], others)
            picks.append(own + np.int32(known))
            texts.append(lead + lead.join(values))
            sizes.append(np.fromiter(map(len, values), np.int64, len(values)) + len(lead))
            known += len(values)
        buffers = [None, *map(pa.py_buffer, [starts_of(np.concatenate(sizes)), b"".join(texts)])]
        self._texts = pa.Array.from_buffers(pa.large_binary(), known, buffers)
        self._picks = np.array(picks).T
        self.row_bytes = sum(int(each.max(initial=0)) for each in sizes)

    def write(self, rows: NDArray[np.intp]) -> JsonRecords:
        picks = np.ascontiguousarray(self._picks[rows])
        _, offsets, data = self._texts.take(_to_arrow(picks.ravel())).buffers()
        starts = np.frombuffer(offsets, np.int64, picks.size + 1)[:: picks.shape[1]]
        return JsonRecords(memoryview(data), starts.copy())


def _encoded(
    numbers: NDArray[np.float64], codes: NDArray[np.int32], others: Any
) -> tuple[NDArray[np.int32], list[bytes]]:
    """The JSON of a column's distinct values, and each row's index among them."""
    has_others = codes >= 0
    if has_others.all():
        picks, texts = np.empty(len(codes), np.int32), []
    else:
        found = _to_arrow(numbers).dictionary_encode()
        picks = to_numpy(found.indices, np.int32, 0)
        distinct = Values(to_numpy(found.dictionary, np.float64, np.nan)).tolist()
        texts = encode(distinct)[1:-1].split(b",")
    if has_others.any():
        used = np.zeros(len(others) + 1, bool)
        used[codes] = True
        places = np.cumsum(used, dtype=np.int32) + np.int32(len(texts) - 1)
        picks = np.where(has_others, places[codes], picks)
        texts += [encode(others[code]) for code in np.flatnonzero(used[:-1]).tolist()]
    return picks, texts


def _to_arrow(array: np.ndarray) -> pa.Array:
    """`pa.array` would import pandas."""
    kind = pa.from_numpy_dtype(array.dtype)
    return pa.Array.from_buffers(kind, len(array), [None, pa.py_buffer(array)])


class _SparseWriter:
    """For rows that each have fields of their own."""

    def __init__(self, raw: RawTable, template: Template) -> None:
        self._constants = {key: value for key, value in template.items() if isinstance(value, str)}
        self._objects = [key for key, value in template.items() if isinstance(value, dict)]
        self._places = {
            column: (key, name) for key in self._objects for name, column in template[key].items()
        } | {column: (None, key) for key, column in template.items() if isinstance(column, int)}
        self._raw, self._values = raw, raw.values.tolist()
        self.row_bytes = 30 * int(np.diff(raw.starts).max(initial=1)) + 30

    def write(self, rows: NDArray[np.intp]) -> JsonRecords:
        return JsonRecords.of(list(map(self._record, rows.tolist())))

    def _record(self, row: int) -> dict[str, Any]:
        record: dict[str, Any] = {key: {} for key in self._objects}
        span = slice(*self._raw.starts[row : row + 2])
        for column, value in zip(self._raw.columns[span].tolist(), self._values[span], strict=True):
            if place := self._places.get(column):
                key, name = place
                (record[key] if key else record)[name] = value
        return record | self._constants
