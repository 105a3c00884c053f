import copy

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from stream_app import Snapshot
from stream_app.learner.settings import LearnerSettings
from stream_app.learner.tree.observers.criterion import WEIGHT
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from tests.models.streams import learned, leaves, messy, read_observers, step, without_live_level

pytestmark = pytest.mark.slow

SMALL = {"memory_budget": 300_000}
KINDS = [({}, False), ({}, True), (SMALL, False), ({"textbook": True} | SMALL, False)]
BOOSTED = [({"boost": True}, True), ({"boost": True} | SMALL, False)]


@pytest.mark.parametrize(("settings", "classes"), KINDS + BOOSTED)
def test_batches_and_reloads_change_neither_tree_nor_predictions(settings, classes):
    x, y = messy(classes=classes)
    whole = StreamModel("m", LearnerSettings(**settings))
    expected = whole.learn(to_batch(x, y), report=True).answers.predictions["target"]
    random = np.random.default_rng(0)
    model, found = StreamModel("m", LearnerSettings(**settings)), []
    while len(found) < len(y):
        rows = slice(len(found), len(found) + random.choice([1, 7, 1000], p=[0.5, 0.45, 0.05]))
        found += model.learn(to_batch(x[rows], y[rows]), report=True).answers.predictions["target"]
        model = StreamModel.load(model.save())
    assert found == expected
    assert model.snapshot() == whole.snapshot() and leaves(model) > 1


@pytest.mark.parametrize(("settings", "classes"), KINDS + BOOSTED)
def test_what_other_models_left_in_the_scratch_space_changes_nothing(settings, classes):
    x, y = messy(3000, classes=classes)
    batch, model = to_batch(x, y), StreamModel("m", LearnerSettings(**settings))
    for start in range(0, len(y), 10):
        for _, part in model._driver.workspace.walk():
            for name, layout in part.layouts.items():
                if layout.dtype == float:
                    getattr(part, name).fill(np.nan if start % 20 else 1e308)
        model.learn(batch, start, start + 10)
    assert model.snapshot() == learned(x, y, **settings).snapshot()


@pytest.mark.parametrize(("settings", "classes"), KINDS)
def test_a_snapshot_answers_as_the_learner_would_with_only_what_lasts(settings, classes):
    x, y = messy(classes=classes)
    batch, model = to_batch(x, y), StreamModel("m", LearnerSettings(**settings))
    for start, stop in [(0, 1), (1, 30), (30, 3200), (3200, 5800)]:
        model.learn(batch, start, stop)
        snapshot, ahead = Snapshot.from_json(model.snapshot().to_json()), x[stop : stop + 200]
        answers = without_live_level(model).answer(batch, stop, stop + 200)
        assert snapshot.predict(ahead).tolist() == pytest.approx(answers.predictions["target"])
        if classes:
            assert snapshot.probabilities_one(ahead[0]) == pytest.approx(
                answers.probabilities["target"][0]
            )
        else:
            assert snapshot.intervals(ahead) == pytest.approx(np.array(answers.intervals["target"]))


def test_a_regressions_metrics_are_those_of_the_weighted_predictions_given():
    (x, y), model = step(), StreamModel("m", LearnerSettings())
    weights = np.random.default_rng(0).choice([0.5, 4.0], len(y))
    answers = model.learn(to_batch(x, y, weights), report=True).answers
    metrics, (low, high) = model.snapshot().metrics, np.array(answers.intervals["target"][1:]).T
    errors, means = (answers.arrays["target"] - y)[1:], np.cumsum(y * weights) / np.cumsum(weights)

    def mean(values):
        return np.average(values, weights=weights[1:])

    assert (metrics.mae, metrics.bias) == pytest.approx((mean(abs(errors)), mean(errors)))
    assert metrics.rmse == metrics.targets["target"].rmse == pytest.approx(mean(errors**2) ** 0.5)
    assert metrics.rmse_baseline == pytest.approx(mean((y[1:] - means[:-1]) ** 2) ** 0.5)
    assert metrics.last_value_baseline == pytest.approx(mean(abs(np.diff(y))))
    assert metrics.coverage == pytest.approx(mean((low <= y[1:]) & (y[1:] <= high)))
    assert metrics.history[0].mae > 5 * metrics.history[-1].mae


