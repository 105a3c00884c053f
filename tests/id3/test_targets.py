"""Most of the rows decide the task, and a class is the same however it is written."""

import json

import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from stream_app import Snapshot, build_tree
from stream_app.cli.id3 import command
from stream_app.errors import InputError
from stream_app.id3.window import Window
from stream_app.records.frames import table_batch
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec


def rows_of(labels):
    return [{"x": 1, "y": label} for label in labels]


@pytest.fixture
def id3(tmp_path):
    def run(records, *options):
        path = tmp_path / "rows.jsonl"
        path.write_text("\n".join(map(json.dumps, records)))
        result = CliRunner().invoke(command, [str(path), "--json", *options])
        return Snapshot.from_json(result.stdout.encode()), result.stderr

    return run


def classes(tree):
    return sorted(repr(output.label) for output in tree.document.outputs)


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ([True, False], ["true", "false"], ["False", "True"]),
        (["1", "2"], ["1", "2", None], ["1", "2"]),
    ],
)
def test_two_classes_stay_two_by_every_route(first, later, expected, id3):
    rows, window = rows_of(first + later), Window("m", 100, "classification")
    reader = MessageReader(RecordSpec(targets=("y",)))
    for part in (rows_of(first), rows_of(later)):
        window.add(reader.read([json.dumps(row).encode() for row in part])[0].batch)
        for frame in (pd.DataFrame, pl.DataFrame):
            window.add(table_batch(frame(part), ["y"]))
    assert classes(window.rebuild(1)) == expected
    assert classes(build_tree(rows, "y", task="classification")) == expected
    assert classes(id3(rows, "--target", "y", "--task", "classification")[0]) == expected


@pytest.mark.parametrize("stray", ["error", " 12", "12,5", True])
def test_a_stray_before_numbers_is_left_out_and_named(stray):
    rows = [{"x": "odd", "y": stray}, *rows_of([1.5, 2.5, 3.5])]
    tree = build_tree(rows, "y")
    assert tree.nodes == build_tree(rows[1:], "y").nodes
    assert f"Row 0: The target 'y' is {stray!r}" in tree.warnings[0]


def test_a_number_before_text_is_one_more_class(id3):
    rows = rows_of([0, "bus", "bus", "walk"])
    for tree in (build_tree(rows, "y"), id3(rows, "--target", "y")[0]):
        assert classes(tree) == ["'bus'", "'walk'", "0"]


@pytest.mark.parametrize(("stray", "cause"), [(True, "True"), ({"minutes": 3}, "'minutes'")])
def test_the_command_names_the_line_of_a_stray(stray, cause, id3):
    tree, report = id3([{"features": {"x": 1}, "target": y} for y in [stray, 1.5, 2.5, 3.5]])
    assert (tree.targets, tree.predict_one({})) == (["target"], 2.5)
    assert "line 1: The target" in report and cause in report


def test_a_rare_target_beside_a_common_one_is_kept():
    rows = [{"x": 1, "target": 1.5, "b": 2.5}] + [{"x": 1, "target": 1.5}] * 30
    assert build_tree(rows, ["target", "b"]).predict_one({}) == {"target": 1.5, "b": 2.5}


def test_targets_that_mostly_mix_numbers_and_classes_need_a_task():
    rows = [{"x": 1, "b": "bus"}] + [{"x": 1, "a": 1.5, "b": "bus"}] * 3
    with pytest.raises(InputError, match="a number and a class"):
        build_tree(rows, ["a", "b"])
