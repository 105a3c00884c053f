"""A classifier's calibration: for each class, a curve from its score to its log-probability.

Rows are counted in bins of the score, and the log-odds at fixed knots are fitted to those counts by
logistic regression with a Gaussian prior. A softmax then makes a target's probabilities add up.
"""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, array
from stream_app.jit.kernels import inlined, step
from stream_app.learner.least_squares import eliminate, solve

_LOWER = np.array([-1.0, -0.35, -0.1, -0.02, 0.0, 0.001, 0.003, 0.01, 0.03, 0.08, 0.2, 0.4])
KNOTS = np.concatenate([_LOWER, 1 - _LOWER[::-1]])
"""Scores estimate probabilities, so the knots are closest near 0 and 1."""
SIZE = len(KNOTS)
STEPS = 4
BINS = STEPS * (SIZE - 1) + 1
"""Points at even steps from knot to knot. A row is shared between the two around its score."""
MOST_MEMORY = 100_000
"""The counts remember the later half of the rows, up to this many."""


def _log_odds(softness: float) -> Array:
    """Of the knots, as if each score had about this much noise."""
    soft = (KNOTS + np.sqrt(KNOTS**2 + 4 * softness**2)) / 2
    return np.log(soft / soft[::-1])


def _prior() -> tuple[Array, Array]:
    """The mean and the precision of the log-odds. Rounded, so that every processor agrees."""
    mean, sharp = _log_odds(0.03), _log_odds(0.001)
    # Each is one way in which a curve may differ from the mean, by one standard deviation.
    level, slope, lopsided = np.full(SIZE, 1.5), 4 * (KNOTS - 0.5), 0.15 * np.abs(mean)
    shapes = np.array([level, slope, lopsided, 0.3 * mean, 0.4 * (sharp - mean)])
    local = 0.64 * np.exp(-np.abs(sharp - sharp[:, None]) / 4) + 0.01 * np.eye(SIZE)
    return mean.round(6), np.linalg.inv(shapes.T @ shapes + local).round(6)


PRIOR_MEAN, PRIOR_PRECISION = _prior()
ALL, POSITIVE = 0, 1


class ClassCalibration(Component):
    """Its arrays are for LIVE and LASTING answers. In a regression they are empty."""

    rows: Array = array("i8", "outputs")
    fitted_at: Array = array("i8", "outputs")
    weights: Array = array("f8", "outputs", 2, 2, "bins")
    """Of ALL the rows in each bin, and of those that were of the class."""
    log_odds: Array = array("f8", "outputs", 2, "knots")
    shifts: Array = array("f8", "outputs", 2, "knots")
    """The log-probability less the score."""

    def reset(self, output: int | slice) -> None:
        self.rows[output] = self.fitted_at[output] = self.weights[output] = 0
        self.log_odds[output] = PRIOR_MEAN
        self.shifts[output] = (-np.logaddexp(0, -PRIOR_MEAN) - KNOTS).round(6)


@inlined
def _locate(score: float) -> tuple[int, float]:
    """The knot at the left, and the right one's share. NaN gets a share of 0, so it has a bin."""
    knot = 0
    for other in range(1, SIZE - 1):
        knot += score >= KNOTS[other]
    return knot, min(max(0.0, (score - KNOTS[knot]) / (KNOTS[knot + 1] - KNOTS[knot])), 1.0)


@inlined
def log_probability(calibration: ClassCalibration, output: int, kind: int, score: float) -> float:
    shifts = calibration.shifts[output, kind]
    knot, share = _locate(score)
    return score + shifts[knot] + share * (shifts[knot + 1] - shifts[knot])


@inlined
def softmax(prediction: Changed[Array], outputs: Array, target: int) -> None:
    """Turns the `value` of each of a target's classes from a score into a probability."""
    top, total = -np.inf, 0.0
    for index in range(len(outputs)):
        if outputs[index].target == target:
            top = max(top, prediction[index].value)
    for index in range(len(outputs)):
        if outputs[index].target == target and not np.isnan(prediction[index].value):
            prediction[index].value = np.exp(prediction[index].value - top)
            total += prediction[index].value
    for index in range(len(outputs)):
        if outputs[index].target == target:
            prediction[index].value /= total


@inlined
def count_score(
    calibration: Changed[ClassCalibration],
    output: int,
    kind: int,
    score: float,
    value: float,
    weight: float,
) -> None:
    weights = calibration.weights[output, kind]
    knot, share = _locate(score)
    steps = min(int(STEPS * share), STEPS - 1)
    bin, right = STEPS * knot + steps, weight * (STEPS * share - steps)
    weights[ALL, bin] += weight - right
    weights[ALL, bin + 1] += right
    weights[POSITIVE, bin] += value * (weight - right)
    weights[POSITIVE, bin + 1] += value * right


@inlined
def count_row(
    calibration: Changed[ClassCalibration],
    output: int,
    mean_weight: float,
    system: Changed[Array],
) -> None:
    """Fit the curves again whenever the rows have grown by an eighth, or by 512."""
    rows = calibration.rows[output] = calibration.rows[output] + 1
    new_rows = rows - calibration.fitted_at[output]
    if new_rows >= min(max(rows // 8, 8), 512):
        calibration.fitted_at[output] = rows
        keep = np.exp(-new_rows / min(rows / 2, MOST_MEMORY))
        for kind in range(2):
            _fit(calibration, output, kind, 1 / mean_weight, keep, system)


@step
def _fit(
    calibration: Changed[ClassCalibration],
    output: int,
    kind: int,
    unit: float,
    keep: float,
    system: Changed[Array],
) -> None:
    """One Newton step, after which the counts fade to `keep`."""
    weights, log_odds = calibration.weights[output, kind], calibration.log_odds[output, kind]
    for knot in range(SIZE):
        system[knot, SIZE] = 0.0
        for other in range(SIZE):
            system[knot, other] = PRIOR_PRECISION[knot, other]
            system[knot, SIZE] -= PRIOR_PRECISION[knot, other] * (
                log_odds[other] - PRIOR_MEAN[other]
            )
    for bin in range(BINS):
        if weights[ALL, bin] > 0:
            knot = min(bin // STEPS, SIZE - 2)
            right = bin / STEPS - knot
            left, rows = 1 - right, weights[ALL, bin] * unit
            probability = 1 / (1 + np.exp(-left * log_odds[knot] - right * log_odds[knot + 1]))
            gradient = weights[POSITIVE, bin] * unit - rows * probability
            hessian = rows * probability * (1 - probability)
            system[knot, SIZE] += left * gradient
            system[knot + 1, SIZE] += right * gradient
            system[knot, knot] += left * left * hessian
            system[knot, knot + 1] += left * right * hessian
            system[knot + 1, knot + 1] += right * right * hessian
            weights[ALL, bin] *= keep
            weights[POSITIVE, bin] *= keep
    eliminate(system, SIZE, 1)
    steps, longest = system[SIZE], 2.0
    solve(system, SIZE, 0, steps)
    for knot in range(SIZE):
        longest = max(longest, abs(steps[knot]))
    for knot in range(SIZE):
        log_odds[knot] += steps[knot] * 2 / longest
        calibration.shifts[output, kind, knot] = -np.log1p(np.exp(-log_odds[knot])) - KNOTS[knot]
