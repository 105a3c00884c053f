"""`treewire id3`: the ID3 tree of a file."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from stream_app.cli.reading_options import file_argument, file_options, reading_options
from stream_app.errors import InputError
from stream_app.records.files.layout import FileLayout
from stream_app.records.limits import shown
from stream_app.records.reading import DEFAULT_MODEL, Reading

if TYPE_CHECKING:
    from stream_app.records.rows import Rows


@click.command()
@file_argument
@click.option("--max-depth", type=click.IntRange(0), help="The depth limit; none by default.")
@click.option("--model", metavar="NAME", help="Whose rows to use, if they name several models.")
@click.option("--lines", type=click.IntRange(0), default=60, help="The most to draw; 0 for all.")
@click.option("--json", "as_json", is_flag=True, help="Print the snapshot itself.")
@reading_options
@file_options
def command(
    file: str,
    max_depth: int | None,
    model: str | None,
    lines: int,
    as_json: bool,
    reading: Reading,
    layout: FileLayout,
) -> None:
    """Build the ID3 tree that predicts --target from the other columns of FILE."""
    from stream_app.cli.file_input import FileInput
    from stream_app.cli.show import print_snapshot
    from stream_app.models.id3 import Table

    table, name = Table(reading.task), DEFAULT_MODEL
    with FileInput(file, reading, layout) as source:
        for name, rows in _of_one_model(source, model):  # noqa: B007
            source.skip(rows, table.add(rows.batch))
    print_snapshot(table.build(max_depth, name=name), lines, as_json)


def _of_one_model(source: Iterable["Rows"], chosen: str | None) -> Iterator[tuple[str, "Rows"]]:
    seen: dict[str, None] = {}
    for rows in source:
        names = [rows.models[code] for code in dict.fromkeys(rows.model_codes.tolist())]
        seen |= dict.fromkeys(names)
        if chosen is None and len(seen) > 1:
            first, second, *_ = map(shown, seen)
            raise InputError(f"The rows name several models ({first}, {second}): give --model.")
        if (name := chosen or names[0]) in names:
            yield name, rows.take((rows.model_codes == rows.models.index(name)).nonzero()[0])
    if chosen and seen and chosen not in seen:
        raise InputError(f"No row is for the model {shown(chosen)}.")
