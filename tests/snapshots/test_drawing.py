from xml.etree import ElementTree

import pytest

from stream_app.snapshots.format import Input, Metrics, Node, Output
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.text import draw_tree, summarize
from tests.snapshots.made_up import document, random_snapshot, trips

ODD_NAME, ODD_LABEL = '</text><script>"x"\\', "a\x1b[2J\nb&amp;"


def odd_names():
    nodes = [Node(2, [1], None, ODD_NAME, 0, groups=[[ODD_LABEL]], children=[1]), Node(1, [2])]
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
    summary = summarize(trips(metrics=Metrics(mae=1.5, baseline=4)))
    assert summary == "stream/trips version 1, 100 records, 5 nodes, MAE 1.5, baseline 4"


def test_a_drawing_that_is_cut_short_counts_what_it_leaves_out():
    assert draw_tree(trips(), 4).splitlines()[-1] == "└─ km > 10 → 35  (40 records, 2 more nodes)"
    assert draw_tree(trips(), 1) == "minutes → 20  (100 records, 4 more nodes)"


def test_rules_come_in_an_order_in_which_the_first_match_is_right():
    rules = trips().export("rules").split("\n\n")
    assert rules[0].splitlines() == [
        "IF km ≤ 10 or missing",
        "THEN  [60 records]",
        "  minutes = 10 + 2 × (km - 5), from 2, up to 19",
    ]
    assert rules[1].startswith('IF km > 10\n  AND city is "Oslo"\n')
    assert rules[3].startswith("OTHERWISE IF km > 10\nTHEN")
    assert rules[4].splitlines()[1:] == [
        '  + 1.5 if city is "Oslo"',
        "  + 0.5",
        "  held between 1 and 60",
    ]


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
