"""A snapshot as the dashboard draws it, so that no wording is written twice."""

import math
from datetime import datetime, timedelta
from typing import Any

from stream_app.records.times import TIME_KINDS
from stream_app.snapshots.answers import typical
from stream_app.snapshots.exports.rules import node_rule
from stream_app.snapshots.format import Document
from stream_app.snapshots.outline import Line, Outline

_SUGGESTIONS = 200
_HEADER = ("model", "task", "targets", "version", "records", "metrics", "warnings", "drifts")


def tree_view(document: Document) -> dict[str, Any]:
    outline = Outline(document)
    # A boosted model's nodes are its stream tree's, which has a view of its own.
    lines = [] if document.boosting else outline.lines()
    # The first target stands for all of them in colours.
    outputs = next(iter(document.outputs_by_target().values()), [])
    return {name: getattr(document, name) for name in _HEADER} | {
        "quantile": document.quantile,
        "boosted_trees": document.boosting and len(document.boosting.roots),
        "nodes": [_node(outline, line, outputs) for line in lines],
        "features": _features(document),
    }


def rule_view(document: Document, index: int) -> list[str]:
    outline = Outline(document)
    line = next(line for line in outline.lines() if line.index == index)
    return node_rule(outline, line).splitlines()


def _node(outline: Outline, line: Line, outputs: list[int]) -> dict[str, Any]:
    node = outline.document.nodes[line.index]
    scores = typical(outline.document, line.index, outputs) if outputs else [0.0]
    return {
        "index": line.index,
        "parent": line.parent.index if line.parent else None,
        "condition": str(line.condition or "all records"),
        "answer": outline.answer(line.index),
        "records": node.records,
        "score": max(scores),
        "choice": scores.index(max(scores)),
    }


def _features(document: Document) -> list[dict[str, Any]]:
    """The most important first, each with what the form needs."""
    importances: dict[str, float] = {}
    for source in document.inputs:
        importances[source.name] = importances.get(source.name, 0) + source.importance
    categories, examples = document.categories(), _examples(document)
    return [
        {
            "name": name,
            "importance": importances[name],
            "example": examples.get(name, ""),
            "suggestions": sorted(categories.get(name, ()))[:_SUGGESTIONS],
        }
        for name in sorted(importances, key=lambda name: -importances[name])
    ]


def _examples(document: Document) -> dict[str, str]:
    """A likely value per feature: a busy leaf's center for it, or else a busy split's value."""
    seen: dict[int, Any] = {}
    busiest_last = sorted(document.nodes, key=lambda node: node.records)
    for node in busiest_last:
        values: list[Any] = [*(node.cuts or []), *node.routes()]
        if node.input is not None and values:
            seen[node.input] = values[0]
    for node in busiest_last:
        seen.update(zip(node.terms or [], node.centers or [], strict=True))
    examples: dict[str, str] = {}
    moments: dict[str, dict[str, float]] = {}
    for index, source in enumerate(document.inputs):
        value = seen.get(index, next(iter(source.effects or ()), source.low))
        if source.kind in TIME_KINDS:
            parts = moments.setdefault(source.name, {})
            parts.update({} if value is None else {source.kind: value})
        elif isinstance(value, str):
            examples.setdefault(source.name, value)
        elif value is not None:
            examples[source.name] = f"{value:.0f}" if abs(value) >= 10 else f"{value:.3g}"
    return {name: _moment(parts) for name, parts in moments.items()} | examples


def _moment(parts: dict[str, float]) -> str:
    try:
        days = math.floor(parts["date"]) if "date" in parts else None
        day = datetime.today() if days is None else datetime(1970, 1, 1) + timedelta(days)
    except OverflowError:
        return ""
    return f"{day.date()}T{int(parts.get('hour', 12)) % 24:02}:00"
