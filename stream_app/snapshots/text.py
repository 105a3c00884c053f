"""A snapshot as plain text, for terminals."""

from collections import Counter

from stream_app.snapshots.format import Score
from stream_app.snapshots.outline import Outline, count, printable, spell_number
from stream_app.snapshots.snapshot import Snapshot


def summarize(snapshot: Snapshot) -> str:
    """A line on the model, its size and its errors. Several targets each get a line more."""
    parts = [
        f"{snapshot.key} version {snapshot.version}",
        count(snapshot.records, "record"),
        count(len(snapshot.nodes), "node"),
    ]
    if snapshot.boosting:
        parts.append(count(len(snapshot.boosting.roots), "boosted tree"))
    if snapshot.quantile is not None:
        parts.append(f"predicts the {snapshot.quantile:g} quantile")
    targets = snapshot.metrics.targets or {}
    if len(snapshot.targets) > 1 and targets:
        scores = [
            f"  {x}: {', '.join(measures(own)) or 'not scored yet'}" for x, own in targets.items()
        ]
        return "\n".join(map(printable, [", ".join(parts), *scores]))
    return printable(", ".join(parts + measures(snapshot.metrics)))


def measures(score: Score) -> list[str]:
    """Those that are known, the most telling first, each beside its baseline."""
    return [
        f"{name} {spell_number(value)}"
        + ("" if naive is None else f" (baseline {spell_number(naive)})")
        for name, value, naive in [
            ("RMSE", score.rmse, score.rmse_baseline),
            ("bias", score.bias, None),
            ("MAE", score.mae, score.baseline),
            ("log-loss", score.log_loss, score.log_loss_baseline),
            ("AUC", score.auc, None),
            ("error rate", score.error_rate, score.baseline),
        ]
        if value is not None
    ]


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
