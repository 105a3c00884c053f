"""Predictions, late labels and a schema registry's outage, on a real broker."""

import io
import json
import time
from contextlib import closing
from functools import partial
from itertools import count, cycle
from operator import itemgetter

import fastavro
import pytest

from tests.job.harness import App, headers_of
from tests.job.oracle import expected_tree, impressions, tree_of, trips
from tests.job.schema_server import SchemaServer

pytestmark = pytest.mark.kafka


def answers_of(app, count):
    """Each question's, by id. One that was sent twice must be the same both times."""

    def distinct():
        values = {each.value() for each in app.messages("predictions")}
        return len(values) >= count and values

    answers = sorted(map(json.loads, app.wait_for(distinct)), key=itemgetter("id"))
    assert len(answers) == count
    return answers


def test_questions_are_answered_and_pair_with_their_labels_through_kill_9(app):
    records, delay = trips(12_000), 500
    stream = [{"id": "lost", "target": 1}, {"id": "early", "target": 2}]
    stream += [{"id": "early", "features": {"km": 1}}, {"id": "unlabelled", "features": {"km": 1}}]
    for row in range(len(records) + delay):
        if row < len(records):
            stream.append({"id": row, "features": records[row]["features"]})
        if row >= delay:
            stream.append({"id": row - delay, "target": records[row - delay]["target"]})
    options = ["--predict", "--label-wait", 2000]
    app.create()
    produce = partial(app.produce, key=lambda record: f"key-{record['id']}")
    for start in (0, 10_000):
        worker = app.start(*options)
        produce(stream[start : start + 5000])
        app.wait_for(lambda start=start: app.learned() > start / 2)
        produce(stream[start + 5000 : start + 10_000])
        worker.child.kill()
    produce(stream[20_000:])
    app.start(*options, data="elsewhere")

    snapshot = app.snapshot(len(records) + 1)
    assert snapshot["metrics"]["expired"] == 1
    given = {}
    for message in app.wait_for_messages("predictions", len(records) + 2):
        answer = json.loads(message.value())
        assert message.key().decode() == f"key-{answer['id']}"
        assert stream[answer["offset"]]["id"] == answer["id"]
        # An answer may come twice, and is then the same.
        assert given.setdefault(answer["id"], answer) == answer
    assert len(given) == len(records) + 2
    errors = [
        abs(given[row]["prediction"] - record["target"]) for row, record in enumerate(records)
    ]
    assert snapshot["metrics"]["mae"] == pytest.approx(sum(errors) / len(errors), rel=0.01)
    letters = {(each.key(), each.value()) for each in app.wait_for_messages("dead-letters", 1)}
    assert letters == {(b"key-lost", json.dumps(stream[0]).encode())}
    assert headers_of(app.messages("dead-letters")[0])["treewire.cause"] == "unmatched_label"


def test_a_replay_of_both_topics_on_two_workers_pairs_every_record(app):
    """The topics are each ten times as long as the wait, and differ in partitions and sizes."""
    records = trips(20_000)
    trips_ = [{"trip": n, "note": "x" * 500, **each["features"]} for n, each in enumerate(records)]
    labels = [{"trip": n, "minutes": each["target"], "km": "x"} for n, each in enumerate(records)]
    options = ["--predict", "--label-wait", 2000, "--target", "minutes", "--id-field", "trip"]
    options += ["--ignore", "note", "--label-topic", app.topic("labels")]
    start = int(time.time() * 1000) - 3_600_000
    app.create(partitions=3)
    app.create("labels", partitions=2)
    app.produce(trips_, timestamp=lambda r: start + r["trip"], partition=lambda r: r["trip"] % 3)
    app.produce(
        labels, "labels", timestamp=lambda r: start + r["trip"] + 300, key=lambda r: str(r["trip"])
    )

    workers = [app.start(*options) for _ in range(2)]
    snapshot = app.snapshot(len(records))
    assert "expired" not in snapshot["metrics"] and not app.messages("dead-letters")
    app.wait_for(lambda: all(len(w.samples("treewire_blocks_lag_messages")) == 1 for w in workers))
    app.wait_for(
        lambda: sorted(len(w.samples("treewire_input_lag_messages")) for w in workers) == [0, 5]
    )


