"""Watches every node's error for a lasting rise, by a Page-Hinkley test in its own units."""

from stream_app.jit.kernels import inlined
from stream_app.learner import tuning
from stream_app.learner.layout import NONE, Array, Record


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
            if excess <= 0:  # it has passed
                node.review_at = 0
            elif node.excess_rows >= node.review_at:
                state.suspect = index
        elif node.excess_error > tuning.DRIFT_ALARM * typical:
            node.review_at = max(node.excess_rows, _patience(state))
        index = node.parent


@inlined
def watch_recovery(state: Record, root: Record) -> None:
    """Review the whole tree now and then while its error stays far above what it has been.

    The end of a gradual change raises no alarm, but leaves a tree that was grown on a mixture.
    """
    if state.serial % tuning.RECOVERY_ROWS or root.watched < tuning.TYPICAL_ROWS:
        return
    risen = state.calm_error * tuning.CALM_RISE
    state.calm_error = min(risen, root.typical_error) if risen > 0 else root.typical_error
    unsettled = root.typical_error > tuning.UNSETTLED * state.calm_error
    state.unsettled_rows = unsettled * (state.unsettled_rows + tuning.RECOVERY_ROWS)
    if state.unsettled_rows >= _patience(state):
        root.excess_rows, state.suspect, state.unsettled_rows = state.unsettled_rows, state.root, 0


@inlined
def _patience(state: Record) -> int:
    return tuning.STREAK_ROWS if state.echo > tuning.STREAKY else tuning.FIRST_REVIEW
