"""Numbers, gaps, ids, weights and several targets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_app import Snapshot, TreewireError, build_tree
from stream_app.id3.training_set import TrainingSet
from stream_app.records.frames import table_batch, to_batch
from stream_app.snapshots.format import SIZE_LIMIT


@pytest.fixture
def chance():
    return np.random.default_rng(7)


def test_a_number_is_cut_where_the_class_changes_and_nowhere_else():
    rows = [{"age": age, "y": "in" if 18 <= age < 65 else "out"} for age in range(100)] * 3
    tree = Snapshot.from_json(build_tree(rows, "y").to_json())
    assert tree.nodes[0].cuts == [17.5, 64.5]
    assert [tree.predict_one({"age": age}) for age in (-5, "30", 64.4, 1e9)] == [
        "out",
        "in",
        "in",
        "out",
    ]


@pytest.mark.parametrize(
    ("x_scale", "x_shift", "y_scale", "y_shift"),
    [(1, 0, 1, 0), (1e-6, 0, 1, 0), (1e6, 1.7e9, 1, 0), (1, 0, 1e-3, 0), (1, 0, 1, 1e9)],
)
def test_a_step_is_found_at_any_scale(chance, x_scale, x_shift, y_scale, y_shift):
    a, noise = chance.random((2, 6000))
    y = 10 * (a > 0.5) + chance.normal(0, 0.1, len(a))
    frame = pd.DataFrame({"noise": noise, "a": a * x_scale + x_shift, "y": y * y_scale + y_shift})
    root, low, high = build_tree(frame, "y", max_depth=1).nodes
    assert (root.cuts[0] - x_shift) / x_scale == pytest.approx(0.5, abs=1e-3)
    means = (np.array(low.value + high.value) - y_shift) / y_scale
    assert means == pytest.approx([0, 10], abs=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_a_regression_splits_by_the_greatest_fall_in_variance(seed):
    chance = np.random.default_rng(seed)
    frame = pd.DataFrame({name: chance.choice([*"pqr"], 60) for name in "abcd"})
    frame["y"] = chance.normal(size=60)
    left = {
        name: ((frame.y - frame.groupby(name).y.transform("mean")) ** 2).sum() for name in "abcd"
    }
    root, *leaves = build_tree(frame, "y", max_depth=1).nodes
    assert root.feature == min(left, key=left.get)
    means = frame.groupby(root.feature).y.mean()
    assert [leaf.value[0] for leaf in leaves] == pytest.approx(list(means))


def test_each_node_chooses_its_own_cuts(chance):
    frame = pd.DataFrame({"kind": chance.choice(["p", "q"], 900), "x": chance.integers(0, 50, 900)})
    frame["y"] = np.where(frame.kind == "p", 100 + (frame.x > 10), 1.0 * (frame.x > 40))
    assert [node.cuts for node in build_tree(frame, "y").nodes[1:3]] == [[10.5], [40.5]]


def test_xor_of_two_numbers_is_learned(chance):
    frame = pd.DataFrame(chance.random((3000, 2)), columns=["a", "b"])
    frame["y"] = (frame.a > 0.5) != (frame.b > 0.5)
    assert np.mean(build_tree(frame, "y").predict(frame) == frame.y) > 0.95


def test_a_smooth_target_gets_a_few_intervals(chance):
    x = chance.random(20_000)
    assert 2 <= len(build_tree(pd.DataFrame({"x": x, "y": x}), "y").nodes[0].cuts) <= 7


def test_margins_cover_about_nine_in_ten_new_targets(chance):
    kind = chance.choice(["calm", "wild"], 4000)
    frame = pd.DataFrame({"kind": kind, "y": chance.normal(0, np.where(kind == "calm", 1, 9))})
    _, *leaves = build_tree(frame[:2000], "y").nodes
    for leaf, (_, later) in zip(leaves, frame[2000:].groupby("kind"), strict=True):
        assert 0.86 < np.mean(abs(later.y - leaf.value[0]) <= leaf.margin[0]) < 0.94


def test_a_leaf_of_one_row_claims_no_certainty():
    rows = [{"a": "p", "y": 1.0}, {"a": "q", "y": 5.0}]
    assert all(node.margin[0] > 1 for node in build_tree(rows, "y").nodes)


def test_a_constant_target_is_one_exact_leaf():
    (leaf,) = build_tree([{"x": x, "y": 7.1} for x in range(50)], "y").nodes
    assert (leaf.value, leaf.margin) == ([7.1], [0])


@pytest.mark.parametrize("values", [[1.5, 2.5], ["p", "q"]])
def test_missing_is_a_value_of_its_own(values):
    rows = [{"a": a, "y": 10.0 * (a is None)} for a in [*values, None] * 5]
    tree = build_tree(rows, "y")
    assert [tree.predict_one(x) for x in ({}, {"a": float("nan")}, {"a": values[0]})] == [10, 10, 0]


def test_a_feature_of_numbers_and_text_uses_both():
    rows = [{"doors": d, "y": y} for d, y in [(2, "A"), (4, "B"), ("5more", "C"), ("van", "D")]] * 9
    tree = build_tree(rows, "y")
    assert [tree.predict_one(row) for row in rows[:4]] == [*"ABCD"]


def test_a_timestamp_is_cut_by_its_parts():
    rows = [
        {"at": f"2024-03-{day:02}T{hour:02}:00:00", "y": "day" if 6 <= hour < 18 else "night"}
        for day in range(1, 9)
        for hour in range(24)
    ]
    tree = build_tree(rows, "y")
    assert [(each.name, each.kind) for each in tree.inputs] == [("at", "hour")]
    assert tree.predict_one({"at": "2031-07-04T12:30:00"}) == "day"


@pytest.mark.parametrize(("count", "root"), [(100, "id"), (101, "kind")])
def test_ids_are_skipped_and_named_above_a_hundred_rows(count, root):
    rows = [{"id": f"r{i}", "kind": "pq"[i % 2], "y": "AB"[i % 2]} for i in range(count)]
    tree = build_tree(rows, "y")
    assert tree.nodes[0].feature == root
    assert any("'id'" in warning for warning in tree.warnings) == (root != "id")


def test_beside_numbers_many_categories_do_not_win_by_chance(chance):
    x = chance.random(2000)
    codes = [f"c{code}" for code in chance.integers(0, 600, 2000)]
    frame = pd.DataFrame({"code": codes, "x": x, "y": (x > 0.5) + chance.normal(0, 1.5, 2000)})
    assert build_tree(frame, "y", max_depth=1).nodes[0].feature == "x"


def test_numeric_classes_keep_their_type():
    rows = [{"a": a, "y": y} for y, a in enumerate("pqr")]
    tree = Snapshot.from_json(build_tree(rows, "y", task="classification").to_json())
    assert [repr(tree.predict_one(row)) for row in rows] == ["0", "1", "2"]
    assert "--task classification" in build_tree(rows, "y").warnings[0]


def test_no_target_drowns_another_and_rows_may_lack_one(chance):
    frame = pd.DataFrame({name: chance.choice(["p", "q"], 400) for name in "ab"})
    frame["large"] = chance.normal(0, 1e9, 400)
    frame["small"] = np.where(frame.b == "p", 1e-3, 2e-3)
    frame.loc[frame.a == "p", "small"] = np.nan
    tree = build_tree(frame, ["large", "small"])
    assert (tree.targets, tree.nodes[0].feature) == (["large", "small"], "b")
    assert tree.predict_one({"a": "p", "b": "q"})["small"] == pytest.approx(2e-3)


def test_several_class_targets_are_each_answered():
    rows = [{"a": a, "b": b, "y": a.upper(), "z": b == "p"} for a in "pqr" for b in "pq"]
    tree = build_tree(rows, ["y", "z"])
    assert [tree.predict_one(row) for row in rows] == [{"y": r["y"], "z": r["z"]} for r in rows]


def test_a_weight_counts_as_that_many_rows(chance):
    frame = pd.DataFrame({name: chance.choice([*"pqr"], 80) for name in "abc"})
    frame["y"] = chance.normal(size=80)
    weights = chance.integers(0, 4, 80)
    weighted = build_tree(frame, "y", 2, weights=weights)
    repeated = build_tree(frame.loc[frame.index.repeat(weights)], "y", 2)
    assert weighted.predict(frame) == pytest.approx(repeated.predict(frame))
    assert weighted.nodes[0].records == weights.sum()


def test_dicts_frames_and_any_batching_give_one_tree(chance):
    frame = pd.DataFrame({"x": chance.random(300).round(2), "c": chance.choice([*"pqr"], 300)})
    frame["y"] = np.where((frame.x > 0.3) & (frame.c != "p"), "yes", "no")
    frame.loc[5::7, "x"] = np.nan
    rows = frame.to_dict("records")
    expected = build_tree(rows, "y").to_json()
    assert build_tree(frame, "y").to_json() == expected
    assert build_tree(pl.from_pandas(frame), "y").to_json() == expected
    parts = [rows[start : start + 7] for start in range(0, 300, 7)]
    table = TrainingSet()
    for part in parts:
        table.add(table_batch(part, ["y"]))
    assert table.build().to_json() == expected


def test_a_tree_too_large_to_publish_keeps_its_strongest_splits(chance):
    frame = pd.DataFrame({f"f{i}": chance.choice([*"pqrs"], 20_000) for i in range(9)})
    y = 100 * (frame.f3 == "p") + chance.normal(size=len(frame))
    table = TrainingSet()
    table.add(to_batch(frame, y))
    tree = table.build(size_limit=SIZE_LIMIT)
    assert SIZE_LIMIT / 2 < len(tree.to_json()) <= SIZE_LIMIT
    assert tree.nodes[0].feature == "f3"
    assert "strongest" in tree.warnings[-1]
    assert np.abs(tree.predict(frame) - y).mean() < 1


def test_rows_without_a_target_are_counted_in_a_warning():
    tree = build_tree([{"a": "p", "y": 1}, {"a": "q"}, {"a": "r", "y": "NA"}], "y")
    assert tree.records == 1
    assert "2 of the rows" in tree.warnings[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([], "y"), "no rows"),
        (([{"a": "p", "label": "A"}], "lable"), "label"),
        (([{"a": "p", "y": None}], "y"), "no row"),
        (([{"a": "p", "y": "A"}], "y", -1), "depth"),
    ],
)
def test_unusable_input_is_named(arguments, cause):
    with pytest.raises(TreewireError, match=cause):
        build_tree(*arguments)


@pytest.mark.parametrize(
    ("targets", "task", "records"),
    [(["NA", 1, 2], "regression", 2), (["none", "soft", "hard"], "classification", 3)],
)
def test_a_leading_marker_does_not_decide_the_task(targets, task, records):
    tree = build_tree([{"y": y} for y in targets], "y")
    assert (tree.task, tree.records) == (task, records)


def test_true_and_one_are_two_classes_in_the_order_first_seen():
    tree = build_tree([{"y": y} for y in ["p", 1, True, "q", 1.0]], "y")
    assert repr(tree.classes) == "['p', 1, True, 'q']"


def test_classes_past_the_limit_are_refused():
    tree = build_tree([{"y": f"class {number}"} for number in range(300)], "y")
    assert tree.records == 256
    assert "Row 256: The model has no room" in tree.warnings[0]


def test_a_frame_with_gaps_and_mixed_text_gives_the_tree_of_its_dicts(chance):
    columns = {
        "doors": chance.choice(["2", "4", "5more", None], 200).tolist(),
        "code": chance.integers(0, 3, 200).tolist(),
        "y": chance.choice(["A", "B", None], 200).tolist(),
    }
    frame = pl.DataFrame(columns)
    expected = build_tree(frame.to_dicts(), "y", categorical=["code"])
    assert build_tree(frame, "y", categorical=["code"]) == expected
    assert build_tree(pd.DataFrame(columns), "y", categorical="code") == expected
    all_categorical = build_tree(frame.to_dicts(), "y", categorical=["code", "doors"])
    assert build_tree(pd.DataFrame(columns).astype("category"), "y") == all_categorical
    assert Snapshot.from_json(expected.to_json()).categorical == {"code"}


def test_an_attribute_with_many_values_has_branches_only_for_those_that_a_node_saw():
    rows = [
        {"side": side, "code": code and f"{side}{code}", "y": 100 * (side == "p") + (code or 0)}
        for side in "pq"
        for code in [None, *range(1, 15)]
    ]
    tree = Snapshot.from_json(build_tree(rows, "y").to_json())
    assert [len(tree.nodes[child].groups) for child in tree.nodes[0].children] == [14, 14]
    assert list(tree.predict(rows)) == [row["y"] for row in rows]
    assert tree.predict_one({"side": "p", "code": "q3"}) == 107


def test_ids_as_keys_are_skipped_and_a_common_feature_is_kept():
    rows = [{f"id{n}": 1, "x": n % 2, "y": n % 2 + n % 7 / 100} for n in range(400)]
    snapshot = build_tree(rows, "y", max_depth=2)
    assert "x" in snapshot.features and "rarer than 201 others" in snapshot.warnings[0]
