"""The fastest path for JSON: one producer's records, which have the same keys in the same order."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

import msgspec
import numpy as np

from stream_app.records import limits
from stream_app.records.batch import pick, starts_of
from stream_app.records.envelopes import flat_template
from stream_app.records.formats.columns import joined
from stream_app.records.formats.deserializer import Decoded
from stream_app.records.formats.json_scan import scan
from stream_app.records.formats.schemaless import Schemaless
from stream_app.records.formats.slices import distinct_slices
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable, Values
from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import UncheckedBatch

_FEWEST_MESSAGES = 256
_LEAST_SHARE = 0.9
"""Of the messages that must be alike, since merging them with the others costs time too."""
_RETRIES, _RETRY_EVERY = 3, 32
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"(?P<key>\s*:)?|[^\s,{}"]+')


class UniformJson(Schemaless):
    """Takes the messages that are written as the middle one is. `Schemaless` gets the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._misses = 0
        """Calls since it last worked. It seldom tries on a topic of varied records."""

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        batch = None
        if len(values) >= _FEWEST_MESSAGES:
            if self._misses < _RETRIES or self._misses % _RETRY_EVERY == 0:
                batch = _decode_alike(values, spec, labels)
            self._misses = 0 if batch else self._misses + 1
        if not batch:
            return super().decode_many(values, spec, labels)
        if len(batch.positions) == len(values):
            return [batch], []
        rest = np.delete(np.arange(len(values)), batch.positions)
        batches, left = super().decode_many(pick(values, rest), spec, labels)
        for each in batches:
            each.positions = rest[each.positions]
        return [batch, *batches], rest[list(left)].tolist()


def compile_kernels() -> None:
    """So that no record has to wait for them."""
    _decode_alike([b'{"model": "warm-up"}'], RecordSpec(), labels=False)


def _decode_alike(values: Sequence[bytes], spec: RecordSpec, labels: bool) -> UncheckedBatch | None:
    try:
        keys, around = _layout(values[len(values) // 2], spec, labels)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None
    raw, starts = joined(values)
    if np.diff(starts).max() > limits.MESSAGE_BYTES or len(values) * len(keys) > len(raw):
        return None
    text, gaps = np.frombuffer(b"".join(around), np.uint8), starts_of(np.array([*map(len, around)]))
    matched, numbers = np.empty(len(values), bool), np.empty(len(values) * len(keys))
    data, others = np.frombuffer(raw, np.uint8), np.empty((3, len(numbers)), np.int64)
    found = scan(data, starts, text, gaps, matched, numbers, others)
    if len(positions := np.flatnonzero(matched)) < _LEAST_SHARE * len(values):
        return None
    places, *spans = others[:, :found]
    codes, texts = distinct_slices(raw, *spans)
    try:
        distinct = Values.from_list(msgspec.json.decode(b"[%b]" % b",".join(texts)))
    except (msgspec.MsgspecError, ValueError):
        return None
    numbers = numbers[: len(positions) * len(keys)]
    numbers[places] = distinct.numbers[codes]
    other_codes = np.full(len(texts), -1)
    other_codes[distinct.at] = distinct.codes
    is_other = (codes := other_codes[codes]) >= 0
    cells = Values(numbers, places[is_other], codes[is_other], distinct.others)
    table = RawTable.from_matrix(keys, numbers.reshape(-1, len(keys)))._replace(values=cells)
    return UncheckedBatch.from_parsed(Parsed(table, positions, []), spec)


def _layout(message: bytes, spec: RecordSpec, labels: bool) -> tuple[list[Any], list[bytes]]:
    """Each value's key in the flat record, and the text before, between and after the values."""
    numbers = count()

    def numbered(value: Any) -> Any:
        if type(value) is list:
            raise ValueError("a list has no fixed number of values")
        if type(value) is dict:
            return {name: numbered(each) for name, each in value.items()}
        return next(numbers)

    if type(template := numbered(msgspec.json.decode(message))) is not dict:
        raise ValueError("not a record")
    flat = flat_template(template, spec, labels)
    spans = [match.span() for match in _TOKEN.finditer(message) if not match["key"]]
    if not 0 < len(flat) == len(spans):
        raise ValueError("a key is given twice")
    edges = [0, *(edge for span in spans for edge in span), len(message)]
    around = [message[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    return sorted(flat, key=flat.__getitem__), around
