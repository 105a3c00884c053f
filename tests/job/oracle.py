"""Records to learn, and the tree that they must give however the job was treated."""

import json

import numpy as np

from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch


def trips(count, seed=0, models=None):
    """Envelopes with numbers, a category and gaps, dealt out to `models` in turn."""
    random = np.random.default_rng(seed)
    kms, hours, noises = random.random((3, count)).tolist()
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
    return snapshot | {"metrics": metrics, "version": None}
