"""Nothing that a producer sends for a while damages a model for good."""

from functools import cache

import numpy as np
import pytest

from stream_app import TreeClassifier, TreeRegressor
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from tests.models.streams import friedman, learned, leaves, step

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("both_models")]

HEALING_ROWS = 20_000


def error_after(before, stream, *damage, **settings):
    """The snapshot's RMSE on new rows, once good rows have followed the damage."""
    model = StreamModel("m", LearnerSettings(**settings))
    for rows in (stream(before, seed=1), *damage, stream(HEALING_ROWS, seed=2)):
        assert not model.learn(to_batch(*rows)).refused
    (x, y), snapshot = stream(5000, seed=3), model.snapshot()
    return np.sqrt(np.mean((snapshot.predict(x) - y) ** 2)), snapshot


@cache
def undamaged(before, stream, boost):
    return error_after(before, stream, boost=boost)


def prices(rows, seed):
    random = np.random.default_rng(seed)
    size, area = random.lognormal(0, 0.4, rows), random.integers(0, 20, rows)
    price = 4e5 * size * (0.6 + area / 20) * random.lognormal(0, 0.15, rows)
    return {"size": size, "area": [f"area {each}" for each in area]}, price


def with_targets(rows, change):
    return lambda stream: (stream(rows, seed=4)[0], change(stream(rows, seed=4)[1]))


def with_features(rows, change):
    def damage(stream):
        x, y = stream(rows, seed=4)
        first = next(iter(x))
        return x | {first: change(x[first])}, y

    return damage


def with_keys(rows, each, words):
    def damage(stream):
        (x, y), random = stream(rows, seed=4), np.random.default_rng(0)
        keys = random.integers(0, words, (rows, each))
        own = [dict(zip(x, values, strict=True)) for values in zip(*x.values(), strict=True)]
        return [
            row | {f"key {key}": 1.0 for key in some} for row, some in zip(own, keys, strict=True)
        ], y

    return damage


DAMAGE = {
    "epoch milliseconds": with_targets(20_000, lambda y: 1.7e12 + 1000 * np.arange(len(y))),
    "a few epoch milliseconds": with_targets(60, lambda y: 1.7e12 + y),
    "zeros and one sentinel": with_targets(41, lambda y: np.r_[np.zeros(40), 999_999]),
    "a constant": with_targets(20_000, lambda y: np.full(len(y), 3.0)),
    "ten in cents": with_targets(10, lambda y: 100 * y),
    "an hour in cents": with_targets(3000, lambda y: 100 * y),
    "an hour in tenths": with_targets(3000, lambda y: 10 * y),
    "an hour in thousands": with_targets(3000, lambda y: y / 1000),
    "the sign flipped": with_targets(5000, lambda y: -y),
    "a ramp": with_targets(5000, lambda y: y * 1.004 ** np.arange(len(y))),
    "one of 1e30": with_targets(1, lambda y: y * 0 + 1e30),
    "a feature out of scale": with_features(3000, lambda a: a * 1e9),
    "a feature out of scale for long": with_features(20_000, lambda a: a * 1e9),
    "shuffled targets": with_targets(10_000, np.flip),
    "a feature stuck": with_features(10_000, lambda a: a * 0),
    "a heavy row": lambda stream: (*stream(1, seed=4), [1e6]),
    "heavy, wrong rows": lambda stream: (
        stream(500, seed=4)[0],
        stream(500, seed=5)[1],
        np.full(500, 1e6),
    ),
    "ids as keys": with_keys(5000, 1, 10**9),
    "a bag of words": with_keys(1500, 10, 1500),
}


@pytest.mark.parametrize("before", [0, 10_000])
@pytest.mark.parametrize("stream", [friedman, prices])
@pytest.mark.parametrize("name", DAMAGE)
def test_the_error_comes_back_to_an_undamaged_twins(name, stream, before):
    error, snapshot = error_after(before, stream, DAMAGE[name](stream))
    twin_error, twin = undamaged(before, stream, LearnerSettings().boost)
    assert error < 1.1 * twin_error
    assert len(snapshot.inputs) < 64 and snapshot.metrics.recent.mae < 1.3 * twin.metrics.recent.mae


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("epoch milliseconds", "far out of scale"),
        ("one of 1e30", "not learned"),
        ("a feature out of scale", "started again"),
        ("a bag of words", "gone quiet"),
    ],
)
def test_the_snapshot_says_what_happened_and_its_metrics_recover(name, said):
    _, snapshot = error_after(5000, friedman, DAMAGE[name](friedman))
    assert any(said in warning for warning in snapshot.warnings)
    assert snapshot.metrics.mae < 1.5 and snapshot.metrics.baseline < 6


def test_sound_young_models_do_not_start_again():
    assert not any(learned(*friedman(200, seed)).snapshot().warnings for seed in range(150))


def test_a_first_weight_of_a_million_does_not_stop_splits():
    x, y = step(3000)
    assert leaves(TreeRegressor().partial_fit(x, y, np.r_[1e6, np.ones(2999)])) > 1


