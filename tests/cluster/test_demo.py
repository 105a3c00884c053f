import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest
from msgspec.structs import replace

from stream_app import Snapshot, build_tree
from stream_app.demo.flights import read_flights
from stream_app.demo.screen import Screen
from stream_app.snapshots.format import Metrics

ROOT = Path(__file__).parents[2]


@pytest.mark.kafka
def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path / "site")
    variables = {"PYTHONPATH": str(tmp_path / "site"), "TREEWIRE_APP_ID": "meant-for-another"}

    result = subprocess.run(
        [sys.executable, "-m", "stream_app", "demo", "--seconds=6", "--exit-when-done"],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
    )

    assert (result.returncode, result.stderr) == (0, "")
    pattern = r"stream/.* (\S+) records, (\S+) nodes?, .*MAE (\S+) \(baseline (\S+)\)"
    *earlier, last = [
        [float(number.replace(",", "")) for number in line]
        for line in re.findall(pattern, result.stdout)
    ]
    records, nodes, error, baseline = last
    assert records == len(read_flights(None))
    assert nodes > earlier[0][1]
    # Not against the first alone: on a handful of records the error can be low by luck.
    assert error < min(max(each[2] for each in earlier), 0.6 * baseline)
    assert "id3/default" in result.stdout
    assert "nycflights13" in result.stdout


@pytest.mark.kafka
def test_the_demo_serves_its_dashboard_and_leaves_nothing_when_a_part_dies(
    start_treewire, wait_for, ended, tmp_path
):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    demo = start_treewire("demo", "--seconds=30", TMPDIR=str(scratch))
    wait_for(lambda: "stream/default" in demo.output or not demo.running, seconds=240)
    with urlopen(re.search(r"Dashboard: (\S+)", demo.output)[1]) as page:
        assert b"<html" in page.read()
    family = psutil.Process(demo.process.pid).children(recursive=True)

    (worker,) = [process for process in family if "worker" in process.cmdline()]
    worker.kill()

    assert demo.process.wait() == 1
    assert "Error: The demo's worker stopped." in demo.output
    assert all(map(ended, family))
    assert not list(scratch.glob("treewire-*"))


def test_a_terminal_shows_the_tree_its_error_and_the_dashboards_address(monkeypatch, capsys):
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    tree = build_tree([{"origin": "JFK", "late": 9}, {"origin": "LGA", "late": 2}], "late").document

    with Screen(total=2, footer="Dashboard: here") as screen:
        for rmse in (9.0, 5.0, 2.0):
            screen.show(Snapshot(replace(tree, learner="stream", metrics=Metrics(rmse=rmse))))

    output = capsys.readouterr().out
    for part in ("Learned 2 of 2", "In minutes: RMSE 2", "█▄▁", "JFK", "Dashboard: here"):
        assert part in output
