"""`treewire serve`"""

import logging
from functools import partial

import click

from stream_app.cli.job_options import start_logging
from stream_app.cli.kafka_options import kafka_options
from stream_app.cluster.connection import Connection


@click.command()
@kafka_options
@click.option(
    "--http-port", type=click.IntRange(0, 65535), default=8080, help="0 takes a free one."
)
@click.option(
    "--http-host",
    default="127.0.0.1",
    help="The address to listen on. There is no login: whoever reaches it can read every tree.",
)
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="A host name under which it is reached, as through a proxy. Repeat it for more.",
)
def command(
    connection: Connection, http_port: int, http_host: str, allow_host: tuple[str, ...]
) -> None:
    """Serve the dashboard and the prediction API, from the snapshots topic alone."""
    import asyncio

    from stream_app.web.server import serve

    start_logging("info")
    logging.getLogger("aiohttp").setLevel(logging.ERROR)  # a handler that fails must show
    asyncio.run(serve(connection, http_host, http_port, allow_host, partial(start_logging, "info")))
