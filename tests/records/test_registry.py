import base64
import json
import tarfile
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from stream_app.cluster.java import find_java
from stream_app.cluster.processes import Child, free_ports
from stream_app.records.formats.registry import Registry, RegistryUnavailableError
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec
from tests.job.schema_server import SchemaServer
from tests.records.protos import message_types
from tests.records.test_avro import PLACE, SCHEMA, SPEC, TRIP, TYPES, framed, reader_for, schema_of


@pytest.fixture
def server():
    with SchemaServer(SCHEMA) as server:
        yield server


@pytest.mark.parametrize(
    "answer", [(503, {}), (401, {}), (404, "no such page"), (200, "a login page")]
)
@pytest.mark.parametrize("messages", [1, 100])
def test_a_failing_registry_refuses_no_record(answer, messages, server):
    reader, working = reader_for(server.url), server.answers
    server.answers = {"/schemas/ids/1": answer}
    with pytest.raises(RegistryUnavailableError):
        reader.read([framed(TRIP)] * messages)
    server.answers = working
    rows, refusals = reader.read([framed(TRIP)] * messages)
    assert (len(rows), refusals) == (messages, [])


def test_a_schema_that_cannot_be_used_is_asked_for_once(server):
    server.answers["/schemas/ids/3"] = 200, {"schema": "", "schemaType": "XSD"}
    _, refusals = reader_for(server.url).read([framed(TRIP, schema_id=n) for n in (2, 2, 3)])
    assert [refusal.cause for refusal in refusals] == ["unknown_schema"] * 3
    assert "XSD" in refusals[2].message and len(server.logins) == 2


def test_bytes_that_only_look_like_a_schemas_id_hold_nothing_back(server):
    server.answers[f"/schemas/ids/{0xFF000001}"] = 404, {"error_code": 404}
    rows, [refusal] = reader_for(server.url).read([b"\0\xff\0\0\1junk", framed(TRIP)])
    assert (len(rows), refusal.cause) == (1, "unknown_schema")


@pytest.mark.parametrize("code", [40301, 40401, 40402, 42202])
def test_what_the_registry_says_of_one_schema_holds_nothing_back(server, code):
    server.answers["/schemas/ids/2"] = code // 100, {"error_code": code, "message": "Its words"}
    rows, [refusal] = reader_for(server.url).read([framed(TRIP), framed(TRIP, schema_id=2)])
    assert len(rows) == 1 and "Its words" in refusal.message


def test_references_and_keys_are_looked_up_too(server, listed):
    reference = {"name": "Place", "subject": "a/place", "version": 2}
    referring = json.dumps(schema_of(TYPES | {"to": "Place"}))
    server.answers = {
        "/schemas/ids/1": (200, {"schema": referring, "references": [reference]}),
        "/subjects/a%2Fplace/versions/2?deleted=true": (200, {"schema": json.dumps(PLACE)}),
        "/schemas/ids/2": (200, {"schema": '"string"'}),
    }
    reader = reader_for(server.url, RecordSpec(targets=("minutes",), model_from_key=True))
    [row] = listed(reader.read([framed(TRIP)], [framed("taxis", "string", 2)])[0])
    assert (row["model"], row["features"]["to.city", "category"]) == ("taxis", "Zürich")


def test_the_password_is_sent_but_never_shown(server):
    server.answers = {"/schemas/ids/1": (403, {})}
    with pytest.raises(RegistryUnavailableError) as raised:
        reader_for(server.url.replace("//", "//me:s%40cret@")).read([framed(TRIP)])
    assert server.logins == [f"Basic {base64.b64encode(b'me:s@cret').decode()}"]
    assert "cret" not in str(raised.value)


def test_a_guid_holds_nothing_back_if_the_registry_is_too_old_for_it(server):
    server.answers[f"/schemas/guids/{UUID(int=7)}"] = 404, {"error_code": 404}
    value = b"\1" + UUID(int=7).bytes
    _, [refusal] = reader_for(server.url).read([value])
    assert "has no GUIDs" in refusal.message
    server.answers[f"/schemas/ids/{2**31 - 1}"] = 404, "a wrong address"
    with pytest.raises(RegistryUnavailableError):
        reader_for(server.url).read([value])


def test_a_topics_subject_finds_its_schema_in_another_context(server, listed):
    referring = schema_of({"minutes": "int", "to": "Place"})
    server.answers["/schemas/ids/1?subject=eu-value"] = (
        200,
        {
            "schema": json.dumps(referring),
            "subject": ":.eu:eu-value",
            "references": [{"name": "Place", "subject": "place", "version": 1}],
        },
    )
    server.answers["/subjects/%3A.eu%3Aplace/versions/1"] = 200, {"schema": json.dumps(PLACE)}
    server.answers["/schemas/ids/1?subject=us-value"] = 404, {"error_code": 40403}
    registry = Registry(server.url)
    european = framed(TRIP | {"minutes": 3}, schema_of({"minutes": "int", "to": PLACE}))
    for topic, value, minutes in ("eu", european, 3), ("us", framed(TRIP), 14.5):
        [row] = listed(MessageReader(SPEC, False, registry, topic).read([value])[0])
        assert row["targets"] == {("minutes", "number"): minutes}