def test_a_regime_that_the_tree_knows_is_not_taken_for_damage():
    random = np.random.default_rng(0)
    running = np.r_[random.integers(0, 2, 6000), np.zeros(12_000)]
    y = running * (1000 + random.normal(0, 5, len(running))) + random.normal(size=len(running))
    tree = TreeRegressor().partial_fit({"running": running}, y)
    assert tree.predict_one({"running": 1}) == pytest.approx(1000, rel=0.03)


def test_a_record_with_one_feature_too_many_is_still_learned():
    x = [{f"f{row}-{i}": 1 for i in range(500)} for row in range(12) for _ in range(3)]
    model = StreamModel("m", LearnerSettings())
    assert not model.learn(to_batch(x, [1.0] * len(x))).refused
    snapshot = model.snapshot()
    assert "no room for more features" in snapshot.warnings[0] and len(snapshot.to_json()) < 950_000


def test_one_off_classes_give_way_to_a_real_one():
    def rows(count, seed, names):
        x, _ = step(count, seed)
        return to_batch(x, [names[int(a * len(names))] for a in x["a"]])

    model, twin = (StreamModel("m", LearnerSettings()) for _ in range(2))
    junk = to_batch(step(400)[0], [f"order {row}" for row in range(400)])
    for each, damage in ((model, [junk]), (twin, [])):
        for batch in (rows(3000, 0, "ab"), *damage, rows(300, 1, "ab")):
            each.learn(batch)
        assert not each.learn(rows(HEALING_ROWS, 2, "abc")).refused
    healed = model.snapshot()
    assert sorted(healed.classes) == ["a", "b", "c"] and "order" in healed.warnings[0]
    assert healed.metrics.recent.error_rate < twin.snapshot().metrics.recent.error_rate + 0.003


@pytest.mark.parametrize("first", ["error", " 12", "12,5", True])
@pytest.mark.parametrize("strays", [1, 50])
def test_the_task_follows_the_bulk_of_the_first_records(first, strays):
    x, y = step(2000)
    model = StreamModel("m", LearnerSettings())
    refused, answers = model.learn(to_batch(x, [first] * strays + y[strays:].tolist()), report=True)
    snapshot = model.snapshot()
    assert not refused and (snapshot.task, snapshot.records) == ("regression", 2000)
    assert snapshot.predict_one({"a": 0.9}) == pytest.approx(10, abs=0.2)
    assert answers.predictions["target"][1] == first and "regression" in snapshot.warnings[0]
    assert StreamModel.load(model.save()).snapshot() == snapshot


def test_a_stray_number_does_not_make_a_classification_a_regression():
    x, y = step(500)
    model = StreamModel("m", LearnerSettings())
    refused = model.learn(to_batch(x, [0, *np.where(y[1:] > 5, "up", "down").tolist()])).refused
    assert [each.cause for each in refused] == ["bad_target"]
    assert model.snapshot().predict_one({"a": 0.9}) == "up"


def test_a_bad_hour_of_text_leaves_an_older_regression_alone():
    model = learned(*step(3000))
    assert len(model.learn(to_batch(step(2000)[0], ["error"] * 2000)).refused) == 2000
    assert model.task == "regression"


def test_a_given_task_is_kept_and_can_be_changed():
    x, y = step(500)
    model = StreamModel("m", LearnerSettings(), "classification")
    model.learn(to_batch(x, ["unknown", *(y[1:] > 5) * 10]))
    assert model.task == "classification" and model.follow("regression", lambda name: False)
    assert model.snapshot().predict_one({"a": 0.9}) == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("at", [0, 300])
def test_one_stray_object_does_not_change_the_shape_of_answers(at):
    x, y = step(10_000)
    targets = [{"minutes": 3.0} if row == at else {"target": each} for row, each in enumerate(y)]
    model = StreamModel("m", LearnerSettings())
    answers = model.learn(to_batch(x, targets), 0, 400, report=True).answers
    said = answers.shaped(answers.predictions, np.arange(5, 400))
    assert {type(each) for each in said} == {float} and model.snapshot().targets == ["target"]
    model.learn(to_batch(x, targets), 400)
    assert len(model.outputs) == 1 and "'minutes'" in model.snapshot().warnings[0]


def test_an_ignored_feature_has_no_effect_from_then_on():
    x, y = step(4000)
    city = [f"city {int(3 * b)}" for b in x["b"]]
    model = learned(x | {"city": city}, y + 3 * x["b"])
    assert model.follow(None, {"a", "city"}.__contains__) and not model.follow(None, "a".__eq__)
    snapshot = StreamModel.load(model.save()).snapshot()
    assert snapshot.features == ["b"]
    assert snapshot.predict_one({"b": 0.5}) == pytest.approx(6.5, abs=0.6)


@pytest.mark.parametrize(
    ("first", "then", "classes"),
    [
        ([True, False], ["true", "false"], [False, True]),
        (["1", "2"], ["1", "2", None], ["1", "2"]),
        (["1", "2"], [1, 2], ["1", "2"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no target")
def test_two_spellings_of_a_class_are_one_class(first, then, classes):
    tree = (
        TreeClassifier()
        .partial_fit([{"a": 1}] * 2, first)
        .partial_fit([{"a": 1}] * len(then), then)
    )
    tree.learn_one({"a": 1}, then[0])
    assert tree.classes_.tolist() == classes
