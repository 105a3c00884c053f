"""The columns of --probabilities, in each command that has the option."""

import re

import pytest
from click.testing import CliRunner

from stream_app.cli.main import treewire


def run(*arguments):
    return CliRunner().invoke(treewire, [*map(str, arguments)], catch_exceptions=False).stdout


@pytest.mark.parametrize("classes", [["false", "true"], ["2", "10", "high", "low"]])
def test_classes_are_sorted_whichever_came_first(classes, tmp_path):
    rows, tree, answers = tmp_path / "rows.csv", tmp_path / "tree.json", tmp_path / "answers.csv"
    rows.write_text("x,y\n" + "".join(f"1,{label}\n" for label in classes[::-1] * 20))
    options = ["--task", "classification", "--predictions", answers, "--probabilities", "--json"]
    tree.write_text(run("learn", rows, "--target", "y", *options))
    names = [f"y_{label}" for label in classes]
    for text in answers.read_text(), run("predict", tree, rows, "--probabilities"):
        assert text.splitlines()[0].split(",") == ["y", *names]
    assert re.findall(r"y_\w+", run("export", tree, "--to", "sql", "--probabilities")) == names
