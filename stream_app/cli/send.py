"""`treewire send`: a file's rows as records on a topic."""

import gc

import click

from stream_app.cli.kafka_options import kafka_options, partitions_option
from stream_app.cli.record_options import (
    file_argument,
    file_options,
    model_option,
    record_options,
)
from stream_app.cluster.connection import Connection
from stream_app.errors import InputError
from stream_app.garbage import uncollected
from stream_app.records import limits
from stream_app.records.files.layout import FileLayout
from stream_app.records.spec import RecordSpec


@click.command()
@file_argument
@click.option(
    "--topic", help="A topic that exists. By default <app-id>.records, created if need be."
)
@model_option
@click.option(
    "--records-per-message",
    type=click.IntRange(1, limits.MESSAGE_RECORDS),
    default=1000,
    help="Messages are arrays of up to this many records; 1 writes each as a bare object.",
)
@record_options
@file_options
@kafka_options
@partitions_option
def command(
    files: tuple[str, ...],
    topic: str | None,
    model: str | None,
    records_per_message: int,
    spec: RecordSpec,
    layout: FileLayout,
    connection: Connection,
    partitions: int,
) -> None:
    """Produce the rows of FILE as JSON records, each model's in order.

    With --target they are envelopes, which a worker reads with the same --target or with none.
    Without it they are flat, for a worker that has --target.
    """
    with uncollected():  # collecting among the new modules would take a tenth of a large send
        from stream_app.cli.file_input import FileInput
        from stream_app.cluster.sending import open_sender
        from stream_app.records.files.outgoing import records_by_model

        gc.freeze()

    if model and not spec.targets:
        raise InputError("--model needs --target, since only an envelope can name its model.")
    with (
        FileInput(files, spec, layout, keep_questions=True, typed=False) as table,
        open_sender(connection, topic, partitions, records_per_message) as sender,
    ):
        for chunk in table.chunks():
            for name, records in records_by_model(chunk, spec, model):
                sender.send_json(name, records)
    if not sender.records:
        raise InputError(f"{table.reader.name} has no rows to send.")
    click.echo(f"Sent {sender.records:,} records to {sender.topic}.")
