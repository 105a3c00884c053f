"""A model's learners side by side. Only scores of the same records share a table."""

import math
from typing import Any

from stream_app.snapshots.format import Score
from stream_app.snapshots.outline import count
from stream_app.snapshots.summary import Summary
from stream_app.web.dashboard.standing import of_target
from stream_app.web.dashboard.versions import Trees

_Scores = dict[str, Score | None]


def comparisons(trees: Trees, chosen: str | None) -> list[dict[str, Any]]:
    """The recent tables of every target, the chosen one first, and then its longer ones."""
    if chosen is None:
        return []
    main = trees[0]
    alike = [tree for tree in trees if _has_same_recent_records(tree, main)]
    same = "the same " if len(alike) > 1 else ""
    recent: dict[str, _Scores] = {f"{same}recent records": {x.learner: x.score for x in alike}}
    for tree in trees:
        if tree not in alike:
            span = f"other records, up to number {_reached(tree):,}"
            recent.setdefault(span, {})[tree.learner] = tree.score
    longer: dict[str, _Scores] = {}
    for tree in trees:
        if tree.learner != "id3" and (metrics := tree.snapshot.metrics).recent:
            span = f"the {count(metrics.records, 'record')} scored so far"
            longer.setdefault(span, {})[tree.learner] = metrics
    longer["records that came after a snapshot"] = {main.learner: main.snapshot.metrics.published}
    spans = [(target, recent) for target in dict.fromkeys([chosen, *main.targets])]
    tables = (
        {"target": target, "records": records, "scores": _known(scores, target)}
        for target, span in [*spans, (chosen, longer)]
        for records, scores in span.items()
    )
    return [table for table in tables if table["scores"]]


def _known(scores: _Scores, target: str) -> list[tuple[str, Score]]:
    own = ((learner, of_target(score, target)) for learner, score in scores.items() if score)
    return [(learner, x) for learner, x in own if x != Score(x.records)]


def _has_same_recent_records(tree: Summary, main: Summary) -> bool:
    """A recent score's `records` is a faded count, which is low if it began later."""
    return _reached(tree) == _reached(main) and math.isclose(
        tree.score.records, main.score.records, rel_tol=0.05
    )


def _reached(tree: Summary) -> int:
    """How many records it has seen. ID3's `records` counts only those still in its window."""
    return tree.version if tree.learner == "id3" else tree.records
