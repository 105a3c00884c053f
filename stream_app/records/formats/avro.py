"""Avro, as fastavro reads it, with the logical types of Avro, Kafka Connect and Debezium."""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import UUID

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from stream_app.records.envelopes import flat_template
from stream_app.records.formats.avro_columns import read_fields, template_of
from stream_app.records.formats.columns import decode_columns
from stream_app.records.formats.deserializer import Decoded, Deserializer, Schema
from stream_app.records.formats.logical_types import TIMES, VARIABLE_DECIMAL, Rule, decimal
from stream_app.records.limits import RecordError
from stream_app.records.spec import RecordSpec

_OWN_TYPE = "treewire"
"""The one logical type that fastavro is shown. The schema's `rule` converts the value."""


def _apply_rule(value: Any, schema: Any, _reader_schema: Any) -> Any:
    return schema["rule"](value)


for _kind in ("int", "long", "bytes", "fixed", "record"):
    LOGICAL_READERS[f"{_kind}-{_OWN_TYPE}"] = _apply_rule


class Avro(Deserializer):
    """Messages of one schema, which is the last of `schemas`. It may refer to the others."""

    def __init__(self, schemas: list[Schema]) -> None:
        named: dict[str, Any] = {}
        try:
            for number, schema in enumerate(schemas):
                # fastavro keeps the types that a schema refers to only if it is a record.
                field = {"name": "value", "type": _for_reading(msgspec.json.decode(schema.text))}
                holder = {"type": "record", "name": f"_holder{number}", "fields": [field]}
                self._holder: Any = fastavro.parse_schema(holder, named)
        except Exception as error:  # fastavro raises many kinds
            raise RecordError(f"is not valid Avro: {str(error)[:200]}") from None

    def decode(self, value: bytes) -> Any:
        body = io.BytesIO(value)
        try:
            decoded: Any = fastavro.schemaless_reader(body, self._holder, None)
            if not body.read(1):
                return decoded["value"]
        except Exception:  # fastavro raises many kinds
            pass
        raise RecordError("The message does not match its Avro schema.", "undecodable")

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        try:
            template = template_of(self._holder["fields"][0]["type"])
            leaves = flat_template(template, spec, labels)
        except ValueError:
            return super().decode_many(values, spec, labels)
        return decode_columns(values, leaves, partial(read_fields, template), spec)


def _for_reading(schema: Any) -> Any:
    """The schema with our own rules in place of its annotations.

    It loses its defaults too. The writer's are never used, and registries accept invalid ones.
    """
    if isinstance(schema, list):
        return [_for_reading(branch) for branch in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: schema[key] for key in ("name", "namespace", "symbols", "size") if key in schema}
    for key in schema.keys() & {"type", "items", "values"}:
        kept[key] = _for_reading(schema[key])
    if "fields" in schema:
        fields = schema["fields"]
        kept["fields"] = [{"name": f["name"], "type": _for_reading(f["type"])} for f in fields]
    if rule := _rule(schema):
        kept |= {"logicalType": _OWN_TYPE, "rule": rule}
    return kept


def _rule(schema: dict[str, Any]) -> Rule | None:
    """As Avro's specification says, an annotation that is unknown or does not fit is ignored."""
    logical, name = str(schema.get("logicalType")), str(schema.get("connect.name"))
    match schema["type"]:
        case "int" | "long":
            return TIMES.get(name) or TIMES.get(logical)
        case "bytes" | "fixed" if logical == "decimal":
            scale = str(schema.get("scale", 0))
            return partial(decimal, scale=int(scale)) if scale.lstrip("-").isdecimal() else None
        case "fixed" if logical == "uuid" and schema["size"] == 16:
            return lambda value: str(UUID(bytes=value))
        case "record" if name == VARIABLE_DECIMAL:
            return lambda value: decimal(value["value"], value["scale"])
    return None
