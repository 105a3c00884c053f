"""The Python classes, used as the users of pandas, scikit-learn and river are used to."""

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from river import evaluate, metrics

from stream_app import (
    BoostedClassifier,
    BoostedRegressor,
    TreeClassifier,
    TreeRegressor,
    TreewireError,
    build_tree,
)
from stream_app.cli.main import treewire
from tests.models.streams import messy, step

pytestmark = pytest.mark.filterwarnings("ignore::stream_app.errors.UnusedInputWarning")
KINDS = [TreeRegressor, TreeClassifier, BoostedRegressor, BoostedClassifier]


def kinds_of(snapshot):
    return {each.name: each.kind for each in snapshot.document.inputs}


def stores(rows=4000):
    random = np.random.default_rng(0)
    store, levels = random.integers(40, size=rows), 10 * random.normal(size=40)
    return pd.DataFrame({"noise": random.random(rows), "store": store}), levels[store], levels


@pytest.mark.parametrize("kind", KINDS)
def test_saving_and_loading_halfway_changes_nothing(kind, tmp_path):
    x, y = messy(1000, classes=kind.task == "classification")
    whole = kind(max_depth=5, categorical=["doors"]).partial_fit(x, y)
    whole.clone().partial_fit(x[:500], y[:500]).save(tmp_path / "m")
    loaded = kind.load(tmp_path / "m").partial_fit(x[500:], y[500:])
    assert loaded.snapshot() == whole.snapshot() and loaded.max_depth == 5
    assert loaded.predict_one(x[0]) == whole.predict_one(x[0])
    for other in set(KINDS) - {kind}:
        with pytest.raises(TreewireError, match=f"{kind.__name__}.load"):
            other.load(tmp_path / "m")


def test_a_model_passes_between_learn_and_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y, _ = stores(900)
    table = x.assign(sold=y)

    def learn(rows, options):
        rows.to_parquet("rows.parquet")
        arguments = f"learn rows.parquet --json --target sold {options}".split()
        return json.loads(CliRunner().invoke(treewire, arguments).stdout)

    learn(table[:300], "--categorical store --save m")
    TreeRegressor.load("m").partial_fit(x[300:600], y[300:600]).save("m")
    assert learn(table[600:], "--resume m") == learn(table, "--categorical store")


def test_the_order_of_columns_and_targets_is_saved(tmp_path):
    x, y = step(500)
    x = pd.DataFrame(x)[["b", "a"]]
    tree = TreeRegressor().fit(x, pd.DataFrame({"z": y, "y": -y}))
    tree.save(tmp_path / "m")
    loaded = TreeRegressor.load(tmp_path / "m")
    assert (loaded.predict(x) == tree.predict(x)).all()
    assert loaded.feature_names_in_.tolist() == ["b", "a"]


@pytest.mark.parametrize(
    "typed",
    [
        lambda x: x.astype({"store": "category"}),
        lambda x: pa.table({"store": pa.array(x.store).dictionary_encode()}),
        lambda x: pl.DataFrame({"store": x.store.astype(str).tolist()}).cast(pl.Categorical),
    ],
)
def test_a_column_of_the_category_type_holds_categories_however_it_is_asked_later(typed):
    x, y, levels = stores()
    tree = pickle.loads(pickle.dumps(TreeRegressor().fit(typed(x), y)))
    assert kinds_of(tree.snapshot())["store"] == "category"
    for model in (tree, tree.snapshot()):
        said = [model.predict_one({"store": store, "noise": 0.5}) for store in range(40)]
        assert np.abs(said - levels).mean() < 1


def test_id3_takes_the_category_type_too():
    x, y, _ = stores(300)
    table = x.assign(store=x.store.astype("category"), bin=pd.cut(x.noise, 2), y=y)
    tree = build_tree(table.drop(columns="noise"), "y")
    assert kinds_of(tree)["store"] == "category"


