"""Large models, many models and long runs, on a real broker."""

import json
import shutil
import time
from functools import partial

import numpy as np
import psutil
import pytest

from stream_app.job.shards.checkpoints import SEND_BYTES
from stream_app.records.blocks import partition_for
from tests.job.harness import FAULTY
from tests.job.oracle import expected_tree, tree_of, trips

pytestmark = pytest.mark.kafka

MB = 2**20


def in_arrays(records, size):
    return [records[start : start + size] for start in range(0, len(records), size)]


def resident_mb(worker):
    return psutil.Process(worker.child.process.pid).memory_info().rss / MB


def test_a_long_run_stays_bounded_and_recovers_from_a_changelog_that_was_really_compacted(app):
    eager = {"segment_ms": 100, "min_cleanable_dirty_ratio": 0.01, "delete_retention_ms": 100}
    app.create("models-changelog", cleanup_policy="compact", **eager)
    app.create()
    records = trips(20_000)
    worker = app.start(
        "--partitions", 1, "--snapshot-interval", 0.05, "--checkpoint-interval", 0.05
    )
    for stop in range(500, len(records), 500):
        app.produce(records[stop - 500 : stop])
        app.snapshot(stop)
    worker.child.stop()
    written = app.size("models-changelog")

    def is_compacted():
        app.forget("models-changelog")
        last = lambda: app.messages("models-changelog")[-1:]  # noqa: E731
        app.wait_for(lambda: last() and last()[0].offset() == written - 1)
        return (
            sum(each.value() is not None for each in app.messages("models-changelog"))
            < written / 10
        )

    app.wait_for(is_compacted)
    assert sum(key.startswith(b"manifest/") for key in worker.table_entries()) == 2

    shutil.rmtree(worker.data_dir)
    app.remove_before("blocks", app.size("blocks"))  # no checkpoint needs any of them
    app.start()
    app.produce(records[-500:])
    assert tree_of(app.snapshot(len(records))) == expected_tree(records)


def test_a_model_of_50_mb_moves_to_another_worker(app):
    # With a constant target no cut is worse than another, so the observers keep every value.
    names = [f"x{number}" for number in range(200)]
    rows = np.random.default_rng(0).integers(10**6, size=(9000, len(names))).tolist()
    records = [{"features": dict(zip(names, row, strict=True)), "target": 1} for row in rows]
    records += [record | {"target": record["features"]["x0"]} for record in records[:3000]]
    settings = {"textbook": True, "grace_period": 3000, "memory_budget": 512 * MB}
    options = ["--textbook", "--grace-period", 3000, "--memory-budget", "512MB"]
    app.create()
    app.produce(in_arrays(records[:9000], 100))
    worker = app.start(*options)
    app.snapshot(9000)
    assert worker.metric("model_memory_bytes") > 50 * MB
    worker.child.stop()
    assert sum(map(len, worker.table_entries().values())) > SEND_BYTES  # though it is compressed

    app.remove_before("blocks", app.size("blocks"), partition=partition_for("default", 2))
    app.start(*options, data="elsewhere")
    app.produce(in_arrays(records[9000:], 100))
    assert tree_of(app.snapshot(len(records))) == expected_tree(records, **settings)


def test_a_slow_learner_holds_back_the_input_instead_of_filling_memory(app):
    (record,), count = trips(1), 6000
    app.create()
    worker = app.ready(program=FAULTY, FAULT="slow:0.3")
    before = resident_mb(worker)
    padded = json.dumps(record).encode() + b" " * 100_000  # 600 MB in all
    app.produce([padded] * count, config={"compression.type": "lz4"})

    sizes, lags = [], []

    def has_learned_all():
        sizes.append(resident_mb(worker))
        lags.append(worker.metric("input_lag_messages"))
        return worker.metric("records_learned_total") >= count

    app.wait_for(has_learned_all, 240)
    assert max(lags) > 0 and max(sizes) - before < 300


@pytest.mark.timeout(900)
def test_ten_thousand_models_fit_in_2_gb_with_the_rest_in_the_table(app):
    models = [f"shop-{number}" for number in range(10_000)]
    records = trips(11_000, models=models)
    app.create()
    worker = app.start(
        "--model-memory", "100MB", "--max-models", 10_000, "--partitions", 1, quick=False
    )

    def has_learned(count):
        time.sleep(0.5)  # counting this many models at every turn would slow the worker
        return worker.metric("records_learned_total") >= count

    for start, stop in [(0, 10_000), (10_000, 11_000)]:
        app.produce(in_arrays(records[start:stop], 1000))
        app.wait_for(partial(has_learned, stop), 400)
    app.produce(trips(1, models=["one too many"]))

    app.wait_for(lambda: worker.metric("dead_letters_total", reason="too_many_models") == 1)
    loaded, stored = (worker.metric("models", state=state) for state in ("loaded", "stored"))
    assert loaded + stored == 10_000 and stored > 1000
    assert worker.metric("model_memory_bytes") <= 100 * MB and resident_mb(worker) < 2048
    for model in models[:1000:250]:  # these came back from the table for their second record
        assert tree_of(app.snapshot(2, model)) == expected_tree(records, model)
