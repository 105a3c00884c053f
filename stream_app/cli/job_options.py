"""The options that `worker` and `rebuild` share."""

import logging
import sys

import click

from stream_app.cli.options import Size

SECONDS = click.FloatRange(min=0.01, max=86_400)

http_port_option = click.option(
    "--http-port", type=click.IntRange(1, 65_535), help="Serve /healthz, /readyz and /metrics here."
)
http_host_option = click.option("--http-host", default="127.0.0.1", help="The address to serve on.")
checkpoint_interval_option = click.option(
    "--checkpoint-interval",
    type=SECONDS,
    default=10.0,
    help="The least time between checkpoints, in seconds.",
)
session_timeout_option = click.option(
    "--session-timeout",
    type=click.FloatRange(min=2, max=1800),
    default=10.0,
    help="Seconds of silence after which other workers take over this one's partitions.",
)
stall_timeout_option = click.option(
    "--stall-timeout",
    type=click.FloatRange(min=3, max=86_400),
    default=120.0,
    help="Seconds without progress after which /healthz fails and the partitions go to others.",
)
model_memory_option = click.option(
    "--model-memory",
    type=Size(),
    default="1280MB",
    help="Memory for all loaded models. The rest live in the table.",
)
log_level_option = click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    help="Debug adds what Faust and the Kafka clients report.",
)


def start_logging(level: str) -> None:
    # The libraries log every retry as an error; the job says once what matters.
    libraries = logging.INFO if level == "debug" else logging.CRITICAL
    logging.basicConfig(
        stream=sys.stderr, level=libraries, format="%(asctime)s %(levelname)s %(message)s"
    )
    logging.getLogger("stream_app").setLevel(level.upper())
    logging.getLogger("stream_app.job.runtime.group").setLevel(libraries)  # Faust's own classes
