"""What a model minimises. Leaves, observers and category effects know a loss by these functions.

Each takes single numbers or vectors. `scale` is the mean absolute error of the row's leaf.
"""

import numpy as np

from stream_app.jit.component import Component, Record
from stream_app.jit.kernels import inlined
from stream_app.jit.simd import Vector, where

FIT_DELTA = 1.5
SPLIT_DELTA = 4.0
"""Huber's delta, in scales. It is wider for splits, so that a step shows in a few rows."""


class Loss(Component):
    """Squared error by default."""

    classifies: bool = False
    huber: bool = False
    one_sided: bool = False
    """Whether a score may overshoot a target at the end of its range, such as a class's 0 or 1."""


@inlined
def residual(loss: Loss, target: Vector, difference: Vector, output: Record) -> Vector:
    """What is left to fit, from the target less the score."""
    low, high = (output.low, output.high) if loss.one_sided else (-np.inf, np.inf)
    overshoots = ((target >= high) & (difference < 0)) | ((target <= low) & (difference > 0))
    return where(overshoots, 0.0, difference)


@inlined
def huber_delta(loss: Loss, scale: float, multiple: float) -> float:
    """The residual beyond which a row counts as an outlier."""
    return multiple * scale if loss.huber and scale > 0 else np.inf
