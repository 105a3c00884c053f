"""`treewire learn`: the stream tree on a file, with no broker."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_app.cli.csv_output import write_csv, write_header
from stream_app.cli.label_options import default_label_option, label_policy, label_wait_option
from stream_app.cli.options import learner_options
from stream_app.cli.record_options import (
    file_argument,
    file_options,
    model_option,
    record_options,
)
from stream_app.cli.show import print_snapshot
from stream_app.errors import InputError
from stream_app.job.labels.policy import LabelPolicy
from stream_app.learner.settings import LearnerSettings
from stream_app.records.files.layout import FileLayout
from stream_app.records.files.parts import is_read
from stream_app.records.limits import shown
from stream_app.records.spec import RecordSpec

if TYPE_CHECKING:
    from stream_app.cli.file_input import FileInput
    from stream_app.cli.replay import Outcome, Replay

MODELS_LISTED = 30


@click.command()
@file_argument
@click.option("--lines", type=click.IntRange(0), default=60, help="The most to draw; 0 for all.")
@click.option("--json", "as_json", is_flag=True, help="Print each model's snapshot, one a line.")
@click.option(
    "--predictions",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a CSV of each learned row's prediction, made before it was learned.",
)
@click.option(
    "--probabilities",
    "--intervals",
    "details",
    is_flag=True,
    help="Add to --predictions a column for each class, or for each end of the 90% interval.",
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write the whole model, or all models, to a file from which learning can go on.",
)
@click.option(
    "--resume",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Go on from a saved model. Options that are left out are taken from its file.",
)
@click.option(
    "--label-delay",
    type=click.IntRange(0),
    default=0,
    help="Learn each row this many rows after predicting it.",
)
@click.option(
    "--question-time",
    metavar="NAME",
    help="The column that says when each row was asked. With --label-time, rows are answered and "
    "learned in the order of these times, as a worker would.",
)
@click.option("--label-time", metavar="NAME", help="The column that says when its label came.")
@label_wait_option
@default_label_option
@model_option
@record_options
@learner_options
@file_options
def command(
    files: tuple[str, ...],
    lines: int,
    as_json: bool,
    predictions: Path | None,
    details: bool,
    save: Path | None,
    resume: Path | None,
    label_delay: int,
    question_time: str | None,
    label_time: str | None,
    label_wait: int | str,
    default_label: str | None,
    model: str | None,
    spec: RecordSpec,
    settings: LearnerSettings,
    layout: FileLayout,
) -> None:
    """Grow the stream tree on FILE: CSV, TSV, JSON Lines or Parquet, or - for standard input.

    It is the tree that a worker grows from the same rows.
    """
    from stream_app.cli.backtest import Backtest
    from stream_app.cli.file_input import FileInput
    from stream_app.cli.replay import NO_LIMIT, NO_ROWS, Replay
    from stream_app.cli.resuming import Options, Resuming, Saving

    _check_output("--predictions", predictions, files, {"the model to --resume": resume})
    _check_output("--save", save, files, {"the --predictions": predictions})
    if details and not predictions:
        raise InputError("--probabilities and --intervals add columns to --predictions FILE.")
    options, resumed = Options(spec, label_delay), None
    if resume:
        resumed = Resuming(resume, _given_options(), settings, options, model)
        settings, options, model = resumed.settings, resumed.options, resumed.only_model
        spec, label_delay = options.spec.continuing(resumed.reading), options.label_delay
    labels, backtest = label_policy(label_wait, default_label, spec), None
    if question_time and label_time and not label_delay:
        backtest = Backtest(question_time, label_time, spec)
    elif question_time or label_time or labels != LabelPolicy():
        raise InputError(
            "A backtest needs both --question-time and --label-time, and no --label-delay. "
            "--label-wait and --default-label are for a backtest."
        )
    labels, reading = (labels, backtest.reading) if backtest else (NO_LIMIT, spec)
    replay = Replay(settings, spec.task, model, labels, bool(predictions), details, _say_compiling)
    waiting = resumed.restore(replay) if resumed else NO_ROWS
    saving = Saving(save, replay, options) if save else None
    with FileInput(files, reading, layout, keep_questions=bool(backtest)) as table:
        if backtest:
            outcomes = backtest.run(table, replay)
        elif label_delay:
            at_end = saving.keep_delayed if saving else None
            outcomes = replay.delayed(table, label_delay, waiting, at_end)
        else:
            outcomes = replay.at_once(table)
        outcomes = _remembering(outcomes, table, replay)
        learned = _report(resumed.checked(outcomes) if resumed else outcomes, table, predictions)
        learned &= any(each.records for each in replay.models.values())
        if not (learned or spec.targets):
            table.excuse("no_target")  # the error below says it better
    if not learned:
        advice = "" if spec.targets else " Name the column to predict with --target."
        raise InputError(f"{table.reader.name} has no row that can be learned.{advice}")
    if saving:
        saving.write()
    _print(replay, lines, as_json, spec.model_field)


def _remembering(
    outcomes: Iterable["Outcome"], table: "FileInput", replay: "Replay"
) -> Iterator["Outcome"]:
    """Keeps each model's note of how its rows are read up to date, since it may be saved."""
    for outcome in outcomes:
        reading = table.reader.reading
        for model in replay.models.values():
            model.reading = reading
        yield outcome