RECORD = {"minutes": 14.5, "to": {"city": "Oslo"}}
PLACE_AND_TIME = RecordSpec(targets=("minutes",), features=("to",))


def written_by_confluent(url, put_id, protobuf_options=()):
    """RECORD by each of Confluent's serializers, with `to` from a schema that is referred to."""
    client, options = SchemaRegistryClient({"url": url}), {"schema.id.serializer": put_id}

    def referring(kind, name, referred, schema):
        client.register_schema(name, Schema(json.dumps(referred), kind))
        version = client.lookup_schema(name, Schema(json.dumps(referred), kind)).version
        return Schema(json.dumps(schema), kind, [SchemaReference(name, name, version)])

    avro = referring("AVRO", "Place", PLACE, schema_of({"minutes": "double", "to": "Place"}))
    place = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    trip = place | {"title": "Trip", "properties": {"to": {"$ref": "place.json"}}}
    json_schema = referring("JSON", "place.json", place, trip)
    kind = message_types()["taxis.Trip"]
    writers = {
        "avro": (AvroSerializer(client, avro, conf=options), RECORD),
        "json": (JSONSerializer(json_schema, client, conf=options), RECORD),
        "protobuf": (
            ProtobufSerializer(kind, client, options | dict(protobuf_options)),
            kind(**RECORD),
        ),
    }
    contexts = {topic: SerializationContext(topic, "value", []) for topic in writers}
    values = [write(record, contexts[topic]) for topic, (write, record) in writers.items()]
    return values, [context.headers for context in contexts.values()]


def assert_all_say_the_record(rows, listed, count):
    said = {"features": {("to.city", "category"): "Oslo"}, "targets": {("minutes", "number"): 14.5}}
    assert [{key: row[key] for key in said} for row in listed(rows)] == [said] * count


@pytest.mark.parametrize("put_id", [prefix_schema_id_serializer, header_schema_id_serializer])
def test_one_topic_may_mix_what_confluents_serializers_write(put_id, server, listed):
    values, headers = written_by_confluent(server.url, put_id)
    assert all(headers) == (put_id is header_schema_id_serializer)
    values, headers = [json.dumps(RECORD).encode(), *values], [[("trace", b"7")], *headers]
    reader = reader_for(server.url, PLACE_AND_TIME)
    for copies in (1, 70, 70):
        rows, _ = reader.read(values * copies, None, headers * copies)
        assert_all_say_the_record(rows, listed, 4 * copies)


def test_a_keys_schema_may_be_in_a_header_too(server, listed):
    guid = server.register("trips-key", {"schema": '"string"'})["guid"]
    reader = reader_for(server.url, RecordSpec(targets=("minutes",), model_from_key=True))
    headers = [("__key_schema_id", b"\1" + UUID(guid).bytes)]
    assert listed(reader.read([framed(TRIP)], [b"\x0ataxis"], [headers])[0])[0]["model"] == "taxis"


@pytest.fixture
def apicurio(tmp_path, wait_for):
    from jgo.maven import MavenContext

    release = (
        MavenContext().project("io.apicurio", "apicurio-registry-app").at_version("2.3.1.Final")
    )
    with tarfile.open(release.artifact(classifier="all", packaging="tar.gz").resolve()) as archive:
        archive.extractall(tmp_path, filter="data")
    [port], [jar] = free_ports(1), tmp_path.glob("*runner.jar")
    options = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-Dquarkus.http.host=127.0.0.1"]
    command = [find_java(), *options, f"-Dquarkus.http.port={port}", "-jar", str(jar)]
    child = Child(command, tmp_path / "registry.log")
    try:
        wait_for(lambda: "Listening on" in child.output or not child.running)
        assert child.running, child.output
        yield child, f"http://127.0.0.1:{port}/apis/ccompat/v6"
    finally:
        child.kill()


@pytest.mark.kafka
def test_a_real_registry_serves_each_format_and_its_outage_refuses_nothing(apicurio, listed):
    child, url = apicurio
    values, _ = written_by_confluent(url, prefix_schema_id_serializer)
    reader = MessageReader(PLACE_AND_TIME, False, Registry(url), "trips")
    rows, refusals = reader.read(values * 70 + [framed(TRIP, schema_id=999), b"\1" * 20])
    assert_all_say_the_record(rows, listed, 210)
    assert [refusal.cause for refusal in refusals] == ["unknown_schema"] * 2

    child.kill()
    assert len(reader.read(values)[0]) == 3
    with pytest.raises(RegistryUnavailableError, match="refused"):
        reader_for(url).read(values)
