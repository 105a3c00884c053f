"""What the `models` commands do: give a command, wait for the workers, and say what happened."""

import getpass
import socket
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import click

from stream_app.cli.moments import Moment, local_time
from stream_app.cluster.catalogue import published_versions, require_model
from stream_app.cluster.commands import App, open_app
from stream_app.cluster.connection import Connection
from stream_app.cluster.history import ModelHistory, Outcome, RestorePoint
from stream_app.errors import InputError, TreewireError
from stream_app.models.model_file import (
    Models,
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


class Session:
    def __init__(self, app: App, by: str, timeout: float) -> None:
        self._app, self._by, self._timeout = app, by[:LONGEST_SIGNATURE], timeout

    def chosen(self, models: Sequence[str], every: bool) -> list[str]:
        if every == bool(models):
            raise click.UsageError("Name at least one MODEL, or else give --all.")
        if every and not self._published:
            raise TreewireError("No model is published yet.")
        return sorted(self._published) if every else list(dict.fromkeys(models))

    def histories(self, models: Collection[str]) -> dict[str, ModelHistory]:
        """Of models that exist, or did."""
        histories = self._app.histories(set(models))
        for model in models:
            if not histories[model].entries:
                require_model(model, self._published)
        return histories

    def give(self, models: Sequence[str], action: Action, leave_out: bool = False) -> None:
        self.histories(models)
        self._report({model: self._send(model, action, leave_out=leave_out) for model in models})

    def roll_back(self, models: Sequence[str], to: str) -> None:
        moment, points, problems = Moment.parse(to), [], []
        if moment.unit == "version" and len(models) > 1:
            raise InputError("Each model has its own versions: give --to a time.")
        for model, history in self.histories(models).items():
            try:
                points.append(self._point(model, history, moment))
            except InputError as error:
                problems.append(str(error))
        offsets = {}
        for point in sorted(points, key=lambda point: point.model):
            origin = f"version {point.version} of {local_time(point.time)}"
            upload = self._app.upload(point.model, self._checked(point)[0], origin)
            offsets[point.model] = self._send(point.model, "rollback", upload)
        self._report(offsets, problems)

    def load(self, model: str, data: bytes, origin: str) -> None:
        self._app.histories({model})
        upload = self._app.upload(model, data, f"the model of {shown(origin)}")
        self._report({model: self._send(model, "load", upload)})

    def save(self, model: str, file: Path, at: str | None) -> None:
        history = self.histories([model])[model]
        moment = Moment.parse(at) if at else self._keep(model)
        point = self._point(model, history, moment)
        write_models(file, self._checked(point)[1])
        click.echo(
            f"Saved version {point.version} of {shown(model)}, with {point.records:,} records."
        )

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

    def _keep(self, model: str) -> Moment:
        """Has a worker make a restore point of the model as it is now."""
        others = "--at saves a restore point without a worker."
        if self._app.has_workers() is False:
            raise TreewireError(f"{self._no_worker}, so nothing was saved. {others}")
        for outcome in self._app.outcomes({model: self._send(model, "save")}, self._timeout):
            if outcome.kept is None:
                raise TreewireError(_told(outcome))
            return Moment("version", outcome.kept)
        raise TreewireError(
            f"No worker has acted, so nothing was saved. Raise --timeout; or {others}"
        )

    def _send(
        self, model: str, action: Action, upload: Upload | None = None, leave_out: bool = False
    ) -> int:
        now = time.time_ns() // 1_000_000
        return self._app.send(model, Command(model, action, self._by, now, upload, leave_out))

    def _report(self, offsets: Mapping[str, int], problems: Sequence[str] = ()) -> None:
        waiting, failures = dict(offsets), list(problems)
        if waiting and not self._note_absence():
            for outcome in self._app.outcomes(dict(offsets), self._timeout):
                del waiting[outcome.model]
                if outcome.done:
                    click.echo(_told(outcome))
                else:
                    failures.append(_told(outcome))
            if waiting and not self._note_absence():
                names = ", ".join(map(shown, list(waiting)[:5]))
                failures.append(
                    f"No worker has acted on {names} within {self._timeout:g} s. The command "
                    "stays in line behind the model's records, so do not give it again: "
                    "`treewire models history` will show what became of it."
                )
        if failures:
            raise TreewireError("\n".join(failures))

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


def checked_file(path: Path, model: str) -> bytes:
    """The file's model of this name, or its only one, as a model file of its own."""
    from stream_app.models.stream import StreamModel

    parts = choose_model(read_models(path), model, str(path))
    if not StreamModel.load(parts).records:
        raise InputError(f"The model in {path} has learned nothing.")
    return encode_models({model: parts})


def _signature() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # a container's user may have no name
        return socket.gethostname()


def _told(outcome: Outcome) -> str:
    name, text = shown(outcome.model), printable(outcome.text)
    if not outcome.done:
        return f"The {outcome.action} of {name} was refused. {text}"
    is_undoable = outcome.kept is not None and outcome.action in ("rollback", "load")
    undo = f" To undo this, roll back to {outcome.kept}." if is_undoable else ""
    return f"{name}: {text} Its version is now {outcome.version}.{undo}"
