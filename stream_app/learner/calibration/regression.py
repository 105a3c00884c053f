"""A regression's calibration: three curves over its score, for the shift and the interval's ends.

Each is linear between knots at quantiles of the scores, and is learned by stochastic gradient
steps. A step compares the label with today's curve at the score that was given, not with the
answer that was given, so a late label causes no feedback loop.
"""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import LANES, Vector, slice_at, total
from stream_app.learner import losses
from stream_app.learner.features.columns import clip
from stream_app.learner.least_squares import square
from stream_app.learner.losses import Loss
from stream_app.learner.predictions import LASTING

MISSED = 0.1
"""The share of targets that an interval leaves out."""
SHIFT, BELOW, ABOVE, ESTIMATE, VARIANCE, WEIGHT = range(6)
"""The SHIFT is its ESTIMATE, shrunk by the VARIANCE of the steps and the WEIGHT of the rows."""
KNOT_RANKS = (0, 6, 16, 27, 37, 48, 58, 63)
SAMPLES = 64
PRIOR_ROWS = 30.0
"""At each knot, in favour of no shift."""
MOST_MEMORY = 40_000
"""The curves remember the later half of the rows, up to this many."""
INTERVAL_GAIN = 8.0
FAR = 10.0
"""Where targets pile up at an end of their range, an interval reaches well past it."""
SMALLER_ERRORS = 3.0


class Calibration(Component):
    shifts_scores: bool = True
    rows: Array = array("i8", "outputs")
    squares: Array = array("f8", "outputs", 2)
    """The sum of the weighted squared steps since the knots moved, and of their weights."""
    samples: Array = array("f8", "outputs", SAMPLES)
    """Recent scores."""
    knots: Array = array("f8", "outputs", LANES + 1)
    """After one that is below every score."""
    inverse_gaps: Array = array("f8", "outputs", LANES + 1)
    curves: Array = array("f8", "outputs", 2, WEIGHT + 1, LANES)
    """For LIVE and LASTING answers: the curves' values at the knots, and the weight behind them."""

    def reset(self, output: int | slice, half_width: float | Array = 2.0) -> None:
        self.rows[output] = self.knots[output] = self.inverse_gaps[output] = self.curves[output] = 0
        self.knots[output, 0], self.inverse_gaps[output, 0] = -1e300, 1.0
        self.curves[output, :, BELOW : ABOVE + 1] = np.asarray(half_width)[..., None, None, None]


@inlined
def _hat_basis(calibration: Calibration, output: int, score: float) -> Vector:
    """Each knot's share of a curve's value at this score."""
    knots, inverses = calibration.knots[output], calibration.inverse_gaps[output]
    rising = min(max((score - knots[slice_at(0)]) * inverses[slice_at(0)], 0.0), 1.0)
    falling = min(max((score - knots[slice_at(1)]) * inverses[slice_at(1)], 0.0), 1.0)
    return rising - falling


@inlined
def _read(curves: Array, basis: Vector, score: float, column: Record) -> tuple[float, float, float]:
    every = slice_at(0)
    value = clip(score + total(basis * curves[SHIFT][every]), column)
    return value, total(basis * curves[BELOW][every]), total(basis * curves[ABOVE][every])


@inlined
def calibrate(
    calibration: Calibration, output: int, kind: int, score: float, column: Record
) -> tuple[float, float, float]:
    """The prediction, and how many scales its interval reaches below and above it."""
    score = clip(score, column)
    basis = _hat_basis(calibration, output, score)
    return _read(calibration.curves[output, kind], basis, score, column)


