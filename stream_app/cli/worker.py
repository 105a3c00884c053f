"""`treewire worker`."""

from pathlib import Path
from typing import Any

import click

from stream_app.cli import job_options
from stream_app.cli.kafka_options import kafka_options, partitions_option
from stream_app.cli.label_options import default_label_option, label_policy, label_wait_option
from stream_app.cli.options import learner_options
from stream_app.cli.record_options import message_options, registry_option
from stream_app.errors import InputError


@click.command()
@kafka_options
@click.option(
    "--input-topic",
    multiple=True,
    help="A topic of records, in place of <app-id>.records. May be repeated.",
)
@partitions_option
@message_options
@registry_option
@click.option("--predict", is_flag=True, help="Answer records that have no target.")
@label_wait_option
@default_label_option
@learner_options
@click.option(
    "--snapshot-interval",
    type=job_options.SECONDS,
    default=5.0,
    help="Seconds within which a changed model is published.",
)
@job_options.checkpoint_interval_option
@click.option(
    "--history-interval",
    type=job_options.SECONDS,
    default=3600.0,
    help="The least time between a model's restore points, in seconds.",
)
@job_options.session_timeout_option
@job_options.stall_timeout_option
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="treewire-data",
    help="Where the RocksDB tables are kept. Kafka holds a copy.",
)
@job_options.model_memory_option
@click.option(
    "--max-models",
    type=click.IntRange(min=1),
    default=100_000,
    help="The most models in one partition.",
)
@job_options.http_port_option
@job_options.http_host_option
@click.option("--skip-lost", is_flag=True, help="Go on past what retention removed unread.")
@click.option("--retry-set-aside", is_flag=True, help="Let models that were set aside learn again.")
@click.option("--accept-changes", is_flag=True, help="Read records another way from now on.")
@job_options.log_level_option
def command(**options: Any) -> None:
    """Learn from input topics and publish snapshots.

    Start more workers with the same options to share the work.
    """
    job_options.start_logging(options["log_level"])
    labels = label_policy(options["label_wait"], options["default_label"], options["spec"])
    if labels.default and not options["predict"]:
        raise InputError("--default-label needs --predict, which makes records wait for labels.")

    from stream_app.job.pace import Pace
    from stream_app.job.runtime.agents import Hosting
    from stream_app.job.shards.shard import Rules
    from stream_app.job.worker import Worker

    def picked(*names: str) -> dict[str, Any]:
        return {name: options[name] for name in names}

    Worker(
        **picked("connection", "settings", "spec", "registry", "partitions", "accept_changes"),
        input_topics=options["input_topic"],
        labels=labels if options["predict"] else None,
        hosting=Hosting(
            **picked("data_dir", "http_host", "http_port", "session_timeout", "stall_timeout")
        ),
        pace=Pace(
            **picked("snapshot_interval", "checkpoint_interval", "history_interval"),
            prompt=options["predict"],
        ),
        rules=Rules(**picked("model_memory", "max_models", "retry_set_aside", "skip_lost")),
    ).run()
