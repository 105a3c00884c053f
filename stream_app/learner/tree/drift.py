"""Watches every node's error for a lasting rise, by a Page-Hinkley test in its own units."""

from stream_app.jit.component import NONE, Array, Changed, Component, Record
from stream_app.jit.kernels import inlined
from stream_app.learner.levels import AUTOCORRELATED

TOLERANCE = 1.25
ALARM = 80.0
"""In typical errors, summed over the rows whose error exceeded the tolerance."""
CAP = 6.0
"""No single row counts for more typical errors than this."""
TYPICAL_ROWS = 500
WARM_UP_ROWS = 50
FIRST_REVIEW = 192
AUTOCORRELATED_REVIEW = 4096
"""Where errors are autocorrelated, short rises are usual, so one must last this long."""
RECOVERY_ROWS = 1024
UNSETTLED = 1.8
"""The ratio to its lowest error above which the whole tree is reviewed every `RECOVERY_ROWS`."""
LOWEST_RISE = 1.02
"""Each time, so that the reviews end on a stream that has become harder for good."""


class DriftDetector(Component):
    """Each node's own test is kept in the node, which its rows pass anyway."""

    suspect: int = NONE
    """The node that is to be reviewed now."""
    lowest_error: float = 0.0
    """The lowest that the root's typical error has been lately."""
    unsettled_rows: int = 0


@inlined
def patience(autocorrelation: float) -> int:
    """How many rows a rise must last before a review."""
    return AUTOCORRELATED_REVIEW if autocorrelation > AUTOCORRELATED else FIRST_REVIEW


@inlined
def watch_path(
    detector: Changed[DriftDetector], nodes: Changed[Array], leaf: int, error: float, wait: int
) -> None:
    """Update a leaf and the nodes above it, and name the highest that is due for a review."""
    index = leaf
    while index != NONE:
        node = nodes[index]
        typical, node.watched = node.typical_error, node.watched + 1
        excess = node.excess_error + (min(error, CAP * typical) - TOLERANCE * typical)
        node.typical_error += (error - typical) / min(node.watched, TYPICAL_ROWS)
        rising = (excess > 0) & (node.watched > WARM_UP_ROWS)
        node.excess_error, node.excess_rows = rising * excess, rising * (node.excess_rows + 1)
        if node.review_at != 0:  # the alarm has been raised
            if not rising:
                node.review_at = 0
            elif node.excess_rows >= node.review_at:
                detector.suspect = index
        elif node.excess_error > ALARM * typical:
            node.review_at = max(node.excess_rows, wait)
        index = node.parent


@inlined
def watch_recovery(
    detector: Changed[DriftDetector], root: Changed[Record], index: int, wait: int
) -> None:
    """Review the whole tree now and then while its error stays far above what it has been.

    The end of a gradual change raises no alarm, but leaves a tree that was grown on a mixture.
    """
    if root.watched < TYPICAL_ROWS:
        return
    risen = detector.lowest_error * LOWEST_RISE
    detector.lowest_error = min(risen, root.typical_error) if risen > 0 else root.typical_error
    unsettled = root.typical_error > UNSETTLED * detector.lowest_error
    detector.unsettled_rows = unsettled * (detector.unsettled_rows + RECOVERY_ROWS)
    if detector.unsettled_rows >= wait:
        root.excess_rows, detector.suspect = detector.unsettled_rows, index
        detector.unsettled_rows = 0
