"""The arrays that a stream tree is made of.

An *input* is one kind of value of one feature. An *output* is one number that the tree fits: a
regression target, or one class of a target as 0 or 1. Rows are numbered by a *serial* as they
are learned. Kernels never allocate: when an array is full they stop, and Python makes room.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.jit.reference import opener
from stream_app.jit.simd import LANES

Array = NDArray[Any]
Record = Any
"""One element of an array whose dtype is below."""

NONE = -1
RARE = -1.0
"""Stands for every category that has no id of its own."""
MEMBERS = 8
"""The most categories that one split names."""
MOST_TERMS = 24
INPUTS, OUTPUTS, CATEGORIES = range(3)
"""The hash tables in `names`."""
SIGNALS = 4
NUMBER_BYTES = 25
"""The most that a number takes in a snapshot."""
HISTORY = 64
FIRST_LOOK = 32
"""After this many values, a column is checked for a wild one among them."""
MOST_WINDOW_ROWS = 8192
SHEET_ROWS = 1024
"""The most rows that a leaf works on at once."""
OBSERVERS_AT_ONCE = 8


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


STATE = _record(
    grace_period="i8",
    surprise="f8",  # ln(1 / delta)
    tie_threshold="f8",
    max_depth="i8",
    textbook="?",
    classifies="?",
    on_trial="?",  # an alternative subtree is being grown
    look_due="?",
    mean_weight="f8",
    unsettled_rows="i8",
    calm_error="f8",  # the lowest that the root's typical error has been lately
    records="i8",
    serial="i8",  # lags `records` by those of weight 0
    inputs="i8",  # in use; the arrays have spare columns
    numeric_inputs="i8",
    categories="i8",
    category_bytes="i8",  # what they take in a snapshot
    category_limit="i8",  # the bytes that the other limits allow for
    longest_label="i8",  # and the longest label that they do
    root="i8",
    leaves="i8",
    leaf_limit="i8",
    member_limit="i8",
    window_limit="i8",
    pool_end="i8",
    observed="i8",  # observer nodes in use
    observed_limit="i8",
    due="i8",  # leaves in the queue
    suspect="i8",  # the node whose drift is to be reviewed now
    gave_way="i8",  # leaves dropped for better ones
    sharpness="f8",
    echo="f8",  # of the output that was blended last
    history_stride="i8",
)
INPUT = _record(
    key="u8",
    categorical="?",
    seen="i8",
    novel="i8",  # values that look like a fresh id
    low="f8",
    high="f8",
    last="f8",
    travel="f8",  # the sum of its steps from row to row
)
OUTPUT = _record(
    key="u8",
    target="i8",
    seen="i8",
    whole="?",  # every value was a whole number
    mean="f8",
    low="f8",
    high="f8",
    last="f8",
    offset="f8",
    margin="f8",  # the interval's half-width, in units of a leaf's spread
    bias="f8",  # the faded mean of the residuals that effects learn from
    echo="f8",  # the share of a residual's variance that the ones before it foretell
    signals=("f8", SIGNALS),
    blend=("f8", SIGNALS),
)
TALLY = _record(records="f8", error="f8", baseline="f8", last_value_baseline="f8", covered="f8")
TEST = {
    "input": "i4",
    "missing_left": "?",
    "categorical": "?",
    "threshold": "f8",  # numbers up to and including it go left
    "gap_low": "f8",  # no value seen so far lies between these two
    "gap_high": "f8",
    "members": ("i4", MEMBERS),  # categories that go left, padded with NONE
}
NODE = _record(
    left="i4",  # NONE in a leaf
    right="i4",
    typical_error="f8",
    excess_error="f8",
    watched="i8",
    **TEST,
    parent="i4",
    live="?",
    excess_rows="i8",  # since the error began to rise
    review_at="i8",  # excess rows; 0 until the alarm
    gain="f8",  # merit per row of its split
)
LEAF = _record(
    weight="f8",
    rows="i8",
    born="i8",  # serial
    visits="i8",  # since it was born
    newest="i8",  # serial; the window links each row to the leaf's previous one
    terms="i8",
    fit_rows="f8",  # faded
    unfitted="i8",
    fit_at="i8",
    unobserved="i8",
    oldest_unobserved="i8",  # serial
    observed_rows="i8",
    waited="i8",
    attempt_at="i8",
    trial_at="i8",  # rows
    queued="?",
)
LEAF_OUTPUT = _record(
    origin="f8",  # subtracted from targets, so that sums of large ones keep their precision
    low="f8",
    high="f8",
    spread="f8",  # typical absolute error
    weight="f8",  # of the rows that had this target
    total="f8",  # of their targets, less the origin
    squares="f8",  # of the goals, faded as the moments are
    noise="f8",  # the sum of squared residuals that the observers have seen
)
TERM = _record(input="i8", center="f8", slow_ridge="f8")
RUN = _record(start="i4", size="i4", room="i4")
ROW = _record(weight="f8", previous="i8", error="f4", leaf="i4")
CATEGORY = _record(key="u8", input="i8", label="i8", variance="f8", count="f8")
"""`label` indexes the labels of the rows that brought it in, for Python to look up then."""
NAME = _record(key="u8", code="i8")
CUT = _record(merit="f8", **TEST)
TICKET = _record(score="f8", base="f8", margin="f8", chance="f8", signals=("f8", SIGNALS))
"""What was answered for one output, and from what. `score` is NaN if there was no answer."""

# An observer node is a row of floats: its key, its weight, then two sums per output.
KEY, WEIGHT, SUMS = 0, 1, 2
RESIDUAL, TARGET = 0, 1
"""Which of an output's two sums. In a textbook tree the first holds squares of the target."""