@pytest.mark.parametrize(
    "column",
    [
        lambda store: pd.cut(store % 4, 4),
        lambda store: pd.Series(pd.period_range("2024-01", periods=4, freq="M")[store % 4]),
    ],
)
def test_intervals_and_periods_are_categories(column):
    store = stores(1000)[0].store
    x, y = pd.DataFrame({"c": column(store)}), 10.0 * (store % 2)
    tree = TreeRegressor().fit(x, y)
    assert kinds_of(tree.snapshot()) == {"c": "category"} and tree.score(x, y) > 0.99
    assert tree.predict_one(x.iloc[0]) == tree.predict(x[:1])[0]


@pytest.mark.parametrize("categorical", ["store", [1], [-1], np.array([False, True])])
def test_categorical_takes_a_name_a_position_or_a_mask(categorical):
    x, y, _ = stores(200)
    tree = TreeRegressor(categorical=categorical)
    assert kinds_of(tree.fit(x, y).snapshot()) == {"noise": "number", "store": "category"}
    if not isinstance(categorical, str):
        assert kinds_of(tree.fit(x.to_numpy(), y).snapshot())["x1"] == "category"


@pytest.mark.parametrize(("wrong", "said"), [("Stor", "nearest is 'store'"), (2, "2")])
def test_categorical_that_fits_no_column_is_named(wrong, said):
    x, y, _ = stores(20)
    records = x.to_dict("records")
    for table in (x, records):
        with pytest.raises(TreewireError, match=said):
            TreeRegressor(categorical=[wrong]).partial_fit(table, y)
    with pytest.warns(UserWarning, match=said):
        TreeRegressor(categorical=[wrong]).learn_one(records[0], 1.0)
    TreeRegressor(categorical=["coupon"]).partial_fit(records, y)  # it may come later


def test_long_ids_stay_apart():
    ids = 10**18 + np.arange(400) % 4
    for x in (pd.DataFrame({"x0": ids}), pd.DataFrame({"x0": ids}, dtype="Int64"), ids[:, None]):
        assert TreeRegressor(categorical=[0]).fit(x, ids % 2).score(x, ids % 2) > 0.9


def test_times_are_read_by_the_given_clock():
    seconds = 1_700_000_000 + 1800 * np.arange(2000)
    hour = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("Asia/Tokyo").hour
    tree = TreeClassifier(timestamp=["when"], time_zone="Asia/Tokyo")
    tree.fit({"when": seconds}, hour < 12)
    assert tree.predict([{"when": "2023-12-01T03:00"}, {"when": "2023-12-01T09:00Z"}]).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("kind", [TreeRegressor, BoostedClassifier])
def test_threads_get_the_answers_of_one_thread_even_while_another_learns(kind):
    x, y = messy(600, classes=kind is BoostedClassifier)
    model = kind().partial_fit(x, y)
    ask, learner = getattr(model, "predict_proba_one", model.predict_one), kind()
    expected, interval = list(map(ask, x[:200])), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(24) as pool:
            learning = pool.submit(lambda: list(map(learner.learn_one, x, y)))
            list(pool.map(learner.predict_one, x))
            answers = list(pool.map(lambda _: list(map(ask, x[:200])), range(24)))
    finally:
        sys.setswitchinterval(interval)
    assert answers == [expected] * 24
    assert learning.result() and learner.snapshot() == model.snapshot()


def test_a_record_that_changes_between_predicting_and_learning_is_read_again():
    asked, plain, record = TreeRegressor(), TreeRegressor(), {}
    changes = [
        ({"a": 1}, {"a": True}),
        ({"a": 1.0}, {"b": 1.0}),
        ({"a": 1.0, "b": 2.0}, {"a": 3.0, "b": float("nan")}),
        ({"a": 1.0, "b": 2.0}, {"a": 10**400, "b": "x"}),
        ({"ts": 5.0}, {"ts": 1.7e9}),
    ]
    for y, (before, after) in enumerate(changes * 20):
        asked.predict_one(before)
        asked.learn_one(after, y % 5)
        plain.partial_fit([after], [y % 5])
        record["n"] = inner = {"z": 0}
        asked.predict_one(record)
        inner["z"] = y
        asked.learn_one(record, y)
        plain.partial_fit([record], [y])
    assert asked.snapshot() == plain.snapshot()


