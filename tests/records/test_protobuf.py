import json
import random

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf.json_format import ParseDict

from stream_app.records.formats.registry import Registry
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec
from tests.records.protos import FIXTURES, message_types

SPEC = RecordSpec(targets=("minutes",), id_field="trip")
ZEROS = dict.fromkeys(["km", *"abcdefgh"], 0) | {"paid": False, "size": "SMALL"}


def serialized(server, messages):
    """By Confluent's serializer, which registers the schema and the files that it imports."""
    write = ProtobufSerializer(type(messages[0]), SchemaRegistryClient({"url": server.url}))
    return [write(message, SerializationContext("trips", "value")) for message in messages]


def trip(**fields):
    return ParseDict(fields, message_types()["taxis.Trip"]())


def read(server, values, spec=SPEC):
    return MessageReader(spec, True, Registry(server.url)).read(values)


@pytest.mark.parametrize("copies", [1, 100])
def test_protobuf_says_what_the_same_json_says(server, listed, copies):
    same = {
        "trip": 2**60 + 1,
        "minutes": 14.5,
        "km": 3.25,
        "note": "Zürich",
        "paid": True,
        "size": "LARGE",
        "to": {"city": "Oslo", "zone": "SUBURB", "position": [0.5, 2]},
        "at": "2020-01-02T13:30:00Z",
        "seats": 0,
        "cash": -3,
        "tags": ["a", "b"],
    }
    message = trip(**same, day={"year": 1969, "month": 12, "day": 31}, wait="1.5s")
    written = json.dumps(ZEROS | same | {"day": "1969-12-31", "wait": 1.5}).encode()
    rows, refusals = read(server, [written, *serialized(server, [message] * copies)])
    first, *_, last = listed(rows)
    assert (last, refusals) == (first | {"at": (copies, 0)}, [])


@pytest.mark.parametrize("copies", [1, 100])
def test_a_field_that_is_not_sent_is_zero_unless_it_can_be_unset(server, listed, copies):
    values = serialized(server, [trip(), trip(minutes=0, to={})] * copies)
    question, example, *_ = listed(read(server, values)[0])
    assert {name for name, _ in question["features"]} == ZEROS.keys()
    assert question["features"] == example["features"]
    assert (question["id"], question["targets"]) == (0, {})
    assert example["targets"] == {("minutes", "number"): 0}


def test_maps_structs_and_recursive_types_nest(server, listed):
    fields = {"tolls": {"e6": 2}, "extra": {"a": {"b": "c"}}, "to": {"within": {"floor": 1}}}
    spec = RecordSpec(("minutes",), features=tuple(fields))
    rows, _ = read(server, serialized(server, [trip(**fields)] * 70), spec)
    assert listed(rows)[-1]["features"] == {
        ("tolls.e6", "number"): 2,
        ("extra.a.b", "category"): "c",
        ("to.within.floor", "number"): 1,
    }


def test_each_message_says_which_type_of_the_file_it_is(server, listed):
    label = message_types()["taxis.Events"].Finished(trip=5, minutes=2)
    [question], [label] = serialized(server, [trip(trip=5)]), serialized(server, [label])
    rows, [refusal] = read(server, [question, label] * 70 + [label[:5] + b"\2\x08"])
    assert [bool(row["features"]) for row in listed(rows)] == [True, False] * 70
    assert listed(rows)[-1]["targets"] == {("minutes", "number"): 2}
    assert "none of the message types" in refusal.message


@pytest.mark.parametrize("name", ["StringValue", "Timestamp", "Struct", "Started"])
def test_a_type_that_has_no_columns_is_refused_message_by_message(server, name):
    types = message_types()
    kind = types.get(f"google.protobuf.{name}") or types["taxis.Events"].Started
    reader = MessageReader(SPEC, False, Registry(server.url))
    _, refusals = reader.read(serialized(server, [kind()] * 70))
    cause = "no_target" if name in ("Struct", "Started") else "not_an_object"
    assert [refusal.cause for refusal in refusals] == [cause] * 70


