"""A model's trees as the dashboard draws them, so that no wording is written twice."""

from dataclasses import replace
from typing import Any

from xxhash import xxh3_64_hexdigest

from stream_app.snapshots.answers import typical
from stream_app.snapshots.exports.rules import node_rule
from stream_app.snapshots.format import Document
from stream_app.snapshots.outline import Outline, spell_class


def node_views(document: Document, target: str | None) -> list[dict[str, Any]]:
    """Parents first, with the figures of one target."""
    outline, outputs = Outline(document), document.outputs_by_target().get(target or "")
    keys: dict[int | None, str] = {None: ""}
    nodes = []
    for line in outline.lines():
        parent = line.parent.index if line.parent else None
        # A key outlives renumbering, and missing values may change sides under the same split.
        test = line.condition and replace(line.condition, missing=False)
        keys[line.index] = xxh3_64_hexdigest(f"{keys[parent]}{test!r}".encode())
        scores = typical(document, line.index, outputs) if outputs else [0.0]
        label = document.outputs[outputs[scores.index(max(scores))]].label if outputs else None
        nodes.append(
            {
                "index": line.index,
                "key": keys[line.index],
                "parent": parent,
                "condition": str(line.condition or "all records"),
                "answer": outline.target_answer(line.index, outputs) if outputs else "–",
                "records": document.nodes[line.index].records,
                "score": max(scores),
                "label": None if label is None else spell_class(label),
            }
        )
    return nodes


def rule_text(document: Document, index: int) -> str:
    outline = Outline(document)
    return node_rule(outline, next(line for line in outline.lines() if line.index == index))
