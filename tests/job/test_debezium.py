import json
from itertools import pairwise

import psycopg
import pytest
from click.testing import CliRunner

from stream_app.cli.main import treewire
from stream_app.records.block_encoding import decode_block
from stream_app.records.formats.registry import Registry
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec
from stream_app.snapshots.snapshot import Snapshot
from tests.job.debezium import Debezium
from tests.job.rig import Rig, message
from tests.job.schema_server import SchemaServer

TARGET = RecordSpec(targets=("minutes",))
WITH_ID = RecordSpec(targets=("minutes",), id_field="trip")


def rig_with(messages, spec, per_fetch=1000, registry=None, **options):
    rig = Rig(spec=spec, **options)
    rig._ingest.registry = registry
    rig.input = [message(offset, value, key) for offset, (key, value) in enumerate(messages)]
    rig.ingest_from(0, per_fetch)
    return rig


def event(op, before=None, after=None):
    key = json.dumps({"trip": (after or before)["trip"]}).encode()
    return key, {"before": before, "after": after, "source": {"lsn": 7}, "op": op, "ts_ms": 1}


def life_of(trip, full):
    """Inserted, changed, given its target with a column that leaks it, changed again, deleted."""
    rows = [{"trip": trip, "km": trip % 7, "minutes": None, "fare": None}]
    for change in {"km": trip % 5}, {"minutes": trip, "fare": 2 * trip}, {"minutes": 999}:
        rows.append(rows[-1] | change)
    updates = [event("u", old if full else None, new) for old, new in pairwise(rows)]
    delete = event("d", rows[-1])
    return [event("c", None, rows[0]), *updates, delete, (delete[0], None)]


def interleaved(full):
    return [
        each for step in zip(*(life_of(n, full) for n in range(40)), strict=True) for each in step
    ]


def learned_by(rig):
    inputs = {each["name"]: (each["low"], each["high"]) for each in rig.latest()["inputs"]}
    return inputs, rig.latest()["nodes"][0]["mean"]


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("label_wait", [None, 1000])
@pytest.mark.parametrize("spec", [TARGET, WITH_ID])
def test_a_row_is_learned_once_when_its_target_is_set(spec, label_wait, full):
    rig = rig_with(interleaved(full), spec, label_wait=label_wait)
    rig.settle()
    rows = [{"km": n % 7, "minutes": n} for n in range(40)]
    if spec is TARGET:
        rows = [{"trip": n, "km": n % 5, "minutes": n, "fare": 2 * n} for n in range(40)]
    plain = rig_with([(None, row) for row in rows], TARGET)
    plain.settle()
    assert rig.latest()["records"] == 40 and not rig.dead_letters()
    assert learned_by(rig) == learned_by(plain)
    assert len(rig.predictions()) == (40 if label_wait else 0)


@pytest.mark.parametrize("spec", [TARGET, WITH_ID])
def test_which_rows_wait_survives_restarts_and_any_batching(spec):
    messages = interleaved(full=False)
    whole, broken = rig_with(messages, spec), rig_with([], spec)
    whole.settle()
    for start in range(0, len(messages), 37):
        pairs = enumerate(messages[start : start + 37], start)
        broken.input += [message(offset, value, key) for offset, (key, value) in pairs]
        broken.ingest_from(start, per_fetch=5)
        broken.settle(per_fetch=2)
    assert broken.latest() == whole.latest()


@pytest.mark.parametrize("full", [False, True])
def test_within_the_wait_for_a_default_label_a_later_update_corrects_the_label(full):
    filler = [event("c", None, {"trip": n, "km": 1, "minutes": None}) for n in range(2, 12)]
    rig = rig_with(life_of(1, full) + filler, WITH_ID, label_wait=12, default={"minutes": 0.0})
    rig.settle()
    assert Snapshot.from_json(json.dumps(rig.latest())).predict_one({}) == pytest.approx(999, 0.01)


