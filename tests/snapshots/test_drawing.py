from xml.etree import ElementTree

import pytest

from stream_app.snapshots.format import Input, Metrics, Node, Output, Score
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.text import draw_tree, summarize
from tests.snapshots.made_up import document, random_snapshot, trips

ODD_NAME, ODD_CATEGORY = '</text><script>"x"\\', "a\x1b[2J\nb&amp;"


def odd_names():
    nodes = [Node(2, [1], None, ODD_NAME, 0, groups=[[ODD_CATEGORY]], children=[1]), Node(1, [2])]
    inputs, outputs = [Input(ODD_NAME, "category")], [Output("minutes")]
    return Snapshot(document(model=ODD_NAME, inputs=inputs, outputs=outputs, nodes=nodes))


def test_the_terminal_gets_a_line_per_node():
    assert draw_tree(trips()).splitlines() == [
        "minutes → 20  (100 records)",
        "├─ km ≤ 10 or missing → 10  (60 records, linear in 1 input)",
        "└─ km > 10 → 35  (40 records)",
        '   ├─ city is "Oslo" → 30  (25 records)',
        '   └─ city is one of ["Bergen", "Bodø"] → 45  (15 records, linear in 1 input)',
    ]


def test_the_summary_gives_each_measure_beside_its_own_baseline():
    def summary(metrics, **fields):
        return summarize(trips(metrics=metrics, **fields)).removeprefix(
            "stream/trips version 1, 100 records, 5 nodes"
        )

    assert summary(Metrics(mae=1.5, baseline=4)) == ", MAE 1.5 (baseline 4)"
    full = Metrics(mae=1.5, baseline=4, rmse=2, rmse_baseline=5, bias=-0.1)
    assert summary(full, quantile=0.9) == (
        ", predicts the 0.9 quantile, RMSE 2 (baseline 5), bias -0.1, MAE 1.5 (baseline 4)"
    )
    late = Score(error_rate=0.1, baseline=0.2, log_loss=0.3, log_loss_baseline=0.5, auc=0.9)
    several = Metrics(targets={"minutes": Score(), "late": late})
    assert summary(several, targets=["minutes", "late"]).splitlines()[1:] == [
        "  minutes: not scored yet",
        "  late: log-loss 0.3 (baseline 0.5), AUC 0.9, error rate 0.1 (baseline 0.2)",
    ]


def test_a_node_shows_its_records_mean_and_the_rate_of_a_rare_class():
    outputs = [Output("minutes", True), Output("minutes", False)]
    nodes = [Node(5, [3, -3], mean=[0.0013, 0.9987])]
    snapshot = Snapshot(document(task="classification", sharpness=1, outputs=outputs, nodes=nodes))
    assert draw_tree(snapshot) == "minutes → false (99.87%)  (5 records)"


def test_a_drawing_that_is_cut_short_counts_what_it_leaves_out():
    assert draw_tree(trips(), 4).splitlines()[-1] == "└─ km > 10 → 35  (40 records, 2 more nodes)"
    assert draw_tree(trips(), 1) == "minutes → 20  (100 records, 4 more nodes)"


def test_names_stay_text():
    snapshot = odd_names()
    shown = f'{ODD_NAME} is "a\\x1b[2J\\nb&amp;"'
    assert shown in draw_tree(snapshot)
    assert shown in snapshot.export("rules")
    assert shown in [text.text for text in ElementTree.fromstring(snapshot.export("svg")).iter()]
    label = r'[label="</text><script>\"x\"\\ is \"a\\x1b[2J\\nb&amp;amp;\""];'
    assert f"n0 -> n1 {label}" in snapshot.export("dot")


def test_a_very_deep_tree_is_drawn_whole_but_a_notebook_gets_its_top():
    snapshot = random_snapshot(1, nodes=2401, shape="deep")
    assert snapshot.export("dot").count(" -> ") == 2400
    assert snapshot._repr_svg_().count("<g ") == 31


@pytest.mark.parametrize("to", ["rules", "dot", "svg"])
def test_a_model_that_has_learned_nothing_says_so(to):
    assert "nothing learned yet" in Snapshot(document()).export(to)


def test_the_command_exports_a_file_and_names_one_that_is_no_snapshot(treewire, tmp_path):
    path = tmp_path / "tree.json"
    path.write_bytes(trips().to_json())
    done = treewire("export", path, "--to=sql", "--dialect=duckdb", "--table=a.b", "--keep=id")
    assert done.stdout == trips().export("sql", dialect="duckdb", table="a.b", keep=["id"])
    assert 'FROM "a"."b"' in done.stdout
    path.write_text("km,minutes\n")
    failed = treewire("export", path, "--to=rules")
    assert failed.returncode == 1
    assert failed.stderr.startswith(f"Error: {path}: This is not a snapshot")


def test_a_class_is_shown_with_its_probability_not_its_score():
    outputs, nodes = [Output("minutes", True), Output("minutes", False)], [Node(5, [1.5, 1.0])]
    snapshot = Snapshot(document(task="classification", sharpness=2, outputs=outputs, nodes=nodes))
    assert draw_tree(snapshot) == "minutes → true (73%)  (5 records)"
