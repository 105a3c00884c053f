"""What the `models` commands do: give a command, wait for the workers, and say what happened."""

import getpass
import socket
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import click

from stream_app.cli.moments import Moment, local_time
from stream_app.cluster.catalogue import published_versions, require_model
from stream_app.cluster.commands import App, open_app
from stream_app.cluster.connection import Connection
from stream_app.cluster.history import ModelHistory, Outcome, RestorePoint
from stream_app.errors import InputError, TreewireError
from stream_app.models.model_file import (
    Models,
    check_replaceable,
    choose_model,
    decode_models,
    encode_models,
    read_models,
    write_models,
)
from stream_app.records.commands import Action, Command, Upload
from stream_app.records.limits import shown
from stream_app.snapshots.outline import printable

LONGEST_SIGNATURE = 200


class Loaded(NamedTuple):
    data: bytes
    """A model file of its own."""
    origin: str


class Session:
    def __init__(self, app: App, by: str, timeout: float) -> None:
        self._app, self._by, self._timeout = app, by[:LONGEST_SIGNATURE], timeout
        self._histories: dict[str, ModelHistory] = {}

    def chosen(self, models: Sequence[str], every: bool) -> list[str]:
        if every and not self._published:
            raise TreewireError("No model is published yet.")
        return sorted(self._published) if every else list(dict.fromkeys(models))

    def histories(self, models: Collection[str]) -> dict[str, ModelHistory]:
        """Of models that exist, or did."""
        histories = self._histories = self._app.histories(set(models))
        for model in models:
            if not histories[model].entries:
                require_model(model, self._published)
        return histories

    def give(self, models: Sequence[str], action: Action, leave_out: bool = False) -> None:
        self.histories(models)
        self._report({model: self._send(model, action, leave_out=leave_out) for model in models})

    def roll_back(self, models: Sequence[str], moment: Moment) -> None:
        points, problems = self._points(self.histories(models), moment)
        offsets = {}
        for point in points:
            origin = f"version {point.version} of {local_time(point.time)}"
            upload = self._app.upload(point.model, self._checked(point)[0], origin)
            offsets[point.model] = self._send(point.model, "rollback", upload)
        self._report(offsets, problems)

    def load(self, models: Mapping[str, Loaded]) -> None:
        self._histories = self._app.histories(models.keys())
        uploads = {name: self._app.upload(name, *loaded) for name, loaded in models.items()}
        self._report({name: self._send(name, "load", upload) for name, upload in uploads.items()})

    def save(self, models: Sequence[str], file: Path, at: Moment | None) -> None:
        """All of them, or else none."""
        check_replaceable(file)
        histories = self.histories(models)
        saved: Models = {}
        points, problems = self._points(histories, at) if at else (self._keep(models), [])
        if problems:
            raise TreewireError("\n".join([*problems, "Nothing was saved."]))
        for point in points:
            saved |= self._checked(point)[1]
        write_models(file, saved)
        for point in points:
            name = shown(point.model)
            click.echo(f"Saved version {point.version} of {name}, with {point.records:,} records.")

    def delete(self, models: Sequence[str], unpublished: bool) -> None:
        for model in () if unpublished else models:
            require_model(model, self._published)
        for model in models:
            self._send(model, "delete")
            click.echo(f"Workers will delete {model!r} once they reach this point in its records.")
        self._note_absence()

    @cached_property
    def _published(self) -> dict[str, int]:
        return published_versions(self._app.connection)

    def _points(
        self, histories: Mapping[str, ModelHistory], moment: Moment
    ) -> tuple[list[RestorePoint], list[str]]:
        """Each model's restore point for a moment, and a sentence on each that has none."""
        if moment.unit == "version" and len(histories) > 1:
            raise InputError("Each model has its own versions, so name a time.")
        points, problems = [], []
        for model, history in histories.items():
            try:
                points.append(self._point(model, history, moment))
            except InputError as error:
                problems.append(str(error))
        return points, problems

    def _point(self, model: str, history: ModelHistory, moment: Moment) -> RestorePoint:
        highest = max((entry.version for entry in history.entries.values()), default=0)
        if moment.unit == "version" and moment.value > highest:
            highest = max(highest, self._published.get(model, 0))
            if moment.value > highest:
                raise InputError(f"{shown(model)} has no {moment}: its highest is {highest}.")
        return moment.point_in(model, history)

    def _checked(self, point: RestorePoint) -> tuple[bytes, Models]:
        data = self._app.read(point)
        return data, decode_models(data, f"The restore point of version {point.version}")

    def _keep(self, models: Sequence[str]) -> list[RestorePoint]:
        """Has the workers make restore points of the models as they are now."""
        others, points = "--at saves a restore point without a worker.", []
        if self._app.has_workers() is False:
            raise TreewireError(f"{self._no_worker}, so nothing was saved. {others}")
        offsets = {model: self._send(model, "save") for model in models}
        for outcome in self._app.outcomes(offsets, self._timeout):
            if not (point := self._histories[outcome.model].point_of(outcome.kept)):
                raise TreewireError(self._told(outcome))
            points.append(point)
        if len(points) < len(models):
            raise TreewireError(
                f"No worker has acted, so nothing was saved. Raise --timeout; or {others}"
            )
        return points

    def _send(
        self, model: str, action: Action, upload: Upload | None = None, leave_out: bool = False
    ) -> int:
        now = time.time_ns() // 1_000_000
        return self._app.send(model, Command(model, action, self._by, now, upload, leave_out))

    def _report(self, offsets: Mapping[str, int], problems: Sequence[str] = ()) -> None:
        waiting, failures, done = dict(offsets), list(problems), 0
        if waiting and not self._note_absence():
            for outcome in self._app.outcomes(dict(offsets), self._timeout):
                del waiting[outcome.model]
                if outcome.done:
                    done += 1
                    click.echo(self._told(outcome))
                else:
                    failures.append(self._told(outcome))
            if waiting and not self._note_absence():
                names = ", ".join(map(shown, list(waiting)[:5]))
                failures.append(
                    f"No worker has acted on {names} within {self._timeout:g} s. The command "
                    "stays in line behind the model's records, so do not give it again: "
                    "`treewire models history` will show what became of it."
                )
        if done and (total := len(offsets) + len(problems)) > 1:
            click.echo(f"Done for {done:,} of {total:,} models.")
        if failures:
            raise TreewireError("\n".join(failures))

    def _told(self, outcome: Outcome) -> str:
        name, text = shown(outcome.model), printable(outcome.account)
        if not outcome.done:
            return f"The {outcome.action} of {name} was refused. {text}"
        history = self._histories[outcome.model]
        was, now = history.point_of(outcome.kept), history.point_of(outcome.version)
        if outcome.replaces and was and now and None not in (was.loss, now.loss):
            text += f" Its recent {now.measure} was {was.loss:.4g}, and is now {now.loss:.4g}."
        return f"{name}, now at version {outcome.version}: {text}"

    def _note_absence(self) -> bool:
        if is_absent := self._app.has_workers() is False:
            click.echo(f"{self._no_worker}. The command takes effect when one starts.", err=True)
        return is_absent

    @property
    def _no_worker(self) -> str:
        return f"No worker of the app {self._app.connection.app_id!r} is running"


@contextmanager
def operating(
    connection: Connection, by: str | None = None, timeout: float = 0
) -> Iterator[Session]:
    with open_app(connection) as app:
        yield Session(app, by or _signature(), timeout)


def models_to_load(path: Path, names: Sequence[str]) -> dict[str, Loaded]:
    """For each name, the file's model of that name or its only one. Without names, all of them."""
    from stream_app.models.stream import StreamModel

    held, chosen = read_models(path), {}
    for name in names or held:
        parts = choose_model(held, name, str(path))
        if not StreamModel.load(parts).records:
            raise InputError(f"The model {shown(name)} in {path} has learned nothing.")
        origin = f"{shown(name if name in held else min(held))} of {shown(path.name)}"
        chosen[name] = Loaded(encode_models({name: parts}), origin)
    return chosen


def _signature() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # a container's user may have no name
        return socket.gethostname()
