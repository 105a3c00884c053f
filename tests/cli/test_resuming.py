"""`treewire learn --save` and `--resume`."""

import json
import random

import pytest
from click.testing import CliRunner

from stream_app.cli.main import treewire
from stream_app.models.model_file import read_models, write_models
from stream_app.models.stream import StreamModel
from tests.models.streams import learned, step

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trips(count):
    """With a level that wanders, so that the model depends on when labels come."""
    source, level, rows = random.Random(0), 0.0, []
    for number in range(count):
        level += source.gauss(0, 0.3)
        km, zone = source.uniform(0, 20), source.randrange(5)
        city = source.choice(["Oslo", "Bergen", "Oslo" if number < 700 else "Tromsø"])
        minutes = "soon" if number % 97 == 90 else 2 * km + 3 * (zone % 2) + level
        rows.append({"n": number, "km": km, "zone": zone, "city": city, "minutes": minutes})
    return rows


def learn(rows, options):
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    arguments = ["learn", "-", "--format", "jsonl", "--json", *options.split()]
    return CliRunner().invoke(treewire, arguments, input=lines, catch_exceptions=False)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--boost --quantile 0.8",
        "--model-field city",
        "--model trips --label-delay 100",
        "--model-field city --label-delay 100 --boost",
    ],
)
@pytest.mark.parametrize("repeats_options", [True, False])
def test_learning_in_pieces_equals_learning_it_all(options, repeats_options, tmp_path):
    rows, said, refusals = trips(1500), [], 0
    options += " --target minutes --ignore n --categorical zone --task regression"
    whole = learn(rows, f"{options} --predictions all.csv")
    for start, stop in [(0, 600), (600, 630), (630, 1500)]:  # one is shorter than the delay
        own = f"--resume m {options * repeats_options}" if start else options
        last = learn(rows[start:stop], f"{own} --save m --predictions piece.csv")
        said += (tmp_path / "piece.csv").read_text().splitlines()[bool(start) :]
        refusals += int(last.stderr.split()[0]) if last.stderr else 0
    assert last.exit_code == 0 and last.stdout == whole.stdout
    assert said == (tmp_path / "all.csv").read_text().splitlines()
    assert refusals == sum(row["minutes"] == "soon" for row in rows)


def test_with_a_delay_the_saved_model_has_learned_every_row():
    learn(trips(80), "--target minutes --label-delay 30 --save m")
    assert StreamModel.load(read_models("m")["default"]).records == 80
    assert json.loads(learn(trips(10), "--resume m --label-delay 0").stdout)["records"] == 90


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--target km", "--target was"),
        ("--boost", "--boost was"),
        ("--quantile 0.9", "--quantile was"),
        ("--max-depth 64", "--max-depth was 3"),
        ("--task classification", "is a regression"),
        ("--categorical zone", "--categorical was"),
        ("--model-field city", "--model-field was"),
        ("--ignore km", "reads 'km'"),
        ("--predictions m", "would overwrite the model"),
        ("--save nowhere/m", "no folder"),
    ],
)
def test_options_that_contradict_the_file_are_named_and_it_stays(options, said, tmp_path):
    learn(trips(50), "--target minutes --max-depth 3 --save m")
    saved = (tmp_path / "m").read_bytes()
    result = learn(trips(50), f"--resume m --save m {options}")
    assert result.exit_code == 1 and said in result.stderr
    assert (tmp_path / "m").read_bytes() == saved


def test_a_model_from_elsewhere_goes_on_under_its_name_with_rows_that_fit_it():
    write_models("m", {"oslo": learned(*step(100)).save() | {"worker/more": b""}})
    snapshot = json.loads(learn([{"a": 1, "target": 2}], "--resume m --target target").stdout)
    assert (snapshot["model"], snapshot["records"]) == ("oslo", 101)
    assert "predicts 'target'" in learn([{"a": 1, "y": 2}], "--resume m --target y").stderr
    other = learn([{"z": 1, "target": 2}], "--resume m --target target")
    assert "these rows have 'z'" in other.stderr


def test_one_of_several_models_is_chosen_by_name_and_the_others_are_kept():
    write_models("m", dict.fromkeys(["oslo", "bergen"], learned(*step(100)).save()))
    row, options = {"a": 1, "target": 2}, "--resume m --save m --target target"
    assert "--model NAME" in learn([row], options).stderr
    learn([row], f"{options} --model bergen")
    records = {name: StreamModel.load(parts).records for name, parts in read_models("m").items()}
    assert records == {"oslo": 100, "bergen": 101}


def test_a_model_file_predicts_as_its_snapshots_do(tmp_path):
    rows = trips(300)
    (tmp_path / "s.json").write_text(
        learn(rows, "--target minutes --model-field city --save m").stdout
    )
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    from_file, from_snapshots = (
        CliRunner().invoke(treewire, ["predict", name, "rows.jsonl"]).stdout
        for name in ("m", "s.json")
    )
    assert from_file == from_snapshots and len(from_file.splitlines()) == 301