@pytest.mark.parametrize("kind", KINDS)
def test_records_one_by_one_equal_a_table_whatever_their_values(kind):
    """Most records are like the one before, which lets `learn_one` skip work. Some are not."""
    random = np.random.default_rng(0)
    usual = {"n": [0.5, 7], "c": ["a", "b"], "yes": [True, False], "bit": [0, 1], "id": [3, 4]}
    odd = [None, float("nan"), True, 1, 0.0, "1", "true", "", "x", "2024-01-01", 1e200, ["a"]]

    def value(row, name):
        choices = odd if row > 200 and random.random() < 0.02 else usual[name]
        return choices[random.integers(len(choices))]

    x = [{name: value(row, name) for name in usual} for row in range(1200)]
    y = [sum(record[name] == usual[name][0] for name in usual) for record in x]
    single, whole, said = kind(categorical=["id"]), kind(categorical=["id"]), []
    for record, target, weight in zip(x, y, weights := [1, 1, 2.5] * 400, strict=True):
        said.append(single.predict_one(record))
        single.learn_one(record, target, weight)
    assert said == whole.test_then_train(x, y, weights).tolist()
    assert single.snapshot() == whole.snapshot()


def test_a_column_of_another_kind_than_was_learned_is_remarked_on():
    x, y = step(300)
    tree = TreeRegressor().fit(x, y)
    with pytest.warns(UserWarning, match="'a' holds categories"):
        tree.predict({"a": ["0,5"], "b": [0.1]})
    with pytest.warns(UserWarning, match="'a' holds categories"):
        tree.predict_one({"a": "0,5", "b": 0.1})


def test_declared_classes_have_their_columns_from_the_start():
    x = np.arange(3.0)[:, None]
    tree = TreeClassifier().partial_fit(x, [2, 2, 2], np.array([0, 1, 2]))
    assert tree.classes_.tolist() == [0, 1, 2]
    assert tree.predict_proba(x[:1]).tolist() == [[0, 0, 1]]
    assert tree.partial_fit(x, [0, 2, 0]).predict_proba(x).sum(axis=0)[1] == 0
    with pytest.raises(TreewireError, match="not among `classes`"):
        tree.partial_fit(x, [0, 1, 3])
    with pytest.raises(TreewireError, match="earlier call"):
        tree.partial_fit(x, [0, 1, 1], classes=[0, 1])
    with pytest.raises(TreewireError, match="sample_weight="):
        TreeClassifier().partial_fit(x, ["a", "b", "a"], [1.0, 2.0, 1.0])


def test_a_whole_number_may_be_written_as_a_float_and_a_wrong_parameter_changes_nothing():
    x, y = step(500)
    tree = TreeRegressor(memory_budget=1e6, grace_period=np.float64(50)).fit(x, y)
    assert tree.snapshot() == TreeRegressor(50, memory_budget=10**6).fit(x, y).snapshot()
    for name, value in [("max_depth", 2.5), ("delta", "small"), ("memory_budget", np.inf)]:
        with pytest.raises(TreewireError, match=name):
            tree.set_params(**{name: value})
    assert tree.max_depth is None and tree.snapshot().records == 500


@pytest.mark.parametrize("kind", KINDS)
def test_importances_follow_the_columns_and_sum_to_one(kind):
    x, y = step(1500)
    table = pd.DataFrame({"z": x["b"], "empty": np.nan, "a": x["a"], "at": "2024-01-01T10:00"})
    assert not hasattr(kind(), "feature_importances_")
    shares = kind().fit(table, (y > 5) * 1).feature_importances_
    assert shares.shape == (4,) and shares[2] > 0.9 and shares.sum() == pytest.approx(1)


def test_river_shows_its_memory(capsys):
    x, y = step(300)
    rows = zip(pd.DataFrame(x).to_dict("records"), y, strict=True)
    evaluate.progressive_val_score(
        rows, TreeRegressor(), metrics.MAE(), print_every=300, show_memory=True
    )
    assert "KiB" in capsys.readouterr().out
