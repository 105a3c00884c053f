import lzma
from pathlib import Path

import lz4.frame
import msgspec
import numpy as np
import pytest

from stream_app import Snapshot
from stream_app.errors import InputError, NewerFormatError
from stream_app.learner.checkpoints.format_1 import migrate_predictions
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from tests.models.streams import learned, messy, sparse, step

STEERING = [
    "tree.nodes",
    "tree.leaves",
    "tree.terms",
    "tree.rows",
    "columns.inputs",
    "columns.outputs",
    "tree.observers.sizes",
]
STORED = sorted(Path(__file__).with_name("stored").glob("format-*.msgpack.xz"))


def test_there_are_stored_models_to_open():
    assert len(STORED) >= 7


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_a_model_stored_by_an_earlier_release_opens_whole_and_learns_on(path):
    """Never write these files again: add new ones for a new format."""
    stored = msgspec.msgpack.decode(lzma.decompress(path.read_bytes()))
    model, then = StreamModel.load(stored["parts"]), Snapshot.from_json(stored["snapshot"])
    x, y = messy(500, seed=9, classes=then.task == "classification")
    assert model.snapshot().predict(x).tolist() == pytest.approx(then.predict(x).tolist())
    if then.format == 1:
        answers = model.answer(to_batch(x)).predictions["target"]
        assert answers == pytest.approx(then.predict(x).tolist())
    assert (model.records, len(model.snapshot().nodes)) == (then.records, len(then.nodes))
    refused, answers = model.learn(to_batch(x, y), report=True)
    assert not refused and model.records == then.records + 500
    if "answers" in stored and then.task == "regression":  # classes now split more warily
        assert answers.predictions["target"] == pytest.approx(stored["answers"])  # as it went on


def test_a_prediction_record_of_format_1_is_scored_as_it_was_answered():
    model, (x, y) = learned(*step(500)), step(1, seed=1)
    before, score, margin = model.snapshot().metrics, y[0] + 0.25, 0.5
    given = migrate_predictions(np.array([[score, score, margin, 0, 0, 0, 0, 0]]))
    model.learn(to_batch(x, y), given=given)
    after = model.snapshot().metrics
    assert after.mae * 500 - before.mae * 499 == pytest.approx(0.25)
    assert after.coverage * 500 - before.coverage * 499 == pytest.approx(1)


def test_a_later_format_and_a_missing_part_are_named():
    parts = learned(*messy(500)).save()
    later = msgspec.msgpack.encode(msgspec.msgpack.decode(parts["tree"]) | {"format": 99})
    with pytest.raises(NewerFormatError, match="format 99"):
        StreamModel.load(parts | {"tree": later})
    earlier = msgspec.msgpack.decode(lzma.decompress(STORED[-1].read_bytes()))["parts"]
    for name in earlier:
        with pytest.raises(InputError, match="lacks"):
            StreamModel.load({other: part for other, part in earlier.items() if other != name})


def test_a_small_model_is_small():
    model = learned(*messy(2000))
    (part,) = model.save().values()
    assert len(part) < 200_000 and model.allocated < 700_000


def damaged(data, random):
    data = bytearray(data)
    for place in random.integers(len(data), size=3):
        data[place] = random.choice([0, 1, 0x7F, 0xFF, random.integers(256)])
    return bytes(data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["regression", "classes", "boosted classes", "sparse"])
def test_a_damaged_model_is_refused_or_is_safe_to_run(kind):
    random, boost = np.random.default_rng(0), "boosted" in kind
    x, y = sparse(1100, 300, 5, "counts") if kind == "sparse" else messy(1100, 0, "classes" in kind)
    (part,) = learned(x[:900], y[:900], memory_budget=300_000, boost=boost).save().values()
    batch, refused, tree = to_batch(x[900:], y[900:]), 0, msgspec.msgpack.decode(part)
    arrays = msgspec.msgpack.decode(lz4.frame.decompress(tree["arrays"]))
    # Most bytes are sums, which can hold anything: aim at those that steer.
    names = [*STEERING, "sparse.features", *("booster.rings.nodes", "booster.rings.depths") * boost]
    names = [name for name in names if arrays[name][2]]
    cuts = [0, 600, part.index(b"numbers"), len(part)]
    for trial in range(200):
        if trial % 3:
            name = random.choice(names).item()
            changed = arrays | {name: [*arrays[name][:2], damaged(arrays[name][2], random)]}
            frame = lz4.frame.compress(msgspec.msgpack.encode(changed))
            broken = msgspec.msgpack.encode(tree | {"arrays": frame})
        else:
            start, stop = cuts[random.integers(3) :][:2]
            broken = part[:start] + damaged(part[start:stop], random) + part[stop:]
        try:
            model = StreamModel.load({"tree": broken})
        except (InputError, NewerFormatError):
            refused += 1
        else:
            model.learn(batch)
    assert 30 < refused < 200
