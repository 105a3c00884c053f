"""A snapshot as plain text, for terminals."""

from collections import Counter

from stream_app.snapshots.outline import Outline, count, printable, spell_number
from stream_app.snapshots.snapshot import Snapshot


def summarize(snapshot: Snapshot) -> str:
    """One line: the model, its size, and its error beside the naive baseline."""
    metrics = snapshot.metrics
    parts = [
        f"{snapshot.key} version {snapshot.version}",
        count(snapshot.records, "record"),
        count(len(snapshot.nodes), "node"),
    ]
    for name, error in [("MAE", metrics.mae), ("error rate", metrics.error_rate)]:
        if error is not None:
            parts.append(f"{name} {spell_number(error)}")
    if metrics.baseline is not None:
        parts.append(f"baseline {spell_number(metrics.baseline)}")
    return printable(", ".join(parts))


def weigh_features(snapshot: Snapshot, most: int = 6) -> str:
    """One line, since slopes and the effects of categories do not show in the drawing."""
    shares: Counter[str] = Counter()
    for source in snapshot.document.inputs:
        shares[source.name] += round(100 * source.importance)
    named = [f"{name} {share}%" for name, share in shares.most_common(most) if share]
    return printable(f"What matters: {', '.join(named)}") if named else ""


def draw_tree(snapshot: Snapshot, max_lines: int | None = 40) -> str:
    """A node per line. A tree too large for `max_lines` shows the nodes most records reach."""
    outline = Outline(snapshot.document)
    indents = {0: ""}
    rows = []
    for line in outline.lines(max_lines):
        lead = ", ".join(snapshot.targets) or "all records"
        if line.parent is not None:
            is_last, indent = line is line.parent.below[-1], indents[line.parent.index]
            indents[line.index] = indent + ("   " if is_last else "│  ")
            lead = f"{indent}{'└─' if is_last else '├─'} {line.condition}"
        rows.append(printable(f"{lead} → {outline.answer(line.index)}  ({outline.details(line)})"))
    return "\n".join(rows)
