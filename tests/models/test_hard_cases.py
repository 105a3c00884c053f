"""Inputs that break other online trees."""

import numpy as np
import pytest

from stream_app import Snapshot, TreeRegressor, TreewireError
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from stream_app.snapshots.format import SIZE_LIMIT
from tests.models.streams import late_error, learned, leaves, step

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("both_models")]

NOISE_FLOOR = 0.08


def error_on(x, y, **settings):
    return late_error(TreeRegressor(**settings).test_then_train(x, y), y)


def test_a_step_is_learned_down_to_its_noise():
    assert error_on(*step()) < 1.3 * NOISE_FLOOR


@pytest.mark.parametrize(
    ("times", "plus", "y_times", "y_plus"),
    [(1e-6, 0, 1, 0), (1e6, 0, 1, 0), (1, 1.7e9, 1, 0), (1, 0, 1e-3, 0), (1, 0, 1, 1e9)],
)
def test_scales_and_shifts_change_nothing(times, plus, y_times, y_plus):
    x, y = step()
    moved = error_on(x | {"a": x["a"] * times + plus}, y * y_times + y_plus)
    assert moved / y_times == pytest.approx(error_on(x, y), rel=0.02)


def test_a_large_feature_does_not_throw_early_predictions():
    x = np.random.default_rng(0).random((2000, 1)) * 1e4
    predictions = TreeRegressor().test_then_train(x, 9 + 3e-4 * x[:, 0])[50:]
    assert predictions.min() >= 8 and predictions.max() <= 13


@pytest.mark.parametrize("at", [0, 3, 1000])
@pytest.mark.parametrize(
    ("a", "y", "weight", "refused"),
    [(a, 5.0, 1, False) for a in (np.nan, np.inf, None, "12", 1e200, 1e30, "twelve")]
    + [(0.7, np.nan, 1, True), (0.7, 1e200, 1, True), (0.7, 5.0, -1, True), (0.7, 1e30, 1, False)],
)
def test_one_bad_value_does_no_lasting_harm(at, a, y, weight, refused):
    x, targets = step()
    x["b"] = x["b"] * 10
    targets = targets + x["b"]  # so that the leaves' slopes matter too
    tree = TreeRegressor().partial_fit(
        {name: column[:at] for name, column in x.items()}, targets[:at]
    )
    if refused:
        with pytest.raises(TreewireError):
            tree.learn_one({"a": a, "b": a}, y, weight)
    else:
        tree.learn_one({"a": a, "b": a}, y, weight)
    predictions = tree.test_then_train(
        {name: column[at:] for name, column in x.items()}, targets[at:]
    )
    assert np.isfinite(predictions).all()
    assert late_error(predictions, targets[at:]) < 1.5 * error_on(x, targets)


def test_rows_sorted_by_a_feature_still_give_its_slope():
    random = np.random.default_rng(0)
    x = np.column_stack([np.sort(random.random(3000)), random.random(3000)])
    y = x @ [10, 1] + random.normal(0, 0.1, len(x))
    assert np.abs(TreeRegressor().partial_fit(x, y).predict(x) - y).mean() < 1.5 * NOISE_FLOOR


def test_an_endless_trend_stays_shallow_and_survives_saving():
    time = np.arange(300_000.0)
    batch, model = to_batch({"t": time}, time), StreamModel("m", LearnerSettings())
    model.learn(batch)
    expected = model.answer(batch, 290_000).arrays["target"]
    assert (
        StreamModel.load(model.save()).answer(batch, 290_000).arrays["target"] == expected
    ).all()
    snapshot = Snapshot.from_json(model.snapshot().to_json())
    assert snapshot.predict({"t": time[290_000:]}) == pytest.approx(expected, rel=0.01)
    assert len(snapshot.explain({"t": 299_999}).path) <= 16 and "SELECT" in snapshot.export("sql")


def test_constants_and_an_empty_tree_have_plain_answers():
    x, y = step(1000)
    assert TreeRegressor().predict_one({"a": 1}) == 0
    assert (TreeRegressor().test_then_train(x, np.full(1000, 7.1))[1:] == 7.1).all()
    assert TreeRegressor().partial_fit({"a": np.ones(1000)}, y).predict_one(
        {"a": 2}
    ) == pytest.approx(5, abs=3)


