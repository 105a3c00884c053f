"""Every record is learned exactly once, whatever happens to the workers and their topics."""

import json
import resource
import shutil
import signal
import time
from contextlib import closing

import psutil
import pytest
from confluent_kafka.admin import NewPartitions

from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.clients import open_producer
from stream_app.records.blocks import partition_for
from tests.job.harness import FAULTY, App, feeding, headers_of
from tests.job.oracle import expected_tree, tree_of, trips
from tests.job.test_batches import Latin1

pytestmark = pytest.mark.kafka

MODELS = [f"model-{number}" for number in range(12)]


def assert_exact(app, records, models=MODELS):
    for model in models:
        snapshot = app.snapshot(
            sum(each.get("model", "default") == model for each in records), model
        )
        assert tree_of(snapshot) == expected_tree(records, model)


def wait_for_progress(app, models=MODELS):
    before = {model: app.learned(model) for model in models}
    app.wait_for(lambda: all(app.learned(model) > before[model] for model in models))


def own_partition(record):
    return MODELS.index(record["model"]) % 3


def test_kill_9_under_load_and_a_restart_change_nothing(app):
    app.create()
    with feeding(app, trips(12_000, models=MODELS)) as records:
        for _ in range(3):
            worker = app.start()
            wait_for_progress(app)
            wait_for_progress(app)
            worker.child.kill()
    app.start()
    assert_exact(app, records)
    for model in MODELS:
        versions = [each["version"] for each in app.history(model)]
        assert versions == sorted(versions)


def test_dying_in_each_step_of_a_checkpoint_changes_nothing(app):
    steps = ["model-part", "model-manifest", "model-pruning"]
    steps += ["cursor-part", "cursor-manifest", "cursor-pruning"]
    records = trips(1200 * len(steps), models=MODELS)
    app.create()
    for number, step in enumerate(steps):
        app.produce(records[1200 * number : 1200 * (number + 1)])
        worker = app.start(program=FAULTY, FAULT=f"die:{step}")
        assert worker.child.process.wait(90) == 9, worker.child.output
    app.start()
    assert_exact(app, records)


def wipe(folder):
    shutil.rmtree(folder)


def scramble_manifests(folder):
    for path in folder.rglob("MANIFEST-*"):
        path.write_bytes(b"rot" * 100)


