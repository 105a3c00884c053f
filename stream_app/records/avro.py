"""Avro in Confluent's framing: a zero byte, a schema's id in four bytes, and one value."""

import io
from collections.abc import Sequence
from typing import Any

import fastavro
import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.avro_columns import Cursor, plan_for
from stream_app.records.batch import starts_of
from stream_app.records.envelopes import flat_record
from stream_app.records.limits import RecordError
from stream_app.records.registry import RegistryUnavailableError, Schemas
from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import Column

__all__ = ["Registry", "RegistryUnavailableError"]

_HEADER = 5
_FEWEST_FOR_COLUMNS = 64

Table = tuple[dict[Any, Column], NDArray[np.int64]]
"""Columns, and the message that each of their rows came from."""


class Registry:
    """Reads each message by the schema that it was written with, so schemas may evolve freely."""

    def __init__(self, url: str) -> None:
        self.schemas = Schemas(url)

    @staticmethod
    def holds(value: bytes) -> bool:
        return _HEADER <= len(value) <= limits.MESSAGE_BYTES and value[0] == 0

    def decode(self, value: bytes) -> Any:
        schema = self.schemas.get(int.from_bytes(value[1:_HEADER]))
        body = io.BytesIO(value[_HEADER:])
        try:
            decoded = fastavro.schemaless_reader(body, schema, None)
            if not body.read(1):
                return decoded
        except Exception:  # fastavro raises many kinds
            pass
        raise RecordError("The message does not match its Avro schema.", "undecodable")

    def decode_columns(
        self, values: Sequence[bytes], spec: RecordSpec, labels: bool
    ) -> tuple[list[Table], list[int]]:
        """The fast path: a table for each common schema, and the messages left for `decode`."""
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        starts = starts_of(sizes)
        raw = b"".join([*values, bytes(Cursor.PADDING)])
        header = np.frombuffer(raw, np.uint8)[starts[:-1, None] + np.arange(_HEADER)]
        framed = (sizes >= _HEADER) & (sizes <= limits.MESSAGE_BYTES) & (header[:, 0] == 0)
        ids = np.where(framed, header[:, 1:].copy().view(">u4")[:, 0].astype(np.int64), -1)
        tables: list[Table] = []
        left = np.ones(len(values), bool)
        for schema_id, times in zip(*np.unique(ids[framed], return_counts=True), strict=True):
            if times < _FEWEST_FOR_COLUMNS:
                continue
            try:
                plan = plan_for(self.schemas.get(int(schema_id)))
                flat = flat_record(plan.probe, spec, labels)
            except ValueError:
                continue
            if len(flat) != len(plan.readers) or dict in map(type, flat.values()):
                continue
            # Messages that the fast path cannot vouch for are left out of a second reading.
            messages = np.flatnonzero(ids == schema_id)
            while len(messages):
                cursor = Cursor(raw, starts[messages] + _HEADER, starts[messages + 1])
                columns = plan.read(cursor)
                if cursor.sound().all():
                    tables.append(({key: columns[leaf] for key, leaf in flat.items()}, messages))
                    left[messages] = False
                    break
                messages = messages[cursor.sound()]
        return tables, np.flatnonzero(left).tolist()
