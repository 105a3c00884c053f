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
@click.option("--topic", "topics", multiple=True, help="A topic to create. Repeat it for more.")
def command(port: int, kafka_dir: Path | None, topics: tuple[str, ...]) -> None:
    """Run a local Apache Kafka in the foreground, for development. Needs Java 17 or later."""
    from stream_app.cluster.broker import LocalKafka
    from stream_app.cluster.connection import Connection
    from stream_app.cluster.topics import create_plain_topics

    say = partial(click.echo, err=True)
    with LocalKafka(port, kafka_dir, say=say) as kafka:
        if topics:
            create_plain_topics(Connection(kafka.bootstrap_servers), topics)
        say(f"Kafka listens on {kafka.bootstrap_servers}. Ctrl-C stops it.")
        click.echo("ready")
        (node,) = kafka.nodes
        node.wait_until_stopped()
        raise node.failure()
