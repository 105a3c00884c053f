from pathlib import Path

import click


def announce_fetch() -> None:
    click.echo("Fetching Apache Kafka from Maven Central; this happens once.", err=True)


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=9092, help="The port on 127.0.0.1.")
@click.option(
    "--kafka-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the topics in this folder. Without it they end with the broker.",
)
def command(port: int, kafka_dir: Path | None) -> None:
    """Run a local Apache Kafka in the foreground, for development. Needs Java 17 or later."""
    from stream_app.cluster.broker import LocalKafka

    with LocalKafka(port, kafka_dir, on_fetch=announce_fetch) as kafka:
        click.echo(f"Kafka listens on {kafka.bootstrap_servers}. Ctrl-C stops it.", err=True)
        click.echo("ready")
        (node,) = kafka.nodes
        node.wait_until_stopped()
        raise node.failure()
