"""`treewire predict`: a snapshot's answers for the rows of a file."""

import sys
from collections.abc import Collection
from dataclasses import replace
from itertools import chain, count, islice
from typing import TYPE_CHECKING, Any

import click

from stream_app.cli.csv_output import write_csv, write_header
from stream_app.cli.record_options import file_argument, file_options, model_option
from stream_app.errors import InputError
from stream_app.records.files.layout import FileLayout
from stream_app.records.limits import shown
from stream_app.records.spec import RecordSpec, nearest

if TYPE_CHECKING:
    import numpy as np

    from stream_app.cli.file_input import FileInput
    from stream_app.records.files.reader import Chunk
    from stream_app.records.rows import Rows
    from stream_app.snapshots.columns import Column
    from stream_app.snapshots.snapshot import Snapshot


@click.command()
@click.argument(
    "snapshot_file", metavar="SNAPSHOT", type=click.Path(dir_okay=False, allow_dash=True)
)
@file_argument
@click.option("--probabilities", is_flag=True, help="Add a column TARGET_CLASS for each class.")
@click.option("--intervals", is_flag=True, help="Add the 90% interval: TARGET_low and TARGET_high.")
@click.option(
    "--model-field",
    metavar="NAME",
    help="The field that names each row's model. By default, the one that `learn` was given.",
)
@model_option
@file_options
def command(
    snapshot_file: str,
    files: tuple[str, ...],
    probabilities: bool,
    intervals: bool,
    model_field: str | None,
    model: str | None,
    layout: FileLayout,
) -> None:
    """Predict each row of FILE, as CSV on standard output with one column per target.

    A row that cannot be read gets empty cells, so the output lines up with the input. If SNAPSHOT
    holds several models, one a line, each row is predicted by its own.
    """
    from stream_app.cli.file_input import FileInput
    from stream_app.cli.snapshot_file import read_snapshots
    from stream_app.snapshots.columns import in_order

    if snapshot_file == "-" and "-" in files:
        raise InputError("Only one of SNAPSHOT and FILE can be standard input.")
    if model and model_field:
        raise InputError("Give either --model or --model-field, not both.")
    found = read_snapshots(snapshot_file, model)
    by_row = len(found) > 1 or bool(model_field)
    if not model and len(fields := {each.document.model_field for each in found.values()}) == 1:
        model_field = model_field or fields.pop()
    snapshots = {name: each for name, each in found.items() if each.targets}
    _check_tasks({each.task for each in snapshots.values()}, probabilities, intervals)
    details = probabilities or intervals
    spec, layout = _reading(list(snapshots.values()), model_field, layout)
    with FileInput(files, spec, layout, keep_questions=True, strict=False) as table:
        table.fate = "given no prediction"
        chunks = table.chunks()
        first = list(islice(chunks, 1))
        _check_features(spec, table.reader.names, table.reader.notes)
        by_row |= model_field in table.reader.names  # one model must not answer for the others
        if by_row and first:
            _check_models(first[0], model_field, snapshots, table.reader.names)
        columns = in_order(c for each in snapshots.values() for c in _own_columns(each, details))
        write_header(sys.stdout.buffer, [column.name for column in columns])
        for chunk in chain(first, chunks):
            rows = chunk.rows if by_row else chunk.rows.for_model(*snapshots)
            answers = _answers(snapshots, rows, columns, details, table)
            write_csv(sys.stdout.buffer, _with_gaps(answers, chunk))


def _reading(
    snapshots: list["Snapshot"], model_field: str | None, layout: FileLayout
) -> tuple[RecordSpec, FileLayout]:
    """As the snapshots' training data was read."""
    from stream_app.snapshots.reading import common_reading

    features = tuple(dict.fromkeys(name for each in snapshots for name in each.features))
    learned = common_reading([each.document for each in snapshots])
    others = (set(each.features).difference(each.text_features) for each in snapshots)
    return (
        RecordSpec(features=features, model_field=model_field, learned=learned),
        replace(layout, text_columns=frozenset(features).difference(*others)),
    )


def _check_tasks(tasks: set[Any], probabilities: bool, intervals: bool) -> None:
    if not tasks:
        raise InputError("This snapshot has learned nothing yet, so it has no targets to predict.")
    if probabilities and "classification" not in tasks:
        raise InputError("A regression has no probabilities; --intervals gives its uncertainty.")
    if intervals and "regression" not in tasks:
        raise InputError(
            "A classification has no intervals; --probabilities gives its uncertainty."
        )


def _check_features(spec: RecordSpec, names: set[str], notes: list[str]) -> None:
    absent = [name for name in spec.features if name not in names]
    if not absent or not names:
        return
    listed = ", ".join(map(shown, absent[:5])) + (" and others" if len(absent) > 5 else "")
    if len(absent) == len(spec.features):
        near = shown(nearest(absent[0], names))
        raise InputError(
            f"The file has none of the tree's features ({listed}); the nearest column is {near}."
        )
    notes.append(f"The file lacks {listed}, which the tree reads as missing.")


def _check_models(
    first: "Chunk", field: str | None, models: Collection[str], names: set[str]
) -> None:
    from stream_app.records.envelopes import SLOTS

    if field and field not in names:
        near = shown(nearest(field, names))
        raise InputError(f"There is no column {shown(field)}; the nearest is {near}.")
    if not field and SLOTS["model"] not in first.raw.names:
        raise InputError(
            f"The snapshot file holds {len(models):,} models. Give --model-field with the column "
            "that names each row's, or pick one with --model."
        )


def _own_columns(snapshot: "Snapshot", details: bool) -> list["Column"]:
    from stream_app.snapshots.columns import Column, detail_columns

    columns = list(map(Column.of, snapshot.targets))
    for target, outputs in snapshot.document.outputs_by_target().items() if details else ():
        labels = [snapshot.outputs[output].label for output in outputs]
        columns += detail_columns(target, labels)
    return columns


def _answers(
    snapshots: dict[str, "Snapshot"],
    rows: "Rows",
    columns: list["Column"],
    details: bool,
    table: "FileInput",
) -> "np.ndarray":
    """(columns, rows) objects, with None where a row's model gives no answer."""
    import numpy as np

    from stream_app.cli.details import detail_values
    from stream_app.records.rows import Refusal

    answers, places = np.empty((len(columns), len(rows)), object), dict(zip(columns, count()))
    order = np.argsort(rows.model_codes, kind="stable")
    grouped = rows.take(order)
    for name, start, stop in grouped.spans():
        own = order[start:stop]
        if (snapshot := snapshots.get(name)) is None:
            message = f"There is no snapshot of the model {shown(name)}."
            table.skip(rows.positions, (Refusal(row, "no_snapshot", message) for row in own))
            continue
        cells = grouped.batch.features.slice(start, stop)
        said = snapshot.predict_cells(cells, details, table.reader.notes).values()
        values = [each.predictions for each in said]
        for each in said if details else ():
            values += detail_values(each)
        for column, value in zip(_own_columns(snapshot, details), values, strict=False):
            answers[places[column], own] = np.array(value, object)
    return answers


def _with_gaps(answers: "np.ndarray", chunk: "Chunk") -> list[list[Any]]:
    """With an empty row in the place of each that could not be read."""
    import numpy as np

    rows, refusals = chunk.rows, chunk.refusals
    if refusals:
        lines = np.append(rows.positions, [refusal.position for refusal in refusals])
        elements = np.append(rows.elements, [refusal.element or 0 for refusal in refusals])
        gaps = np.empty((len(answers), len(refusals)), object)
        answers = np.hstack([answers, gaps])[:, np.lexsort((elements, lines))]
    return answers.tolist()
