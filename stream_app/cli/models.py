"""`treewire models`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_app.cli.kafka_options import kafka_options, partitions_option
from stream_app.cluster.connection import Connection
from stream_app.errors import InputError

if TYPE_CHECKING:
    from stream_app.cli.moments import Moment

MOMENT = "VERSION|TIME"
MOMENT_HELP = "A version, a time such as 09:30 or 2027-01-31T09:30, or a while ago such as 3h."


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> "Moment | None":
    from stream_app.cli.moments import Moment

    try:
        return None if text is None else Moment.parse(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def _check_choice(models: tuple[str, ...], every: bool) -> None:
    if every == bool(models):
        raise click.UsageError("Name at least one MODEL, or else give --all.")


models_argument = click.argument("models", metavar="MODEL...", nargs=-1)
all_option = click.option("--all", "every", is_flag=True, help="Every model.")
by_option = click.option("--by", help="Who the history is to name. By default, user@host.")
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400),
    default=60.0,
    help="Seconds to wait for a worker's next answer.",
)


@click.group()
def command() -> None:
    """List the app's models, take them back in time, pause, save, load or delete them."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each tree.")
@kafka_options
def list_models(as_json: bool, connection: Connection) -> None:
    """Print a line for each model's current trees."""
    from stream_app.cluster.subscription import current_snapshots
    from stream_app.snapshots.text import summarize

    snapshots = current_snapshots(connection).values()
    fields = ("model", "learner", "task", "targets", "version", "records")
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.model):
        paused = snapshot.document.paused
        if as_json:
            listed = {field: getattr(snapshot, field) for field in fields}
            click.echo(json.dumps(listed | {"paused": paused}))
        else:
            click.echo(summarize(snapshot) + " (paused)" * paused)
    if not snapshots:
        click.echo(f"{connection.topic('snapshots')} holds no tree yet.", err=True)


@command.command("history")
@click.argument("model")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each entry.")
@kafka_options
def history(model: str, as_json: bool, connection: Connection) -> None:
    """List MODEL's restore points and the commands that it was given, oldest first."""
    from stream_app.cli.history_table import print_history
    from stream_app.cli.operating import operating

    with operating(connection) as session:
        print_history(session.histories([model])[model], as_json)


@command.command("rollback")
@models_argument
@click.option("--to", "to", metavar=MOMENT, required=True, callback=_moment, help=MOMENT_HELP)
@all_option
@by_option
@timeout_option
@kafka_options
def rollback(models: tuple[str, ...], to: "Moment", every: bool, **options: Any) -> None:
    """Take each MODEL back to its last restore point up to a version or a time."""
    from stream_app.cli.operating import operating

    _check_choice(models, every)
    with operating(**options) as session:
        session.roll_back(session.chosen(models, every), to)


@command.command("pause")
@models_argument
@all_option
@by_option
@timeout_option
@kafka_options
def pause(models: tuple[str, ...], every: bool, **options: Any) -> None:
    """Stop each MODEL learning. It goes on answering, and holds its records."""
    from stream_app.cli.operating import operating

    _check_choice(models, every)
    with operating(**options) as session:
        session.give(session.chosen(models, every), "pause")


@command.command("resume")
@models_argument
@click.option("--leave-out", is_flag=True, help="Do not learn the records of the pause.")
@all_option
@by_option
@timeout_option
@kafka_options
def resume(models: tuple[str, ...], leave_out: bool, every: bool, **options: Any) -> None:
    """Let each MODEL learn again, starting with the records of its pause."""
    from stream_app.cli.operating import operating

    _check_choice(models, every)
    with operating(**options) as session:
        session.give(session.chosen(models, every), "resume", leave_out)


@command.command("save")
@models_argument
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--at", metavar=MOMENT, callback=_moment, help=f"Save a restore point. {MOMENT_HELP}")
@all_option
@by_option
@timeout_option
@kafka_options
def save(
    models: tuple[str, ...], file: Path, at: "Moment | None", every: bool, **options: Any
) -> None:
    """Write each MODEL to a FILE from which it can go on learning."""
    from stream_app.cli.operating import operating

    _check_choice(models, every)
    with operating(**options) as session:
        session.save(session.chosen(models, every), file, at)


@command.command("load")
@models_argument
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@all_option
@partitions_option
@by_option
@timeout_option
@kafka_options
def load(models: tuple[str, ...], file: Path, every: bool, partitions: int, **options: Any) -> None:
    """Put the model in FILE in each MODEL's place, even before the app's first worker starts."""
    from stream_app.cli.operating import models_to_load, operating
    from stream_app.cluster.topics import ensure_topics

    _check_choice(models, every)
    loaded = models_to_load(file, models)
    ensure_topics(options["connection"], ["blocks", "history"], partitions)
    with operating(**options) as session:
        session.load(loaded)


@command.command("delete")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--unpublished", is_flag=True, help="Also delete a model that has no snapshot.")
@by_option
@kafka_options
def delete(models: tuple[str, ...], unpublished: bool, **options: Any) -> None:
    """Delete each MODEL's trees and all that it learned. Its next record starts it afresh."""
    from stream_app.cli.operating import operating

    with operating(**options) as session:
        session.delete(models, unpublished)
