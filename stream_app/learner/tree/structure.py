"""The arrays that a tree is made of. Most of those with an entry per node use only leaves'."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Component, array, record
from stream_app.jit.kernels import lean_kernel
from stream_app.learner.tree.observers.criterion import TEST
from stream_app.learner.tree.observers.pool import Observers

MOST_TERMS = 24

NODE = record(
    left="i4",  # NONE in a leaf
    right="i4",
    typical_error="f8",  # these three are the Page-Hinkley test's, which every row passes
    excess_error="f8",
    watched="i8",
    **TEST,
    parent="i4",
    live="?",
    excess_rows="i8",  # since the error began to rise
    review_at="i8",  # excess rows; 0 until the alarm
    gain="f8",  # its split's merit per row
    past_weight="f8",  # of the rows that a subtree in its place had, and that its own has not
)
LEAF = record(
    weight="f8",
    rows="i8",
    born="i8",  # a serial
    visits="i8",  # since it was born
    newest="i8",  # the serial at which the list of its rows starts
    terms="i8",
    fit_rows="f8",  # faded
    unfitted="i8",
    fit_at="i8",
    unobserved="i8",
    oldest_unobserved="i8",  # a serial
    waited="i8",  # rows since its last split attempt
    attempt_at="i8",
    thorough_at="i8",  # rows
    queued="?",
)
LEAF_OUTPUT = record(
    origin="f8",  # subtracted from targets, so that sums of large ones keep their precision
    low="f8",
    high="f8",
    scale="f8",  # the mean absolute error
    weight="f8",  # of the rows that had this target
    total="f8",  # of their targets, less the origin
    squares="f8",  # of the working responses, faded as the moments are
)
TERM = record(input="i8", center="f8", slow_ridge="f8")
ROW = record(leaf="i4", error="f4")
"""The error is the square root of the loss that the row had before it was learned."""


class Tree(Component):
    grace_period: int = 0
    log_inverse_delta: float = 0.0
    tie_threshold: float = 0.0
    max_depth: int = 0
    leaf_limit: int = 0
    member_limit: int = 0
    """The most categories that one split may name."""

    root: int = 0
    leaf_count: int = 1
    dropped_leaves: int = 0
    growing_alternative: bool = False
    pasts: Array = array("f8", "nodes", "outputs", 2)
    """Of the rows in a node's `past_weight`: the weight that had each target, and its total."""
    nodes: Array = array(NODE, "nodes")
    leaves: Array = array(LEAF, "nodes")
    leaf_outputs: Array = array(LEAF_OUTPUT, "nodes", "outputs")
    observers: Observers

    # Each leaf's linear model. Term 0 is the intercept, and `slopes` shrink toward `priors`.
    terms: Array = array(TERM, "nodes", "terms")
    slopes: Array = array("f8", "nodes", "outputs", "terms")
    priors: Array = array("f8", "nodes", "outputs", "terms")
    gram: Array = array("f8", "nodes", "terms", "terms")
    cross: Array = array("f8", "nodes", "outputs", "terms")

    # The leaves that are due for an update.
    queue_length: int = 0
    queue: Array = array("i8", "nodes")

    # For each row of the window.
    rows: Array = array(ROW, "window", fill=NONE)
    links: Array = array("u2", "window")
    """How many serials back its leaf's previous row is."""
    offsets: Array = array("f8", "window", "outputs")
    """A part of its score that the leaf takes as given, and does not fit."""

    def subtree(self, root: int) -> Array:
        """A node and all below it, level by level."""
        order = np.empty(len(self.nodes), np.int64)
        return order[: _list_below(self.nodes, root, order)]

    def live_leaves(self) -> Array:
        return np.flatnonzero(self.nodes["live"] & (self.nodes["left"] == NONE))

    def live_splits(self) -> Array:
        return np.flatnonzero(self.nodes["live"] & (self.nodes["left"] != NONE))

    def reserve_nodes(self) -> None:
        """Have room for one more split."""
        if 2 * self.leaf_count + 2 > (size := len(self.nodes)):
            self.resize(nodes=size + max(size // 2, 16))


@lean_kernel
def _list_below(nodes: Array, root: int, order: Changed[Array]) -> int:
    order[0], listed, place = root, 1, 0
    while place < listed:
        node, place = nodes[order[place]], place + 1
        if node.left != NONE:
            order[listed], order[listed + 1], listed = node.left, node.right, listed + 2
    return listed
