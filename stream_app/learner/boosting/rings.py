"""A *ring* is a fixed number of boosted trees whose sum is a score. They are regrown in turn."""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined, lean_kernel, step
from stream_app.jit.simd import LANES, simd_slices
from stream_app.learner.boosting.bins import RINGS, Bins

TREES = 48
MOST_LEAVES = 64
MOST_DEPTH = 10
MOST_ROWS = 32_768
LEAST_ROWS = 64
FITTED, NUDGE, STALE_NUDGE = range(3)
"""A leaf's value as it was grown; what later rows add to it, until regrown trees have taken them
in; and what they had added at the last regrowth, which is about what a snapshot's reader has."""
NODE = record(
    mask="u8",  # a bit for each bin that goes right
    input="i4",
    left="i4",  # the right child is the next node; a leaf is its own child, with no mask
)


class Rings(Component):
    turn: int = 0
    """How many trees each ring has regrown."""
    bins: Bins
    nodes: Array = array(NODE, RINGS, TREES, "ring_nodes")
    values: Array = array("f8", RINGS, TREES, "ring_nodes", "outputs", 3)
    """A split's FITTED value is the mean of its leaves'."""
    gains: Array = array("f8", RINGS, TREES, "ring_nodes")
    """How far one row's gradient would move the leaf's value."""
    node_counts: Array = array("i8", RINGS, TREES, fill=1)
    depths: Array = array("i8", RINGS, TREES)
    intercepts: Array = array("f8", RINGS, "outputs")
    usefulness: Array = array("f8", RINGS, "inputs", fill=1.0)
    """The input's recent share of the gain, in the trees that could use it."""

    def clear(self) -> None:
        self.nodes[:] = self.values[:] = self.gains[:] = self.depths[:] = 0
        self.node_counts[:] = 1


class Rows(Component):
    """A circular buffer of the rows that the trees fit. Its length is a power of two."""

    end: int = 0
    limit: int = 0
    bins: Array = array("u1", RINGS, "ring_rows", "inputs")
    targets: Array = array("f8", "outputs", "ring_rows", fill=np.nan)
    weights: Array = array("f8", "ring_rows")
    scores: Array = array("f8", RINGS, "outputs", "ring_rows")
    """The sum of each ring's trees, without its intercept."""

    @property
    def padded_count(self) -> int:
        """The slots in use, rounded up to whole vectors."""
        return min(-(-self.end // LANES) * LANES, len(self.weights))

    @property
    def slots(self) -> Array:
        """Oldest first."""
        size = len(self.weights)
        return np.arange(max(self.end - size, 0), self.end) & (size - 1)


@inlined
def _child(node: Record, bins: Array) -> int:
    return node.left + int(node.mask >> np.uint64(bins[node.input] & 63) & np.uint64(1))


@inlined
def score_row(
    scores: Changed[Array], rings: Rings, ring: int, bins: Array, places: Changed[Array]
) -> None:
    """All trees take a step at a time, since no step has to wait for another tree's."""
    nodes, values, depth = rings.nodes[ring], rings.values[ring], 0
    for tree in range(TREES):
        places[tree], depth = 0, max(depth, rings.depths[ring, tree])
    for _ in range(depth):
        for tree in range(TREES):
            places[tree] = _child(nodes[tree, places[tree]], bins)
    for output in range(len(scores)):
        fitted = nudge = stale = 0.0
        for tree in range(TREES):
            leaf = values[tree, places[tree], output]
            fitted += leaf[FITTED]
            nudge += leaf[NUDGE]
            stale += leaf[STALE_NUDGE]
        sums = scores[output]
        sums[FITTED], sums[NUDGE], sums[STALE_NUDGE] = fitted, nudge, stale


@inlined
def nudge_leaves(
    rings: Changed[Rings], ring: int, places: Array, output: int, slope: float, curve: float
) -> None:
    """A step that never goes past the row's own target."""
    whole = 0.0
    for tree in range(TREES):
        whole += rings.gains[ring, tree, places[tree]]
    factor = slope / (1 + curve * whole)
    for tree in range(TREES):
        rings.values[ring, tree, places[tree], output, NUDGE] += (
            factor * rings.gains[ring, tree, places[tree]]
        )


@step
def find_leaves(leaves: Changed[Array], nodes: Array, depth: int, bins: Array, count: int) -> None:
    """Of many rows in one tree. Four go together, so that no step waits for the one before."""
    for row in range(0, count, 4):
        a = b = c = d = 0
        for _ in range(depth):
            a, b = _child(nodes[a], bins[row]), _child(nodes[b], bins[row + 1])
            c, d = _child(nodes[c], bins[row + 2]), _child(nodes[d], bins[row + 3])
        leaves[row], leaves[row + 1], leaves[row + 2], leaves[row + 3] = a, b, c, d


@step
def add_tree(scores: Changed[Array], values: Array, sign: float, leaves: Array, count: int) -> None:
    for output in range(len(scores)):
        own, leaf_values = scores[output], values[:, output, FITTED]
        for rows in simd_slices(count):
            own[rows] += sign * leaf_values[leaves[rows]]


@lean_kernel
def add_ring(
    scores: Changed[Array], rings: Rings, ring: int, bins: Array, leaves: Changed[Array]
) -> None:
    """To (outputs, rows) scores. The rows are a multiple of eight."""
    for tree in range(TREES):
        find_leaves(leaves, rings.nodes[ring, tree], rings.depths[ring, tree], bins, len(leaves))
        add_tree(scores, rings.values[ring, tree], 1.0, leaves, len(leaves))


def ring_scores(rings: Rings, ring: int, bins: Array) -> Array:
    scores = np.zeros((rings.values.shape[3], len(bins)))
    add_ring(scores, rings, ring, bins, np.empty(len(bins), np.int32))
    return scores
