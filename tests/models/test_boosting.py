"""What the boosted model adds. It also runs the tests of right answers, healing and hard cases."""

import copy
import os

import numpy as np
import pytest

from stream_app import BoostedClassifier, BoostedRegressor, Snapshot, TreeClassifier, TreeRegressor
from stream_app.learner.boosting.rings import NUDGE, STALE_NUDGE, ring_scores
from stream_app.learner.predictions import LASTING, LIVE
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from stream_app.snapshots.format import SIZE_LIMIT
from tests.models.streams import friedman, learned, messy


def many_steps(rows, seed=0):
    """A sum of interactions, which one tree would need thousands of leaves for."""
    random = np.random.default_rng(seed)
    x = random.random((rows, 12))
    return x, ((x[:, :6] > 0.5) * (x[:, 6:] > 0.3)).sum(axis=1) + random.normal(0, 0.2, rows)


def rmse(predictions, targets):
    return np.sqrt(np.mean((predictions - targets) ** 2))


def test_it_is_far_more_accurate_than_the_tree_on_a_sum_of_steps():
    (x, y), (later, truth) = many_steps(10_000), many_steps(2000, seed=1)
    tree, boosted = (kind().partial_fit(x, y) for kind in (TreeRegressor, BoostedRegressor))
    assert rmse(boosted.snapshot().predict(later), truth) < 0.26
    assert rmse(tree.snapshot().predict(later), truth) > 0.4
    tree, boosted = (
        kind().partial_fit(x, np.digitize(y, [1.5, 2.5, 3.5])).snapshot().metrics.recent
        for kind in (TreeClassifier, BoostedClassifier)
    )
    assert boosted.log_loss < 0.5 * tree.log_loss


def with_only_what_lasts(model):
    learner = (model := copy.deepcopy(model))._learner
    booster = learner.booster
    learner.levels.outputs["stale"] = learner.levels.outputs["lasting"]
    booster.rings.values[..., STALE_NUDGE] = booster.rings.values[..., NUDGE]
    for table in (booster.calibration.curves, booster.mix.changes, booster.mix.biases):
        table[:, LIVE] = table[:, LASTING]
    booster.mix.changes[:, LIVE, 3:] = [-0.5, 0]
    return model


@pytest.mark.parametrize("kind", ["number", "classes", "two classes"])
def test_a_snapshot_answers_as_the_learner_would_with_only_what_lasts(kind):
    x, y = messy(classes=kind != "number")
    y = [each == "class 1" for each in y] if kind == "two classes" else y
    batch, model = to_batch(x, y), StreamModel("m", LearnerSettings(boost=True))
    for start, stop in [(0, 1), (1, 30), (30, 3200), (3200, 5800)]:
        model.learn(batch, start, stop)
        snapshot, ahead = Snapshot.from_json(model.snapshot().to_json()), x[stop : stop + 200]
        answers = with_only_what_lasts(model).answer(batch, stop, stop + 200)
        if kind == "number":
            expected = np.array(answers.intervals["target"])
            assert snapshot.predict(ahead) == pytest.approx(answers.arrays["target"], abs=1e-4)
            assert snapshot.intervals(ahead) == pytest.approx(expected, abs=1e-4)
        else:
            for record, expected in zip(ahead, answers.probabilities["target"], strict=True):
                assert snapshot.probabilities_one(record) == pytest.approx(expected, abs=1e-4)


def test_the_rows_scores_stay_the_sum_of_the_trees_through_rebinning():
    booster = learned(*messy(14_000), boost=True)._learner.booster
    for ring, (bins, scores) in enumerate(zip(booster.rows.bins, booster.rows.scores, strict=True)):
        expected = ring_scores(booster.rings, ring, bins[:14_000])
        assert scores[:, :14_000] == pytest.approx(expected, abs=1e-9) and expected.std() > 1


def test_the_number_of_threads_changes_nothing(monkeypatch):
    saved = []
    for cores in (1, 2):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        saved.append(learned(*friedman(9000), boost=True).save())
    assert saved[0] == saved[1]


def test_a_model_starts_and_stops_boosting_and_keeps_its_tree():
    (x, y), (later, truth) = many_steps(10_000), many_steps(2000, seed=1)
    model = learned(x, y)
    tree, waiting = model.snapshot(), model.answer(to_batch(later)).records
    assert model.set_boosting(True) and model.documents()[0] == tree.document
    assert rmse(model.snapshot().predict(later), truth) < 0.8 * rmse(tree.predict(later), truth)
    model = StreamModel.load(model.save())
    model.learn(to_batch(later, truth), given=waiting)
    assert model.snapshot().metrics.rmse is None  # it gave none of those answers
    assert model.set_boosting(False) and StreamModel.load(model.save()).snapshot().records == 12_000


def test_late_labels_give_recent_levels_by_category_and_leak_nothing():
    random, rows, delay = np.random.default_rng(0), 30_000, 100
    shops = random.integers(10, size=rows)
    levels = np.repeat(random.normal(size=(rows // 600, 10)), 600, axis=0)[np.arange(rows), shops]
    x = [{"shop": f"shop {shop}"} for shop in shops]
    order = np.argsort(np.r_[np.arange(rows), np.arange(rows) + delay + 0.5])
    places, errors = order % rows, {}
    for name, y in {"levels": levels, "noise": random.normal(size=rows)}.items():
        batch = to_batch([x[row] for row in places], np.where(order < rows, np.nan, y[places]))
        model = StreamModel("m", LearnerSettings(boost=True))
        said = model.learn(batch, places=places, report=True).answers.arrays["target"][:rows]
        errors[name] = rmse(said[5000:], y[5000:]) / y.std()
    assert errors["levels"] < 0.85 and 0.99 < errors["noise"] < 1.02


def test_it_follows_a_change_of_concept():
    x, y = many_steps(26_000)
    y[20_000:] = 6 - y[20_000:]
    said = BoostedRegressor().test_then_train(x, y)
    assert rmse(said[-2000:], y[-2000:]) < 0.35


@pytest.mark.parametrize(("inputs", "classes"), [(10, 0), (300, 0), (10, 40)])
def test_a_snapshot_fits_a_message_and_the_model_its_budget(inputs, classes):
    random = np.random.default_rng(0)
    x = random.random((6000, inputs))
    y = np.sin(9 * x[:, :10]).sum(axis=1)
    y = [f"class {int(5 * each) % classes}" for each in y] if classes else y
    assert len(learned(x, y, boost=True).snapshot().to_json()) < SIZE_LIMIT
    assert sum(map(len, learned(x, y, boost=True, memory_budget=2**21).save().values())) < 2**21


def test_a_model_of_few_records_is_small():
    assert learned(*friedman(50), boost=True).allocated < 250_000


def test_the_trees_keep_to_their_share_of_a_small_budget():
    rings = learned(
        *messy(6000, classes=True), boost=True, memory_budget=2_000_000
    )._learner.booster.rings
    assert rings.nodes.nbytes + rings.values.nbytes + rings.gains.nbytes <= 0.1 * 2_000_000
