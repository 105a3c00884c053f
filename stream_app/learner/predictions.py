"""The prediction record: what was answered for a row, and from what.

It has an entry per output. When a label comes late, this is what the label is scored against.
The boosted model's entries follow the stream tree's, with their ids negated.
"""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Record, record
from stream_app.jit.kernels import inlined

SIGNALS = 4
LIVE, LASTING = 0, 1
"""The two kinds of answer: the learner's own, and a snapshot's, which is used for longer."""
PREDICTION = record(
    output="f8",  # its `id`, since outputs can come and go while a record waits for its label
    value="f8",  # the prediction or the class's probability; NaN if there was no answer
    low="f8",
    high="f8",
    base="f8",  # the score of the tree, the effects and the sparse features
    scale="f8",  # the leaf's
    signals=("f4", SIGNALS),  # what the recent level was forecast from, in units of the scale
)
ANY_OUTPUT = 0.0
"""In place of an id: the entry is for the output at its own position."""


@inlined
def unit_of(entry: Record, classifies: bool) -> float:
    """What an entry's signals are counted in. A classifier's mix needs no unit."""
    return entry.scale if entry.scale > 1e-100 and not classifies else 1.0


@inlined
def recall(given: Changed[Array], logged: Array, outputs: Array, boosted: bool) -> None:
    """Put a logged record in the order of today's outputs. Those that it lacks have no answer."""
    for index in range(len(outputs)):
        place, wanted = index + boosted * len(outputs), outputs[index].id * (1 - 2 * boosted)
        if logged[place].output != wanted and (boosted or logged[place].output != ANY_OUTPUT):
            place = 0
            while place < len(logged) - 1 and logged[place].output != wanted:
                place += 1
            if logged[place].output != wanted:
                given[index].value = given[index].base = np.nan
                continue
        given[index] = logged[place]


@inlined
def likeliest_class(outputs: Array, target: int, prediction: Array) -> int:
    best = NONE
    for index in range(len(outputs)):
        answered = outputs[index].target == target and not np.isnan(prediction[index].value)
        if answered and (best == NONE or prediction[index].value > prediction[best].value):
            best = index
    return best
