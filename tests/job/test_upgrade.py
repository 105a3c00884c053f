"""Workers go on from what release 0.2.0 left in its topics and its data folder.

Never write the fixture again: users' topics hold the same. Its two models, "minutes" and "long"
(whether a trip took over 500), were given these rows of `trips(1000)`:

    0-599    complete
    600-699  as questions, and the labels of 600-609
    700-719  as labels alone
    here the worker and the rebuild worker wrote checkpoints, so the rest is in a block alone
    720-779  complete
    780-799  as questions, and the labels of 610-619
"""

import json
import tarfile
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_app.cluster.topics import describe_topics, ensure_topics
from stream_app.snapshots.snapshot import Snapshot
from tests.job.oracle import trips

pytestmark = pytest.mark.kafka

RELEASED = Path(__file__).parent / "fixtures" / "release-0.2.0.tar.xz"
MODELS = ("minutes", "long")


def restore_release(app, connection):
    """Puts the fixture under this app's id, and under the ids that its topics have here."""
    with tarfile.open(RELEASED) as archive:
        archive.extractall(app.folder, filter="data")
    stored = msgspec.msgpack.decode((app.folder / "topics.msgpack").read_bytes())
    ensure_topics(connection, ["records", *stored], 1)
    topics = describe_topics(connection, [app.topic(role) for role in stored])
    ((key, value),) = stored["identity"]
    ids = {name: topics[name].id for name in map(app.topic, ("blocks", "models-changelog"))}
    stored["identity"] = [(key, json.dumps(json.loads(value) | {"topic_ids": ids}))]
    for role, messages in stored.items():
        keys = iter([key for key, _ in messages])
        app.produce([value for _, value in messages], role, key=lambda _, keys=keys: next(keys))
    for group, role in [("", "models-changelog"), (".rebuild", "windows")]:
        folder = (app.folder / "data" / f"released{group}").rename(
            app.folder / "data" / f"{app.id}{group}"
        )
        (table,) = folder.rglob("*.db")
        table.rename(table.with_name(f"{role}-{topics[app.topic(role)].id}-0.db"))


def for_both_models(records):
    for record in records:
        is_long = {"target": record["target"] > 500} if "target" in record else {}
        yield from (record | {"model": "minutes"}, record | {"model": "long"} | is_long)


def test_workers_go_on_from_the_last_release_with_nothing_lost(
    app, connection, kafka_arguments, start_treewire
):
    restore_release(app, connection)
    before = {model: app.wait_for(lambda m=model: app.latest(m))["version"] for model in MODELS}
    worker = app.start("--predict", "--label-wait", 5000, "--partitions", 1)
    rebuild = start_treewire(
        "rebuild", *kafka_arguments, "--every", 0.3, "--data-dir", app.folder / "data"
    )
    records = trips(1000)
    labels = [{"id": n, "target": records[n]["target"]} for n in range(1000)]
    questions = [{"id": n, "features": records[n]["features"]} for n in range(1000)]
    other_halves = [*labels[620:700], *questions[700:720], *labels[780:800]]
    app.produce(for_both_models([*other_halves, *records[800:]]))

    minutes = np.array([record["target"] for record in records])
    for model in MODELS:
        stream = app.snapshot(1000, model, seconds=180)
        assert stream["version"] > before[model] and not stream["metrics"].get("expired")
        app.wait_for(lambda m=model: app.latest(m, "id3")["records"] == 1000, 180)
        for learner in ("stream", "id3"):
            tree = Snapshot.from_json(app.latest(model, learner))
            said = np.array([tree.predict_one(record["features"]) for record in records])
            if model == "long":
                assert np.mean(said == (minutes > 500)) > 0.8
            else:
                assert np.abs(said - minutes).mean() < minutes.std() / 2
    # The waiting questions are scored by the answers that the old release gave.
    assert app.latest("minutes")["metrics"]["mae"] < minutes.std() / 2
    assert not app.size("dead-letters")
    assert "again from its changelog" not in worker.child.output + rebuild.output
    assert len(list((app.folder / "data").rglob("*.db"))) == 2  # the stored tables were opened