def _check_output(
    option: str, path: Path | None, files: tuple[str, ...], others: dict[str, Path | None]
) -> None:
    """Before the work starts, so that none is lost to a typo."""
    if path and not path.parent.is_dir():
        raise InputError(f"{option} cannot write {path}: there is no folder {path.parent}.")
    if path and is_read(path, files):
        raise InputError(f"{option} would overwrite, or be read as, data that is being learned.")
    for what, other in others.items():
        if path and other and _is_same_file(path, other):
            raise InputError(f"{option} would overwrite {what}.")


def _is_same_file(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def _given_options() -> set[str]:
    context, default = click.get_current_context(), click.core.ParameterSource.DEFAULT
    return {name for name in context.params if context.get_parameter_source(name) is not default}


def _report(outcomes: Iterable["Outcome"], table: "FileInput", path: Path | None) -> bool:
    """Returns whether the models took any row."""
    from stream_app.snapshots.columns import Column, in_order

    output, columns, taken = None, list(map(Column.of, table.reader.spec.targets)), 0
    unwritten: set[Column] = set()
    with ExitStack() as stack:
        for outcome in outcomes:
            table.skip(outcome.rows.positions, outcome.refused)
            taken += len(outcome.rows) - len(outcome.refused)
            if path and outcome.predictions:
                if output is None:  # only now, so that a mistake costs no earlier file
                    output = stack.enter_context(path.open("wb"))
                    coming = (Column.of(field.name) for field in outcome.rows.batch.targets.fields)
                    columns = in_order(
                        [*columns, *outcome.predictions, *(() if columns else coming)]
                    )
                    write_header(output, [column.name for column in columns])
                unwritten |= outcome.predictions.keys() - columns
                write_csv(output, [outcome.kept_predictions(column) for column in columns])
    for name in sorted(column.name for column in unwritten):
        table.reader.notes.append(f"{shown(name)} came too late to have a column in {path}.")
    return taken > 0


def _say_compiling() -> None:
    click.echo("Compiling the learner. This happens once, and takes under a minute.", err=True)


def _print(replay: "Replay", lines: int, as_json: bool, model_field: str | None) -> None:
    from stream_app.snapshots.snapshot import Snapshot
    from stream_app.snapshots.text import summarize

    models = [model for _, model in sorted(replay.models.items()) if model.records]
    if as_json or len(models) == 1:
        for model in models:
            *others, answering = map(Snapshot, model.documents())
            for other in () if as_json else others:
                click.echo(summarize(other))
            print_snapshot(answering, lines, as_json, model_field)
        return
    for model in models[:MODELS_LISTED]:
        for document in model.documents():
            click.echo(summarize(Snapshot(document)))
    if len(models) > MODELS_LISTED:
        click.echo(f"... and {len(models) - MODELS_LISTED:,} more models; --json prints them all.")
