"""The latest rows, in a ring buffer. A row's *serial* is how many were learned before it."""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, array
from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined

MOST_WINDOW_ROWS = 8192


class Window(Component):
    """Its length is a power of two, and grows up to `limit`."""

    end: int = 0
    """The serial of the next row."""
    start: int = 0
    """No row is older, though a window that has grown again has room for some."""
    limit: int = 0
    inputs: Array = array("f8", "window", "inputs", fill=np.nan)
    outputs: Array = array("f8", "window", "outputs", fill=np.nan)
    predictions: Array = array("f8", "window", "outputs", fill=np.nan)
    """What the model would have answered just before it learned the row."""
    weights: Array = array("f8", "window")
    sparse_scores: Array = array("f8", "window", "outputs", "has_sparse")
    """What sparse features added to its score then. The last axis is empty while there are none."""


def latest_slots(window: Window, most: int = MOST_WINDOW_ROWS) -> Array:
    """Oldest first."""
    size = len(window.weights)
    return np.arange(max(window.end - min(size, most), window.start), window.end) & (size - 1)


@inlined
def oldest_serial(window: Window) -> int:
    return max(window.end - len(window.weights), window.start)


@inlined
def slot_of(window: Window, serial: int) -> int:
    return serial & (len(window.weights) - 1)


@inlined
def sparse_score(window: Window, slot: int, output: int) -> float:
    return window.sparse_scores[slot, output, 0] if window.sparse_scores.shape[2] else 0.0


@inlined
def append(
    window: Changed[Window], inputs: Array, outputs: Array, prediction: Array, weight: float
) -> None:
    slot = slot_of(window, window.end)
    prefetch(window.inputs, slot + 2, slot + 3)
    for input in range(len(inputs)):
        window.inputs[slot, input] = inputs[input]
    for output in range(len(outputs)):
        window.outputs[slot, output] = outputs[output]
        window.predictions[slot, output] = prediction[output].value
    window.weights[slot] = weight
    window.end += 1
