import math

import numpy as np
import pytest
from msgspec.structs import asdict, replace
from sklearn import metrics

from stream_app.records.frames import to_batch
from stream_app.snapshots.format import Node, Output, Score
from stream_app.snapshots.scoring import Tally
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import document, random_records, random_snapshot, trips


def scored(snapshot, *batches, sample=False):
    tally = Tally(sample)
    for batch in batches:
        tally.add(snapshot, batch)
    return tally.score()


def classifier(labels, shares):
    outputs, nodes = [Output("target", label) for label in labels], [Node(9, shares)]
    return Snapshot(
        document(task="classification", targets=["target"], outputs=outputs, nodes=nodes)
    )


def test_a_regression_is_scored_on_the_rows_that_have_its_target():
    targets = [{"minutes": value} for value in (13.5, None, "long", 20.5)]
    batch = to_batch([{"km": 6}] * 4, targets, weights=[3, 1, 1, 1])
    own = Score(
        records=2,
        rmse=math.sqrt((3 * 1 + 8**2) / 4),
        rmse_baseline=math.sqrt((3 * 6.5**2 + 0.5**2) / 4),
        bias=-(3 * 1 + 8) / 4,
        mae=(3 * 1 + 8) / 4,
        baseline=(3 * 6.5 + 0.5) / 4,
        last_value_baseline=7,
        coverage=0.75,
    )
    assert scored(trips(), batch) == replace(own, targets={"minutes": own})
    assert scored(trips(), batch, sample=True).targets["minutes"].last_value_baseline is None


def test_baselines_answer_with_the_roots_mean():
    snapshot = Snapshot(document(outputs=[Output("minutes")], nodes=[Node(9, [0], mean=[7])]))
    score = scored(snapshot, to_batch([{}], [{"minutes": 10}]))
    assert (score.rmse, score.rmse_baseline, score.baseline) == (10, 3, 3)


def test_each_target_gets_the_weighted_scores_that_scikit_learn_gives():
    snapshot = random_snapshot(1, "classification", targets=3, calibrated=True)
    records, rng = random_records(2, 300), np.random.default_rng(0)
    weights = rng.random(300)
    truth = {name: rng.integers(len(own), size=300) for name, own in snapshot.classes.items()}
    labels = [{t: snapshot.classes[t][truth[t][row]] for t in truth} for row in range(300)]
    batch = to_batch(records, labels, weights, snapshot.reading)
    score = scored(snapshot, batch.slice(0, 100), batch.slice(100, 300))
    for target, shares in snapshot.probabilities(records).items():
        own, true, weighted = score.targets[target], truth[target], {"sample_weight": weights}
        ranked = shares[:, 1] if shares.shape[1] == 2 else shares
        areas = metrics.roc_auc_score(true, ranked, multi_class="ovr", **weighted)
        assert own.auc == pytest.approx(areas)
        assert own.log_loss == pytest.approx(metrics.log_loss(true, shares, **weighted))
        right = metrics.accuracy_score(true, shares.argmax(1), **weighted)
        assert own.error_rate == pytest.approx(1 - right)
    for measure in ("auc", "log_loss", "log_loss_baseline", "error_rate"):
        each = [asdict(own)[measure] for own in score.targets.values()]
        assert asdict(score)[measure] == pytest.approx(np.mean(each))


def test_classes_are_told_apart_by_type_and_a_new_one_has_a_finite_loss():
    batches = to_batch([{}] * 3, [1, 1.0, True]), to_batch([{}] * 2, ["one", "new"])
    score = scored(classifier([True, 1, "one"], [0.1, 0.8, 0.1]), *batches)
    assert (score.records, score.error_rate) == (5, pytest.approx(3 / 5))
    expected = -np.log([0.8, 0.8, 0.1, 0.1, 1e-6]).mean()
    assert score.log_loss == score.log_loss_baseline == pytest.approx(expected)


def test_a_stored_text_class_true_is_the_boolean():
    score = scored(classifier(["true", "false"], [0.9, 0.1]), to_batch([{}] * 2, [True, True]))
    assert (score.error_rate, score.auc) == (0, None)


def test_a_model_that_has_learned_nothing_is_not_scored():
    assert scored(Snapshot(document()), to_batch([{}], [{"minutes": 3}])) == Score()
