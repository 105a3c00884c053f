"""A model's history as `treewire models history` prints it."""

import json
from typing import Any

import click

from stream_app.cli.moments import local_time
from stream_app.cluster.history import Entry, ModelHistory, RestorePoint
from stream_app.records.blocks import NO_TIME
from stream_app.snapshots.outline import printable


def print_history(history: ModelHistory, as_json: bool) -> None:
    entries: list[Entry] = [*history.outcomes, *history.points]
    # A command comes before the restore point of the version that it led to.
    rows = [_fields(entry) for entry in sorted(entries, key=lambda entry: entry.version)]
    if not rows:
        click.echo("It has no restore point yet. A running worker makes the first soon.", err=True)
    elif as_json:
        click.echo("\n".join(map(json.dumps, rows)))
    else:
        measure = next((row["measure"] for row in reversed(rows) if row.get("measure")), "loss")
        table = [("time", "version", "records", measure, ""), *map(_cells, rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for time, *numbers, what in table:
            aligned = map(str.rjust, numbers, widths[1:])
            click.echo("  ".join([time.ljust(widths[0]), *aligned, what]).rstrip())


def _fields(entry: Entry) -> dict[str, Any]:
    time = None if entry.time == NO_TIME else local_time(entry.time)
    names: tuple[str, ...]
    if isinstance(entry, RestorePoint):
        kind, names = "restore_point", ("version", "records", "loss", "measure", "size", "occasion")
    else:
        kind, names = entry.action, ("version", "by", "done", "kept", "account")
    return {"kind": kind, "time": time} | {name: getattr(entry, name) for name in names}


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    when = row["time"] or "", str(row["version"])
    if row["kind"] != "restore_point":
        refused = "" if row["done"] else ", refused"
        return *when, "", "", printable(f"{row['kind']} by {row['by']}{refused}: {row['account']}")
    loss = "" if row["loss"] is None else f"{row['loss']:.4g}"
    what = ", ".join(filter(None, ["restore point", row["occasion"]]))
    return *when, f"{row['records']:,}", loss, what
