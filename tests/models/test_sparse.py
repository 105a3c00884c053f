"""Records that each have a few of very many features."""

import lzma
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_app import Snapshot
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from stream_app.snapshots.format import SIZE_LIMIT
from tests.models.streams import friedman, learned, messy, sparse, without_live_level

pytestmark = pytest.mark.slow


def relative_error(model, x, y):
    """The snapshot's RMSE as a share of the target's spread."""
    return np.sqrt(np.mean((model.snapshot().predict(x) - y) ** 2)) / y.std()


@pytest.mark.parametrize("kind", ["numbers", "tags", "counts"])
def test_a_linear_target_is_learned_without_a_column_for_each_feature(kind):
    x, y = sparse(41_000, 2500, 12, kind)
    model = learned(x[:40_000], y[:40_000])
    assert relative_error(model, x[40_000:], y[40_000:]) < 0.2
    assert model.snapshot().metrics.rmse < 0.4 * y.std()
    assert model._learner.columns.input_count < 16 and len(model.features) == 2500


@pytest.mark.parametrize("boost", [False, True])
def test_classes_are_learned_from_a_bag_of_words(boost):
    x, y = sparse(9000, 1000, 20, "counts", skew=1.0)
    labels = y > np.median(y)
    snapshot = learned(x[:8000], labels[:8000], boost=boost).snapshot()
    assert np.mean(snapshot.predict(x[8000:]) == labels[8000:]) > 0.87
    assert snapshot.metrics.recent.log_loss < 0.33


def test_boosting_that_starts_late_does_no_harm():
    x, y = sparse(6000, 300, 6, "tags")
    model = learned(x, y)
    assert model.set_boosting(True) and relative_error(model, x, y) < 0.1


def beside_friedman(rows, effect):
    (dense, y), (tags, added) = friedman(rows), sparse(rows, 400, 4, "tags")
    columns = zip(*dense.values(), strict=True)
    x = [dict(zip(dense, row, strict=True)) | own for row, own in zip(columns, tags, strict=True)]
    return x, y + effect * added


@pytest.mark.parametrize("effect", [0, 2])
def test_tags_cost_the_tree_on_the_other_features_little(effect):
    (x, y), (dense, plain) = beside_friedman(20_000, effect), friedman(20_000)
    error = learned(x, y).snapshot().metrics.recent.rmse
    assert error < 1.15 * learned(dense, plain).snapshot().metrics.recent.rmse


def test_a_common_feature_that_comes_late_gets_a_column_and_splits():
    x, y = sparse(12_000, 500, 5, "tags")
    for row, a in enumerate(np.random.default_rng(1).random(9000), 3000):
        x[row]["a"] = a
        y[row] += 10 * (0.3 < a < 0.7)
    model = learned(x[:11_000], y[:11_000])
    assert relative_error(model, x[11_000:], y[11_000:]) < 0.15


@pytest.mark.parametrize("budget", [300_000, LearnerSettings.memory_budget])
def test_a_vocabulary_that_outgrows_its_room_keeps_what_matters(budget):
    x, y = sparse(9000, 40, 1, "tags")
    for row, record in enumerate(x):
        record |= {f"{'long ' * 10}word {row // 3} {i}": 1.0 for i in range(3)}
    model = StreamModel("m", LearnerSettings(memory_budget=budget))
    assert not model.learn(to_batch(x, y)).refused
    snapshot = model.snapshot()
    assert relative_error(model, *sparse(9000, 40, 1, "tags")) < 0.3
    assert any("gave way" in warning for warning in snapshot.warnings)
    assert len(snapshot.to_json()) < SIZE_LIMIT and len(model.save()["tree"]) < budget


def test_neither_the_features_units_nor_a_wild_value_matter():
    x, y = sparse(8000, 300, 6, "numbers")
    x = [{name: value * 1e3 ** (int(name[1:]) % 5 - 2) for name, value in r.items()} for r in x]
    for row in range(500, 7000, 100):
        x[row] = dict.fromkeys(x[row], 1e30)
    assert relative_error(learned(x[:7000], y[:7000]), x[7000:], y[7000:]) < 0.25


def test_the_slopes_follow_a_change():
    x, y = sparse(16_000, 300, 6, "tags")
    y[8000:] *= -1
    assert relative_error(learned(x[:15_000], y[:15_000]), x[15_000:], y[15_000:]) < 0.2


@pytest.mark.parametrize(("kind", "boost"), [("numbers", False), ("tags", False), ("counts", True)])
def test_batches_reloads_and_the_order_of_fields_change_nothing(kind, boost):
    x, y = sparse(2500, 3000, 15, kind, skew=1.0)
    settings = {"boost": boost, "memory_budget": 1_000_000}
    whole, model = learned(x, y, **settings), StreamModel("m", LearnerSettings(**settings))
    for start in range(0, len(y), 125):
        records = [dict(reversed(record.items())) for record in x[start : start + 125]]
        model.learn(to_batch(records, y[start : start + 125]))
        model = StreamModel.load(model.save())
    assert model.snapshot() == whole.snapshot() and model._learner.sparse.count > 100


@pytest.mark.parametrize("kind", ["numbers", "tags"])
def test_a_snapshot_answers_and_explains_as_the_learner_would(kind):
    x, y = sparse(3200, 500, 10, kind, skew=1.0)
    model, ahead = learned(x[:3000], y[:3000]), x[3000:]
    snapshot = Snapshot.from_json(model.snapshot().to_json())
    expected = without_live_level(model).answer(to_batch(ahead)).predictions["target"]
    assert snapshot.predict(ahead).tolist() == pytest.approx(expected, abs=1e-5)
    assert list(map(snapshot.predict_one, ahead)) == pytest.approx(expected, abs=1e-5)
    why = snapshot.explain(ahead[0])
    assert why.base + sum(why.contributions.values()) == pytest.approx(why.prediction)
    assert set(why.contributions) >= set(ahead[0]) & set(snapshot.features)
    assert sum(each.importance for each in snapshot.inputs) == pytest.approx(1)


def test_importance_names_the_feature_that_matters():
    x, y = sparse(4000, 300, 6, "tags")
    inputs = learned(x, y + [30.0 * ("w7" in record) for record in x]).snapshot().inputs
    assert max(inputs, key=lambda each: each.importance).name == "w7"


def test_an_ignored_sparse_feature_has_no_effect_from_then_on():
    model = learned(*sparse(2000, 300, 6, "numbers"))
    assert model.snapshot().predict_one({"w7": 1}) != model.snapshot().predict_one({})
    assert model.follow(None, "w7".__eq__) and "w7" not in model.features
    assert "w7" not in StreamModel.load(model.save()).snapshot().features


def test_dense_records_with_gaps_have_no_sparse_features():
    assert learned(*messy(3000))._learner.sparse.count == 0


def test_a_stored_model_with_a_column_for_each_feature_becomes_sparse():
    path = Path(__file__).with_name("stored") / "sparse-of-format-2.msgpack.xz"
    model = StreamModel.load(msgspec.msgpack.decode(lzma.decompress(path.read_bytes()))["parts"])
    ids = np.random.default_rng(1).integers(0, 120, (4000, 3))
    x = [{f"w{i}": True if i % 2 else 1.0 for i in row} for row in ids.tolist()]
    y = np.array([sum(i % 5 for i in set(row)) for row in ids.tolist()], float)
    model.learn(to_batch(x, y))
    assert model._learner.columns.input_count < 30 and relative_error(model, x, y) < 0.25
