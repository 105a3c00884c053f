import click


@click.command()
@click.option("--records", type=click.IntRange(1), help="Replay only this many flights.")
@click.option("--seconds", type=click.FloatRange(0), default=40, help="How long the replay takes.")
@click.option(
    "--http-port",
    type=click.IntRange(1, 65535),
    help="The dashboard's port. Any free one if unset.",
)
@click.option("--exit-when-done", is_flag=True, help="Stop once every flight is learned.")
def command(
    records: int | None, seconds: float, http_port: int | None, exit_when_done: bool
) -> None:
    """Replay real flights through a Kafka of its own, and watch two models learn which land late.

    Each flight is asked about at its scheduled departure, and its label arrives at landing.
    Starts a broker, a worker, the rebuild worker and the dashboard, and leaves nothing behind.
    Needs Java 17 or later.
    """
    from stream_app.demo.run import run_demo

    run_demo(records, seconds, http_port, stay=not exit_when_done, say=click.echo)
