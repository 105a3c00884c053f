"""`treewire id3`: the ID3 tree of a file."""

from collections import defaultdict

import click

from stream_app.cli.record_options import (
    file_argument,
    file_options,
    model_option,
    record_options,
)
from stream_app.errors import InputError
from stream_app.records.files.layout import FileLayout
from stream_app.records.spec import RecordSpec


@click.command()
@file_argument
@click.option("--max-depth", type=click.IntRange(0), help="The depth limit; none by default.")
@click.option("--lines", type=click.IntRange(0), default=60, help="The most to draw; 0 for all.")
@click.option("--json", "as_json", is_flag=True, help="Print each model's snapshot, one a line.")
@model_option
@record_options
@file_options
def command(
    files: tuple[str, ...],
    max_depth: int | None,
    model: str | None,
    lines: int,
    as_json: bool,
    spec: RecordSpec,
    layout: FileLayout,
) -> None:
    """Build the ID3 tree that predicts --target from the other columns of FILE."""
    import numpy as np

    from stream_app.cli.file_input import FileInput
    from stream_app.cli.show import print_snapshot
    from stream_app.id3.training_set import TrainingSet

    sets: dict[str, TrainingSet] = defaultdict(lambda: TrainingSet(spec.task))
    lines_of = defaultdict(list)
    with FileInput(files, spec, layout) as source:
        for rows in source:
            rows = rows.for_model(model) if model else rows.grouped()
            for name, start, stop in rows.spans():
                sets[name].add(rows.batch.slice(start, stop))
                lines_of[name].append(rows.positions[start:stop])
        for name, training in sets.items():
            source.skip(np.concatenate(lines_of[name]), training.targets.refused)
    names = sorted(name for name, training in sets.items() if training.records)
    if not names:
        advice = "" if spec.targets else " Name the column to predict with --target."
        raise InputError(f"{source.reader.name} has no row that can be learned.{advice}")
    for name in names:
        tree = sets.pop(name).build(max_depth, name=name)
        print_snapshot(tree.with_reading(source.reader.reading), lines, as_json, spec.model_field)
