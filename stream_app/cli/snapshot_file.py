"""A file of snapshots, one a line, as `learn --model-field --json` prints them, or a model file."""

import re
import sys
from pathlib import Path

from msgspec.structs import replace

from stream_app.errors import InputError
from stream_app.models.model_file import MAGIC, decode_models
from stream_app.records.limits import shown
from stream_app.records.spec import nearest
from stream_app.snapshots.snapshot import Snapshot


def read_snapshots(path: str, model: str | None = None) -> dict[str, Snapshot]:
    """By model, or only that of `model`. Of several versions, the highest counts."""
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    snapshots = (_of_models if content.startswith(MAGIC) else _of_lines)(content, path)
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


def _of_lines(content: bytes, path: str) -> list[Snapshot]:
    try:
        return list(map(Snapshot.from_json, re.split(rb'\n(?=\{"format":)', content)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _of_models(content: bytes, path: str) -> list[Snapshot]:
    # Only now, since they bring the learner.
    from stream_app.cli.resuming import model_field_of
    from stream_app.models.stream import StreamModel

    snapshots = []
    for name, parts in decode_models(content, path).items():
        if (model := StreamModel.load(parts, name)).records:
            document = replace(model.snapshot().document, model_field=model_field_of(parts))
            snapshots.append(Snapshot(document))
    if not snapshots:
        raise InputError(f"No model in {path} has learned anything.")
    return snapshots
