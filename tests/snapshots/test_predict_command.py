import pytest

from stream_app.snapshots.format import Node, Output
from stream_app.snapshots.snapshot import Snapshot
from tests.records.test_commands import run, table
from tests.snapshots.made_up import calibrated_trips, document

ROWS = "km,city\n9,Oslo\nbroken\n25,Oslo\n"


@pytest.fixture
def predict(tmp_path):
    def predict(snapshot, *options):
        (tmp_path / "tree.json").write_bytes(snapshot.to_json())
        return run("predict", tmp_path / "tree.json", "-", *options, stdin=ROWS)

    return predict


def test_intervals_add_a_low_and_a_high_column(predict):
    assert table(predict(calibrated_trips(), "--intervals").stdout) == [
        ["minutes", "minutes_low", "minutes_high"],
        ["20.0", "18.5", "25.0"],
        ["", "", ""],
        ["34.0", "32.0", "46.0"],
    ]
    refused = predict(calibrated_trips(), "--probabilities")
    assert (refused.exit_code, refused.stdout) == (1, "") and "--intervals" in refused.stderr


def test_probabilities_add_a_column_per_class(predict):
    outputs, nodes = [Output("late", True), Output("late", False)], [Node(4, [0.25, 0.75])]
    parts = {"task": "classification", "targets": ["late", "new"], "outputs": outputs}
    snapshot = Snapshot(document(**parts, nodes=nodes, inputs=calibrated_trips().inputs[:1]))
    header, first, *_ = table(predict(snapshot, "--probabilities").stdout)
    assert header == ["late", "new", "late_true", "late_false"]
    assert first == ["false", "", "0.25", "0.75"]
    assert "--probabilities" in predict(snapshot, "--intervals").stderr
