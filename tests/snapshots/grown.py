"""Snapshots that the real learners grow from the made-up records."""

from functools import cache

from stream_app.id3 import build_tree
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import table_batch
from stream_app.records.spec import FeatureSpec
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import random_records

GROWN = {
    "grown stream regression": ("stream", ("minutes", "fare")),
    "grown stream classification": ("stream", ("speed",)),
    "grown boosted regression": ("boosted", ("minutes", "fare")),
    "grown boosted classification": ("boosted", ("speed",)),
    "grown id3 regression": ("id3", ("minutes",)),
    "grown id3 classification": ("id3", ("speed",)),
}


def _targets(record):
    km, is_night = record["km"] or 0, (record["at"] or "")[11:13] < "06"
    minutes = km * (2 if record["city"] in ("Oslo", "O'Hare") else 1) - 20 * is_night
    minutes += 30 * (record["doors"] == "5more") + 15 * (record["zip"] == "10001")
    speed = "slow" if minutes > 40 else "fair" if minutes > 15 else "fast"
    return {"minutes": minutes, "fare": 900 * (km > 20) + 99 * bool(record["paid"]), "speed": speed}


@cache
def grown_snapshot(learner, targets):
    rows = [x | {name: _targets(x)[name] for name in targets} for x in random_records(99, 3000)]
    if learner == "id3":
        snapshot = build_tree(rows, targets[0], max_depth=2, categorical=["zip"])
    else:
        model = StreamModel("trips", LearnerSettings(boost=learner == "boosted"))
        model.learn(table_batch(rows, targets, FeatureSpec.of(["zip"])))
        snapshot = model.snapshot()
    assert len(snapshot.nodes) > 2
    assert learner != "boosted" or snapshot.boosting.roots
    return Snapshot.from_json(snapshot.to_json())
