"""Ingest alone, from messages to blocks, for the same records in each wire format."""

import io
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import fastavro
import msgspec
import numpy as np
from aiokafka.record.default_records import DefaultRecord
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass

from benchmarks.figures import Figure, friedman, in_turns, main
from stream_app.job.ingest.convert import Ingest
from stream_app.records.formats.deserializer import Schema
from stream_app.records.formats.protobuf_schemas import load_schemas
from stream_app.records.formats.registry import Registry
from stream_app.records.spec import RecordSpec
from tests.job.rig import SOURCE, fetch_of, topic
from tests.job.schema_server import SchemaServer

Record = dict[str, Any]
TYPES = {
    float: ("double", "double"),
    int: ("int64", "long"),
    str: ("string", "string"),
    datetime: ("google.protobuf.Timestamp", {"type": "long", "logicalType": "timestamp-millis"}),
    list: ("repeated string", {"type": "array", "items": "string"}),
}
"""In Protobuf and in Avro."""


def tables(count: int) -> dict[str, list[Record]]:
    x, y = friedman(count)
    names, start = [*(f"x{n}" for n in range(10)), "y"], datetime(2024, 1, 1, tzinfo=UTC)
    rows = np.column_stack([x, y]).round(6).tolist()
    mixed = [
        {
            "at": start + timedelta(seconds=number),
            "shop": f"shop number {int(300 * row[0])}",
            "city": f"c{int(20 * row[1])}",
            "items": int(9 * row[2]),
            "price": row[3],
            "y": row[-1],
        }
        for number, row in enumerate(rows)
    ]
    return {
        "ten numbers": [dict(zip(names, row, strict=True)) for row in rows],
        "text and times": mixed,
        "a list too": [row | {"tags": [row["city"], "sale"]} for row in mixed],
    }


def writers(first: Record, server: SchemaServer) -> dict[str, Callable[[Record], bytes]]:
    def prefix(kind: str, schema: str) -> bytes:
        return b"\0" + server.register("s", {"schemaType": kind, "schema": schema})["id"].to_bytes(
            4
        )

    types = {name: TYPES[type(value)] for name, value in first.items()}
    fields = "".join(f"{types[name][0]} {name} = {n};" for n, name in enumerate(types, 1))
    proto = f'syntax = "proto3"; import "google/protobuf/timestamp.proto"; message R {{{fields}}}'
    kind = GetMessageClass(load_schemas([Schema("r.proto", proto)])[0].FindMessageTypeByName("R"))
    avro = {"type": "record", "name": "R"}
    avro["fields"] = [{"name": name, "type": types[name][1]} for name in types]
    as_proto, as_json = prefix("PROTOBUF", proto) + b"\0", prefix("JSON", "{}")
    as_avro = prefix("AVRO", msgspec.json.encode(avro).decode())
    parsed = fastavro.parse_schema(avro)

    def write_avro(record: Record) -> bytes:
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, record)
        return as_avro + body.getvalue()

    return {
        "Protobuf": lambda r: (
            as_proto + ParseDict(msgspec.to_builtins(r), kind()).SerializeToString()
        ),
        "Avro": write_avro,
        "JSON Schema": lambda record: as_json + msgspec.json.encode(record),
    }


def ingesting(values: list[bytes], registry: Registry | None) -> Callable[[], None]:
    ingest = Ingest(RecordSpec(targets=("y",)), None, registry, topic("blocks"), topic("dead"))
    messages = [DefaultRecord(n, 0, 0, None, value, []) for n, value in enumerate(values)]

    def run() -> None:
        sent = ingest.convert([(SOURCE, fetch_of(messages, 0, len(messages)))])
        assert {partition.topic for partition in sent} == {"blocks"}

    run()  # learns the fields, or fetches the schema
    return run


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    count = 2_000 if quick else 24_000
    with SchemaServer() as server:
        for table, records in tables(count).items():
            plain = ingesting(list(map(msgspec.json.encode, records)), None)
            for name, write in writers(records[0], server).items():
                framed = ingesting(list(map(write, records)), Registry(server.url))
                own, json = in_turns(framed, plain, rounds=3)
                detail = f"{count / own:,.0f} against {count / json:,.0f} records/s"
                least = 0.5 if name == "Protobuf" else None
                yield Figure(f"{name} ingest, {table}", json / own, "× JSON", least, detail=detail)


if __name__ == "__main__":
    main(measure)
