import datetime as dt
import io
import json
import random
from decimal import Decimal

import fastavro
import pytest

from stream_app.records.formats.registry import Registry
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec
from tests.job.schema_server import SchemaServer

SPEC = RecordSpec(targets=("minutes",), id_field="trip")
PLACE = {"type": "record", "name": "Place", "fields": [{"name": "city", "type": "string"}]}
TYPES = {
    "trip": "long",
    "minutes": ["null", "double"],
    "km": ["float", "null"],
    "note": ["null", "string"],
    "paid": "boolean",
    "size": {"type": "enum", "name": "Size", "symbols": ["S", "L"]},
    "fare": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}],
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "day": ["null", {"type": "int", "logicalType": "date"}],
    "to": PLACE,
}
TRIP = {
    "trip": 2**60 + 1,
    "minutes": 14.5,
    "km": 3.25,
    "note": None,
    "paid": True,
    "size": "L",
    "fare": Decimal("-12.34"),
    "at": dt.datetime(2020, 1, 2, 13, 30, tzinfo=dt.UTC),
    "day": dt.date(1969, 12, 31),
    "to": {"city": "Zürich"},
}


def schema_of(types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"type": "record", "name": "Trip", "fields": fields}


SCHEMA = schema_of(TYPES)


def framed(record, schema=SCHEMA, schema_id=1):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, record)
    return b"\0" + schema_id.to_bytes(4) + body.getvalue()


@pytest.fixture
def server():
    with SchemaServer(SCHEMA) as server:
        yield server


def reader_for(url, spec=SPEC):
    return MessageReader(spec, registry=Registry(url))


def test_avro_says_what_the_same_json_says(server, listed):
    rows, _ = reader_for(server.url).read([json.dumps(TRIP, default=str).encode(), framed(TRIP)])
    written, avro = listed(rows)
    assert avro == written | {"at": (1, 0)}
    assert avro["features"]["fare", "number"] == -12.34


@pytest.mark.parametrize("seed", range(4))
def test_the_columnar_path_gives_exactly_what_fastavro_gives(seed, server, read_both_ways):
    rng, values = random.Random(seed), []
    parsed = fastavro.parse_schema(SCHEMA)
    for _ in range(300):
        changes = {
            "trip": rng.choice([0, -1, 300, 2**40, 2**60 + 1, -(2**63)]),
            "minutes": rng.choice([None, rng.random(), float("nan"), 7]),
            "note": rng.choice([None, "", "12", "é" * rng.randrange(4 + 90 * (seed % 2))]),
            "paid": rng.random() < 0.5,
            "fare": rng.choice([None, Decimal(rng.randrange(-9999, 9999)) / 100]),
            "at": rng.randrange(-(10**12), 10**12),
        }
        value = bytearray(framed(TRIP | changes, parsed))
        if rng.random() < 0.3:
            value[rng.randrange(4, len(value))] = rng.randrange(256)
        values.append(bytes(value[: rng.choice([None] * 19 + [rng.randrange(len(value))])]))
    assert read_both_ways(Registry(server.url), SPEC, values) < 120


def read_one(server, listed, schema, body, copies):
    """Both paths, by the number of copies. The schema is not given to fastavro's writer."""
    number = server.register("trips", {"schema": json.dumps(schema)})["id"]
    reader = MessageReader(SPEC, True, Registry(server.url))
    rows, refusals = reader.read([b"\0" + number.to_bytes(4) + body] * copies)
    assert not refusals
    return listed(rows)[0]["features"]


def annotated(kind, logical=None, **more):
    return {"type": kind, "logicalType": logical} | more


AFTERNOON = 1_577_971_800
DECIMAL = b"\xfb\x2e"


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize(
    ("kind", "stored", "meant"),
    [
        (annotated("long", "timestamp-nanos"), AFTERNOON * 10**9, "2020-01-02T13:30Z"),
        (annotated("long", "local-timestamp-nanos"), AFTERNOON * 10**9, "2020-01-02T13:30"),
        (annotated("long", "timestamp-millis"), 2**63 - 1, None),
        (annotated("int", "time-millis"), 48_600_000, 48_600_000),
        (annotated("long", "time-micros"), 48_600_000_000, 48_600_000_000),
        (annotated("int", **{"connect.name": "io.debezium.time.Date"}), 1, "1970-01-02"),
        (annotated("bytes", "decimal", scale=2), DECIMAL, -12.34),
        (annotated("bytes", "decimal", precision="9", scale="2"), DECIMAL, -12.34),
        (annotated("bytes", "decimal", precision=1, scale=2), DECIMAL, -12.34),
        (annotated("string", "decimal", precision=0, scale=2), "1.5", 1.5),
        (annotated("string", "timestamp-millis"), "soon", "soon"),
        (annotated("string", "uuid"), "not one", "not one"),
    ],
)
def test_an_annotation_is_read_if_it_can_be_and_else_ignored(
    kind, stored, meant, copies, server, listed
):
    body = framed({"x": stored}, schema_of({"x": kind["type"]}))[5:]
    [expected] = listed(MessageReader(SPEC, True).read([json.dumps({"x": meant}).encode()])[0])
    assert read_one(server, listed, schema_of({"x": kind}), body, copies) == expected["features"]


def test_a_default_that_does_not_fit_its_type_is_no_obstacle(server, listed):
    schema = PLACE | {"fields": [{"name": "city", "type": "string", "default": None}]}
    assert read_one(server, listed, schema, b"\x08Oslo", 1) == {("city", "category"): "Oslo"}


def test_a_topic_may_hold_a_union_of_referenced_records(server, listed):
    label = {"type": "record", "name": "Label", "fields": [{"name": "minutes", "type": "int"}]}
    references = [
        {"name": each["name"]} | server.register(each["name"], {"schema": json.dumps(each)})
        for each in (PLACE, label)
    ]
    union = server.register("trips", {"schema": '["Place", "Label"]', "references": references})
    records = {"city": "Oslo"}, {"minutes": 3}
    values = [framed(record, [PLACE, label], union["id"]) for record in records]
    first, second = listed(MessageReader(SPEC, True, Registry(server.url)).read(values * 40)[0])[:2]
    assert first["features"] == {("city", "category"): "Oslo"}
    assert second["targets"] == {("minutes", "number"): 3}
