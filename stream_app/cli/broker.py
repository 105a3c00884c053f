from functools import partial
from pathlib import Path

import click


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

    say = partial(click.echo, err=True)
    with LocalKafka(port, kafka_dir, say=say) as kafka:
        say(f"Kafka listens on {kafka.bootstrap_servers}. Ctrl-C stops it.")
        click.echo("ready")
        (node,) = kafka.nodes
        node.wait_until_stopped()
        raise node.failure()
