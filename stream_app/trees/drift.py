"""Watches every node's error for a lasting rise, by a Page-Hinkley test in its own units."""

from stream_app.trees.compiled import inlined
from stream_app.trees.layout import NONE, Array, Record


@inlined
def watch(state: Record, nodes: Array, leaf: int, error: float) -> None:
    """Update the nodes above a leaf, and name the highest one that is due for a review."""
    index = leaf
    while index != NONE:
        node = nodes[index]
        node.watched += 1
        node.excess_error += (
            min(error, state.p[32] * node.typical_error) - state.p[25] * node.typical_error
        )
        node.typical_error += (error - node.typical_error) / min(node.watched, state.p[26])
        calm = ((node.excess_error <= 0) | (node.watched < state.p[36])) & (node.review_at == 0)
        node.excess_error = 0.0 if calm else node.excess_error
        node.excess_rows = 0 if calm else node.excess_rows + 1
        node.excess_since = state.serial if calm else node.excess_since
        if node.review_at != 0:
            if node.excess_rows >= node.review_at:
                state.suspect = index
        elif node.excess_error > state.p[27] * node.typical_error:
            node.review_at = max(node.excess_rows, int(state.p[28]))
        index = node.parent
