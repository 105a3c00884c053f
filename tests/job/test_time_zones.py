"""Workers read times on their app's clock, and say so in the snapshots."""

import pytest

from stream_app.learner.settings import LearnerSettings
from stream_app.models.model_file import encode_models
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from stream_app.records.spec import FeatureSpec, RecordSpec
from tests.job.rig import Rig
from tests.job.test_upgrade import restore_release

FEATURES = {"at": "2024-02-13T15:00-06:00", "ts": 1_707_858_000_000}
"""Both are 21:00 UTC."""


def records(model):
    return [{"features": FEATURES, "target": n, "model": model} for n in range(40)]


def hours(snapshot):
    return {each["name"]: each["low"] for each in snapshot["inputs"] if each["kind"] == "hour"}


@pytest.mark.parametrize(("zone", "hour"), [(None, 21), ("Europe/Oslo", 22)])
def test_one_instant_has_one_hour(zone, hour):
    rig = Rig(spec=RecordSpec(time_zone=zone))
    rig.produce(records("default"))
    rig.settle()
    assert hours(rig.latest()) == {"at": hour, "ts": hour}
    assert rig.latest()["reading"]["time_zone"] == (zone or "UTC")


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        (FeatureSpec.of(time_zone="Asia/Tokyo"), "learned with --time-zone Asia/Tokyo"),
        (FeatureSpec(), "as-written"),
        (FeatureSpec.of(["ts"]), "learned with --categorical ts"),
    ],
)
def test_a_model_that_read_its_features_another_way_is_not_loaded(reading, cause):
    model, rig = StreamModel("m", LearnerSettings()), Rig()
    model.reading = reading
    model.learn(to_batch([FEATURES] * 40, range(40), None, reading))
    rig.command("load", file=encode_models({"m": model.save()}))
    rig.settle()
    outcome = rig.history().outcomes[-1]
    assert not outcome.done and cause in outcome.text


@pytest.mark.kafka
def test_an_upgraded_app_reads_times_as_written_until_it_is_told_otherwise(app, connection):
    restore_release(app, connection)
    options = "--predict", "--label-wait", 5000, "--partitions", 1
    worker = app.start(*options)
    app.produce(records("before"))
    before = app.snapshot(40, "before", seconds=180)
    assert (hours(before), before["format"]) == ({"at": 15}, 2)
    worker.child.stop()

    assert "--time-zone was as-written" in app.start(*options, "--time-zone", "UTC").failure()
    app.start(*options, "--time-zone", "UTC", "--accept-changes")
    app.produce(records("after"))
    assert hours(app.snapshot(40, "after", seconds=180)) == {"at": 21, "ts": 21}
