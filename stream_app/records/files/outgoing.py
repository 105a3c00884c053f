"""A file's rows as records for a topic, in any form that msgspec writes as an object."""

from collections import defaultdict
from contextlib import suppress
from itertools import compress, islice, repeat
from typing import Any

import msgspec
import numpy as np

from stream_app.records.drafts import Draft
from stream_app.records.envelopes import Slot
from stream_app.records.files.reader import Stretch
from stream_app.records.grid import Grid
from stream_app.records.reading import Reading


class _Envelope(msgspec.Struct, omit_defaults=True, gc=False):
    features: Any
    target: Any
    model: Any = None
    id: Any = None
    weight: Any = None


def records_by_model(
    stretch: Stretch, reading: Reading, model: str | None = None
) -> dict[str, list[Any]]:
    """Envelopes if the targets are known, and flat records otherwise. `model` overrides theirs."""
    grid, rows = stretch.grid, stretch.rows
    if reading.targets or any(isinstance(name, Slot) for name in grid.names):
        records = _envelopes(stretch.draft, model)
    else:
        records = _objects(grid)
    if stretch.faults:
        kept = np.ones(len(records), bool)
        kept[list(stretch.faults)] = False
        records = list(compress(records, kept.tolist()))
    if model or len(rows.models) == 1:
        return {model or rows.models[0]: records}
    grouped = defaultdict(list)
    for code, record in zip(rows.model_codes.tolist(), records, strict=True):
        grouped[rows.models[code]].append(record)
    return grouped


def _envelopes(draft: Draft, model: str | None) -> list[Any]:
    models = repeat(model) if model else draft.marks.get("model", repeat(None))
    ids, weights = draft.marks.get("id", repeat(None)), draft.marks.get("weight", repeat(None))
    parts = _objects(draft.features), _objects(draft.targets), models, ids, weights
    return list(map(_Envelope, *parts))


def _objects(grid: Grid) -> list[Any]:
    values = iter(grid.values.tolist())
    if grid.is_dense():
        # Structs are several times quicker to make than dicts, but not every name can be in one.
        with suppress(ValueError):
            names = {f"f{place}": name for place, name in enumerate(grid.names)}
            record = msgspec.defstruct("Record", list(names), rename=names, gc=False)
            return list(map(record, *[values] * len(names)))
    pairs = zip(np.array(grid.names, object)[grid.columns].tolist(), values, strict=True)
    return list(map(dict, map(islice, repeat(pairs), np.diff(grid.starts).tolist())))