def test_a_duplicated_feature_does_not_delay_the_first_split():
    x, y = step(200)
    assert leaves(TreeRegressor().partial_fit(x, y)) > 1
    assert leaves(TreeRegressor().partial_fit(x | {"copy": x["a"]}, y)) > 1


@pytest.mark.parametrize("seed", range(4))
def test_pure_noise_grows_a_few_leaves_at_most(seed):
    noise = np.random.default_rng(seed).normal(size=(20_000, 11))
    assert leaves(TreeRegressor().partial_fit(noise[:, 1:], noise[:, 0])) <= 5


def test_a_step_inside_a_child_is_found():
    x, y = step(8000)
    assert error_on(x, y + 4 * ((x["a"] > 0.5) & (x["b"] > 0.3))) < 1.4 * NOISE_FLOOR


def test_a_pure_interaction_is_found():
    random = np.random.default_rng(0)
    x = random.integers(-1, 2, (10_000, 6)).astype(float)
    x[:, 0] = random.choice([-1, 1], len(x))
    y = np.where(x[:, 0] > 0, 3 + 3 * x[:, 1] + 2 * x[:, 2], -3 + 3 * x[:, 3] + 2 * x[:, 4])
    assert error_on(x, y + random.normal(0, 0.1, len(x))) < 1.2 * NOISE_FLOOR


@pytest.mark.parametrize("rate", [0.01, 0.03])
def test_a_few_rows_of_a_rare_class_are_no_reason_to_split(rate):
    random = np.random.default_rng(0)
    x = np.where(random.random((12_000, 26)) < 0.1, random.integers(1, 4, (12_000, 26)), np.nan)
    assert leaves(learned(x, random.random(len(x)) < rate)) <= 3


def test_a_feature_first_seen_late_is_found():
    x, y = step(15_000)
    x["a"][:5000], y[:5000] = np.nan, y[:5000] % 0.1
    assert error_on(x, y) < 1.5 * NOISE_FLOOR


@pytest.mark.parametrize("kind", ["number", "category"])
def test_missing_values_choose_their_side(kind):
    x, _ = step()
    present = x["a"] if kind == "number" else [f"c{round(9 * a)}" for a in x["a"]]
    values = [None if b > 0.7 else a for a, b in zip(present, x["b"], strict=True)]
    assert error_on([{"a": a} for a in values], 10.0 * (x["b"] > 0.7)) < 0.05


def test_categories_are_learned_and_a_new_one_converges():
    random = np.random.default_rng(0)
    labels = np.concatenate([random.choice(list("abc"), 2000), random.choice(list("abcz"), 2000)])
    means = {"a": 10, "b": 20, "c": 30, "z": 99}
    tree = TreeRegressor().partial_fit(
        {"c": labels}, [means[c] + random.normal(0, 0.1) for c in labels]
    )
    assert {c: tree.predict_one({"c": c}) for c in means} == pytest.approx(means, abs=0.3)


def test_ids_cost_neither_memory_nor_accuracy_and_never_reach_a_snapshot():
    x, y = step(200_000)
    plain, with_ids = StreamModel("m", LearnerSettings()), StreamModel("m", LearnerSettings())
    plain.learn(to_batch(x, y))
    with_ids.learn(to_batch(x | {"id": [f"user-{row // 2}" for row in range(len(y))]}, y))
    snapshot = with_ids.snapshot()
    assert snapshot.metrics.mae < 1.03 * plain.snapshot().metrics.mae
    assert with_ids.allocated < 1.5 * plain.allocated and b"user-" not in snapshot.to_json()


def test_drift_is_found_as_fast_at_any_scale():
    x, y = step(12_000)
    y[6000:] = 10 * x["b"][6000:] + y[6000:] % 0.1
    plain, small = (
        TreeRegressor().partial_fit(x, y * scale).snapshot().drifts for scale in (1, 1e-3)
    )
    assert 6000 < plain[0].records < 6600 and plain[0].error_after < plain[0].error_before
    assert small[0].records == plain[0].records


