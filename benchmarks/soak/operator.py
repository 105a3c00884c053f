"""Gives commands to two of the models while the faults strike."""

import threading
from contextlib import suppress
from random import Random
from typing import Self

from benchmarks.soak.load import PAUSED, STEERED
from stream_app.cluster.commands import App, open_app
from stream_app.cluster.connection import Connection
from stream_app.errors import TreewireError
from stream_app.records.commands import Command

ACTIONS = {"rollback": 4, "load": 2, "pause": 2, "resume": 3, "save": 1, "delete": 1}
"""The numbers say how often each comes."""


class Operator:
    """For the length of a `with` block. It ends with both models learning."""

    def __init__(self, connection: Connection, seed: int) -> None:
        self._connection, self._chance = connection, Random(seed)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._operate, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if not failure:
            with open_app(self._connection) as app:
                for model in (PAUSED, STEERED):
                    app.send(model, Command(model, "resume"))

    def _operate(self) -> None:
        while not self._stop.is_set():
            # As when a broker is down, or a point has just been thinned out.
            with suppress(TreewireError), open_app(self._connection) as app:
                while not self._stop.wait(self._chance.uniform(1, 3)):
                    app.send(PAUSED, Command(PAUSED, self._chance.choice(["pause", "resume"])))
                    self._steer(app)
            self._stop.wait(1)

    def _steer(self, app: App) -> None:
        (action,) = self._chance.choices(list(ACTIONS), list(ACTIONS.values()))
        upload = None
        if action in ("rollback", "load"):
            source = STEERED if action == "rollback" else PAUSED
            if not (points := app.histories({source})[source].points):
                return
            point = self._chance.choice(points)
            upload = app.upload(STEERED, app.read(point), f"version {point.version}")
        leave_out = self._chance.random() < 0.5
        app.send(STEERED, Command(STEERED, action, upload=upload, leave_out=leave_out))