def test_the_baseline_of_the_mae_is_the_median():
    y = np.random.default_rng(0).lognormal(size=20_000)
    baseline = learned({"a": np.ones(len(y))}, y).snapshot().metrics.baseline
    assert baseline == pytest.approx(abs(y - np.median(y)).mean(), rel=0.02)


def test_a_classifiers_metrics_are_those_of_the_weighted_probabilities_given():
    random, model = np.random.default_rng(0), StreamModel("m", LearnerSettings())
    a = random.random(8000)
    y = np.r_[True, False, random.random(len(a) - 2) < a[2:] ** 3]
    weights = np.where(y, 1.0, 3.0)
    answers = model.learn(to_batch({"a": a}, y, weights), report=True).answers
    said = np.array([row.get(True, 0) for row in answers.probabilities["target"]])[2:]
    metrics, y, weights = model.snapshot().metrics, y[2:], weights[2:]
    assert metrics.log_loss == pytest.approx(log_loss(y, said, sample_weight=weights), abs=0.003)
    assert metrics.auc == pytest.approx(roc_auc_score(y, said, sample_weight=weights), abs=0.003)
    shares = np.full(len(y), np.average(y, weights=weights))
    assert metrics.log_loss_baseline == pytest.approx(
        log_loss(y, shares, sample_weight=weights), abs=0.01
    )


def test_each_target_has_its_own_figures():
    x, y = step()
    scores = learned(x, {"cents": 100 * y, "euros": y}).snapshot().metrics.recent.targets
    assert scores["cents"].rmse == pytest.approx(100 * scores["euros"].rmse, rel=0.01)


def test_a_late_label_is_scored_by_the_answer_that_was_given():
    x, y = step(1500)
    batch, model = to_batch(x, y), StreamModel("m", LearnerSettings())
    unanswered = model.answer(batch, 0, 500)
    model.learn(batch, 0, 500, given=unanswered.records)
    assert model.snapshot().metrics.mae is None
    given = model.answer(batch, 500)
    model.learn(batch, 500, given=given.records)
    assert model.snapshot().metrics.mae == pytest.approx(
        np.abs(given.arrays["target"] - y[500:]).mean()
    )


def test_a_wandering_level_is_followed_but_not_trusted_when_labels_are_late():
    random = np.random.default_rng(0)
    y = np.convolve(random.normal(size=9000), 0.9 ** np.arange(60), "same")
    batch = to_batch(random.random((9000, 2)), y)
    prompt, late = StreamModel("m", LearnerSettings()), StreamModel("m", LearnerSettings())
    prompt.learn(batch)
    given = [late.answer(batch, row, row + 1).records for row in range(300)]
    for row in range(8700):
        given.append(late.answer(batch, row + 300, row + 301).records)
        late.learn(batch, row, row + 1, given=given[row])
    assert prompt.snapshot().metrics.mae < 0.55 * np.abs(y).mean()
    assert late.snapshot().metrics.mae < 1.15 * np.abs(y).mean()


def test_class_scores_stay_tame_on_a_wandering_boundary_with_late_labels():
    random = np.random.default_rng(0)
    level = np.convolve(random.normal(size=40_000), 0.99 ** np.arange(500), "same")
    price = level + np.convolve(random.normal(size=40_000), 0.8 ** np.arange(20), "same")
    batch, model = to_batch({"price": price}, price > level), StreamModel("m", LearnerSettings())
    for start in range(0, len(batch), 500):
        given = model.answer(batch, start, start + 500).records
        model.learn(batch, start, start + 500, given=given)
    snapshot = Snapshot.from_json(model.snapshot().to_json())
    assert max(abs(score) for node in snapshot.nodes for score in node.value) < 100
    assert max(abs(output.offset) for output in snapshot.outputs) <= 8


def test_rows_that_cannot_be_learned_are_named_and_leave_the_rest_alone():
    model = StreamModel("m", LearnerSettings())
    refused = model.learn(to_batch([{"a": 1}] * 5, ["NA", 2.0, "high", None, 4.0])).refused
    assert [(r.position, r.cause) for r in refused] == [
        (0, "no_target"),
        (2, "bad_target"),
        (3, "no_target"),
    ]
    assert (model.task, model.records) == ("regression", 2)


def test_a_model_refuses_new_classes_while_it_is_full_of_live_ones():
    model, y = StreamModel("m", LearnerSettings()), [f"class {row // 3}" for row in range(900)]
    refused = model.learn(to_batch([{"a": 1}] * 900, y)).refused
    assert {refusal.cause for refusal in refused} == {"too_many_classes"}
    assert model.records == 900 - len(refused) == 3 * 256
    assert len(model.snapshot().to_json()) < 950_000