def tickets(full):
    """Inserted as false. All are edited, and every tenth is then set to true."""
    for n in range(150):
        rows = [{"trip": n, "km": n % 10, "minutes": False}] * 2
        rows += [rows[0] | {"minutes": True}] * (n % 10 == 0)
        yield event("c", None, rows[0])
        yield from (event("u", old if full else None, new) for old, new in pairwise(rows))


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("spec", [TARGET, WITH_ID])
def test_an_insert_with_the_default_label_is_a_question(spec, full, caplog):
    rig = rig_with(list(tickets(full)), spec, label_wait=5, default={"minutes": False})
    rig.settle()
    snapshot = Snapshot.from_json(json.dumps(rig.latest()))
    shares = dict(zip(snapshot.classes, snapshot.nodes[0].mean, strict=True))
    assert shares[True] == pytest.approx(0.1, abs=0.01) and snapshot.records >= 145
    assert len(rig.predictions()) == 150 and not rig.dead_letters() and not caplog.messages


@pytest.mark.parametrize("full", [False, True])
def test_updates_to_a_learned_target_are_warned_of_once(full, caplog):
    rig_with(list(tickets(full)), WITH_ID, per_fetch=50)
    [warning] = caplog.messages
    assert "Updates change 'minutes'" in warning and "--default-label" in warning


def test_a_tombstone_before_any_event_is_passed_over():
    key, _ = event("d", {"trip": 1})
    assert len(rig_with([(key, None), (b"other", None)], TARGET).dead_letters()) == 1


def test_the_log_names_a_mistyped_id_field(caplog, monkeypatch):
    monkeypatch.setattr("stream_app.job.runtime.retries._last_warned", {})
    rig_with(list(tickets(full=False)), RecordSpec(targets=("minutes",), id_field="trap"))
    assert "(no_id). The update has neither 'trap', which --id-field names" in caplog.text
    assert "the nearest field is 'trip'" in caplog.text


def test_a_second_snapshot_labels_a_row_that_was_waiting():
    row = {"trip": 1, "km": 2, "minutes": None}
    labelled = row | {"minutes": 5}
    messages = [event("r", None, row), event("r", None, labelled), event("u", None, labelled)]
    rig = rig_with(messages, WITH_ID, label_wait=1000)
    rig.settle()
    assert rig.latest()["records"] == 1


def test_a_label_topic_may_be_a_table_too():
    row = {"trip": 1, "minutes": None, "note": "late"}
    _, values = zip(event("c", None, row), event("u", None, row | {"minutes": 5}), strict=True)
    reader = MessageReader(WITH_ID, keep_questions=True)
    rows, refusals = reader.read([json.dumps(each).encode() for each in values], labels=True)
    assert (rows.ids, rows.batch.features.counts().tolist(), refusals) == ([1], [0], [])


def test_what_cannot_be_learned_rightly_is_refused_by_cause():
    row = {"trip": 1, "minuets": 5}
    keyless = None, event("u", None, {"trip": 1, "minutes": 5})[1]
    misspelt, repeat = rig_with([event("c", None, row), keyless], TARGET).dead_letters()
    assert b"nearest field is 'minuets'" in misspelt.headers["treewire.reason"]
    assert b"may repeat a row" in repeat.headers["treewire.reason"]


def test_without_schemas_infinity_is_missing_and_an_unreadable_decimal_is_named(caplog):
    row = {"trip": 1, "due": 2**63 - 1, "tip": {"scale": 3, "value": "BGU="}, "fare": "+y4="}
    rig = rig_with([event("c", None, row | {"minutes": 5})] * 3, WITH_ID, per_fetch=1)
    features = decode_block(rig.blocks[0].value).rows.batch.features.row(0)
    assert features == {("tip", "number"): 1.125, ("fare", "category"): "+y4="}
    [warning] = caplog.messages
    assert "'fare' holds Base64" in warning


