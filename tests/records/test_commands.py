import csv
import io
import json
import random

import pytest
from click.testing import CliRunner

from stream_app.cli.main import treewire
from stream_app.cluster.clients import open_consumer
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records import limits
from stream_app.records.frames import to_batch
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec
from stream_app.snapshots.snapshot import Snapshot


def run(*arguments, stdin=None):
    return CliRunner().invoke(treewire, list(map(str, arguments)), stdin, catch_exceptions=False)


def table(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture(scope="module")
def trips():
    rng = random.Random(0)
    rows = [{"km": round(rng.uniform(1, 9), 2), "city": rng.choice("ab")} for _ in range(600)]
    return [row | {"minutes": round(3 * row["km"] + 9 * (row["city"] == "a"), 2)} for row in rows]


@pytest.fixture
def file(trips, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_CHUNK", 2000)
    lines = [",".join(map(str, trip.values())) for trip in trips]
    lines.insert(3, "1,a,NA")
    (tmp_path / "trips.csv").write_text("\n".join(["km,city,minutes", *lines]))
    return tmp_path / "trips.csv"


def batch_of(trips):
    features = [{"km": trip["km"], "city": trip["city"]} for trip in trips]
    return to_batch(features, {"minutes": [trip["minutes"] for trip in trips]})


def written(path):
    header, *rows = table(path.read_text())
    assert header == ["minutes"]
    return [float(cell) if cell else None for [cell] in rows]


def test_learn_grows_the_models_own_tree_and_accounts_for_every_row(file, trips, tmp_path):
    result = run("learn", file, "--target", "minutes", "--json", "--predictions", tmp_path / "p")
    model = StreamModel("default", LearnerSettings())
    answers = model.learn(batch_of(trips), report=True).answers
    assert Snapshot.from_json(result.stdout) == model.snapshot()
    assert written(tmp_path / "p") == answers.predictions["minutes"]
    assert "1 row was left out:\n  line 5: The record has no value for 'minutes'" in result.stderr


@pytest.mark.parametrize("delay", [1, 250, 1000])
def test_a_late_label_is_scored_by_the_prediction_made_without_it(delay, file, trips, tmp_path):
    options = ["--json", "--predictions", tmp_path / "p", "--label-delay", delay]
    snapshot = Snapshot.from_json(run("learn", file, "--target", "minutes", *options).stdout)
    model, batch, answers = StreamModel("default", LearnerSettings()), batch_of(trips), []
    for row in range(len(trips) + delay):
        if row < len(trips):
            answers.append(model.answer(batch, row, row + 1))
        if row >= delay:
            model.learn(batch, row - delay, row - delay + 1, given=answers[row - delay].records)
    assert snapshot == model.snapshot()
    assert written(tmp_path / "p") == [a.predictions.get("minutes", [None])[0] for a in answers]


def test_each_model_learns_its_own_rows_and_predictions_keep_the_files_order(file, trips, tmp_path):
    options = ["--model-field", "city", "--json", "--predictions", tmp_path / "p"]
    lines = run("learn", file, "--target", "minutes", *options).stdout.splitlines()
    counts = {city: sum(trip["city"] == city for trip in trips) for city in "ab"}
    assert {each["model"]: each["records"] for each in map(json.loads, lines)} == counts
    expected = [trip["minutes"] for trip in trips[-50:]]
    assert written(tmp_path / "p")[-50:] == pytest.approx(expected, abs=2)


def test_predictions_can_have_their_probabilities_or_intervals(file, tmp_path):
    def last_row(target, flag):
        run("learn", file, "--target", target, "--predictions", tmp_path / "p", flag)
        header, *_, last = (line.split(",") for line in (tmp_path / "p").read_text().splitlines())
        return dict(zip(header, last, strict=True))

    row = last_row("city", "--probabilities")
    assert float(row["city_a"]) + float(row["city_b"]) == pytest.approx(1)
    row = last_row("minutes", "--intervals")
    assert float(row["minutes_low"]) < float(row["minutes"]) < float(row["minutes_high"])


def test_a_file_of_several_models_predicts_each_row_by_its_own(file, tmp_path):
    trees, rows = tmp_path / "trees", "km,city\n2,b\n2,a\n2,c\nbroken\n5,b\n"
    options = ["--target", "minutes", "--model-field", "city", "--json"]
    trees.write_text(run("learn", file, *options).stdout)
    a, b = map(Snapshot.from_json, trees.read_text().splitlines())
    result = run("predict", trees, "-", "--intervals", stdin=rows)
    header, *found = table(result.stdout)
    assert header == ["minutes", "minutes_low", "minutes_high"]
    assert [float(row[0]) if row[0] else None for row in found] == pytest.approx(
        [b.predict_one({"km": 2}), a.predict_one({"km": 2}), None, None, b.predict_one({"km": 5})]
    )
    assert "line 4: There is no snapshot of the model 'c'" in result.stderr
    for given, stdin in [
        (["--model", "b"], rows),
        (["--model-field", "town"], "km,town\n2,b\n"),
        ([], '{"features": {"km": 2}, "model": "b"}'),
    ]:
        assert table(run("predict", trees, "-", *given, stdin=stdin).stdout)[1] == found[0][:1]
    assert "no column 'city'" in run("predict", trees, "-", stdin="km\n2\n").stderr
    (tmp_path / "unnamed").write_bytes(trees.read_bytes().replace(b'"model_field":"city",', b""))
    assert "--model-field" in run("predict", tmp_path / "unnamed", "-", stdin=rows).stderr
    assert "stream/a" in (shown := run("show", trees).stdout) and "stream/b" in shown
    assert "--model" in run("export", trees, "--to", "rules").stderr
    assert run("export", trees, "--to", "rules", "--model", "b").stdout == b.export("rules")


def test_one_model_of_many_predicts_only_its_own_rows_if_they_name_theirs(file, tmp_path):
    trees = run("learn", file, "--target", "minutes", "--model-field", "city", "--json").stdout
    (tree := tmp_path / "a.json").write_text(trees.splitlines()[0])

    def answered(rows, *options):
        return [bool(*row) for row in table(run("predict", tree, "-", *options, stdin=rows).stdout)]

    assert answered("km,city\n2,a\n2,b\n")[1:] == [True, False]
    assert answered("km,city\n2,a\n2,b\n", "--model", "a")[1:] == [True, True]
    assert answered("km\n2\n3\n")[1:] == [True, True]


def test_models_that_read_one_feature_in_two_ways_do_not_predict_together(tmp_path):
    rows = "m,zone,y\n" + "".join(f"a,{n % 4},{n % 2}\n" for n in range(200))
    learn = ["learn", "-", "--target", "y", "--ignore", "m", "--json", "--model"]
    trees = run(*learn, "a", stdin=rows), run(*learn, "b", "--categorical", "zone", stdin=rows)
    (tmp_path / "trees").write_text("".join(each.stdout for each in trees))
    result = run("predict", tmp_path / "trees", "-", "--model-field", "m", stdin=rows)
    assert not result.stdout and "without --categorical zone" in result.stderr


def test_models_with_other_classes_share_the_columns_of_probabilities(tmp_path):
    rows = "m,x,y\na,1,p\na,2,q\nb,1,r\nb,2,q\n"
    trees = run("id3", "-", "--target", "y", "--model-field", "m", "--json", stdin=rows).stdout
    (tmp_path / "trees").write_text(trees)
    options = ["--probabilities"]
    result = run("predict", tmp_path / "trees", "-", *options, stdin=rows)
    answers = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [row["y"] for row in answers] == list("pqrq")
    assert all(float(row[f"y_{row['y']}"]) > 0.5 for row in answers) and not answers[0]["y_r"]


@pytest.mark.parametrize("command", ["learn", "id3", "predict"])
def test_a_folder_of_parts_gives_what_the_whole_file_does(command, file, snapshot_file, tmp_path):
    header, *lines = file.read_text().splitlines()
    (parts := tmp_path / "parts").mkdir()
    for n in range(13):
        (parts / f"part-{n}.csv").write_text("\n".join([header, *lines[50 * n :][:50]]))
    options = [snapshot_file] if command == "predict" else ["--target", "minutes", "--json"]
    assert run(command, *options, parts).stdout == run(command, *options, file).stdout != ""


def test_a_target_that_comes_late_gets_a_column_or_a_note(tmp_path, monkeypatch):
    targets = [{"p": 1}] * 9000 + [{"p": 1, "q": 2}] * 9
    lines = (json.dumps({"features": {}, "target": target}) for target in targets)
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    options = [tmp_path / "in.jsonl", "--predictions", tmp_path / "p"]
    monkeypatch.setattr(limits, "FILE_CHUNK", 1_000_000)
    run("learn", *options)
    assert table((tmp_path / "p").read_text())[0] == ["p", "q"]
    monkeypatch.setattr(limits, "FILE_CHUNK", 50_000)
    assert "'q' came too late" in run("learn", *options).stderr


def test_learn_without_a_target_says_only_that(file):
    assert run("learn", file).stderr.startswith("Error: ")


def test_learn_reads_envelopes_from_standard_input_and_draws_the_tree():
    result = run("learn", "-", stdin='{"features": {"a": 1}, "target": "yes"}\n' * 3)
    assert result.exit_code == 0 and "yes" in result.stdout


def test_mistakes_cost_no_file(file, tmp_path):
    before = file.read_text()
    assert "overwrite" in run("learn", file, "--target", "minutes", "--predictions", file).stderr
    (tmp_path / "p").write_text("earlier")
    typo = run("learn", file, "--target", "minuts", "--predictions", tmp_path / "p")
    assert typo.exit_code == 1 and "the nearest is 'minutes'" in typo.stderr
    assert (file.read_text(), (tmp_path / "p").read_text()) == (before, "earlier")
    assert "--target" in run("learn", file).stderr


@pytest.fixture
def snapshot_file(file, tmp_path):
    (tmp_path / "tree.json").write_text(run("learn", file, "--target", "minutes", "--json").stdout)
    return tmp_path / "tree.json"


def test_predict_keeps_one_output_row_for_each_input_row(snapshot_file):
    result = run("predict", snapshot_file, "-", stdin="city,km\na,2\nbroken\n,\nb,NA\n,\n")
    header, first, broken, empty, last = table(result.stdout)
    records = [{"city": "a", "km": 2}, {}, {"city": "b"}]
    expected = Snapshot.read(snapshot_file).predict(records).tolist()
    assert (header, broken) == (["minutes"], [""])
    assert [float(cell) for [cell] in (first, empty, last)] == expected
    assert "line 3" in result.stderr


def test_predict_says_which_features_the_file_lacks(snapshot_file):
    none = run("predict", snapshot_file, "-", stdin="kms,town\n1,a\n")
    assert (none.exit_code, none.stdout) == (1, "") and "none of the tree's features" in none.stderr
    some = run("predict", snapshot_file, "-", stdin="km,town\n1,a\n")
    assert some.exit_code == 0 and "lacks 'city'" in some.stderr


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        ("=A1", "'=A1"),
        ("late\r=1+1", r"late\r=1+1"),
        ("late\n=1+1", "late\n=1+1"),
        ("\x1b]0;title\x07\x9b2J", r"\x1b]0;title\x07\x9b2J"),
    ],
)
def test_a_class_cannot_become_a_formula_or_steer_a_terminal(label, cell, tmp_path):
    rows, tree = f"{json.dumps({'a': 1, 'y': label})}\n" * 2, tmp_path / "tree"
    options = ["--target", "y", "--predictions", tmp_path / "p", "--json"]
    tree.write_text(run("learn", "-", *options, stdin=rows).stdout)
    assert table((tmp_path / "p").read_text()) == [["y"], [""], [cell]]
    header, *found = table(run("predict", tree, "-", "--probabilities", stdin=rows).stdout)
    assert [row[0] for row in found] == [cell] * 2 and header[1].endswith(cell.lstrip("'"))
    drawn = run("show", tree).stdout + run("export", tree, "--to", "rules").stdout
    assert drawn.replace("\n", "").isprintable()


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("options", "spec"),
    [
        (["--target", "minutes"], RecordSpec()),
        (["--target", "minutes", "--records-per-message", "1"], RecordSpec(targets=("minutes",))),
        ([], RecordSpec(targets=("minutes",))),
    ],
)
def test_what_send_produces_grows_the_tree_that_learn_does(
    options, spec, file, snapshot_file, connection, kafka_arguments, wait_for
):
    from kafka import TopicPartition

    assert "Sent 601 records" in run("send", file, *options, *kafka_arguments).stdout
    model, reader, seen = StreamModel("default", LearnerSettings()), MessageReader(spec), set()

    def learn_more():
        for partition, messages in consumer.poll(200).items():
            seen.add(partition)
            model.learn(reader.read([message.value for message in messages])[0].batch)
        return model.records >= 600

    with open_consumer(connection) as consumer:
        consumer.assign([TopicPartition(connection.topic("records"), n) for n in range(6)])
        wait_for(learn_more)
    assert len(seen) == 1 and model.snapshot() == Snapshot.read(snapshot_file)


@pytest.mark.kafka
def test_send_splits_what_would_not_fit_a_message_and_wants_its_topic_to_exist(kafka_arguments):
    rows = "note,y\n" + f"{'x' * 9000},1\n" * 300
    assert "Sent 300 records" in run("send", "-", *kafka_arguments, stdin=rows).stdout
    absent = run("send", "-", "--topic", "absent", *kafka_arguments, stdin=rows)
    assert absent.exit_code == 1 and "no topic absent" in absent.stderr
