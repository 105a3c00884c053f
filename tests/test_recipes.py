"""docs/recipes.md, run as it is written, and judged against what its sample data was made from."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import Child
from stream_app.cluster.subscription import current_snapshots
from stream_app.cluster.topics import describe_topics

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
SECTIONS = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").split("\n## ")[1:]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RECIPES = {section.partition("\n")[0]: BLOCK.findall(section) for section in SECTIONS}


class Terminal:
    def __init__(self, folder):
        self.folder, self.background = folder, []
        command = folder / "treewire"
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m stream_app "$@"\n')
        command.chmod(0o755)
        path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}

    def follow(self, recipe):
        """Runs one block at a time, and yields what it printed."""
        for language, text in RECIPES[recipe]:
            if language == "sh":
                yield "".join(map(self._shell, text.replace("\\\n", "").splitlines()))
            else:
                yield self._run([sys.executable, "-c", text])

    def _shell(self, line):
        if not line.endswith("&"):
            return self._run(["sh", "-c", line])
        log = self.folder / f"background-{len(self.background)}.log"
        command = f"cd {shlex.quote(str(self.folder))} && exec {line.removesuffix('&')}"
        self.background.append(Child(["sh", "-c", command], log, self.environment))
        return ""

    def _run(self, command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, done.stderr
        print(done.stderr + done.stdout)  # shown if the test fails
        return done.stdout


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("recipes"))
    list(terminal.follow("Sample data"))
    yield terminal
    for child in terminal.background:
        child.kill()


def test_a_rare_event_gets_true_probabilities(terminal):
    _, counted = terminal.follow("Predict a rare event")
    payments = pd.read_csv(terminal.folder / "payments.csv")
    risks = pd.read_csv(terminal.folder / "risks.csv").fraud_true
    assert int(counted.split()[0]) == (risks > 0.05).sum()
    is_risky, later = (payments.device == "new") & (payments.amount > 60), payments.index > 20_000
    assert risks[is_risky & later].mean() == pytest.approx(0.3, abs=0.07)
    assert risks[~is_risky & later].mean() == pytest.approx(0.002, abs=0.002)
    assert ((risks > 0.05) == is_risky)[later].mean() > 0.99


def test_a_forecast_is_near_each_stores_usual_demand(terminal):
    list(terminal.follow("Forecast demand per store"))
    week = pd.read_csv(terminal.folder / "next-week.csv", parse_dates=["day"])
    forecast = pd.read_csv(terminal.folder / "forecast.csv")
    lift = np.where(week.day.dt.day_of_week == 5, 1.5, 1) * np.where(week.offer, 1.4, 1)
    usual = 20 * (1 + week.store % 5) * lift
    assert (forecast.sold / usual - 1).abs().mean() < 0.03
    assert ((forecast.sold_high - usual) / usual**0.5).mean() == pytest.approx(1.645, abs=0.3)


@pytest.mark.kafka
def test_a_model_starts_from_history_recovers_and_moves(terminal, connection, wait_for):
    terminal.environment |= {
        "TREEWIRE_BOOTSTRAP_SERVERS": connection.bootstrap_servers,
        "TREEWIRE_APP_ID": connection.app_id,
        "TREEWIRE_SNAPSHOT_INTERVAL": "0.2",
    }
    trip, minutes = {"km": 10, "city": "Oslo"}, pytest.approx(35, abs=0.3)

    def published(records, app=connection):
        def found():
            return [each for each in current_snapshots(app).values() if each.records == records]

        wait_for(lambda: describe_topics(app, [app.topic("snapshots")]))
        return wait_for(found)[0]

    steps = terminal.follow("Start from history")
    next(steps), published(5000), next(steps)
    sound = published(5500)
    assert "5,500 records" in next(steps) and sound.predict_one(trip) == minutes

    steps = terminal.follow("Recover from bad labels")
    next(steps)
    assert published(6000).predict_one(trip) > 50
    history, rollback, _ = steps
    assert "5000" in history and "1,000 records" in rollback
    assert published(5500).nodes == sound.nodes

    _, _, answer = terminal.follow("Back up and move")
    assert published(5500, Connection(connection.bootstrap_servers, "trips-2")).nodes == sound.nodes
    assert float(answer) == minutes