def test_a_file_of_events_teaches_each_row_once(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text("".join(f"{json.dumps(each)}\n" for _, each in interleaved(True) if each))
    result = CliRunner().invoke(treewire, ["learn", str(path), "--target", "minutes", "--json"])
    snapshot = json.loads(result.stdout)
    assert snapshot["records"] == 40
    assert {each["name"] for each in snapshot["inputs"]} == {"trip", "km", "fare"}


def test_a_target_inside_after_reads_the_event_as_any_nested_record():
    value = json.dumps(event("u", None, {"trip": 1, "minutes": 5})[1]).encode()
    spec = RecordSpec(targets=("after.minutes",), features=("after",))
    rows, _ = MessageReader(spec).read([value])
    assert rows.batch.features.row(0) == {("after.trip", "number"): 1}


TABLE = """
CREATE TABLE {0} (trip int PRIMARY KEY, km float8, fare numeric(6, 2), tip numeric, at timestamp,
    paid_at timestamptz, day date, minutes float8);
INSERT INTO {0} VALUES
    (1, 2.5, -12.34, 1.125, '2020-01-02 13:30', '2020-01-02 13:30+02', '2020-01-02', 10),
    (2, 'infinity', 1, NULL, 'infinity', 'infinity', '-infinity', NULL);
"""
CHANGES = """
INSERT INTO {0} (trip, km) VALUES (3, 1), (4, 1);
UPDATE {0} SET km = 2 WHERE trip = 3;
UPDATE {0} SET minutes = 10 * trip WHERE trip IN (2, 3);
UPDATE {0} SET minutes = 999 WHERE trip < 4;
DELETE FROM {0} WHERE trip = 1;
"""
EVENTS = 12
TABLES = "by_default", "in_full"


@pytest.fixture(scope="module")
def captured(postgresql, tmp_path_factory, wait_for):
    """The events of each table, which are named for their replica identities."""
    with psycopg.connect(postgresql, autocommit=True) as database:
        database.execute("".join(map(TABLE.format, TABLES)))
        database.execute("ALTER TABLE in_full REPLICA IDENTITY FULL")
        log = tmp_path_factory.mktemp("debezium") / "log"
        debezium = Debezium(postgresql, ",".join(f"public.{name}" for name in TABLES), log)
        try:
            wait_for(lambda: len(debezium.events()) == 4, 240)
            database.execute("".join(map(CHANGES.format, TABLES)))
            wait_for(lambda: len(debezium.events()) == 2 * EVENTS)
            events = debezium.events()
        finally:
            debezium.kill()
    return {name: [each for each in events if name.encode() in each[1]] for name in TABLES}


@pytest.fixture
def server():
    with SchemaServer() as server:
        yield server


def encoded(events, encoding, server):
    def one(plain, wrapped, schema, body):
        if encoding != "avro" or not schema:
            return plain if encoding == "json" else wrapped
        return (
            b"\0" + server.register("trips", {"schema": schema.decode()})["id"].to_bytes(4) + body
        )

    return [(one(*parts[:4]), one(*parts[4:])) for parts in events]


@pytest.mark.outside
@pytest.mark.parametrize("encoding", ["json", "json with schemas", "avro"])
@pytest.mark.parametrize("table", TABLES)
def test_debezium_on_postgresql_teaches_each_row_once(captured, table, encoding, server):
    messages = encoded(captured[table], encoding, server)
    for spec, label_wait in (TARGET, None), (WITH_ID, 1000):
        rig = rig_with(messages, spec, registry=Registry(server.url), label_wait=label_wait)
        rig.settle()
        assert rig.latest()["records"] == 3 and not rig.dead_letters()
        assert Snapshot.from_json(json.dumps(rig.latest())).predict_one({}) < 31
    assert [answer["id"] for answer in rig.predictions()] == [2, 3, 4]


@pytest.mark.outside
@pytest.mark.parametrize("encoding", ["json with schemas", "avro"])
def test_debezium_gives_the_values_that_postgresql_holds(captured, encoding, server):
    first = {"km": 2.5, "fare": -12.34, "tip": 1.125, "day": "2020-01-02"}
    first |= {"at": "2020-01-02 13:30", "paid_at": "2020-01-02T11:30Z"}
    values = [json.dumps(row).encode() for row in (first, {"fare": 1})]
    values += [value for _, value in encoded(captured["by_default"][:2], encoding, server)]
    rows, _ = MessageReader(WITH_ID, True, Registry(server.url)).read(values)
    features = [rows.batch.features.row(row) for row in range(4)]
    assert features[2:] == features[:2]


@pytest.mark.kafka
@pytest.mark.outside
def test_a_worker_follows_postgresql_in_avro_with_ids_in_headers(captured, server, app):
    app.create()
    for key, value in encoded(captured["by_default"], "avro", server):
        headers = {"__value_schema_id": value[:5]} if value else {}
        app.produce([value and value[5:]], key=key, headers=headers)
    worker = app.start("--target", "minutes", "--schema-registry", server.url)
    app.snapshot(3, seconds=240)
    app.wait_for(lambda: app.committed() == EVENTS)
    assert app.learned() == 3 and worker.metric("dead_letters_total") == 0
