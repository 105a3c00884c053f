"""A worker with --boost, on a real broker."""

import json

import pytest

from tests.job.oracle import trips

pytestmark = pytest.mark.kafka


def model_of(snapshot):
    return {name: snapshot[name] for name in ("records", "nodes", "outputs", "boosting")}


def boosted(app, records):
    app.wait_for(lambda: (app.latest(learner="boosted") or {}).get("records") == records, 180)
    return app.latest(learner="boosted")


def test_through_a_crash_it_is_the_model_that_learn_grows(app, treewire, tmp_path):
    rows = [record["features"] | {"minutes": record["target"]} for record in trips(9000)]
    (tmp_path / "trips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ["--target", "minutes", "--boost"]
    app.create()
    worker = app.start(*options)
    app.produce(rows[:5000])
    boosted(app, 5000)
    worker.child.process.kill()
    app.produce(rows[5000:])
    app.start(*options)

    learned = treewire("learn", tmp_path / "trips.jsonl", *options, "--json")
    assert model_of(boosted(app, 9000)) == model_of(json.loads(learned.stdout))
    assert app.snapshot(9000)["version"] == app.latest(learner="boosted")["version"]
    shown = treewire(
        "show", "--learner", "boosted", "--bootstrap-servers", app.servers, "--app-id", app.id
    )
    assert "boosted/default" in shown.stdout


def test_a_stored_model_starts_and_stops_boosting_and_keeps_its_tree(app):
    app.create()
    worker = app.start()
    app.produce(trips(3000))
    tree = app.snapshot(3000)
    worker.child.stop()

    worker = app.start("--boost")
    assert boosted(app, 3000)["nodes"] == tree["nodes"]
    worker.child.stop()

    app.start()
    app.wait_for(lambda: app.latest(learner="boosted") is None)
    assert app.snapshot(3000)["nodes"] == tree["nodes"]