def test_nodes_below_a_replaced_subtree_count_only_the_records_since_the_change():
    x, y = step(21_000)
    y[20_000:] += 18 * (x["b"][20_000:] > 0.5)
    snapshot = TreeRegressor().partial_fit(x, y).snapshot()
    root, below = snapshot.nodes[0], snapshot.nodes[1:3]
    assert [drift.where for drift in snapshot.drifts] == [""] and root.feature == "b"
    assert (root.records, root.mean[0]) == pytest.approx((len(y), y.mean()))
    assert [node.mean[0] for node in below] == pytest.approx([5, 23], abs=1.5)
    assert 800 < sum(node.records for node in below) < 1200


def test_the_tree_recovers_once_a_gradual_change_is_over():
    random = np.random.default_rng(0)
    x, row = random.random((30_000, 4)), np.arange(30_000)
    is_new = (row >= 18_000) | ((row >= 10_000) & (random.random(len(row)) < 0.5))
    y = 10 * np.sin(6 * np.where(is_new, x[:, 0], x[:, 1])) + random.normal(0, 1, len(row))
    assert late_error(TreeRegressor().test_then_train(x, y), y, share=0.25) < 1.0


def test_the_place_of_a_column_changes_nothing_and_noise_is_not_foretold():
    noise = np.random.default_rng(0).normal(size=(4, 3000))
    columns, y = dict(zip("abc", noise[1:], strict=True)), noise[0]
    forward = TreeRegressor().test_then_train(columns, y)
    assert (TreeRegressor().test_then_train(dict(reversed(columns.items())), y) == forward).all()
    assert late_error(forward, y) > 0.97 * late_error(0 * y, y)


@pytest.mark.parametrize("textbook", [{}, {"textbook": True, "boost": False}])
def test_a_small_budget_holds_throughout_and_learning_goes_on(textbook):
    x = np.random.default_rng(0).random((200_000, 10))
    batch = to_batch(x, 10 * np.sin(9 * x[:, 0] * x[:, 1]) + 5 * np.sin(9 * x[:, 2]))
    model = StreamModel("m", LearnerSettings(memory_budget=1_000_000, **textbook))
    for start in range(0, len(batch), 500):
        model.learn(batch, start, start + 500)
        assert start % 5000 or sum(map(len, model.save().values())) < 1_020_000
    snapshot = model.snapshot()
    early = model.documents()[0].metrics.history[1].mae  # the stream tree's
    assert snapshot.metrics.recent.mae < (0.4 if model.settings.boost else 0.8) * early
    assert textbook or any("limit" in warning for warning in snapshot.warnings)


def test_a_tree_that_outgrows_a_snapshot_still_fits_one():
    random = np.random.default_rng(0)
    x = {f"a long feature name {i}": random.random(150_000) for i in range(20)}
    waves = [np.sin(20 * column) for column in x.values()]
    x["place"] = [f"{'é' * 40}{place}" for place in random.integers(0, 9000, 150_000)]
    y = np.column_stack([waves[i] * waves[i + 1] + sum(list(x.values())[:20]) for i in range(4)])
    snapshot = TreeRegressor(memory_budget=10**9, delta=0.1).partial_fit(x, y).snapshot()
    assert len(snapshot.to_json()) < SIZE_LIMIT
    assert any("given way" in warning for warning in snapshot.warnings)


def test_targets_of_unlike_scales_all_learn_and_may_be_absent():
    x, y = step(8000)
    truth = np.column_stack([1e6 * y, 1e-3 * (x["b"] > 0.3)])
    given = np.where(np.random.default_rng(1).random(truth.shape) < [0, 0.3], np.nan, truth)
    predictions = TreeRegressor().test_then_train(x, given)
    assert late_error(predictions[:, 0], truth[:, 0]) < 1.5e6 * NOISE_FLOOR
    assert late_error(predictions[:, 1], truth[:, 1]) < 2e-5


def test_the_few_features_that_matter_are_found_among_a_thousand():
    random = np.random.default_rng(0)
    x = random.random((4000, 1000))
    y = x[:, [17, 500, 731, 999]] @ [4, 3, 2, 1] + 2 * (x[:, 640] > 0.5)
    assert error_on(x, y + random.normal(0, 0.1, len(x))) < 1.6 * NOISE_FLOOR