@inlined
def update_curves(
    calibration: Changed[Calibration],
    loss: Loss,
    output: int,
    kind: int,
    score: float,
    scale: float,
    target: float,
    weight: float,
    mean_weight: float,
    column: Record,
) -> None:
    curves, every, score = calibration.curves[output, kind], slice_at(0), clip(score, column)
    basis = _hat_basis(calibration, output, score)
    value, below, above = _read(curves, basis, score, column)
    weights = curves[WEIGHT][every] = curves[WEIGHT][every] + weight * basis
    rates = weight * basis / (weights + PRIOR_ROWS * mean_weight)
    if calibration.shifts_scores:
        estimates, span = curves[ESTIMATE][every], column.high - column.low
        step = losses.newton_step(
            loss, target, clip(score + total(basis * estimates), column), scale
        )
        estimates = curves[ESTIMATE][every] = min(max(estimates + rates * step, -span), span)
        variances = curves[VARIANCE][every]
        variances = curves[VARIANCE][every] = variances + rates * (weight * step * step - variances)
        if kind == LASTING:
            calibration.squares[output, 0] += square(weight * step)
            calibration.squares[output, 1] += weight
        noise = variances / (weights * estimates * estimates + 1e-300)
        curves[SHIFT][every] = estimates * max(1.0 - noise, 0.0)
    # An end that the range cuts off cannot miss, so the other end takes over its share of misses.
    low, high, rates = value - below * scale, value + above * scale, min(INTERVAL_GAIN * rates, 0.3)
    cut_low, cut_high = low <= column.low, high >= column.high
    if scale > 0:
        missed = target <= max(low, column.low) and low > column.low - FAR * (
            value - column.low + scale
        )
        _move_end(curves[BELOW], rates, missed - MISSED * (0.5 + 0.5 * (cut_high > cut_low)))
        missed = target >= min(high, column.high) and high < column.high + FAR * (
            column.high - value + scale
        )
        _move_end(curves[ABOVE], rates, missed - MISSED * (0.5 + 0.5 * (cut_low > cut_high)))


@inlined
def _move_end(curve: Changed[Array], rates: Vector, excess: float) -> None:
    """In proportion to its distance, which can be anything from 0 to hundreds of scales."""
    reach = curve[slice_at(0)]
    curve[slice_at(0)] = max(reach + rates * excess * (reach + 0.5), 0.0)


@inlined
def count_row(
    calibration: Changed[Calibration], output: int, score: float, scratch: Changed[Array]
) -> None:
    """Sample the scores, ever more sparsely. The knots move each time the sample is half new."""
    rows = calibration.rows[output] = calibration.rows[output] + 1
    shift = 0
    while rows >> shift > 2 * SAMPLES and shift < 6:
        shift += 1
    if rows & ((1 << shift) - 1) == 0:
        calibration.samples[output, ((rows >> shift) - 1) % SAMPLES] = score
        if rows >= SAMPLES and (rows >> shift) % (SAMPLES // 2) == 0:
            _move_knots(calibration, output, SAMPLES // 2 << shift, scratch)


@step
def _move_knots(
    calibration: Changed[Calibration], output: int, new_rows: int, scratch: Changed[Array]
) -> None:
    """The curves keep their shape, and their weights fade."""
    ordered, knots, curves = (
        scratch[:SAMPLES],
        calibration.knots[output],
        calibration.curves[output],
    )
    for count in range(SAMPLES):
        place, score = count, calibration.samples[output, count]
        while place > 0 and ordered[place - 1] > score:
            ordered[place] = ordered[place - 1]
            place -= 1
        ordered[place] = score
    least_gap = 1e-6 * (ordered[SAMPLES - 1] - ordered[0]) + 1e-12 * abs(ordered[0]) + 1e-200
    keep = np.exp(-new_rows / min(calibration.rows[output] / 2, MOST_MEMORY))
    # If the errors have since become far smaller, the shifts were learned from a worse model.
    weights, squares = curves[LASTING, WEIGHT][slice_at(0)], calibration.squares[output]
    usual = total(weights * curves[LASTING, VARIANCE][slice_at(0)]) / total(weights)
    trust = min(1.0, SMALLER_ERRORS * squares[0] / squares[1] / usual)
    squares[0] = squares[1] = 0.0
    moved = scratch[SAMPLES:]
    for knot in range(LANES):
        basis = _hat_basis(calibration, output, ordered[KNOT_RANKS[knot]])
        for kind in range(2):
            for curve in range(WEIGHT):
                value = total(basis * curves[kind, curve][slice_at(0)])
                moved[(kind * WEIGHT + curve) * LANES + knot] = value
    for kind in range(2):
        for curve in range(WEIGHT):
            curves[kind, curve][slice_at(0)] = moved[slice_at((kind * WEIGHT + curve) * LANES)]
        curves[kind, WEIGHT][slice_at(0)] *= keep
        for curve in (SHIFT, ESTIMATE, VARIANCE, WEIGHT):
            curves[kind, curve][slice_at(0)] *= trust
    for knot in range(LANES):
        knots[knot + 1] = max(ordered[KNOT_RANKS[knot]], knots[knot] + least_gap)
        if knot > 0:
            calibration.inverse_gaps[output, knot] = 1 / (knots[knot + 1] - knots[knot])
