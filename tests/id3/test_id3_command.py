"""`treewire id3`, run in this process: starting another takes longer than all of these."""

import json

import pytest
from click.testing import CliRunner

from stream_app import Snapshot
from stream_app.cli.main import treewire


@pytest.fixture
def id3(tmp_path):
    def run(text, *arguments):
        (tmp_path / "rows.csv").write_text(text)
        return CliRunner().invoke(treewire, ["id3", str(tmp_path / "rows.csv"), *arguments])

    return run


def test_it_draws_the_tree_and_names_rows_left_out(id3):
    result = id3("sky,mm\nclear,0\ndark,9\ndark,lots\n" + "clear,0\n" * 20, "--target", "mm")
    assert 'sky is "dark" → 9' in result.stdout
    assert "line 4" in result.stderr


def test_numbered_classes_keep_their_type_with_task(id3):
    result = id3("a,y\np,0\nq,1\nr,2\n", "--target", "y", "--task", "classification", "--json")
    assert repr(Snapshot.from_json(result.stdout).predict_one({"a": "r"})) == "2"


def test_depth_and_weights_take_effect(id3):
    options = ["--target", "y", "--weight-field", "w", "--max-depth", "0", "--json"]
    nodes = json.loads(id3("a,y,w\np,A,1\nq,B,3\n", *options).stdout)["nodes"]
    assert nodes == [{"records": 4, "value": [0.25, 0.75]}]


def test_each_model_gets_its_own_tree(id3):
    result = id3("m,y\none,A\ntwo,B\none,A\n", "--target", "y", "--model-field", "m", "--json")
    trees = map(Snapshot.from_json, result.stdout.splitlines())
    found = [(tree.model, tree.records, tree.predict_one({})) for tree in trees]
    assert found == [("one", 2, "A"), ("two", 1, "B")]


def test_a_wrong_target_names_the_nearest_column(id3):
    result = id3("sky,play\nclear,yes\n", "--target", "paly")
    assert result.exit_code == 1
    assert "'play'" in result.stderr
