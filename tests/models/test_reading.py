"""Models learn lists and times, and keep reading them as they learned them."""

import lzma
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_app import Snapshot, build_tree
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch

START = 1_707_782_400
"""2024-02-13T00:00Z"""


def learned(records, targets, size=None):
    model, batch = StreamModel("m", LearnerSettings()), to_batch(records, targets)
    for start, stop in batch.spans(size or len(batch)):
        assert not model.learn(batch, start, stop).refused
    return model


def answers(model, records):
    """The model's, which its snapshot must give too."""
    said = model.answer(to_batch(records, None, None, model.reading)).predictions["target"]
    assert model.snapshot().predict(records).tolist() == pytest.approx(said, abs=0.5)
    return said


def test_epoch_milliseconds_give_the_hour_of_later_days():
    seconds = np.random.default_rng(0).integers(0, 30 * 86_400, 3000)
    records = [{"ts": (START + each) * 1000} for each in seconds.tolist()]
    model = learned(records, 10.0 * (seconds % 86_400 >= 18 * 3600))
    evening = [1_718_053_200_000, "2024-06-10T15:00-06:00", "2024-06-10T21:00Z"]
    *said, morning = answers(model, [{"ts": each} for each in [*evening, 1_718_000_000]])
    assert len(set(said)) == 1 and (said[0], morning) == pytest.approx((10, 0), abs=0.5)


def test_a_set_of_tags_and_a_vector_are_learned():
    rng = np.random.default_rng(0)
    worth, vectors = rng.normal(0, 1, 30), rng.normal(0, 1, (6000, 4))
    tags = np.argsort(rng.random((6000, 30)))[:, :3]
    records = [
        {"tags": [f"t{n}" for n in own], "v": v} for own, v in zip(tags, vectors, strict=True)
    ]
    targets = worth[tags].sum(axis=1) + 2 * vectors[:, 2]
    errors = (
        learned(records[:5000], targets[:5000]).snapshot().predict(records[5000:]) - targets[5000:]
    )
    assert errors.std() < worth[tags].sum(axis=1).std() / 3


@pytest.mark.parametrize(("taught", "asked"), [(bool, int), (int, bool)])
def test_booleans_and_ones_and_zeros_are_one_feature(taught, asked):
    members = np.random.default_rng(0).random(900) < 0.5
    records = [{"member": taught(each)} for each in members]
    switching = records[:50] + [{"member": asked(each)} for each in members[50:]]
    model = learned(records, 10.0 * members)
    assert answers(model, [{"member": asked(n)} for n in (0, 1)]) == pytest.approx([0, 10], abs=0.1)
    for size in (7, None):
        assert learned(switching, 10.0 * members, size).snapshot() == model.snapshot()
    tree = build_tree([x | {"y": 10.0 * x["member"]} for x in records], "y")
    assert tree.predict([{"member": asked(n)} for n in (0, 1)]).tolist() == [0, 10]


def test_a_model_of_release_0_3_goes_on_reading_times_as_written():
    """Never write this file again. Its times have offsets, and its `ts` is in milliseconds."""
    path = Path(__file__).with_name("stored") / "times-0.3.0.xz"
    stored = msgspec.msgpack.decode(lzma.decompress(path.read_bytes()))
    model, records, then = (
        StreamModel.load(stored["parts"]),
        stored["records"],
        stored["predictions"],
    )
    assert Snapshot.from_json(stored["snapshot"]).predict(records).tolist() == then
    assert answers(model, records) == pytest.approx(then, abs=0.5)
    model.learn(to_batch(records, stored["targets"], None, model.reading))
    again = StreamModel.load(model.save())
    assert again.snapshot().format == 2 and len(again.snapshot().inputs) == 6
    assert answers(again, records) == pytest.approx(then, abs=0.5)
