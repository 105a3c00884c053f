"""The job from the outside, on a real broker."""

import json
import signal
import time

import confluent_kafka
import msgpack
import pytest

from stream_app.job.shards.checkpoints import Checkpoints
from tests.job.harness import headers_of
from tests.job.oracle import expected_tree, tree_of, trips
from tests.job.rig import MemoryTable
from tests.models.streams import read_observers

pytestmark = pytest.mark.kafka


def test_one_partition_grows_the_tree_that_learn_grows_from_the_file(app, treewire, tmp_path):
    rows = [record["features"] | {"minutes": record["target"]} for record in trips(6000)]
    (tmp_path / "trips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    app.create()
    app.produce(rows)
    worker = app.start("--target", "minutes")
    assert worker.page("/readyz")[0] != 200
    app.wait_for(lambda: worker.page("/healthz")[0] == 200)

    snapshot = app.snapshot(6000, seconds=180)
    learned = treewire("learn", tmp_path / "trips.jsonl", "--target", "minutes", "--json")
    assert len(snapshot["nodes"]) > 1 and tree_of(snapshot) == tree_of(json.loads(learned.stdout))
    assert worker.is_ready() and worker.metric("records_learned_total") == 6000
    assert worker.metric("models", state="loaded") == 1 and worker.metric("model_memory_bytes") > 0
    app.wait_for(lambda: app.committed() == 6000)
    app.wait_for(lambda: worker.metric("checkpoint_age_seconds") == 0)
    assert worker.metric("input_lag_messages") == worker.metric("blocks_lag_messages") == 0

    worker.child.process.send_signal(signal.SIGINT)
    assert worker.child.process.wait(30) == 0
    lines = worker.child.output.splitlines()
    assert len(lines) <= 5 and all(" INFO " in line for line in lines)


def test_one_attributes_observers_are_in_rocksdb_and_pruning_shrinks_them(app):
    # Twin features tie, so the leaf never splits. Cuts differ in merit once the step appears.
    kms = [record["features"]["km"] for record in trips(4000)]
    records = [
        {"features": {"km": km, "twin": km}, "target": 10.0 * (km > 10 and row >= 2000)}
        for row, km in enumerate(kms)
    ]
    options = ["--textbook", "--tie-threshold", 0]
    app.create()
    sizes = []
    for start, stop in [(0, 2000), (2000, 4000)]:
        worker = app.start(*options)
        app.produce(records[start:stop])
        app.snapshot(stop)
        worker.child.stop()
        checkpoints = Checkpoints(MemoryTable(worker.table_entries()))
        parts = checkpoints.read(checkpoints.latest()["default"])
        (nodes,) = read_observers(parts, 0)
        sizes.append(len(nodes))
    assert sizes[0] == 2000 and 0 < sizes[1] < sizes[0]


def test_any_topics_keys_codecs_and_formats_reach_their_models(app):
    models, codecs = ["a", "b", "ü/<i>"], ["none", "gzip", "snappy", "lz4", "zstd"]
    app.create("east", partitions=5)
    app.create("west", partitions=1)
    app.start("--input-topic", app.topic("east"), "--input-topic", app.topic("west"))
    for seed, codec in enumerate(codecs):
        records, config = trips(600, seed, models), {"compression.type": codec, "linger.ms": 50}
        app.produce(records[:300], "east", config, key=lambda record: str(record["target"]))
        app.produce([*map(msgpack.packb, records[300:450]), records[450:]], "west", config)
    for model in models:
        app.snapshot(1000, model)


def test_aborted_transactions_are_never_learned(app):
    records = trips(900)
    app.create()
    app.start()
    producer = confluent_kafka.Producer(app.client | {"transactional.id": app.id})
    producer.init_transactions(60)
    for start, commits in [(0, True), (300, False), (600, True), (0, False)]:
        producer.begin_transaction()
        for record in records[start : start + 300]:
            producer.produce(app.topic("records"), json.dumps(record))
        producer.flush()
        producer.commit_transaction() if commits else producer.abort_transaction()

    app.wait_for(lambda: app.committed() == 1204)  # past the last marker, so no lag is shown
    assert tree_of(app.snapshot(600)) == expected_tree(records[:300] + records[600:])


def test_bad_records_are_dead_letters_and_those_around_them_are_learned(app):
    records = trips(200)
    bad = {
        b'{"features": ': "JSON",
        None: "tombstone",
        b'{"features": {"km": 1}, "target": "late"}': "late",
        b'{"features": {"km": 1}, "target": 1, "weight": -2}': "weight",
        b'{"features": {"km": 1}}': "target",
        b"[" * 100_000: "nest",
        b"x" * 999_000: "JSON",
    }
    app.create()
    worker = app.start()
    app.produce(records[:100])
    app.produce(bad, key=b"\xff\0", headers={"trace": "7"}, config={"message.max.bytes": 2**20})
    app.produce(records[100:])

    assert tree_of(app.snapshot(200)) == expected_tree(records)
    letters = app.wait_for_messages("dead-letters", len(bad))
    letters.sort(key=lambda letter: int(headers_of(letter)["treewire.offset"]))
    for offset, (letter, (value, word)) in enumerate(zip(letters, bad.items(), strict=True), 100):
        headers = headers_of(letter)
        source = [headers[f"treewire.{name}"] for name in ("topic", "partition", "offset")]
        assert source == [app.topic("records"), "0", str(offset)]
        assert (letter.key(), headers["trace"]) == (b"\xff\0", "7")
        assert word in headers["treewire.reason"]
        assert letter.value() == value or headers["treewire.truncated"] == str(len(value))
    assert worker.metric("dead_letters_total") == len(bad)
    assert len(worker.samples("treewire_dead_letters_total")) > 3


def test_a_deleted_model_loses_its_snapshots_and_is_born_again(app, treewire, kafka_arguments):
    app.create()
    app.start(quick=False)
    app.produce(trips(200, models=["a", "b"]))
    old = app.snapshot(100, "a")
    assert treewire("models", "delete", "a", *kafka_arguments).returncode == 0
    app.wait_for(lambda: app.latest("a") is None)

    later, began = trips(10, 1, ["a"]), time.time()
    app.produce(later)
    new = app.snapshot(10, "a")
    assert new["version"] > old["version"] and tree_of(new) == expected_tree(later, "a")
    assert app.learned("b") == 100
    published_at = app.messages("snapshots")[-1].timestamp()[1] / 1000
    assert published_at - began < 10  # by its timer, though no more input came


def test_a_worker_with_other_ideas_is_refused_by_name(app):
    rows = [{"km": n, "minutes": 2 * n, "fare": n} for n in range(50)]
    app.create()
    app.produce(rows)
    worker = app.start("--target", "minutes")
    app.snapshot(50)
    worker.child.stop()

    refusal = app.start("--target", "fare").failure()
    assert "--target was minutes and is now fare" in refusal and "--app-id" in refusal

    changes = ["--target", "minutes", "--ignore", "fare", "--grace-period", 7]
    worker = app.start(*changes, "--accept-changes")
    app.produce(rows)
    app.snapshot(100)
    worker.child.stop()
    assert "--grace-period was 200 and is now 7" in worker.child.output
    assert "models delete" in worker.child.output

    app.delete("blocks")
    assert f"{app.topic('blocks')} was deleted and made again" in app.start(*changes).failure()


def test_a_missing_input_topic_is_one_sentence(app):
    assert "typo does not exist." in app.start("--input-topic", app.topic("typo")).failure()
