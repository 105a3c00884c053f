"""`treewire export`"""

import click

from stream_app.errors import InputError


@click.command()
@click.argument("snapshot", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "--to", type=click.Choice(["sql", "dot", "svg", "rules"]), required=True, help="What to write."
)
@click.option("--model", metavar="NAME", help="Which model, if SNAPSHOT holds several.")
@click.option("--table", default="records", help="SQL: the table to read, or schema.table.")
@click.option(
    "--dialect",
    type=click.Choice(["sqlite", "duckdb", "postgresql"], case_sensitive=False),
    default="sqlite",
    help="SQL: the database that will run it.",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMN",
    help="SQL: a column to put before the predictions, such as an id. Repeat it for more.",
)
@click.option(
    "--probabilities", is_flag=True, help="SQL: add a column TARGET_CLASS for each class."
)
@click.option(
    "--max-nodes",
    type=click.IntRange(min=1),
    help="DOT and SVG: draw only this many nodes, those that most records reach.",
)
def command(
    snapshot: str,
    to: str,
    model: str | None,
    table: str,
    dialect: str,
    keep: tuple[str, ...],
    probabilities: bool,
    max_nodes: int | None,
) -> None:
    """Write SNAPSHOT as SQL, rules, DOT or SVG on standard output.

    SNAPSHOT is a JSON file, as `learn --json` and `show --json` print it, or - for standard input.
    """
    from stream_app.cli.snapshot_file import read_snapshots

    chosen, *others = read_snapshots(snapshot, model).values()
    if others:
        raise InputError(f"{snapshot} holds {1 + len(others):,} models; pick one with --model.")
    text = chosen.export(
        to,
        table=table,
        dialect=dialect,
        keep=keep,
        probabilities=probabilities,
        max_nodes=max_nodes,
    )
    click.echo(text.encode(), nl=False)
