"""Messages in Confluent's framing: a magic byte and the schema's id, and then the body."""

import time
from collections.abc import Callable, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any
from uuid import UUID

import numpy as np

from stream_app.records import limits
from stream_app.records.batch import pick
from stream_app.records.formats.avro import Avro
from stream_app.records.formats.deserializer import Decoded, Deserializer, Schema
from stream_app.records.formats.json_columns import UniformJson
from stream_app.records.formats.registry import Registry
from stream_app.records.limits import RecordError
from stream_app.records.spec import RecordSpec

PREFIX_BYTES = {b"\0": 5, b"\1": 17}
"""By the magic byte. An id of four bytes follows it, or a GUID."""
REFUSAL_SECONDS = 60
"""How long an unusable schema is not asked for again."""
_MOST_KEPT = 10_000
_FEWEST_FOR_FAST_PATH = 64
_MOST_FAST_PATHS = 16
"""For the messages of one call, since each looks at all that are left."""

Headers = Sequence[tuple[str, bytes | None]]


def _protobuf(schemas: list[Schema]) -> Deserializer:
    from stream_app.records.formats.protobuf import Protobuf  # slow to import, and seldom needed

    return Protobuf(schemas)


FORMATS: dict[str, Callable[[list[Schema]], Deserializer]] = {
    "AVRO": Avro,
    "PROTOBUF": _protobuf,
    "JSON": lambda _: UniformJson(),
}
"""By the registry's `schemaType`. Each is given a schema's references, and then the schema."""


class Framed(Deserializer):
    """Reads a topic's keys or values, each by the schema that it was written with."""

    def __init__(self, registry: Registry, topic: str, part: str) -> None:
        """`part` is "key" or "value"."""
        self._registry, self._subject = registry, topic and f"{topic}-{part}"
        self._header = f"__{part}_schema_id"
        self._schemas: dict[bytes, Deserializer] = {}
        self._refused: dict[bytes, tuple[float, str]] = {}

    @staticmethod
    def accepts(value: bytes) -> bool:
        least = PREFIX_BYTES.get(value[:1])
        return least is not None and least <= len(value) <= limits.MESSAGE_BYTES

    def with_prefixes(
        self, values: Sequence[bytes | None], headers: Sequence[Headers]
    ) -> list[bytes | None]:
        """A producer may send the prefix in a header. This puts it before the value."""
        name = self._header
        return [
            value if value is None or not own else (dict(own).get(name) or b"") + value
            for value, own in zip(values, headers, strict=True)
        ]

    def decode(self, value: bytes) -> Any:
        deserializer, start = self._body(value)
        return deserializer.decode(value[start:])

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        batches, left = [], np.ones(len(values), bool)
        untried = np.arange(len(values))
        for _ in range(_MOST_FAST_PATHS):
            if len(untried) < _FEWEST_FOR_FAST_PATH:
                break
            middle = len(untried) // 2
            try:
                deserializer, start = self._body(value := values[untried[middle]])
            except RecordError:  # which `decode` will raise again
                untried = np.delete(untried, middle)
                continue
            others = values if len(untried) == len(values) else pick(values, untried)
            same = np.frombuffer(bytes(map(bytes.startswith, others, repeat(value[:start]))), bool)
            own, untried = untried[same], untried[~same]
            if len(own) >= _FEWEST_FOR_FAST_PATH:
                framed = pick(values, own) if len(untried) else others
                bodies = list(map(itemgetter(slice(start, None)), framed))
                for batch in deserializer.decode_many(bodies, spec, labels)[0]:
                    batch.positions = own[batch.positions]
                    left[batch.positions] = False
                    batches.append(batch)
        return batches, np.flatnonzero(left).tolist()

    def _body(self, value: bytes) -> tuple[Deserializer, int]:
        """Raises RecordError only for what the message or the registry itself says."""
        if not self.accepts(value):
            raise RecordError("The message does not start with a schema's id.", "undecodable")
        prefix = value[: PREFIX_BYTES[value[:1]]]
        if prefix not in self._schemas:
            self._schemas[prefix] = self._load(prefix)
        return self._schemas[prefix].select(value, len(prefix))

    def _load(self, prefix: bytes) -> Deserializer:
        until, reason = self._refused.get(prefix, (0.0, ""))
        if time.monotonic() >= until:
            schema_id = UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:])
            try:
                kind, schemas = self._registry.schemas(schema_id, self._subject)
                if kind not in FORMATS:
                    raise RecordError(f"is {kind[:20]}, not Avro, Protobuf or JSON Schema")
                return FORMATS[kind](schemas)
            except RecordError as error:
                reason = f"The record's schema, with id {schema_id}, {error}."
            if len(self._refused) > _MOST_KEPT:
                self._refused.clear()
            self._refused[prefix] = time.monotonic() + REFUSAL_SECONDS, reason
        raise RecordError(reason, "unknown_schema")