def test_a_schema_as_text_may_import_confluents_files(server, listed):
    text = """syntax = "proto3";
    import "confluent/meta.proto"; import "confluent/type/decimal.proto";
    message Fare { confluent.type.Decimal minutes = 1 [(confluent.field_meta).doc = "Paid"]; }"""
    for schema in (text, "message {"):
        server.register("fares", {"schemaType": "PROTOBUF", "schema": schema})
    fare = server.HEADER + b"\0" + b"\x0a\x06" + b"\x0a\x02\xfb\x2e" + b"\x18\x02"
    rows, [refusal] = read(server, [fare] * 70 + [b"\0\0\0\0\2\0"])
    assert listed(rows)[0]["targets"] == {("minutes", "number"): -12.34}
    assert "is not valid Protobuf: 1:9: Expected message name." in refusal.message


def test_schemas_as_text_may_refer_to_each_other(server, listed):
    def register(name, **more):
        text = (FIXTURES / name).read_text()
        return server.register(name, {"schemaType": "PROTOBUF", "schema": text} | more)

    place = register("place.proto") | {"name": "place.proto"}
    prefix = b"\0" + register("trip.proto", references=[place])["id"].to_bytes(4) + b"\0"
    rows, _ = read(server, [prefix + trip(to={"city": "Oslo"}).SerializeToString()])
    assert listed(rows)[0]["features"]["to.city", "category"] == "Oslo"


def test_a_schema_that_imports_what_is_not_there_is_refused(server):
    schema = 'syntax = "proto3"; import "lost.proto"; message Fare {}'
    server.register("fares", {"schemaType": "PROTOBUF", "schema": schema})
    _, [refusal] = read(server, [server.HEADER + b"\0"])
    assert refusal.cause == "unknown_schema" and "lost.proto" in refusal.message


def random_trip(rng):
    def integer(bits, signed):
        return rng.getrandbits(rng.choice([0, 7, bits])) - signed * rng.choice([0, 2 ** (bits - 1)])

    fields = {
        "trip": integer(63, True),
        "minutes": rng.choice([rng.random(), "NaN", 0]),
        "km": rng.choice([rng.random(), "Infinity"]),
        "note": rng.choice(["12", "é" * rng.randrange(9)]),
        "paid": True,
        "size": rng.choice([1] * 20 + [9]),
        "to": {"zone": "CENTRE", "floor": integer(31, True), "position": [1] * rng.randrange(3)},
        "at": f"20{rng.randrange(10, 99)}-01-02T13:30:00.5Z",
        "day": {"year": rng.choice([0, 2020]), "month": 2, "day": rng.randrange(31)},
        "wait": f"-{rng.random():.3f}s",
        "seats": rng.randrange(3),
        rng.choice(["card", "cash"]): str(integer(31, True)),
        "tags": rng.sample("abc", 2),
    }
    fields |= {name: integer(31, True) for name in "ag"} | {n: integer(32, False) for n in "be"}
    fields |= {name: integer(63, True) for name in "dh"} | {n: integer(64, False) for n in "cf"}
    return trip(**{name: value for name, value in fields.items() if rng.random() < 0.7})


@pytest.mark.parametrize("seed", range(4))
def test_the_columnar_path_gives_exactly_what_googles_library_gives(seed, server, read_both_ways):
    rng = random.Random(seed)
    values = serialized(server, [random_trip(rng) for _ in range(300)])
    for place in rng.sample(range(300), 90):
        value = bytearray(values[place])
        match rng.randrange(4):
            case 0:  # two messages in a row are one, merged
                value += rng.choice(values)[6:]
            case 1:
                del value[rng.randrange(5, len(value)) :]
            case _:
                value[rng.randrange(5, len(value))] = rng.randrange(256)
        values[place] = bytes(value)
    spec = RecordSpec(("minutes",), id_field="trip", categorical=("c", "d", "f", "h"))
    assert read_both_ways(Registry(server.url), spec, values) < 120
