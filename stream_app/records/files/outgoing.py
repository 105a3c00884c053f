"""A file's rows as records for a topic."""

from collections import defaultdict
from itertools import compress, islice, repeat
from typing import Any

import numpy as np

from stream_app.records.drafts import Draft
from stream_app.records.envelopes import Slot
from stream_app.records.files.reader import Stretch
from stream_app.records.grid import Grid
from stream_app.records.reading import Reading


def records_by_model(
    stretch: Stretch, reading: Reading, model: str | None = None
) -> dict[str, list[dict[str, Any]]]:
    """Envelopes if the targets are known, and flat records otherwise. `model` overrides theirs."""
    grid, rows = stretch.grid, stretch.rows
    if reading.targets or any(isinstance(name, Slot) for name in grid.names):
        records = _envelopes(Draft.from_grid(grid, reading), model)
    else:
        records = _dicts(grid)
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


def _envelopes(draft: Draft, model: str | None) -> list[dict[str, Any]]:
    parts = zip(_dicts(draft.features), _dicts(draft.targets), strict=True)
    envelopes: list[dict[str, Any]] = [
        {"features": features, "target": target} for features, target in parts
    ]
    marks = draft.marks | ({"model": [model] * len(envelopes)} if model else {})
    for role, values in marks.items():
        for envelope, value in zip(envelopes, values, strict=True):
            envelope[role] = value
    return envelopes


def _dicts(grid: Grid) -> list[dict[str, Any]]:
    names = np.array(grid.names, object)[grid.columns].tolist()
    pairs = zip(names, grid.values.tolist(), strict=True)
    return list(map(dict, map(islice, repeat(pairs), np.diff(grid.starts).tolist())))
