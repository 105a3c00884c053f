"""`treewire models` against real workers."""

import json

import pytest

from tests.job.oracle import expected_tree, tree_of, trips

pytestmark = pytest.mark.kafka


def test_a_model_is_loaded_paused_rolled_back_and_saved(app, treewire, tmp_path):
    def models(*arguments):
        return treewire(
            "models", *arguments, "--bootstrap-servers", app.servers, "--app-id", app.id
        )

    past, good, later = trips(3000), trips(200, seed=1), trips(100, seed=2)
    bad = [record | {"target": -1e4} for record in trips(150, seed=3)]
    (rows := tmp_path / "past.jsonl").write_text("\n".join(map(json.dumps, past)))
    learned = treewire("learn", rows, "--save", file := tmp_path / "past.treewire")
    assert learned.returncode == 0, learned.stderr

    loaded = models("load", "--all", file, "--partitions", 2, "--by", "the pipeline")
    assert loaded.returncode == 0 and "takes effect when one starts" in loaded.stderr
    app.create()
    worker = app.ready("--history-interval", 0.1)
    app.produce(good)
    version = app.snapshot(3200)["version"]
    saved = models("save", "--all", copy := tmp_path / "copy.treewire")
    assert "3,200 records" in saved.stdout
    app.produce(bad)
    app.snapshot(3350)

    assert "It is paused" in models("pause", "--all").stdout
    app.produce(bad)
    app.wait_for(lambda: app.committed() == 500)
    worker.child.kill()
    worker = app.ready(data="other")
    told = models("rollback", "default", "--to", version).stdout
    assert all(each in told for each in ("forgot 150 records", "rmse was", "roll back to"))
    assert "left out the 150 records" in models("resume", "default", "--leave-out").stdout
    app.produce(later)
    app.wait_for(lambda: app.learned() == 3300)
    assert tree_of(app.latest()) == expected_tree(past + good + later)
    versions = [snapshot["version"] for snapshot in app.history("default")]
    assert versions == sorted(versions)

    refused = models("save", "default", rows)
    assert refused.returncode == 1 and "not written over" in refused.stderr
    assert "did you mean 'default'" in models("pause", "defualt").stderr
    entries = [*map(json.loads, models("history", "default", "--json").stdout.splitlines())]
    commands = [each["kind"] for each in entries if each.get("done")]
    assert commands == ["load", "save", "pause", "rollback", "resume"]
    assert "load by the pipeline" in models("history", "default").stdout

    worker.child.stop()
    assert models("save", "default", old := tmp_path / "old", "--at", version).returncode == 0
    assert old.read_bytes() == copy.read_bytes()
