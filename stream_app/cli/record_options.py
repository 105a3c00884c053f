"""The options that say how records and files are read."""

from typing import Any

import click

from stream_app.cli.options import Decorator, option_group
from stream_app.records.files.layout import FileLayout
from stream_app.records.limits import check_name
from stream_app.records.spec import RecordSpec


def _names(option: str, text: str, *argument: str) -> Decorator:
    def split(_context: Any, _option: Any, given: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(filter(None, (name.strip() for each in given for name in each.split(","))))

    help_text = f"{text} Repeat it, or put commas between names."
    return click.option(
        option, *argument, multiple=True, metavar="NAMES", callback=split, help=help_text
    )


def _field(option: str, text: str) -> Decorator:
    return click.option(option, metavar="NAME", help=text)


_RECORD_OPTIONS = (
    click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="NAME",
        callback=lambda _context, _option, given: tuple(dict.fromkeys(filter(None, given))),
        help="The field to predict; repeat it for several. Without it, records are envelopes.",
    ),
    _names("--features", "Read only these fields as features."),
    _names("--ignore", "Leave these fields out."),
    _names("--categorical", "Read these fields as categories, even their numbers."),
    _names("--timestamp", "Read these fields' numbers as epoch times.", "timestamps"),
    click.option(
        "--time-zone",
        metavar="ZONE",
        help="The clock on which times give their hour and day, such as Europe/Oslo, or "
        "as-written to ignore their offsets. By default UTC.",
    ),
    _field("--model-field", "The field that names each record's model."),
    _field("--id-field", "The field that holds each record's id."),
    _field("--weight-field", "The field that holds each record's weight."),
    click.option(
        "--task",
        type=click.Choice(["regression", "classification"]),
        help="By default, numeric targets mean regression and others classification.",
    ),
)

message_options = option_group(
    "spec",
    RecordSpec,
    *_RECORD_OPTIONS,
    click.option("--model-from-key", is_flag=True, help="Name each record's model by its key."),
    click.option(
        "--label-topic",
        "label_topics",
        multiple=True,
        metavar="TOPIC",
        help="A topic of late labels, of which only the id, model and target are read.",
    ),
)


record_options = option_group("spec", RecordSpec, *_RECORD_OPTIONS)
"""`message_options` without those that only a topic has."""


def _registry(_context: Any, _option: Any, url: str | None) -> Any:
    if not url:
        return None
    from stream_app.records.formats.registry import Registry

    return Registry(url)


registry_option = click.option(
    "--schema-registry",
    "registry",
    metavar="URL",
    callback=_registry,
    help="A registry of Avro, Protobuf or JSON schemas. It may hold user:password@.",
)

model_option = click.option(
    "--model",
    metavar="NAME",
    callback=lambda _context, _option, name: name and check_name(name, "model's name"),
    help="Give every row to the model of this name.",
)

file_argument = click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, allow_dash=True),
)

file_options = option_group(
    "layout",
    FileLayout,
    click.option(
        "--format",
        type=click.Choice(["csv", "jsonl", "parquet"]),
        help="The file's format, if its name and content mislead.",
    ),
    click.option("--encoding", metavar="NAME", help="The file's encoding, such as cp1252."),
    click.option(
        "--delimiter",
        metavar="CHARACTER",
        callback=lambda _context, _option, given: "\t" if given in ("tab", r"\t") else given,
        help="What stands between cells, such as ; or tab.",
    ),
    click.option(
        "--quote",
        metavar="CHARACTER",
        callback=lambda _context, _option, given: "" if given == "none" else given,
        help="What stands around a quoted cell, or none if quotes are plain text.",
    ),
    click.option(
        "--escape",
        metavar="CHARACTER",
        help="What makes the next character plain text, such as \\.",
    ),
    click.option("--skip-lines", type=click.IntRange(0), help="Lines above the table."),
    click.option("--header/--no-header", default=None, help="Whether the first row holds names."),
    _names("--columns", "Names for the columns of a file without a header."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark."),
    click.option(
        "--date-order",
        type=click.Choice(["day-first", "month-first"]),
        help="How to read 01/02/2024.",
    ),
    click.option(
        "--missing", multiple=True, metavar="TEXT", help="A value that marks a gap, such as -200."
    ),
)