def test_frequent_categories_displace_rare_ones():
    labels = [f"rare {row // 3}" for row in range(6000)] + ["common", "other"] * 300
    model = learned({"c": labels}, [9.0 * (c == "common") for c in labels], **SMALL)
    assert model.snapshot().predict_one({"c": "common"}) == pytest.approx(9, abs=1)
    assert len(model.snapshot().inputs[0].effects) < 500
    assert sum(map(len, model.save().values())) <= SMALL["memory_budget"]


def test_each_setting_takes_effect():
    random = np.random.default_rng(0)
    x = random.random((30_000, 4))
    y = np.sin(6 * x[:, 0]) + np.sin(6 * x[:, 1]) + random.normal(0, 1, len(x))
    usual = leaves(learned(x, y))
    assert leaves(learned(x, y, grace_period=40_000)) == 1
    assert leaves(learned(x, y, max_depth=2)) == 4 < usual
    assert leaves(learned(x, y, delta=1e-30)) < usual < leaves(learned(x, y, delta=1e-3))
    assert leaves(learned(x, y, tie_threshold=1)) > usual


@pytest.mark.parametrize(("textbook", "most"), [(False, 16), (True, 6000)])
def test_a_failed_attempt_prunes_the_observers(textbook, most):
    """Unpruned, they would hold over 400 sampled keys, or in a textbook tree all 20,000."""
    x, y = step(20_000)
    # Twins tie, so the textbook's attempts fail; the other tree's fail on noise.
    y = y if textbook else np.random.default_rng(1).normal(size=len(y))
    model = learned(x | {"b": x["a"]}, y, textbook=textbook, tie_threshold=0)
    (nodes,) = read_observers(model.save(), 0)
    assert len(nodes) < 2 * most and nodes[:, WEIGHT].sum() > len(y) - 200


def test_ids_are_named():
    x, y = step(1000)
    ids = {"row": np.arange(1000), "mail": [f"{row}@example.org" for row in range(1000)]}
    warnings = learned(x | ids, y).snapshot().warnings
    assert [warning.split()[0] for warning in warnings] == ["'mail'", "'row'"]
    assert learned(x, y).snapshot().warnings == []


def test_node_values_and_importances_tell_the_truth():
    x, y = step()
    snapshot = learned(x, y + 100).snapshot()
    assert snapshot.nodes[0].value[0] == pytest.approx(y.mean() + 100, abs=0.3)
    assert snapshot.nodes[0].records == pytest.approx(len(y))
    assert snapshot.inputs[0].name == "a" and snapshot.inputs[0].importance > 0.99


@pytest.mark.parametrize("classes", [False, True])
def test_each_node_reports_the_records_that_really_reach_it(classes):
    random = np.random.default_rng(0)
    km, city = 20 * random.random(5000), random.integers(0, 3, 5000)
    y = 5 + km * (1 + city) + random.normal(size=5000)
    y, x = (
        y > 30 if classes else y,
        [{"km": a, "city": f"c{b}"} for a, b in zip(km, city, strict=True)],
    )
    snapshot = learned(x, y).snapshot()
    reached = np.zeros((len(snapshot.nodes), len(y)), bool)
    for row, record in enumerate(x):
        reached[snapshot.explain(record).path, row] = True
    output = [each.label for each in snapshot.outputs].index(True if classes else None)
    assert 3 < len(snapshot.nodes) < 60
    for node, rows in zip(snapshot.nodes, reached, strict=True):
        assert node.records == pytest.approx(rows.sum(), rel=0.1, abs=6) and rows.any()
        assert node.records < 100 or node.mean[output] == pytest.approx(
            y[rows].mean(), abs=0.1 * y.std()
        )


def test_a_number_and_a_class_cannot_share_a_model():
    model = StreamModel("m", LearnerSettings())
    (refusal,) = model.learn(to_batch([{"a": 1}], [{"minutes": 3.5, "city": "Oslo"}])).refused
    assert "'minutes' is a number and 'city' a class" in refusal.message and model.task is None


def test_a_copy_learns_on_its_own():
    x, y = step(1000)
    model = learned(x, y)
    before = model.snapshot()
    copy.deepcopy(model).learn(to_batch(x, -y))
    assert model.snapshot() == before
