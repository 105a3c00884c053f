"""The tree in Graphviz's DOT language."""

from stream_app.snapshots.format import Document
from stream_app.snapshots.outline import Outline, boosting_note, printable


def to_dot(document: Document, max_nodes: int | None = None) -> str:
    outline = Outline(document)
    rows = [
        f"digraph {_quote(document.model)} {{",
        '  node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica];',
        "  edge [fontname=Helvetica, fontsize=11];",
    ]
    if note := boosting_note(document):
        rows.append(f"  graph [label={_quote(note)}, fontname=Helvetica];")
    for line in outline.lines(max_nodes):
        label = _quote(outline.answer(line.index), outline.details(line))
        fill = "" if document.nodes[line.index].feature is not None else ', fillcolor="#e3f3ee"'
        rows.append(f"  n{line.index} [label={label}{fill}];")
        if line.parent is not None:
            condition = _quote(str(line.condition))
            rows.append(f"  n{line.parent.index} -> n{line.index} [label={condition}];")
    return "\n".join([*rows, "}\n"])


def _quote(*lines: str) -> str:
    # Graphviz reads HTML entities even in a plain label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
