from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_app.cli.kafka_options import kafka_options
from stream_app.cluster.connection import Connection

if TYPE_CHECKING:
    from stream_app.snapshots.snapshot import Snapshot


@click.command()
@click.argument("source", metavar="[MODEL | SNAPSHOT]", required=False)
@click.option(
    "--learner",
    type=click.Choice(["stream", "boosted", "id3"]),
    default="stream",
    help="Which of the model's trees.",
)
@click.option("--lines", type=click.IntRange(0), default=60, help="The most to draw; 0 for all.")
@click.option("--json", "as_json", is_flag=True, help="Print the snapshot itself.")
@kafka_options
def command(
    source: str | None, learner: str, lines: int, as_json: bool, connection: Connection
) -> None:
    """Print the trees in a SNAPSHOT file, or a MODEL's current tree from Kafka.

    The model can be left out if it is "default" or the only one.
    """
    for snapshot in _find(source, learner, connection):
        print_snapshot(snapshot, lines, as_json)


def print_snapshot(
    snapshot: "Snapshot", lines: int, as_json: bool, model_field: str | None = None
) -> None:
    import msgspec

    from stream_app.snapshots.outline import boosting_note, printable
    from stream_app.snapshots.text import draw_tree, summarize, weigh_features

    if as_json:
        field = model_field or snapshot.document.model_field
        click.echo(
            msgspec.json.encode(msgspec.structs.replace(snapshot.document, model_field=field))
        )
        return
    click.echo(summarize(snapshot))
    click.echo(draw_tree(snapshot, max_lines=lines or None))
    if note := boosting_note(snapshot.document):
        click.echo(note)
    if features := weigh_features(snapshot):
        click.echo(features)
    if snapshot.learner == "stream" and not snapshot.document.answers_are_constant():
        click.echo("Nodes show their records' average; `export --to rules` shows the whole model.")
    for warning in snapshot.warnings:
        click.echo(f"Warning: {printable(warning)}")


def _find(source: str | None, learner: str, connection: Connection) -> list["Snapshot"]:
    from stream_app.cli.snapshot_file import read_snapshots

    if source and (source == "-" or source.endswith(".json") or _is_file(source)):
        return list(read_snapshots(source).values())

    from stream_app.cluster.catalogue import find_snapshot

    return [find_snapshot(connection, source, learner)]


def _is_file(source: str) -> bool:
    path = Path(source)
    return path.exists() and not path.is_dir()  # is_file() would miss a pipe, such as /dev/stdin
