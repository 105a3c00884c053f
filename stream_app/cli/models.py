import json

import click

from stream_app.cli.kafka_options import kafka_options
from stream_app.cluster.connection import Connection


@click.group()
def command() -> None:
    """List or delete the app's models."""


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
        if as_json:
            click.echo(json.dumps({field: getattr(snapshot, field) for field in fields}))
        else:
            click.echo(summarize(snapshot))
    if not snapshots:
        click.echo(f"{connection.topic('snapshots')} holds no tree yet.", err=True)


@command.command("delete")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--unpublished", is_flag=True, help="Also delete a model that has no snapshot.")
@kafka_options
def delete(models: tuple[str, ...], unpublished: bool, connection: Connection) -> None:
    """Delete each MODEL's trees and all that it learned. Its next record starts it afresh."""
    from stream_app.cluster.catalogue import delete_models, require_model
    from stream_app.cluster.subscription import current_snapshots

    if not unpublished:
        known = {snapshot.model for snapshot in current_snapshots(connection).values()}
        for model in models:
            require_model(model, known)
    delete_models(connection, models)
    for model in models:
        click.echo(f"Workers will delete {model!r} once they reach this point in its records.")
