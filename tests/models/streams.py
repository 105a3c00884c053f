"""Seeded streams, and short ways to learn them."""

import copy
import json

import lz4.frame
import msgpack
import numpy as np

from stream_app.learner.checkpoints.fields import OBSERVER_NODES, OBSERVER_SIZES
from stream_app.learner.predictions import LASTING, LIVE
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch


def step(rows=5000, seed=0):
    """y = 10 where a > 0.5, with noise 0.1, beside a feature that does not matter."""
    random = np.random.default_rng(seed)
    a, b = random.random((2, rows))
    return {"a": a, "b": b}, 10 * (a > 0.5) + random.normal(0, 0.1, rows)


def friedman(rows, seed=0):
    """Friedman #1 with noise 1, and two features that do not matter."""
    random = np.random.default_rng(seed)
    a, b, c, d, e, *_ = columns = random.random((7, rows))
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + random.normal(size=rows)
    return dict(zip("abcdefg", columns, strict=True)), y


def messy(rows=6000, seed=0, classes=False):
    """Records with gaps, categories, ids, a timestamp, a late feature and a change of concept."""
    random = np.random.default_rng(seed)
    records, targets = [], []
    for row in range(rows):
        a, b, city = random.random(), random.normal(), int(random.zipf(1.5)) % 400
        record = {"a": a, "b": b, "city": f"city {city}", "user": f"u{row}@example.org"}
        record["at"] = f"2024-03-{1 + row * 27 // rows:02}T{random.integers(24):02}:00:00"
        record["doors"] = [2, 4, "5more"][row % 3]
        if row > rows // 4:
            record["late"] = random.random()
        if random.random() < 0.1:
            del record["b"]
        y = (
            5 * (a > 0.5) * (1 if row < rows // 2 else -1)
            + b * b
            + city % 3
            + random.normal(0, 0.3)
        )
        records.append(dict(sorted(record.items(), key=lambda _: random.random())))
        targets.append(f"class {int(abs(y)) % 4}" if classes else y)
    return records, targets


def sparse(rows, features, each, kind, skew=0.0):
    """A linear target with a little noise. With a `skew`, a few features are common."""
    random = np.random.default_rng(0)
    slopes, chances = random.normal(size=features), np.arange(1.0, features + 1) ** -skew
    present = random.choice(features, (rows, each), p=chances / chances.sum()).tolist()
    values = {
        "numbers": random.random((rows, each)),
        "tags": np.ones((rows, each), bool),
        "counts": random.integers(1, 4, (rows, each)),
    }[kind].tolist()
    records = [dict(zip(*row, strict=True)) for row in zip(present, values, strict=True)]
    y = np.array([sum(slopes[i] * x for i, x in record.items()) for record in records])
    named = [{f"w{i}": x for i, x in record.items()} for record in records]
    return named, y + random.normal(0, 0.05 * y.std(), rows)


def learned(x, y, **settings):
    model = StreamModel("m", LearnerSettings(**settings))
    model.learn(to_batch(x, y))
    return model


def late_error(predictions, targets, share=0.5):
    """The mean absolute error over the last part of a stream."""
    errors = np.abs(np.asarray(predictions, float) - targets)
    return errors[-int(len(errors) * share) :].mean()


def leaves(tree):
    return sum(node.feature is None for node in tree.snapshot().nodes)


def without_live_level(model):
    learner = (model := copy.deepcopy(model))._learner
    learner.levels.outputs["level"] = learner.levels.outputs["lasting"]
    for curves in (learner.calibration.curves, learner.class_calibration.shifts):
        curves[:, LIVE] = curves[:, LASTING]
    return model


def read_observers(parts, input):
    """A checkpoint's observers of one input, by leaf: a row per node, from key and weight on."""
    arrays = msgpack.unpackb(lz4.frame.decompress(msgpack.unpackb(parts["tree"])["arrays"]))
    sizes, nodes = (
        np.frombuffer(data, json.loads(dtype)).reshape(shape)
        for dtype, shape, data in (arrays[OBSERVER_SIZES], arrays[OBSERVER_NODES])
    )
    return np.split(nodes, sizes.cumsum())[input * sizes.shape[1] :][: sizes.shape[1]]
