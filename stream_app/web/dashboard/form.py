"""The form that tries a record: a field for each feature, with a value that could be real."""

import json
import math
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from stream_app.records.batch import Field
from stream_app.records.feature_names import split_list_feature
from stream_app.records.known_features import Form, source_of
from stream_app.snapshots.format import Document, Input
from stream_app.snapshots.outline import spell_number
from stream_app.web.dashboard.overview import importances

MOST_FIELDS = 500
MOST_SUGGESTIONS = 200
_MEMBERS_SHOWN = 2

Likely = list[tuple[Input, Any]]
"""Inputs, each with a likely value or None."""


def form_fields(documents: list[Document]) -> list[dict[str, Any]]:
    """The most important first. Where several learners read a feature, the first describes it."""
    fields: dict[str, dict[str, Any]] = {}
    for document in documents:
        categories, inputs = document.categories(), _inputs_by_feature(document)
        for name in list(importances(document))[:MOST_FIELDS]:
            if name not in fields:
                form = max(
                    inputs[name], key=lambda x: sum(i.importance for i, _ in inputs[name][x])
                )
                example, hint = _describe(form, inputs[name][form])
                fields[name] = {
                    "name": name,
                    "example": example if isinstance(example, str) else json.dumps(example),
                    "is_text": isinstance(example, str),
                    "hint": hint,
                    "suggestions": sorted(categories.get(name, ()))[:MOST_SUGGESTIONS],
                }
    return list(fields.values())


def _inputs_by_feature(document: Document) -> dict[str, dict[Form, Likely]]:
    """A value is a busy leaf's center for the input, or else a busy split's cut or category."""
    seen: dict[int, Any] = {}
    cuts: dict[int, list[float]] = defaultdict(list)
    busiest_last = sorted(document.nodes, key=lambda node: node.records)
    for node in busiest_last:
        values: list[Any] = [*(node.cuts or []), *node.routes()]
        if node.input is not None and values:
            seen[node.input] = values[0]
            cuts[node.input] += node.cuts or []
    for node in busiest_last:
        seen.update(zip(node.terms or [], node.centers or [], strict=True))
    found: dict[str, dict[Form, Likely]] = defaultdict(lambda: defaultdict(list))
    for index, source in enumerate(document.inputs):
        value = seen.get(index, next(iter(source.effects or ()), source.low))
        if source.kind != "category" and value is not None:
            value = _possible(value, source, cuts[index])
        name, form = source_of(Field(source.name, source.kind))
        found[name][form].append((source, value))
    return found


def _possible(value: float, source: Input, cuts: list[float]) -> float:
    """Whole if the input seems to be: its limits are values that it had, and cuts lie halfway."""
    limits = [x for x in (source.low, source.high) if x is not None]
    if abs(value) >= 100 or all(x % 1 == 0 for x in limits or (2 * cut for cut in cuts)):
        return round(value)
    return float(f"{value:.3g}")


def _describe(form: Form, inputs: Likely) -> tuple[Any, str]:
    """An example, and a hint at what else would do."""
    (source, value), values = inputs[0], {x.name: value for x, value in inputs}
    parts = {listed[1]: values[x] for x in values if (listed := split_list_feature(x))}
    match form:
        case "times":
            return _moment({x.kind: at for x, at in inputs if at is not None}), "date and time"
        case "lists of categories":
            return list(parts)[:_MEMBERS_SHOWN], "a list of categories"
        case "lists of numbers":
            return [parts.get(n) for n in range(int(max(parts)) + 1)], "a list of numbers"
    hint = "category" if form == "categories" else "number"
    if source.low is not None and source.high is not None:
        hint = f"{_plainly(source.low)} to {_plainly(source.high)}"
    return "" if value is None else value, hint


def _plainly(number: float) -> str:
    """As it may be typed."""
    return spell_number(number).replace(",", "")


def _moment(parts: dict[str, float]) -> str:
    try:
        days = math.floor(parts["date"]) if "date" in parts else None
        day = datetime.today() if days is None else datetime(1970, 1, 1) + timedelta(days)
    except OverflowError:
        return ""
    return f"{day.date()}T{int(parts.get('hour', 12)) % 24:02}:00"
