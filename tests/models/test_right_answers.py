"""Means, quantiles, probabilities and intervals are true, also of skewed, rare and late targets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance

from stream_app import TreeClassifier, TreeRegressor, TreewireError
from stream_app.demo.flights import DELAY, read_flights
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from tests.models.streams import friedman, learned, step

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("both_models")]

ROWS = 40_000
SKEWED = {
    "a rare event": (
        lambda a: np.where(a > 0.5, 10, 2),
        lambda r, m: 100.0 * (r.random(len(m)) < m / 100),
    ),
    "mostly zeros": (
        lambda a: 1 + 3 * a,
        lambda r, m: (r.random(len(m)) < 0.1) * r.gamma(2, 5 * m),
    ),
    "counts": (lambda a: 0.1 + a, lambda r, m: 1.0 * r.poisson(m)),
    "clicks": (lambda a: 0.01 + 0.2 * a, lambda r, m: 1.0 * (r.random(len(m)) < m)),
    "lognormal": (lambda a: np.exp(2 * a), lambda r, m: m * r.lognormal(-0.5, 1, len(m))),
}


def skewed(name, seed):
    random, (mean, draw) = np.random.default_rng(seed), SKEWED[name]
    x = random.random((ROWS, 3))
    return x, draw(random, mean(x[:, 0]))


def tenths(predictions):
    return np.array_split(np.argsort(predictions, kind="stable"), 10)


@pytest.mark.parametrize("name", SKEWED)
def test_totals_are_right_overall_and_in_each_tenth(name):
    (x, y), tree = skewed(name, 0), TreeRegressor()
    said, y = tree.test_then_train(x, y)[ROWS // 4 :], y[ROWS // 4 :]
    for rows in [slice(None), *tenths(said)]:
        errors = (said - y)[rows]
        assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(len(errors))
    x, y = skewed(name, 1)
    assert tree.snapshot().predict(x).sum() == pytest.approx(y.sum(), rel=0.07)


@pytest.mark.parametrize("name", ["mostly zeros", "counts", "lognormal"])
def test_intervals_follow_the_skew_and_cover_in_each_part_of_the_range(name):
    snapshot, (x, y) = TreeRegressor().partial_fit(*skewed(name, 0)).snapshot(), skewed(name, 1)
    said, (low, high) = snapshot.predict(x), snapshot.intervals(x).T
    covered = (low <= y) & (y <= high)
    assert low.min() >= 0
    assert name == "mostly zeros" or (high - said).mean() > 1.3 * (said - low).mean()
    assert covered.mean() == pytest.approx(0.91, abs=0.03)  # counts cannot be cut just anywhere
    assert min(covered[rows].mean() for rows in tenths(said)) > 0.78


@pytest.mark.parametrize("delay", [1, 5000])
def test_intervals_are_steady_at_any_delay(delay):
    random, model = np.random.default_rng(0), StreamModel("m", LearnerSettings())
    x = random.random((ROWS, 1))
    batch, size = to_batch(x, 3 * x[:, 0] + random.normal(size=ROWS)), max(delay // 50, 100)
    given, widths = [], []
    for piece, start in enumerate(range(0, ROWS, size)):
        given.append((answers := model.answer(batch, start, start + size)).records)
        widths += [np.ptp(answers.intervals["target"][0]) / 2] if start >= 15_000 else []
        if (due := piece - delay // size) >= 0:
            model.learn(batch, due * size, (due + 1) * size, given=given[due])
    assert 1.3 < min(widths) < max(widths) < 2.0 and np.mean(widths) == pytest.approx(
        1.645, abs=0.1
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_first_late_labels_of_a_rare_class_cause_no_spike(seed):
    rows, delay = 3000, 1000
    y = np.random.default_rng(seed).random(rows) < 0.04
    order = np.argsort(np.r_[np.arange(rows), np.arange(rows) + delay + 0.5])
    batch = to_batch({"a": np.ones(2 * rows)}, np.where(order < rows, np.nan, y[order % rows]))
    model = StreamModel("m", LearnerSettings())
    said = model.learn(batch, places=order % rows, report=True).answers.arrays["target"]
    assert said[2 * delay : rows].max() < 0.3


def test_a_record_that_lacks_a_usual_feature_gets_a_wider_interval():
    tree = TreeRegressor().partial_fit(*step())
    for model in (tree, tree.snapshot()):
        assert np.ptp(model.interval_one({"a": 0.9, "b": 0.5})) < 0.5
        assert np.ptp(model.interval_one({"a": 0.9})) < 0.5
        low, high = model.interval_one({"b": 0.5})
        assert low <= 0 and high >= 10


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9, 0.99])
def test_a_quantile_is_met_where_the_noise_is_small_and_where_it_is_large(quantile):
    random = np.random.default_rng(0)
    x = random.random((2 * ROWS, 3))
    y = 3 * x[:, 1] + (0.2 + 2 * x[:, 0]) * random.normal(size=len(x))
    snapshot = TreeRegressor(quantile=quantile).partial_fit(x[:ROWS], y[:ROWS]).snapshot()
    below = y[ROWS:] <= snapshot.predict(x[ROWS:])
    for half in (x[ROWS:, 0] < 0.5, x[ROWS:, 0] >= 0.5):
        assert below[half].mean() == pytest.approx(
            quantile, abs=0.12 * np.sqrt(quantile * (1 - quantile))
        )
    assert snapshot.document.quantile == quantile


def test_the_median_of_a_rare_event_is_zero_and_a_class_has_no_quantile():
    x, y = skewed("a rare event", 0)
    assert TreeRegressor(quantile=0.5).partial_fit(x, y).predict(x).mean() < 0.1
    with pytest.raises(TreewireError, match="no quantile"):
        TreeClassifier(quantile=0.5)


@pytest.mark.parametrize(
    ("rates", "rows"), [((0.01, 0.05, 0.2), ROWS), ((0.001, 0.004, 0.02), 400_000)]
)
def test_probabilities_are_the_rates(rates, rows):
    random = np.random.default_rng(0)
    ads = random.integers(0, 3, rows)
    x = pd.DataFrame({"ad": pd.Categorical.from_codes(ads, list("abc"))})
    tree = TreeClassifier().partial_fit(x, random.random(rows) < np.array(rates)[ads])
    said = tree.predict_proba([{"ad": ad} for ad in "abc"])[:, 1]
    assert said == pytest.approx(rates, rel=0.12, abs=rates[0] / 2)


def test_without_a_signal_probabilities_are_the_shares_by_weight():
    random = np.random.default_rng(0)
    x, shares = random.random((ROWS, 3)), [0.7, 0.2, 0.09, 0.01]
    tree = TreeClassifier().partial_fit(x, random.choice(4, ROWS, p=shares))
    assert tree.predict_proba(x).mean(axis=0) == pytest.approx(shares, rel=0.08)
    y = random.random(ROWS) < 0.5
    thinned = TreeClassifier().partial_fit(x, y, sample_weight=np.where(y, 1, 9))
    assert thinned.predict_proba(x)[:, 1].mean() == pytest.approx(0.1, abs=0.006)


@pytest.mark.parametrize("memory", [0.7, 0.995])
def test_a_snapshots_level_is_no_worse_than_none_for_later_rows(memory):
    random, model = np.random.default_rng(0), StreamModel("m", LearnerSettings())
    level = np.convolve(random.normal(size=20_000), memory ** np.arange(2000))[:20_000]
    y = level / level.std() + random.normal(0, 0.3, len(level))
    batch, errors = to_batch(x := random.random((len(y), 2)), y), np.zeros(2)
    model.learn(batch, 0, 4000)
    for start in range(4000, len(y), 160):
        rows, snapshot = slice(start, start + 160), model.snapshot()
        with_level = snapshot.predict(x[rows])
        snapshot.outputs[0].offset = 0.0
        without = type(snapshot)(snapshot.document).predict(x[rows])
        errors += [((each - y[rows]) ** 2).sum() for each in (with_level, without)]
        model.learn(batch, rows.start, rows.stop)
    assert errors[0] < (1.02 if memory < 0.9 else 0.85) * errors[1]


def test_the_roots_average_is_that_of_all_records_also_after_drift():
    x, y = step(30_000)
    y[25_000:] = 40 * x["b"][25_000:]
    snapshot = learned(x, y).snapshot()
    assert snapshot.drifts and snapshot.nodes[0].mean[0] == pytest.approx(y.mean(), rel=0.003)


def test_importances_rank_as_permutation_does():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.random((20_000, 3)), columns=["strong", "weak", "none"])
    x["rare"] = (random.random(len(x)) < 0.01) * 1e5 * random.random(len(x))
    y = (4 * x["strong"] + 2 * x["weak"] + x["rare"] + random.logistic(0, 0.3, len(x))) > 3
    tree = TreeClassifier().partial_fit(x, y)
    shuffled = permutation_importance(tree, x[:4000], y[:4000], n_repeats=1, random_state=0)
    shares = {each.name: each.importance for each in tree.snapshot().inputs}
    assert sorted(shares, key=shares.get) == x.columns[shuffled.importances_mean.argsort()].tolist()


def test_the_top_of_the_tree_is_no_accident_of_its_first_rows():
    x, y = step(4000)
    y[:300] = 10 * (x["b"][:300] > 0.5) + y[:300] % 0.1
    assert learned(x, y).snapshot().nodes[0].feature == "a"


def test_accuracy_gate():
    """A little above what was measured, so that a change for the worse is seen."""
    x, y = friedman(50_000)
    assert learned(x, y).snapshot().metrics.recent.rmse < 1.1
    flights = pd.DataFrame(read_flights(30_000))
    y = pd.to_numeric(flights.pop(DELAY))
    metrics = learned(flights, y).snapshot().metrics
    assert metrics.rmse < 0.85 * metrics.rmse_baseline and abs(metrics.bias) < 0.02 * y.std()
    late = learned(flights, y > 60).snapshot().metrics
    assert late.log_loss < 0.77 * late.log_loss_baseline and late.auc > 0.82
