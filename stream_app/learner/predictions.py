"""The prediction record: what was answered for a row, and from what.

It has an entry per output. When a label comes late, this is what the label is scored against.
"""

import numpy as np

from stream_app.jit.component import NONE, Array, record
from stream_app.jit.kernels import inlined

SIGNALS = 4
PREDICTION = record(
    score="f8",  # NaN if there was no answer
    base="f8",  # the score without the recent level
    margin="f8",
    probability="f8",
    signals=("f8", SIGNALS),  # what the level was worked out from
)


@inlined
def best_class(outputs: Array, target: int, prediction: Array) -> int:
    best = NONE
    for index in range(len(outputs)):
        answered = outputs[index].target == target and not np.isnan(prediction[index].score)
        if answered and (best == NONE or prediction[index].score > prediction[best].score):
            best = index
    return best