class Tree(NamedTuple):
    """Everything that a tree has learned. `AXES` gives each array's dtype and shape."""

    state: Array
    inputs: Array
    outputs: Array
    nodes: Array
    leaves: Array
    leaf_outputs: Array
    terms: Array
    slopes: Array
    priors: Array
    gram: Array
    cross: Array
    totals: Array
    runs: Array
    pool: Array
    merits: Array
    queue: Array
    rows: Array
    gaps: Array
    offsets: Array
    window: Array
    categories: Array
    effects: Array
    names: Array
    sightings: Array
    momentum: Array
    tallies: Array
    history: Array


AXES: dict[str, tuple[Any, ...]] = {
    "state": (STATE, 1),
    "inputs": (INPUT, "inputs"),
    "outputs": (OUTPUT, "outputs"),
    "nodes": (NODE, "nodes"),
    "leaves": (LEAF, "nodes"),
    "leaf_outputs": (LEAF_OUTPUT, "nodes", "outputs"),
    # A leaf's linear model. Term 0 is the intercept; `priors` is what `slopes` shrink toward.
    "terms": (TERM, "nodes", "terms"),
    "slopes": ("f8", "nodes", "outputs", "terms"),
    "priors": ("f8", "nodes", "outputs", "terms"),
    "gram": ("f8", "nodes", "terms", "terms"),
    "cross": ("f8", "nodes", "outputs", "terms"),
    # Observers. Each leaf and input has a run of the pool; what it lacks of the total is missing.
    "totals": ("f8", "nodes", "sums"),
    "runs": (RUN, "nodes", "inputs"),
    "pool": ("f8", "pool", "sums"),
    "merits": ("f8", "pool"),
    "queue": ("i8", "nodes"),
    # The latest rows, as a ring: their inputs, then their outputs.
    "rows": (ROW, "window"),
    "gaps": ("u2", "window"),  # how far back `previous` is, in an array that stays in the cache
    "offsets": ("f8", "window", "outputs"),
    "window": ("f8", "window", "values"),
    "categories": (CATEGORY, "categories"),
    "effects": ("f8", "categories", "outputs"),
    "names": (NAME, 3, "names"),
    "sightings": ("u8", "sightings"),
    "momentum": ("f8", "outputs", SIGNALS + 1, SIGNALS + 1),
    "tallies": (TALLY, 2, "targets"),  # over all rows, then faded
    "history": (TALLY, HISTORY, "targets"),
}


class Sheet(NamedTuple):
    """Scratch space: the current row, and a leaf's latest rows as columns, newest first."""

    row: Array
    guesses: Array
    ids: Array
    keys: Array
    new: Array
    ticket: Array
    weights: Array
    columns: Array
    offsets: Array
    design: Array
    goals: Array
    fits: Array
    residuals: Array
    sums: Array
    spare: Array
    places: Array
    scales: Array
    left: Array
    cuts: Array
    grams: Array
    crosses: Array
    system: Array
    side: Array
    sides: Array


_ROWS = SHEET_ROWS + LANES
_TERMS = 4 * LANES
SHEET_AXES: dict[str, tuple[Any, ...]] = {
    "row": ("f8", "values"),  # laid out as in the window
    "guesses": ("i8", "inputs"),  # the input of each cell of the last row
    "ids": ("i8", "inputs"),  # the row's categories, rising
    "keys": ("u8", "inputs"),  # the keys of its rare ones, or which inputs a leaf has as terms
    "new": (NAME, 16_384),  # the keys and cells that need a name
    "ticket": (TICKET, "outputs"),
    "weights": ("f8", _ROWS),
    "columns": ("f8", "values", _ROWS),
    "offsets": ("f8", "outputs", _ROWS),
    "design": ("f8", "terms", _ROWS),  # ones, then each term's centered values
    "goals": ("f8", "outputs", _ROWS),  # what the leaf's model should have said
    "fits": ("f8", "outputs", _ROWS),  # what it says, plus the residuals
    "residuals": ("f8", "outputs", _ROWS),
    "sums": ("f8", _ROWS, "sums"),  # what each row adds to an observer node
    "spare": ("f8", 2, _ROWS),
    "places": ("i4", OBSERVERS_AT_ONCE + 1, _ROWS + LANES),
    "scales": ("f8", "outputs"),  # the weight of each output in a merit
    "left": ("f8", 2, "sums"),
    "cuts": (CUT, 3, "inputs"),  # by residuals, by targets, and spare
    "grams": ("f8", 2, _TERMS, _TERMS),
    "crosses": ("f8", 2, "outputs", _TERMS),
    "system": ("f8", _TERMS, "equation"),
    "side": ("f8", "equation", _ROWS),  # the design and residuals on one side of a cut
    "sides": ("f8", "sums", LANES),
}
open_tree = opener("Tree", AXES)
open_sheet = opener("Sheet", SHEET_AXES)


class Rows(NamedTuple):
    """Sparse rows, as in `SparseTable`, with hashes standing for field names and labels."""

    starts: Array
    columns: Array
    values: Array
    field_keys: Array  # odd for a category, whose value indexes `label_keys`
    label_keys: Array
    label_sizes: Array  # in a snapshot


ROWS_AXES: dict[str, tuple[Any, ...]] = {
    "starts": ("i8", "rows"),
    "columns": ("i4", "cells"),
    "values": ("f8", "cells"),
    "field_keys": ("u8", "fields"),
    "label_keys": ("u8", "labels"),
    "label_sizes": ("i8", "labels"),
}
open_rows = opener("Rows", ROWS_AXES)
