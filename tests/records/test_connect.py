import json
import os
import subprocess
from pathlib import Path

import pytest

from stream_app.cluster.java import KAFKA_VERSION, find_java
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec

FIXTURES = Path(__file__).parent / "fixtures"
WRITTEN = FIXTURES / "connect-trips.jsonl"
SPEC = RecordSpec(targets=("minutes",))


@pytest.mark.kafka
def test_the_stored_messages_are_what_connects_own_converter_writes():
    import jgo

    jars = jgo.build(
        f"org.apache.kafka:connect-json:{KAFKA_VERSION}+org.slf4j:slf4j-simple:1.7.36"
    ).all_jars
    command = [find_java(), "-cp", os.pathsep.join(map(str, jars)), FIXTURES / "WriteTrip.java"]
    assert subprocess.check_output(command).splitlines() == WRITTEN.read_bytes().splitlines()


def test_a_wrapped_record_says_what_plain_json_says(listed):
    plain = {
        "minutes": 14.5,
        "city": "Zürich",
        "paid": True,
        "fare": -12.34,
        "at": "2020-01-02T13:30:00Z",
        "to": {"day": "1970-01-02"},
        "tolls": {"7": 0.5},
    }
    schemaless = {"schema": None, "payload": plain}
    values = [json.dumps(record).encode() for record in (plain, schemaless)]
    values += WRITTEN.read_bytes().splitlines()
    reader = MessageReader(SPEC)
    for _ in range(2):
        rows = [row | {"at": None} for row in listed(reader.read(values * 10)[0])]
        assert rows == [rows[0]] * 40


def test_a_payload_that_contradicts_its_schema_is_refused():
    record = json.loads(WRITTEN.read_bytes().splitlines()[0])
    record["payload"]["fare"] = "not base64"
    _, [refusal] = MessageReader(SPEC).read([json.dumps(record).encode()])
    assert "Kafka Connect schema" in refusal.message
