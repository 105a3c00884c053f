"""A file of snapshots, one a line, as `learn --model-field --json` prints them."""

import re
import sys
from pathlib import Path

from stream_app.errors import InputError
from stream_app.records.limits import shown
from stream_app.records.spec import nearest
from stream_app.snapshots.snapshot import Snapshot


def read_snapshots(path: str, model: str | None = None) -> dict[str, Snapshot]:
    """By model, or only that of `model`. Of several versions, the highest counts."""
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        snapshots = list(map(Snapshot.from_json, re.split(rb'\n(?=\{"format":)', content)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if model and model not in (names := {each.model for each in snapshots}):
        near = shown(nearest(model, names))
        raise InputError(f"{path} has no model {shown(model)}; the nearest is {near}.")
    found: dict[str, Snapshot] = {}
    for each in sorted(snapshots, key=lambda each: (each.model, each.version)):
        if model and each.model != model:
            continue
        if (other := found.get(each.model, each)).learner != each.learner:
            raise InputError(
                f"{path} holds both {shown(other.key)} and {shown(each.key)}; keep one."
            )
        found[each.model] = each
    return found
