"""The memory that updating a leaf needs. Nothing in it outlives one update."""

from stream_app.jit.component import Array, Component, array
from stream_app.learner.tree.batch import LeafBatch
from stream_app.learner.tree.leaf_models import FitWorkspace
from stream_app.learner.tree.look_ahead import LookAhead
from stream_app.learner.tree.observers.criterion import SPLIT, Criterion
from stream_app.learner.tree.observers.pool import PADDED_ROWS
from stream_app.learner.tree.observers.update import KeyWorkspace


class TreeWorkspace(Component):
    batch: LeafBatch
    fit: FitWorkspace
    keys: KeyWorkspace
    criterion: Criterion
    look_ahead: LookAhead
    row_sums: Array = array("f8", PADDED_ROWS, "sums")
    """What each row of the batch adds to an observer's node."""
    splits: Array = array(SPLIT, 2, "inputs")
    """Each input's best split, by RESIDUAL and by TARGET."""
    exact_split: Array = array(SPLIT, 1)
