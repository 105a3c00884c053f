"""The loss's gradients on a ring's rows."""

import numpy as np

from stream_app.jit.component import Array, Changed
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import Vector, simd_slices, total, where
from stream_app.learner import losses
from stream_app.learner.boosting.rings import Rings, Rows
from stream_app.learner.boosting.workspace import (
    Workspace,
)
from stream_app.learner.losses import Loss


@inlined
def _exp(exponent: Vector) -> Vector:
    """For exponents up to 0, in vector instructions."""
    small = max(exponent, -40.0) * (1 / 256)
    power = 1.0 + small * (1.0 + small * (0.5 + small * (1 / 6)))
    for _ in range(8):
        power *= power
    return power


@step
def class_gradients(
    work: Changed[Workspace], rings: Rings, rows: Rows, ring: int, outputs: Array, count: int
) -> None:
    """Of the log-loss, with a softmax over each target's classes."""
    scores, intercepts, targets = rows.scores[ring], rings.intercepts[ring], 0
    for index in range(len(outputs)):
        targets, work.units[index] = max(targets, outputs[index].target + 1), 1.0
    for some in simd_slices(count):
        for target in range(targets):
            top, whole = -np.inf, 0.0
            for index in range(len(outputs)):
                if outputs[index].target == target:
                    top = max(scores[index][some] + intercepts[index], top)
            for index in range(len(outputs)):
                if outputs[index].target == target:
                    odds = _exp(scores[index][some] + intercepts[index] - top)
                    work.hessians[index][some], whole = odds, whole + odds
            inverse = 1.0 / whole
            for index in range(len(outputs)):
                if outputs[index].target == target:
                    value, chance = rows.targets[index][some], work.hessians[index][some] * inverse
                    weight = where(np.isnan(value), 0.0, rows.weights[some])
                    work.gradients[index][some] = weight * (where(value == 1, 1.0, 0.0) - chance)
                    work.hessians[index][some] = weight * chance * (1.0 - chance)


@step
def number_gradients(
    work: Changed[Workspace], rings: Rings, rows: Rows, ring: int, loss: Loss, count: int
) -> None:
    for index in range(len(rows.targets)):
        gradients, hessians, sizes, weights = work.gradients[index], work.hessians[index], 0.0, 0.0
        for some in simd_slices(count):
            score = rows.scores[ring, index][some] + rings.intercepts[ring, index]
            residual = rows.targets[index][some] - score
            weight = hessians[some] = where(np.isnan(residual), 0.0, rows.weights[some])
            residual = gradients[some] = where(np.isnan(residual), 0.0, residual)
            sizes, weights = sizes + weight * abs(residual), weights + weight
        scale = total(sizes) / (total(weights) + 1e-300)
        work.units[index] = 1 / scale if scale > 1e-150 else 0.0
        for some in simd_slices(count):
            residual, weight = gradients[some], hessians[some]
            gradients[some] = weight * losses.gradient(loss, residual, scale)
            hessians[some] = weight * losses.hessian(loss, residual, scale)


@step
def fit_intercepts(
    intercepts: Changed[Array], work: Changed[Workspace], rate: float, most: float, count: int
) -> None:
    """A Newton step, which the gradients then allow for."""
    for index in range(len(intercepts)):
        gradients, hessians, slope, curve = work.gradients[index], work.hessians[index], 0.0, 0.0
        for some in simd_slices(count):
            slope, curve = slope + gradients[some], curve + hessians[some]
        move = min(max(rate * total(slope) / (total(curve) + 1e-9), -most), most)
        intercepts[index] += move
        for some in simd_slices(count):
            gradients[some] -= move * hessians[some]
