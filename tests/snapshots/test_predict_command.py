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
    assert header == ["late", "new", "late_false", "late_true"]
    assert first == ["false", "", "0.75", "0.25"]
    assert "--probabilities" in predict(snapshot, "--intervals").stderr


@pytest.mark.parametrize("command", ["learn", "id3"])
def test_questions_are_read_as_the_training_file_was(tmp_path, command):
    costs, days = {"1.500,0": 10, "2,5": 0, "-200": 20}, {"01/02/2024": 5, "13/01/2024": 0}
    rows = [
        f"{cost};{day};{note};{costs[cost] + days[day] + (note == 'NA')}"
        for cost in costs
        for day in days
        for note in ("NA", "ok", "ok")
    ]
    training = "\n".join(["cost;day;note;y", *rows * 200])
    tree = run(command, "-", "--target", "y", "--missing", -200, "--json", stdin=training).stdout
    (tmp_path / "tree.json").write_text(tree)
    snapshot = Snapshot.from_json(tree)
    for cells, answer in [("1.500,01/02/2024,NA", 16), ("-200,13/01/2024,ok", 20)]:
        said = run("predict", tmp_path / "tree.json", "-", stdin=f"cost,day,note\n{cells}\n")
        record = dict(zip(["cost", "day", "note"], cells.split(","), strict=True))
        assert float(table(said.stdout)[1][0]) == pytest.approx(answer, abs=0.4)
        assert float(table(said.stdout)[1][0]) == snapshot.predict_one(record)
    serials = run("predict", tmp_path / "tree.json", "-", stdin="cost,day,note\n2,45323,ok\n")
    assert "'day' holds numbers" in serials.stderr and "serial numbers" in serials.stderr


def test_a_resumed_model_keeps_its_clock_and_its_gaps(tmp_path):
    rows = "when,km,y\n" + "".join(
        f"{1707782400 + 3600 * n},{n % 3 - 1},{n % 24}\n" for n in range(99)
    )
    options = "--target", "y", "--timestamp", "when", "--time-zone", "Asia/Tokyo", "--missing", -1
    run("learn", "-", *options, "--label-delay", 5, "--save", tmp_path / "model", stdin=rows)
    resumed = run("learn", "-", "--resume", tmp_path / "model", "--json", stdin=rows)
    snapshot = Snapshot.from_json(resumed.stdout)
    reading = snapshot.reading
    assert (reading.time_zone, reading.timestamps, reading.missing) == (
        "Asia/Tokyo",
        ("when",),
        ("-1",),
    )
    assert [source.low for source in snapshot.inputs if source.name == "km"] == [0]
    refused = run("learn", "-", "--resume", tmp_path / "model", "--time-zone", "UTC", stdin=rows)
    assert "learned with --time-zone Asia/Tokyo" in refused.stderr
