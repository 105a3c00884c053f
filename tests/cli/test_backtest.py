"""`treewire learn` with a column of question times and one of label times."""

import csv
import json
import random
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from stream_app.cli.main import treewire
from stream_app.records.spec import RecordSpec
from tests.job.oracle import impressions, tree_of
from tests.job.rig import Rig

TIMES = ["--question-time", "at", "--label-time", "clicked_at"]


def learn(path, rows, *options):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(
            file, ["at", "ad", "hour", "clicked", "clicked_at"], extrasaction="ignore"
        )
        writer.writeheader()
        writer.writerows(rows)
    arguments = ["learn", path, "--target", "clicked", "--json", *options]
    return CliRunner().invoke(treewire, list(map(str, arguments)))


def iso(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()


@pytest.mark.parametrize("written", [int, iso, lambda milliseconds: milliseconds / 1000])
@pytest.mark.parametrize(("wait", "default"), [("3m", {"clicked": 0}), (200, None)])
def test_a_backtest_gives_the_workers_answers_and_tree(wait, default, written, tmp_path):
    views, clicks, _ = impressions(3000)
    clicks = [click | {"clicked": 1 + click["view"] % 3} for click in clicks]
    stream = sorted(views + clicks, key=lambda record: record["at"])
    rig = Rig(wait, default, spec=RecordSpec(("clicked",), ignore=("at",), id_field="view"))
    rig.produce(stream, timestamps=[record["at"] for record in stream])
    rig.settle()

    rows = [view | {"at": written(view["at"])} for view in views]
    for click in clicks:
        rows[click["view"]] |= {"clicked": click["clicked"], "clicked_at": written(click["at"])}
    random.Random(0).shuffle(rows)
    options = [*TIMES, "--ignore", "at", "--label-wait", wait, "--predictions", tmp_path / "p"]
    result = learn(tmp_path / "in.csv", rows, *options, *["--default-label", 0] * bool(default))

    tree, expected = tree_of(json.loads(result.stdout)), tree_of(rig.latest())
    assert tree["nodes"] == expected["nodes"] and tree["records"] == expected["records"]
    said = {answer["id"]: answer["prediction"] for answer in rig.predictions()}
    _, *lines = csv.reader((tmp_path / "p").read_text().splitlines())
    assert [float(cell) if cell else None for (cell,) in lines] == [said[r["view"]] for r in rows]
    assert "still waiting at the end" in result.stderr
    assert ("give --default-label" in result.stderr) == (default is None)


def test_the_label_time_is_no_feature_and_rows_with_bad_times_are_named(tmp_path):
    rows = [{"at": n, "ad": "a", "clicked": n % 5, "clicked_at": n + n % 5} for n in range(300)]
    rows[10]["at"], rows[20]["at"], rows[30]["clicked_at"] = "", "soon", "never"
    result = learn(tmp_path / "in.csv", rows, *TIMES)
    snapshot = json.loads(result.stdout)
    assert snapshot["records"] == 297 and {each["name"] for each in snapshot["inputs"]} <= {
        "at",
        "ad",
    }
    assert "line 12: 'at' holds no" in result.stderr and "line 32: 'clicked_at'" in result.stderr


@pytest.mark.parametrize("no", ["false", "False", "FALSE", 0])
def test_a_reported_no_is_the_class_of_the_default_however_it_is_spelled(no, tmp_path):
    rows = [{"at": n, "ad": "a"} for n in range(300)]
    for n in range(0, 300, 3):
        rows[n] |= {"clicked": no, "clicked_at": n + 1}
    options = [*TIMES, "--label-wait", "5s", "--default-label", "false"]
    assert len(json.loads(learn(tmp_path / "in.csv", rows, *options).stdout)["outputs"]) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--question-time", "at"], "needs both"),
        (["--default-label", "0", "--label-wait", "1h"], "for a backtest"),
        (["--default-label", "0"], "give --label-wait"),
        ([*TIMES, "--label-delay", 5], "no --label-delay"),
        (["--question-time", "at", "--label-time", "clickedat"], "the nearest is 'clicked_at'"),
        ([*TIMES, "--label-wait", "soon"], "a duration such as"),
    ],
)
def test_options_that_do_not_fit_are_named(options, said, tmp_path):
    result = learn(tmp_path / "in.csv", [{"at": 1, "clicked": 1, "clicked_at": 2}], *options)
    assert result.exit_code != 0 and said in result.stderr


@pytest.mark.parametrize(("wait", "late"), [("1h", 20), (2, 30), ("5h", 0)])
def test_labels_that_come_too_late_are_counted_with_a_wait_that_would_do(wait, late, tmp_path):
    rows = [{"at": 60 * n, "ad": "a"} for n in range(600)]
    for n in range(0, 300, 10):
        rows[n] |= {"clicked": "true", "clicked_at": 60 * n + (16_000 if n % 30 else 600)}
    options = [*TIMES, "--label-wait", wait, "--default-label", "false"]
    said = learn(tmp_path / "in.csv", rows, *options).stderr
    assert (
        (f"{late} of 30 labels came too late" in said) == ("--label-wait 5h" in said) == bool(late)
    )
