import click

from stream_app.cli.kafka_options import kafka_options
from stream_app.cluster.connection import Connection


@click.command()
@click.argument("model", required=False)
@click.option(
    "--learner", type=click.Choice(["stream", "boosted", "id3"]), help="Only this learner's trees."
)
@click.option("--json", "as_json", is_flag=True, help="Print whole snapshots, one on each line.")
@click.option("--count", type=click.IntRange(1), help="Stop after this many snapshots.")
@kafka_options
def command(
    model: str | None, learner: str | None, as_json: bool, count: int | None, connection: Connection
) -> None:
    """Print a line for each current snapshot, then for each new one, of MODEL or of all models."""
    from stream_app.cluster.subscription import CaughtUp, Deleted, Disconnected, Published, follow
    from stream_app.snapshots.text import summarize

    printed = 0
    for event in follow(connection, model=model, learner=learner, patient=False):
        match event:
            case Published(_, snapshot):
                click.echo(snapshot.to_json() if as_json else summarize(snapshot))
                if (printed := printed + 1) == count:
                    return
            case Deleted(key):
                click.echo(f"{key!r} was deleted.", err=as_json)
            case CaughtUp():
                click.echo(f"Waiting for snapshots on {connection.topic('snapshots')}.", err=True)
            case Disconnected(error):
                click.echo(f"{error} Trying again.", err=True)
