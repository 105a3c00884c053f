"""The recent level: a linear forecast of the next residual from the latest ones.

Its signals are the last two residuals, and a fast and a slow moving average of them.
"""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined, step
from stream_app.learner import losses
from stream_app.learner.features.columns import Columns, clip
from stream_app.learner.least_squares import eliminate, explained, solve, square
from stream_app.learner.losses import Loss
from stream_app.learner.predictions import SIGNALS

FAST_RATE = 0.2
SLOW_RATE = 0.02
REFIT_ROWS = 32
FADE = 0.01
"""Of the moments, at each refit."""
RIDGE = 4.0
EVIDENCE = 6.0
"""What a fit explains by chance, in units of the noise."""
MOST_LEVEL = 8.0
"""In ranges of the output. A sharp boundary between classes takes scores far past 0 and 1."""
LEVEL_SHARE = 0.6
"""How much of the level category effects and class scores take as given."""

LEVEL = record(
    level="f8",
    autocorrelation="f8",  # the share of a residual's variance that earlier ones explain
    signals=("f8", SIGNALS),
    coefficients=("f8", SIGNALS),
)


class Levels(Component):
    autocorrelation: float = 0.0
    """Of the output that was refitted last."""
    outputs: Array = array(LEVEL, "outputs")
    moments: Array = array("f8", "outputs", SIGNALS + 1, SIGNALS + 1)


@inlined
def _right_level(loss: Loss, value: float, entry: Record, output: Record) -> float:
    """The level that would have made an answer right."""
    if loss.classifies:
        # Clipped, since an overshoot asks for the level that it had, which could feed on itself.
        level = entry.score + losses.residual(loss, value, value - entry.score, output) - entry.base
        return min(max(level, -MOST_LEVEL), MOST_LEVEL)
    return value - (entry.base if np.isnan(entry.base) else clip(entry.base, output))


@inlined
def update_levels(
    levels: Changed[Levels],
    columns: Columns,
    loss: Loss,
    values: Array,
    weight: float,
    given: Array,
    now: Array,
    system: Changed[Array],
) -> None:
    """The forecast is fitted on the prediction that was `given`, so it suits the labels' delay."""
    for index in range(len(values)):
        output, entry, state = columns.outputs[index], given[index], levels.outputs[index]
        residual = _right_level(loss, values[index], now[index], output)
        if np.isnan(residual):
            continue
        if not np.isnan(entry.base):
            error, delta = abs(values[index] - entry.score), entry.margin / 2
            share = delta / error if 0 < delta < error and loss.huber else 1.0
            response = _right_level(loss, values[index], entry, output)
            _add_moments(levels.moments[index], entry.signals, response, share * weight)
        signals = state.signals
        signals[1], signals[0] = signals[0], residual
        signals[2] += FAST_RATE * (residual - signals[2])
        signals[3] += SLOW_RATE * (residual - signals[3])
        if output.seen & (REFIT_ROWS - 1) == 0:
            _refit(state, levels.moments[index], output.seen, system)
            levels.autocorrelation = state.autocorrelation
        level = 0.0
        for signal in range(SIGNALS):
            level += state.coefficients[signal] * signals[signal]
        span = MOST_LEVEL * (output.high - output.low)
        state.level = min(max(level, -span), span)


@inlined
def _add_moments(moments: Changed[Array], signals: Array, response: float, weight: float) -> None:
    terms = signals[0], signals[1], signals[2], signals[3], response
    for row in range(SIGNALS + 1):
        for column in range(row + 1):
            moments[row, column] += weight * terms[row] * terms[column]


@step
def _refit(
    state: Changed[Record], moments: Changed[Array], rows: int, system: Changed[Array]
) -> None:
    noise = moments[0, 0] / min(rows, REFIT_ROWS / FADE)
    for signal in range(SIGNALS):
        for other in range(signal, SIGNALS + 1):
            system[signal, other] = moments[other, signal]
        system[signal, signal] += RIDGE * noise
    eliminate(system, SIGNALS, 1)
    gain = explained(system, SIGNALS, 0)
    solve(system, SIGNALS, 0, state.coefficients)
    # On shuffled rows the fit is noise, and this shrinks it to zero.
    shrinkage = max(0.0, 1 - EVIDENCE * noise / gain) if gain > 0 else 0.0
    # With late labels the forecast explains little, but neighbouring residuals are still alike.
    lag_one = square(moments[1, 0] / moments[0, 0]) - EVIDENCE * noise / moments[0, 0]
    forecast = shrinkage * gain / moments[SIGNALS, SIGNALS] if shrinkage > 0 else 0.0
    state.autocorrelation = min(lag_one if lag_one > forecast else forecast, 0.99)
    for signal in range(SIGNALS):
        state.coefficients[signal] *= shrinkage
    for row in range(SIGNALS + 1):
        for column in range(row + 1):
            moments[row, column] *= 1 - FADE