def scramble_values(folder):
    for path in [*folder.rglob("*.sst"), *folder.rglob("*.log")]:
        data = bytearray(path.read_bytes())
        data[len(data) // 2 : len(data) // 2 + 64] = b"\xff" * min(64, len(data))
        path.write_bytes(data)


def test_a_wiped_or_corrupt_data_directory_is_read_again_from_the_changelog(app):
    records, harms = trips(12_000, models=MODELS), [wipe, scramble_manifests, scramble_values]
    app.create()
    for number, harm in enumerate([*harms, None]):
        worker = app.start()
        app.produce(records[3000 * number : 3000 * (number + 1)])
        assert_exact(app, records[: 3000 * (number + 1)])
        assert worker.metric("records_learned_total") == 3000  # not from the start of the blocks
        worker.child.stop()
        if harm:
            harm(worker.data_dir)
    assert "again from its changelog" in app.workers[2].child.output


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a live process")
def test_a_full_disk_stops_the_worker_with_a_sentence_and_loses_nothing(app):
    records = trips(12_000, models=MODELS)
    app.create()
    worker = app.ready()
    resource.prlimit(worker.child.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    app.produce(records)
    assert "cannot be written" in worker.failure()
    app.start()
    assert_exact(app, records)


def test_workers_share_the_work_and_take_over_from_each_other_in_time(app):
    app.create(partitions=3)
    assert len({partition_for(model, 3) for model in MODELS}) == 3
    with feeding(app, trips(12_000, models=MODELS), partition=own_partition) as records:
        first = app.ready("--partitions", 3, quick=False)
        second, third = (app.start(quick=False) for _ in range(2))
        for worker in app.workers:
            app.wait_for(lambda w=worker: len(w.samples("treewire_blocks_lag_messages")) == 1)
            app.wait_for(lambda w=worker: w.metric("records_ingested_total") > 0)
            app.wait_for(lambda w=worker: w.metric("models", state="loaded") > 0)

        # These are the promises of the default settings, so they are worth a clock.
        for leaving, way, promise in [(first, signal.SIGTERM, 10), (second, signal.SIGKILL, 30)]:
            began = time.monotonic()
            leaving.child.process.send_signal(way)
            leaving.child.process.wait()
            others = [worker for worker in app.workers if worker.child.running]
            app.wait_for(
                lambda others=others: sum(w.metric("models", state="loaded") for w in others) == 12
            )
            assert time.monotonic() - began < promise
    assert_exact(app, records)
    assert first.child.process.returncode == 0 and third.child.running


def test_a_worker_paused_past_its_session_does_no_harm_when_it_wakes(app):
    app.create(partitions=3)
    paused, other = (app.start("--session-timeout", 6) for _ in range(2))
    with feeding(app, trips(12_000, models=MODELS), partition=own_partition) as records:
        app.wait_for(lambda: all(0 < w.metric("models", state="loaded") < 12 for w in app.workers))
        paused.child.process.send_signal(signal.SIGSTOP)
        app.wait_for(lambda: other.metric("models", state="loaded") == 12)
    assert_exact(app, records)

    paused.child.process.send_signal(signal.SIGCONT)
    app.wait_for(lambda: len(other.samples("treewire_blocks_lag_messages")) == 1)
    app.wait_for(paused.is_ready)
    other.child.stop()
    app.produce(records[:120], partition=own_partition)
    assert_exact(app, records + records[:120])


def test_a_hung_agent_shows_in_the_health_pages_and_gives_up_its_partitions(app):
    records = trips(1200, models=MODELS)
    app.create()
    hung = app.ready("--stall-timeout", 3, program=FAULTY, FAULT="hang")
    assert hung.page("/healthz")[0] == 200
    app.produce(records)

    app.wait_for(lambda: hung.page("/healthz")[0] == 503)
    assert "learn agent has made no progress" in hung.page("/readyz")[1]
    app.start()
    assert_exact(app, records)


def test_no_message_stops_a_worker_or_fills_its_memory(app, connection):
    records = trips(300)
    app.create(max_message_bytes=2**25)
    worker = app.ready("--predict")
    before = psutil.Process(worker.child.process.pid).memory_info().rss
    large = {"compression.type": "zstd", "message.max.bytes": 10**9}

    with open_producer(connection) as producer:
        for value in [*(json.dumps(each).encode() for each in records[:100]), b"junk"]:
            sent = producer.send(app.topic("records"), value, headers=[(Latin1("café"), b"1")])
        sent.get()
    app.produce([b"[" + b" " * 500_000_000 + b"]"], config=large)
    app.produce([{"features": {"km": 1}}, b"junk"], config=large, key=b"k" * 5_000_000)
    app.produce(records[100:])

    assert_exact(app, records, ["default"])
    letters = [headers_of(letter) for letter in app.wait_for_messages("dead-letters", 3)]
    assert [each["treewire.offset"] for each in letters] == ["100", "101", "103"]
    assert letters[0]["caf\\xe9"] == "1" and letters[1]["treewire.cause"] == "too_large"
    assert len(app.wait_for_messages("predictions", 1)) == 1
    assert psutil.Process(worker.child.process.pid).memory_info().rss - before < 300 * 2**20


def test_a_worker_stops_when_asked_even_while_kafka_is_down(tmp_path, wait_for):
    with LocalKafka() as own, closing(App(own.bootstrap_servers, "app", tmp_path, wait_for)) as app:
        app.create()
        worker = app.start("--checkpoint-interval", 3600)
        app.produce(trips(10))
        app.snapshot(10)
        own.nodes[0].kill()
        wait_for(lambda: not worker.is_ready() and "Waiting for Kafka" in worker.child.output)
        worker.child.process.terminate()
        assert worker.child.process.wait(60) == 0
    assert "Nothing is lost" in worker.child.output and "Traceback" not in worker.child.output


def test_an_input_topic_may_be_made_again_or_given_more_partitions(app):
    records = trips(1500)
    app.create(partitions=2)
    worker = app.start()
    app.produce(records[:100], partition=0)
    app.snapshot(100)

    # Unseen by the worker, the new topic grows past the old position.
    worker.child.process.send_signal(signal.SIGSTOP)
    app.delete("records")
    app.create(partitions=1)
    app.produce(records[100:600])
    worker.child.process.send_signal(signal.SIGCONT)
    app.snapshot(600)

    app.admin.create_partitions([NewPartitions(app.topic("records"), 3)])[
        app.topic("records")
    ].result()
    app.wait_for(lambda: app.partitions("records") == 3)
    app.produce(records[600:1000], partition=2)
    app.snapshot(1000)

    worker.child.stop()
    app.delete("records")
    app.create()
    app.produce(records[1000:])
    app.start()
    assert_exact(app, records, ["default"])


def test_input_lost_to_retention_stops_the_worker_until_the_loss_is_accepted(app):
    records = trips(500)
    app.create()
    app.produce(records[:200])
    app.remove_before("records", 100)  # before the app was born, so none of its business
    worker = app.start()
    app.snapshot(100)
    worker.child.stop()
    app.produce(records[200:])
    app.remove_before("records", 350)

    message = app.start().failure()
    assert (
        f"offsets 200 to 349 of {app.topic('records')}[0]" in message and "--skip-lost" in message
    )
    worker = app.start("--skip-lost")
    assert_exact(app, records[100:200] + records[350:], ["default"])
    assert worker.metric("offsets_lost_total") == 150


def test_blocks_lost_before_a_checkpoint_stop_the_worker_until_the_loss_is_accepted(app):
    app.create()
    worker = app.start("--partitions", 1, "--checkpoint-interval", 3600)
    app.produce(trips(300))
    app.snapshot(300)
    app.wait_for(lambda: app.committed() == 300)
    worker.child.kill()
    app.remove_before("blocks", app.size("blocks"))

    message = app.start().failure()
    assert f"of {app.topic('blocks')}[0]" in message and "--skip-lost" in message
    app.start("--skip-lost")
    app.produce(trips(400))
    app.snapshot(400)


def test_a_model_whose_learner_raises_is_set_aside_while_its_neighbours_go_on(app):
    records = trips(2400, models=MODELS)
    app.create()
    worker = app.start("--partitions", 1)
    app.produce(records[:1200])
    app.snapshot(100, "model-0")
    worker.child.stop()  # the only checkpoint
    options = ["--partitions", 1, "--checkpoint-interval", 3600]
    worker = app.start(*options, program=FAULTY, FAULT="raise:model-0")
    app.produce(records[1200:1800])
    app.snapshot(150, "model-0")
    app.produce(records[1800:])

    assert_exact(app, records, MODELS[1:])
    letters = app.wait_for_messages("dead-letters", 100)
    lost = [record for record in records[1200:] if record["model"] == "model-0"]
    assert [json.loads(letter.value()) for letter in letters] == lost
    assert {headers_of(letter)["treewire.cause"] for letter in letters} == {"set_aside"}
    assert worker.metric("models", state="set_aside") == 1 and worker.is_ready()
    assert "'model-0' is set aside" in worker.child.output
    app.wait_for(lambda: "set aside" in " ".join(app.latest("model-0")["warnings"]))
    assert app.latest("model-0")["records"] == 100
