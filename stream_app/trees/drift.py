"""Watches every node's error for a lasting rise, by a Page-Hinkley test in its own units."""

from stream_app.trees import tuning
from stream_app.trees.compiled import inlined
from stream_app.trees.layout import NONE, Array, Record


@inlined
def watch(state: Record, nodes: Array, leaf: int, error: float) -> None:
    """Update a leaf and the nodes above it, and name the highest that is due for a review."""
    index = leaf
    while index != NONE:
        node = nodes[index]
        typical, node.watched = node.typical_error, node.watched + 1
        rise = min(error, tuning.DRIFT_CAP * typical) - tuning.DRIFT_TOLERANCE * typical
        excess = node.excess_error + rise
        node.typical_error += (error - typical) / min(node.watched, tuning.TYPICAL_ROWS)
        alarmed = node.review_at != 0
        uneasy = alarmed | ((excess > 0) & (node.watched > tuning.WARM_UP_ROWS))
        node.excess_error, node.excess_rows = uneasy * excess, uneasy * (node.excess_rows + 1)
        if alarmed:
            state.suspect = index if node.excess_rows >= node.review_at else state.suspect
        elif node.excess_error > tuning.DRIFT_ALARM * typical:
            node.review_at = max(node.excess_rows, tuning.FIRST_REVIEW)
        index = node.parent
