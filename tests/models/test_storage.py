import lzma
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_app import Snapshot
from stream_app.errors import InputError, NewerFormatError
from stream_app.learner.checkpoints.format_1 import migrate_predictions
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from tests.models.streams import learned, messy, step

STEERING = [
    "tree.nodes",
    "tree.leaves",
    "tree.terms",
    "tree.rows",
    "columns.inputs",
    "columns.outputs",
]
STORED = sorted(Path(__file__).with_name("stored").glob("*.msgpack.xz"))


def test_there_are_stored_models_to_open():
    assert len(STORED) >= 3


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_a_model_stored_by_an_earlier_release_opens_whole_and_learns_on(path):
    """Never write these files again: add new ones for a new format."""
    stored = msgspec.msgpack.decode(lzma.decompress(path.read_bytes()))
    model, then = StreamModel.load(stored["parts"]), Snapshot.from_json(stored["snapshot"])
    x, y = messy(500, seed=9, classes=then.task == "classification")
    assert model.answer(to_batch(x)).predictions["target"] == pytest.approx(
        then.predict(x).tolist()
    )
    assert (model.records, len(model.snapshot().nodes)) == (then.records, len(then.nodes))
    assert not model.learn(to_batch(x, y)).refused and model.records == then.records + 500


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
    for name in parts:
        with pytest.raises(InputError, match="lacks"):
            StreamModel.load({other: part for other, part in parts.items() if other != name})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("classes", "boost"), [(False, False), (True, False), (True, True)])
def test_a_damaged_model_is_refused_or_is_safe_to_run(classes, boost):
    random = np.random.default_rng(0)
    parts = learned(*messy(900, classes=classes), memory_budget=300_000, boost=boost).save()
    batch, refused = to_batch(*messy(300, seed=1, classes=classes)), 0
    arrays = msgspec.msgpack.decode(parts["tree"])["arrays"]
    # Most bytes are sums, which can hold anything: aim at those that steer.
    steering = [arrays[name][2] for name in STEERING]
    steering += [arrays[f"booster.rings.{name}"][2] for name in ("nodes", "depths") * boost]
    spans = [("tree", parts["tree"].index(array), len(array)) for array in steering]
    numbers = parts["tree"].index(b"numbers")
    spans.append(("tree", numbers, len(parts["tree"]) - numbers))
    spans += [(name, 0, min(len(part), 600)) for name, part in list(parts.items())[:4]]
    for _ in range(400):
        name, start, length = spans[random.integers(len(spans))]
        damaged = bytearray(parts[name])
        for place in start + random.integers(length, size=3):
            damaged[place] = random.choice([0, 1, 0x7F, 0xFF, random.integers(256)])
        try:
            model = StreamModel.load(parts | {name: bytes(damaged)})
        except (InputError, NewerFormatError):
            refused += 1
        else:
            model.learn(batch)
    assert 100 < refused < 400
