"""What a model minimises. Leaves, observers, effects and calibration know it by these functions.

Healing judges whole models by its own `row_losses`.
These take single numbers or vectors. `scale` is the mean absolute error of the row's leaf.
"""

import numpy as np

from stream_app.jit.component import Component, Record
from stream_app.jit.kernels import inlined
from stream_app.jit.simd import Vector, where

OVER_RELAXATION = 1.9
"""The quadratic is steeper than the quantile loss, so plain steps fall short. Under 2 is safe."""
SMOOTHING = 0.5
"""Within this many scales of zero the quantile loss is quadratic, so its weights are finite."""
OVERSHOOT_WEIGHT = 0.02
"""Of a class score that is already past its 0 or 1. A little keeps a pure leaf's fit in place."""


class Loss(Component):
    """Squared error, unless one of these says otherwise."""

    quantile: float = 0.0
    """Above 0, the pinball loss of that quantile."""
    classifies: bool = False
    one_sided: bool = False
    """Whether a score may overshoot a target at the end of its range, where answers are clipped.

    That is a class's 0 or 1, but also a regression's least or greatest value.
    """


@inlined
def residual(loss: Loss, target: Vector, difference: Vector, output: Record) -> Vector:
    """What is left to fit, from the target less the score."""
    low, high = (output.low, output.high) if loss.one_sided else (-np.inf, np.inf)
    overshoots = ((target >= high) & (difference < 0)) | ((target <= low) & (difference > 0))
    return where(overshoots, 0.0, difference)


@inlined
def hessian(loss: Loss, residual: Vector, scale: float) -> Vector:
    """Of the quadratic that touches the loss at this residual: the row's weight in a fit."""
    if loss.classifies:
        return where(residual == 0, OVERSHOOT_WEIGHT, 1.0)
    if loss.quantile == 0 or scale == 0:
        return 1.0
    side = where(residual > 0, 2 * loss.quantile, 2 - 2 * loss.quantile)
    return side / max(abs(residual) / (SMOOTHING * scale), 1.0)


@inlined
def gradient(loss: Loss, residual: Vector, scale: float) -> Vector:
    """Negative, so that it points the way in which the score should move."""
    return hessian(loss, residual, scale) * residual * (OVER_RELAXATION if loss.quantile else 1.0)


@inlined
def newton_step(loss: Loss, target: float, prediction: float, scale: float) -> float:
    """The unsmoothed loss's gradient over its expected hessian. It averages 0 at the optimum."""
    if loss.quantile == 0:
        return target - prediction
    # The 3 suits errors between normal and exponential. It sets the pace, not the optimum.
    inverse_density = 3 * scale / np.sqrt(loss.quantile * (1 - loss.quantile))
    return (loss.quantile - (target <= prediction)) * inverse_density
