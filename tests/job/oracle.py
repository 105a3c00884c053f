"""Records to learn, and the tree that they must give however the job was treated."""

import json
import random

import numpy as np

from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch


def trips(count, seed=0, models=None):
    """Envelopes with numbers, a category and gaps, dealt out to `models` in turn."""
    chance = np.random.default_rng(seed)
    kms, hours, noises = chance.random((3, count)).tolist()
    records = []
    for row, (km, hour, noise) in enumerate(zip(kms, hours, noises, strict=True)):
        city = ("Oslo", "Rome", "Lima")[row % 3]
        features = {"km": 20 * km, "city": city, "hour": 24 * hour if row % 11 else None}
        minutes = 40 * km * (2 if hour > 0.7 else 1) + 9 * (city == "Rome") + noise
        records.append({"features": features, "target": minutes})
        if models:
            records[-1]["model"] = models[row % len(models)]
    return records


def expected_tree(records, model="default", **settings):
    """What one uninterrupted pass over the model's records grows."""
    own = [record for record in records if record.get("model", "default") == model]
    learner = StreamModel(model, LearnerSettings(**settings))
    learner.learn(to_batch([each["features"] for each in own], [each["target"] for each in own]))
    return tree_of(json.loads(learner.snapshot().to_json()))


def tree_of(snapshot):
    """A snapshot's JSON without what depends on when it was published."""
    metrics = {name: value for name, value in snapshot["metrics"].items() if name != "published"}
    health = snapshot.get("health") and snapshot["health"] | {"expired_share": None}
    return snapshot | {
        "metrics": metrics,
        "health": health,
        "warnings": [each for each in snapshot["warnings"] if "met no record" not in each],
        "version": None,
        "time": None,
        "times": None,
        "events": None,
    }


def question(id_, record):
    return {"id": id_, "features": record["features"]}


def label(id_, record):
    return {"id": id_, "target": record["target"]}


def mixed_stream(count, seed):
    """Questions and labels in any order, some of them repeated or alone, among plain records."""
    chance, timed = random.Random(seed), []
    for row, record in enumerate(trips(count, seed)):
        id_ = chance.choice([row, row, row, f"trip-{row}", row // 20])
        if chance.random() < 0.15:
            timed.append((row, record))
            continue
        if chance.random() < 0.95:
            timed.append((row, question(id_, record)))
        if chance.random() < 0.9:
            timed.append((row + chance.uniform(-10, 40), label(str(id_), record)))
    return [record for _, record in sorted(timed, key=lambda each: each[0])]


def impressions(count, start=1_700_000_000_000):
    """Views a second apart, clicks on a tenth of them within 5 minutes, and how many views settle.

    Each has its time under "at". The 100 last views come a day later, and end the others' waits.
    """
    chance, views, clicks = random.Random(0), [], []
    for view in range(count + 100):
        at, ad = start + 1000 * view + (view >= count) * 86_400_000, chance.choice("abc")
        views.append({"view": view, "at": at, "ad": ad, "hour": chance.randrange(24)})
        if view < count and chance.random() < {"a": 0.02, "b": 0.08, "c": 0.2}[ad]:
            clicks.append({"view": view, "at": at + chance.randrange(300_000), "clicked": True})
    return views, sorted(clicks, key=lambda click: click["at"]), count
