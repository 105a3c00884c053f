"""A window's tree is that of the last rows, however they came and whatever was saved between."""

import json
import random
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from stream_app import build_tree
from stream_app.errors import InputError, NewerFormatError
from stream_app.id3.window import Window
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.batch import Field, SparseTable
from stream_app.records.frames import table_batch
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec


def batch(rows):
    return table_batch(rows, ["y"])


def labelled(label, count):
    return batch([{"a": "p", "y": label}] * count)


@pytest.mark.parametrize("seed", range(6))
def test_the_tree_is_that_of_the_last_rows(seed):
    chance = random.Random(seed)
    size = chance.choice([1, 40, 1500])
    rows = [
        {"a": chance.choice("pqr") + "uv"[row // 1000], "x": chance.random(), "y": chance.random()}
        for row in range(2000)
    ]
    window, start = Window("m", size), 0
    while start < len(rows):
        count = chance.choice([1, 2, 3, 50] * 10 + [1100])
        window.add(batch(rows[start : start + count]))
        start += count
        if chance.random() < 0.02:
            window = Window.load(window.save(), size)
    tree = window.rebuild(2)
    assert tree.nodes == build_tree(rows[-size:], "y", 2).nodes
    assert (tree.key, tree.records, tree.version) == ("id3/m", size, 2000)


def test_metrics_come_from_rows_that_the_previous_tree_never_saw():
    window = Window("m", 100)
    window.add(labelled("A", 10))
    window.rebuild(3)
    window = Window.load(window.save(), 100)
    window.add(labelled("B", 30))
    window.add(labelled("A", 10))
    metrics = window.rebuild(3).metrics
    assert (metrics.records, metrics.error_rate) == (40, 0.75)
    window.add(labelled("B", 5))
    history = window.rebuild(3).metrics.history
    assert [(score.records, score.error_rate) for score in history[1:]] == [(50, 0.75), (55, 0)]


def test_the_first_tree_is_scored_on_its_last_rows_by_a_tree_grown_without_them():
    window = Window("m", 100)
    window.add(labelled("A", 15))
    window.add(labelled("B", 5))
    metrics = window.rebuild(3).metrics
    assert (metrics.records, metrics.error_rate) == (10, 0.5)


def test_the_recent_score_weighs_rows_as_the_stream_trees_does():
    chance = np.random.default_rng(0)
    spread = np.linspace(1, 9, 9000)  # so that other weights would give another score
    rows = batch([{"a": "p", "y": y} for y in chance.normal(0, spread).tolist()])
    window, stream = Window("m", 9000), StreamModel("m", LearnerSettings(), "regression")
    stream.learn(rows)
    for start in range(0, 9000, 750):
        window.add(rows.slice(start, start + 750))
        own = window.rebuild(0).metrics.recent
    theirs = stream.snapshot().metrics.recent
    assert own.records == pytest.approx(theirs.records, rel=0.02)
    assert own.targets["y"].rmse == pytest.approx(theirs.rmse_baseline, rel=0.005)


@pytest.mark.parametrize("stray", ["error", " 12", "12,5", True, "NA"])
def test_a_stray_first_target_does_not_decide_the_task(stray):
    window = Window("m", 100)
    window.add(labelled(stray, 1))
    window.rebuild(3)
    window.add(labelled(2.5, 20))
    tree = Window.load(window.save(), 100).rebuild(3)
    assert (tree.task, tree.records, tree.predict_one({})) == ("regression", 20, 2.5)
    assert tree.metrics.error_rate is None
    assert repr(stray) in tree.warnings[0]


def test_the_task_follows_the_rows_now_in_the_window():
    window, tasks = Window("m", 10), []
    for label, count in [(0, 1), ("bus", 5), (1.5, 8), ("bus", 6)]:
        window.add(labelled(label, count))
        tasks.append(window.rebuild(3).task)
    assert tasks == ["regression", "classification"] * 2


@pytest.mark.parametrize(("usual", "stray"), [(5, {"minutes": 3}), ({"minutes": 5}, 3)])
def test_one_target_of_another_form_is_left_out_and_named(usual, stray):
    values = [
        json.dumps({"features": {"a": 1}, "target": y}).encode() for y in [stray] + [usual] * 4
    ]
    window = Window("m", 100)
    window.add(MessageReader(RecordSpec()).read(values)[0].batch)
    tree = window.rebuild(3)
    assert (len(tree.targets), tree.records, tree.predict_one({})) == (1, 4, 5)
    assert "'minutes'" in tree.warnings[0] and "most rows" in tree.warnings[0]


def test_a_window_of_format_1_forgets_its_task_and_joins_text_to_booleans():
    window = Window("m", 100)
    text = SparseTable.from_matrix((Field("y", "category"),), ["true"], np.zeros((3, 1)))
    window.add(replace(labelled(0, 3), targets=text))
    header = {"format": 1, "name": "m", "task": "regression", "records": 3, "built_at": 0}
    window = Window.load(window.save() | {"window": msgspec.msgpack.encode(header)}, 100)
    window.add(labelled(True, 2))
    tree = window.rebuild(3)
    assert (tree.records, tree.nodes[0].value, tree.predict_one({})) == (5, [1], True)


def test_rows_that_do_not_suit_a_given_task_take_no_room():
    window = Window("m", 2, "regression")
    for label in ["NA", 1.0, "text", "text", None, 3.0]:
        window.add(labelled(label, 1))
    assert (window.records, window.rebuild(3).predict_one({})) == (2, 2.0)


def test_memory_stays_level_as_rows_pass_through():
    window, sizes = Window("m", 1000), []
    for step in range(200):
        window.add(batch([{"id": f"row {step}.{row}", "y": row} for row in range(50)]))
        sizes.append(window.memory)
    assert max(sizes[100:]) < 1.2 * max(sizes[:60])


def test_a_damaged_window_is_an_error_or_still_gives_a_tree():
    window, chance, refused = Window("m", 10), random.Random(0), 0
    window.add(batch([{"a": "pq"[row % 2], "x": row, "y": "AB"[row % 2]} for row in range(6)]))
    window.rebuild(3)
    parts = window.save()
    for _ in range(200):
        name = chance.choice(list(parts))
        damaged = bytearray(parts[name])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        try:
            Window.load(parts | {name: bytes(damaged)}, 10).rebuild(3)
        except (InputError, NewerFormatError):
            refused += 1
    assert refused > 50
