"""`treewire rebuild`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from stream_app.cli import job_options
from stream_app.cli.kafka_options import kafka_options
from stream_app.learner.settings import DEPTH_LIMIT


@click.command()
@kafka_options
@click.option("--every", type=job_options.SECONDS, default=30.0, help="Seconds between rebuilds.")
@click.option(
    "--window",
    type=click.IntRange(1, 100_000_000),
    default=10_000,
    help="How many of a model's latest rows its tree is built from.",
)
@click.option(
    "--max-depth", type=click.IntRange(0, DEPTH_LIMIT), default=3, help="The trees' depth limit."
)
@job_options.checkpoint_interval_option
@job_options.session_timeout_option
@job_options.stall_timeout_option
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the RocksDB table of windows is kept; a temporary folder by default. Kafka "
    "holds a copy.",
)
@job_options.model_memory_option
@job_options.http_port_option
@job_options.http_host_option
@job_options.log_level_option
def command(data_dir: Path | None, **options: Any) -> None:
    """Rebuild the ID3 tree of each model that has new records, and publish it as id3/<model>.

    It reads what the workers read, so it takes none of their options for records. Start more
    copies to share the models.
    """
    job_options.start_logging(options["log_level"])

    from stream_app.cluster.processes import scratch_folder
    from stream_app.job.pace import Pace
    from stream_app.job.rebuild.worker import Rebuilder
    from stream_app.job.runtime.agents import Hosting

    with nullcontext(data_dir) if data_dir else scratch_folder() as folder:
        Rebuilder(
            options["connection"],
            Hosting(
                folder,
                options["http_host"],
                options["http_port"],
                options["session_timeout"],
                options["stall_timeout"],
            ),
            Pace(options["every"], options["checkpoint_interval"]),
            options["window"],
            options["max_depth"],
            options["model_memory"],
        ).run()
