import click

from stream_app.cli.kafka_options import kafka_options, partitions_option
from stream_app.cluster.connection import Connection
from stream_app.cluster.rights import TOPIC_RIGHTS
from stream_app.errors import TreewireError

COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@click.option(
    "--for",
    "commands",
    type=click.Choice(list(TOPIC_RIGHTS)),
    multiple=True,
    help="Check only what this command needs. Can be repeated.",
)
@click.option(
    "--input-topic",
    "input_topics",
    multiple=True,
    help="An input topic to check in place of <app-id>.records. Can be repeated.",
)
@partitions_option
@kafka_options
def command(
    commands: tuple[str, ...],
    input_topics: tuple[str, ...],
    partitions: int,
    connection: Connection,
) -> None:
    """Test the connection, this user's rights and the topics' settings. Changes nothing."""
    from stream_app.cluster.inspection import inspect

    findings = list(inspect(connection, commands or list(TOPIC_RIGHTS), input_topics, partitions))
    width = max(len(finding.subject) for finding in findings)
    for level, subject, text in findings:
        click.echo(f"{click.style(f'{level:7}', fg=COLOURS[level])}  {subject:{width}}  {text}")
    if problems := sum(finding.level == "problem" for finding in findings):
        raise TreewireError(f"Found {problems} problem{'s' if problems > 1 else ''}.")
