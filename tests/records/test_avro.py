import base64
import datetime as dt
import io
import json
import random
import tarfile
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import Request, urlopen

import fastavro
import pytest

from stream_app.cluster.java import find_java
from stream_app.cluster.processes import Child, free_ports
from stream_app.records.formats.registry import Registry, RegistryUnavailableError
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec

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
    """Answers each path from `answers`, and every other as a registry does an unknown id."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.logins.append(self.headers["Authorization"])
            status, body = server.answers.get(self.path, (404, {"error_code": 40403}))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers = {"/schemas/ids/1": (200, {"schema": json.dumps(SCHEMA)})}
        server.logins, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def reader_for(url, spec=SPEC):
    return MessageReader(spec, registry=Registry(url))


def test_avro_says_what_the_same_json_says(server, listed):
    rows, _ = reader_for(server.url).read([json.dumps(TRIP, default=str).encode(), framed(TRIP)])
    written, avro = listed(rows)
    assert avro == written | {"at": (1, 0)}
    assert avro["features"]["fare", "number"] == -12.34


@pytest.mark.parametrize("seed", range(4))
def test_the_columnar_path_gives_exactly_what_fastavro_gives(seed, server, listed, monkeypatch):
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
    reader = reader_for(server.url)
    _, left = reader.registry.decode_many(values, SPEC, labels=False)
    rows, refusals = reader.read(values)
    monkeypatch.setattr(reader.registry, "decode_many", lambda *_: ([], range(len(values))))
    slow_rows, slow_refusals = reader.read(values)
    assert (listed(rows), refusals) == (listed(slow_rows), slow_refusals)
    assert len(left) < 120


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
    server.answers["/schemas/ids/3"] = 200, {"schema": "", "schemaType": "PROTOBUF"}
    _, refusals = reader_for(server.url).read([framed(TRIP, schema_id=n) for n in (2, 2, 3)])
    assert [refusal.cause for refusal in refusals] == ["unknown_schema"] * 3
    assert "PROTOBUF" in refusals[2].message and len(server.logins) == 2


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
def test_schemas_evolve_in_a_real_registry_and_its_outage_refuses_nothing(apicurio, listed):
    child, url = apicurio

    def register(schema):
        body = json.dumps({"schema": json.dumps(schema)}).encode()
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        with urlopen(Request(f"{url}/subjects/trips-value/versions", body, headers)) as response:
            return json.load(response)["id"]

    later = schema_of({"minutes": "int", "stops": ["null", "int", "string"]})
    old = framed(TRIP, SCHEMA, register(SCHEMA))
    new = framed({"minutes": 3, "stops": "many"}, later, register(later))
    reader = reader_for(url)
    rows, [refusal] = reader.read([old, new] * 70 + [framed(TRIP, schema_id=999)])
    first, second, *_ = listed(rows)
    assert (len(rows), refusal.cause) == (140, "unknown_schema")
    assert (first["id"], first["features"]["at", "hour"]) == (2**60 + 1, 13.5)
    assert second["features"] == {("stops", "category"): "many"}

    child.kill()
    assert len(reader.read([old, new])[0]) == 2
    with pytest.raises(RegistryUnavailableError, match="refused"):
        reader_for(url).read([old])
