import copy
import doctest
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import evaluate, metrics, model_selection, preprocessing, utils
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stream_app import TreeClassifier, TreeRegressor, TreewireError
from stream_app.models import estimators, splitter
from stream_app.models.answers import ROWS_AT_ONCE
from tests.models.streams import messy, step


@pytest.mark.parametrize("module", [estimators, splitter])
def test_the_examples_in_docstrings_hold(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize("kind", [TreeRegressor, TreeClassifier])
def test_dicts_one_by_one_and_frames_give_the_same_predictions(kind):
    x, y = messy(1500, classes=kind is TreeClassifier)
    x = [record | {"doors": str(record["doors"])} for record in x]
    tree, one_by_one = kind(), []
    for record, target in zip(x, y, strict=True):
        one_by_one.append(tree.predict_one(record))
        tree.learn_one(record, target)
    for table in (x, pd.DataFrame(x), pl.DataFrame(x, infer_schema_length=None)):
        other = kind()
        assert other.test_then_train(table, y).tolist() == one_by_one
        assert other.snapshot() == tree.snapshot()


@pytest.mark.parametrize("labels", [[0, 1, 2], [True, False], ["1", "02", "NA"], [0.5, 1.5]])
def test_classes_keep_their_type_and_may_come_late(labels):
    y = [labels[0]] * 500 + labels * 300
    x = [{"a": labels.index(label)} for label in y]
    whole, single = TreeClassifier().fit(x, y), TreeClassifier()
    for record, label in zip(x, y, strict=True):
        single.learn_one(record, label)
    asked = x[-len(labels) :]
    for found in (whole.predict(asked).tolist(), [single.predict_one(record) for record in asked]):
        assert found == labels and list(map(type, found)) == list(map(type, labels))
    assert whole.classes_.tolist() == sorted(labels)
    assert whole.classes_[whole.predict_proba(asked).argmax(axis=1)].tolist() == labels


def test_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    x = random.random((20_000, 1))
    tree = TreeClassifier().fit(x, random.random(len(x)) < x[:, 0])
    asked = np.array([[0.1], [0.5], [0.8]])
    assert tree.predict_proba(asked)[:, 1] == pytest.approx(asked[:, 0], abs=0.1)


def test_several_targets_come_back_in_the_order_given():
    x, y = step(1000)
    targets = pd.DataFrame({"zone": y, "area": -y})
    tree = TreeRegressor().fit(x, targets)
    assert tree.predict([{"a": 0.9}]) == pytest.approx(np.array([[10, -10]]), abs=0.3)
    assert tree.predict_one({"a": 0.9}) == pytest.approx({"zone": 10, "area": -10}, abs=0.3)
    labels = TreeClassifier().fit(x, {"up": y > 5, "side": np.where(x["b"] > 0.5, "r", "l")})
    assert labels.predict_one({"a": 0.9, "b": 0.1}) == {"up": True, "side": "l"}


def test_a_named_series_and_bare_values_are_one_target():
    x, y = step(300)
    tree = TreeRegressor().fit(x, pd.Series(y, name="minutes")).partial_fit(x, y)
    tree.learn_one({"a": 0.2}, 0.0)
    assert (tree.snapshot().targets, tree.snapshot().records) == (["minutes"], 601)


def test_fit_is_not_misled_by_a_sorted_table():
    assert cross_val_score(TreeClassifier(), *load_iris(return_X_y=True)).mean() > 0.8


def test_a_table_with_none_of_the_features_is_refused():
    x, y = step(300)
    with pytest.raises(TreewireError, match=r"'a'.*'x0'"):
        TreeRegressor().fit(x, y).predict(np.ones((2, 2)))


def test_a_table_that_lacks_a_feature_is_remarked_on():
    x, y = step(300)
    with pytest.warns(UserWarning, match="lacks 'a'"):
        TreeRegressor().fit(x, y).predict(pd.DataFrame(x).rename(columns={"a": "A"}))


def test_a_row_of_a_frame_is_a_record_and_a_list_is_not():
    x, y = step(300)
    tree, row = TreeRegressor().fit(x, y), pd.DataFrame(x).iloc[0]
    assert tree.predict_one(row) == tree.predict_one(row.to_dict())
    with pytest.raises(TreewireError, match="not list"):
        tree.learn_one([1, 2], 1.0)


def test_a_target_that_comes_late_in_a_long_table_has_its_column():
    x, y = step(ROWS_AT_ONCE + 500)
    late = np.where(np.arange(len(y)) > ROWS_AT_ONCE + 100, -y, np.nan)
    said = TreeRegressor().test_then_train(x, pd.DataFrame({"y": y, "late": late}))
    assert not said[:ROWS_AT_ONCE, 1].any() and abs(said[-100:, 1] - late[-100:]).mean() < 1


def test_a_table_is_neither_changed_nor_kept():
    x, y = np.array([[1.0, 1e200], [2.0, 3.0]] * 50), np.arange(100.0)
    for table, options in [(x.copy(), {}), (x[:, :1].copy(), {"categorical": ["x0"]})]:
        before = table.copy()
        tree = TreeRegressor(**options).partial_fit(table, y)
        assert (table == before).all()
        twin, table[:] = TreeRegressor(**options).partial_fit(before, y), 7
        x_later, y_later = np.tile(before, (5, 1)), np.tile(y % 2, 5)  # splits read the window
        assert (
            tree.partial_fit(x_later, y_later).snapshot()
            == twin.partial_fit(x_later, y_later).snapshot()
        )


def test_weights_count():
    y = np.tile([0.0, 1.0, 2.0, 3.0], 500)
    heavy = TreeRegressor().fit(np.ones((2000, 1)), np.random.default_rng(0).permutation(y), 1)
    y = np.random.default_rng(0).permutation(y)
    tilted = TreeRegressor().fit(np.ones((2000, 1)), y, np.where(y == 3, 50, 1))
    assert heavy.predict_one({}) == pytest.approx(1.5, abs=0.2) and tilted.predict_one({}) > 2.6


def test_what_cannot_be_learned_is_said():
    with pytest.warns(UserWarning, match="1 rows have no target"):
        TreeRegressor().fit([{"a": 1}, {"a": 2}], [1.0, None])
    with pytest.raises(TreewireError, match=r"Row 1: .*'high'.*regression"):
        TreeRegressor().fit([{"a": 1}, {"a": 2}], [1.0, "high"])
    with pytest.raises(TreewireError, match="grace period"):
        TreeRegressor(grace_period=0)


def test_they_work_in_scikit_learns_pipelines_and_searches():
    x, y = step(1500)
    frame = pd.DataFrame(x)
    assert is_regressor(TreeRegressor()) and is_classifier(TreeClassifier())
    pipeline = make_pipeline(StandardScaler(), TreeRegressor())
    search = GridSearchCV(pipeline, {"treeregressor__max_depth": np.array([0, 3])}, cv=2).fit(
        frame, y
    )
    assert search.best_params_ == {"treeregressor__max_depth": 3} and search.best_score_ > 0.98
    labels = np.where(y > 5, "up", "down")
    assert cross_val_score(TreeClassifier(), frame, labels, scoring="roc_auc", cv=2).min() > 0.99
    assert clone(search.best_estimator_[-1]).snapshot().records == 0
    assert copy.deepcopy(search).predict(frame) == pytest.approx(search.predict(frame))


def test_they_work_in_rivers_pipelines_evaluators_and_searches():
    x, y = step(1500)
    rows = list(zip(pd.DataFrame(x).to_dict("records"), y.tolist(), strict=True))
    pipeline = preprocessing.StandardScaler() | TreeRegressor()
    assert evaluate.progressive_val_score(rows, pipeline.clone(), metrics.MAE()).get() < 1
    labelled = [(record, target > 5) for record, target in rows]
    assert evaluate.progressive_val_score(labelled, TreeClassifier(), metrics.LogLoss()).get() < 0.3
    candidates = utils.expand_param_grid(TreeRegressor(), {"max_depth": [0, 3]})
    search = model_selection.GreedyRegressor(candidates, metrics.MAE())
    evaluate.progressive_val_score(rows, search, metrics.MAE())
    assert search.best_model.max_depth == 3


def test_they_need_none_of_those_libraries_and_no_faust():
    absent = "river", "sklearn", "pandas", "polars", "faust"
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); import stream_app\n"
        "print(stream_app.TreeRegressor().fit([[1.0], [1.0]], [4, 4]).predict([[1.0]]))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[4.]\n"
