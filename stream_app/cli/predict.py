"""`treewire predict`: a snapshot's answers for the rows of a file."""

import sys
from typing import TYPE_CHECKING, Any

import click

from stream_app.cli.csv_output import write_csv, write_header
from stream_app.cli.record_options import file_argument, file_options
from stream_app.errors import InputError
from stream_app.records.files.layout import FileLayout
from stream_app.records.limits import shown
from stream_app.records.spec import RecordSpec, nearest

if TYPE_CHECKING:
    from stream_app.records.files.reader import Chunk
    from stream_app.snapshots.snapshot import Snapshot


@click.command()
@click.argument(
    "snapshot_file", metavar="SNAPSHOT", type=click.Path(dir_okay=False, allow_dash=True)
)
@file_argument
@click.option("--probabilities", is_flag=True, help="Add a column TARGET_CLASS for each class.")
@click.option("--intervals", is_flag=True, help="Add the 90% interval: TARGET_low and TARGET_high.")
@file_options
def command(
    snapshot_file: str,
    files: tuple[str, ...],
    probabilities: bool,
    intervals: bool,
    layout: FileLayout,
) -> None:
    """Predict each row of FILE, as CSV on standard output with one column per target.

    A row that cannot be read gets empty cells, so the output lines up with the input.
    """
    from stream_app.cli.file_input import FileInput
    from stream_app.snapshots.snapshot import Snapshot

    if snapshot_file == "-" and "-" in files:
        raise InputError("Only one of SNAPSHOT and FILE can be standard input.")
    snapshot = Snapshot.read(snapshot_file)
    if not snapshot.targets:
        raise InputError("This snapshot has learned nothing yet, so it has no targets to predict.")
    if probabilities and snapshot.task == "regression":
        raise InputError("A regression has no probabilities; --intervals gives its uncertainty.")
    if intervals and snapshot.task == "classification":
        raise InputError(
            "A classification has no intervals; --probabilities gives its uncertainty."
        )
    details = probabilities or intervals
    spec = RecordSpec(
        features=tuple(snapshot.features), categorical=tuple(sorted(snapshot.categorical))
    )
    with FileInput(files, spec, layout, keep_questions=True, strict=False) as table:
        table.fate = "given no prediction"
        chunks = table.chunks()
        first = next(chunks, None)
        _check_features(snapshot, table.reader.names, table.reader.notes)
        write_header(
            sys.stdout.buffer, snapshot.targets + (_added_names(snapshot) if details else [])
        )
        while first:
            write_csv(sys.stdout.buffer, _answers(snapshot, first, details))
            first = next(chunks, None)


def _check_features(snapshot: "Snapshot", names: set[str], notes: list[str]) -> None:
    absent = [name for name in snapshot.features if name not in names]
    if not absent or not names:
        return
    listed = ", ".join(map(shown, absent[:5])) + (" and others" if len(absent) > 5 else "")
    if len(absent) == len(snapshot.features):
        near = shown(nearest(absent[0], names))
        raise InputError(
            f"The file has none of the tree's features ({listed}); the nearest column is {near}."
        )
    notes.append(f"The file lacks {listed}, which the tree reads as missing.")


def _added_names(snapshot: "Snapshot") -> list[str]:
    from stream_app.cli.details import detail_names

    names = []
    for target, outputs in snapshot.document.outputs_by_target().items():
        names += detail_names(target, [snapshot.outputs[output].label for output in outputs])
    return names


def _answers(snapshot: "Snapshot", chunk: "Chunk", details: bool) -> list[list[Any]]:
    import numpy as np

    from stream_app.cli.details import detail_columns

    rows, refusals = chunk.rows, chunk.refusals
    answers = snapshot.predict_cells(rows.batch.features, intervals=details).values()
    columns = [each.predictions for each in answers]
    for each in answers if details else ():
        columns += detail_columns(each)
    if not refusals:
        return columns
    columns = [column + [None] * len(refusals) for column in columns]
    lines = np.append(rows.positions, [refusal.position for refusal in refusals])
    elements = np.append(rows.elements, [refusal.element or 0 for refusal in refusals])
    order = np.lexsort((elements, lines)).tolist()
    return [[column[place] for place in order] for column in columns]