def test_default_labels_give_the_same_answers_through_kill_9_and_in_a_second_app(
    app, kafka, tmp_path, start_treewire, kafka_arguments
):
    views, clicks, settled = impressions(6000)
    options = [
        "--predict",
        "--label-wait",
        "10m",
        "--default-label",
        "false",
        "--target",
        "clicked",
    ]
    options += ["--id-field", "view", "--ignore", "at", "--input-topic", app.topic("records")]
    options += ["--label-topic", app.topic("labels")]
    app.create(partitions=3, retention_ms=-1)  # or Kafka would remove messages this old
    app.create("labels", partitions=2, retention_ms=-1)
    start_treewire("rebuild", *kafka_arguments, "--every", 0.3)
    clicks[40]["at"] += 50 * 60_000  # a wrong clock
    app.produce(clicks, "labels", timestamp=itemgetter("at"), partition=0)
    routed = {"timestamp": itemgetter("at"), "partition": lambda view: view["view"] % 2}
    app.produce(views, **routed)

    worker = app.start(*options)
    app.wait_for(app.learned)
    worker.child.kill()
    app.start(*options, data="elsewhere")
    app.wait_for(lambda: app.learned() >= settled)
    assert app.latest()["records"] == settled and not app.size("dead-letters")
    app.wait_for(lambda: (app.latest(learner="id3") or {}).get("version") == settled)

    with closing(App(kafka, f"{app.id}-second", tmp_path / "second", app.wait_for)) as second:
        second.folder.mkdir()
        second.start(*options)
        assert tree_of(second.snapshot(settled)) == tree_of(app.latest())
        assert answers_of(second, len(views)) == answers_of(app, len(views))
    shares = [answer["probabilities"]["true"] for answer in answers_of(app, len(views))[3000:6000]]
    assert sum(shares) / len(shares) < 0.2


def test_a_history_topic_is_learned_before_a_live_one(app):
    records, now = trips(20_000), int(time.time() * 1000)
    for role, part, start in [
        ("records", records[15_000:], now),
        ("old", records[:15_000], 10**12),
    ]:
        app.create(role, partitions=2, retention_ms=-1)
        times, turns = count(start), cycle([0, 1])
        app.produce(
            part, role, timestamp=lambda _, t=times: next(t), partition=lambda _, t=turns: next(t)
        )
    for _ in range(2):
        app.start("--input-topic", app.topic("records"), "--input-topic", app.topic("old"))
    assert tree_of(app.snapshot(len(records))) == expected_tree(records)


def test_a_registry_that_is_down_holds_the_input_back(app):
    fields = [{"name": name, "type": "double"} for name in ("km", "minutes")]
    schema, values = {"type": "record", "name": "Trip", "fields": fields}, []
    for km in range(300):
        value = io.BytesIO()
        fastavro.schemaless_writer(value, schema, {"km": km, "minutes": 2 * km})
        values.append(SchemaServer.HEADER + value.getvalue())
    app.create()
    app.produce(values)
    with SchemaServer(schema) as registry:
        registry.is_down = True
        worker = app.start("--target", "minutes", "--schema-registry", registry.url)
        app.wait_for(lambda: "Holding the input back" in worker.page("/readyz")[1], 180)
        assert worker.page("/healthz")[0] == 200 and worker.metric("stalled") == 1
        assert (app.committed(), worker.metric("input_lag_messages")) == (0, 300)
        assert worker.child.output.count("Holding the input back") == 1
        registry.is_down = False
        app.snapshot(300)
        app.wait_for(worker.is_ready)
    assert worker.metric("dead_letters_total") == 0
