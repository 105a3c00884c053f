"""Recent levels: linear forecasts of the residual from the residuals before it.

The LIVE forecast is for the next answer. Its signals are the last two residuals and two moving
averages. The LASTING one, which a snapshot carries, is for the next hundred rows or so. Its signals
are four moving averages. On shuffled rows both are zero.
"""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined, step
from stream_app.learner import losses
from stream_app.learner.features.columns import clip
from stream_app.learner.least_squares import eliminate, explained, solve, square
from stream_app.learner.losses import Loss
from stream_app.learner.predictions import LASTING, LIVE, SIGNALS, unit_of

FAST_RATE = 0.2
SLOW_RATE = 0.02
POWER_ROWS = 256
REFIT_ROWS = 32
FADE = 0.01
"""Of the live forecast's moments, at each refit."""
RIDGE = 4.0
EVIDENCE = 6.0
"""What a fit explains by chance, in units of the noise."""
MOST_LEVEL = 8.0
"""In ranges of the output. A sharp boundary between classes takes scores far past 0 and 1."""
AUTOCORRELATED = 0.03
OFFSET_SHARE = 0.8
BLOCK_ROWS = 8
LASTING_RATES = (0.6, 0.2, 0.06, 0.02)
"""Per block of rows."""
HORIZON = 64
"""The mean of the lags, in rows, that the lasting forecast is fitted to."""
LASTING_MEMORY = 20_000
LASTING_RIDGE = 0.03
STALE_ROWS = 128

LEVEL = record(
    rows="i8",
    scored="i8",  # those that had been answered, which late labels at first have not
    level="f8",
    autocorrelation="f8",  # the share of a residual's variance that earlier ones explain
    power="f8",  # the moving average of the squared residual
    persistence="f8",  # the share of the rows so far at which residuals were autocorrelated
    changes="i8",
    center="f8",  # the mean residual, which for a quantile is not zero
    signals=("f8", SIGNALS),
    coefficients=("f8", SIGNALS),
    block="f8",  # the sum of the latest block's residuals
    lasting="f8",
    stale="f8",  # the lasting level of a while ago, as a snapshot's reader has it
    averages=("f8", SIGNALS),
    lagged=("f8", SIGNALS),  # the averages as they were, over the forecast's horizon
    lasting_coefficients=("f8", SIGNALS),
)


class Levels(Component):
    autocorrelation: float = 0.0
    """Of the output that was refitted last."""
    outputs: Array = array(LEVEL, "outputs")
    moments: Array = array("f8", "outputs", 2, SIGNALS + 1, SIGNALS + 1)
    """Of each forecast's signals and, last, its response."""


@inlined
def note_signals(entry: Changed[Record], state: Record) -> None:
    inverse = 1 / unit_of(entry, False)
    for signal in range(SIGNALS):
        entry.signals[signal] = min(max(state.signals[signal] * inverse, -1e30), 1e30)


@inlined
def _signals(entry: Record) -> tuple[float, float, float, float]:
    unit, signals = unit_of(entry, False), entry.signals
    return signals[0] * unit, signals[1] * unit, signals[2] * unit, signals[3] * unit


@inlined
def _forecast(coefficients: Array, signals: Array | tuple[float, ...], output: Record) -> float:
    level, span = 0.0, MOST_LEVEL * (output.high - output.low)
    for signal in range(SIGNALS):
        level += coefficients[signal] * signals[signal]
    return min(max(level, -span), span)


@inlined
def live_score(state: Record, entry: Record, output: Record) -> float:
    """The score of a prediction record, by today's forecast from the signals that it had."""
    return entry.base + _forecast(state.coefficients, _signals(entry), output)


@inlined
def offset_of(state: Record) -> float:
    """The part of a target that leaves and effects leave to the level.

    Without it they would fit each passing swing with whatever inputs happened to move with it.
    It is less than the whole slow average, so that they do learn a change that lasts, and it
    is next to nothing where swings have not been usual.
    """
    return (
        OFFSET_SHARE
        * state.signals[3]
        * min(10 * state.autocorrelation, 1.0)
        * square(state.persistence)
    )


@inlined
def _right_level(loss: Loss, value: float, base: float, score: float, output: Record) -> float:
    """The level that would have made an answer right."""
    if loss.classifies:
        # An overshoot asks for the level that it had, which would feed on itself, so it asks for a
        # little less.
        level = score + losses.residual(loss, value, value - score, output) - base
        level += 0.1 * (losses.residual(loss, value, value - base, output) - level)
        return min(max(level, -MOST_LEVEL), MOST_LEVEL)
    return value - clip(base, output)


@inlined
def update_level(
    levels: Changed[Levels],
    loss: Loss,
    index: int,
    output: Record,
    value: float,
    weight: float,
    given: Record,
    base: float,
    system: Changed[Array],
) -> None:
    """The live forecast is fitted on the record that was `given`, so it suits the labels' delay."""
    state, moments = levels.outputs[index], levels.moments[index]
    residual = _right_level(loss, value, base, base + state.level, output)
    state.rows += 1
    if loss.quantile > 0:
        state.center += (residual - state.center) / min(state.rows, 5000)
    # Rows count in units of the errors of their time, so that one bad spell soon fades.
    if output.changes != state.changes:  # or the calm between rare events would count the most
        state.changes = output.changes
        state.power += (square(residual) - state.power) / min(output.changes, POWER_ROWS)
    inverse_power = 1 / state.power if state.power > 1e-200 else 0.0
    if not np.isnan(given.base):
        right = _right_level(loss, value, given.base, live_score(state, given, output), output)
        then, state.scored = _signals(given), state.scored + 1
        _add_moments(moments[LIVE], then, then, right - state.center, weight * inverse_power)
    residual = (residual - state.center) * min(weight, 1 / FAST_RATE)
    signals = state.signals
    signals[1], signals[0] = signals[0], residual
    signals[2] += FAST_RATE * (residual - signals[2])
    signals[3] += SLOW_RATE * (residual - signals[3])
    if state.rows % REFIT_ROWS == 0:
        _refit_live(state, moments[LIVE], system)
        levels.autocorrelation = state.autocorrelation
    state.level = _forecast(state.coefficients, signals, output)
    state.block += residual
    if state.rows % BLOCK_ROWS == 0:
        _update_lasting(state, moments[LASTING], output, inverse_power, system)


@inlined
def _add_moments(
    moments: Changed[Array],
    signals: Array | tuple[float, ...],
    lagged: Array | tuple[float, ...],
    response: float,
    weight: float,
) -> None:
    for row in range(SIGNALS):
        for column in range(row + 1):
            moments[row, column] += weight * signals[row] * signals[column]
        moments[SIGNALS, row] += weight * response * lagged[row]
    moments[SIGNALS, SIGNALS] += weight * response * response


@step
def _fit(
    coefficients: Changed[Array],
    moments: Changed[Array],
    noise: float,
    ridge: float,
    fade: float,
    system: Changed[Array],
) -> float:
    """Returns the share of the response's variance that the forecast explains. The moments fade."""
    for signal in range(SIGNALS):
        for other in range(signal, SIGNALS + 1):
            system[signal, other] = moments[other, signal]
        system[signal, signal] += RIDGE * noise + ridge * system[signal, signal]
    eliminate(system, SIGNALS, 1)
    gain = explained(system, SIGNALS, 0)
    solve(system, SIGNALS, 0, coefficients)
    # On shuffled rows the fit is noise, and this shrinks it to zero.
    shrinkage = max(0.0, 1 - EVIDENCE * noise / gain) if gain > 0 else 0.0
    for signal in range(SIGNALS):
        coefficients[signal] *= shrinkage
    share = shrinkage * gain / moments[SIGNALS, SIGNALS] if shrinkage > 0 else 0.0
    for row in range(SIGNALS + 1):
        for column in range(row + 1):
            moments[row, column] *= 1 - fade
    return share


@inlined
def _refit_live(state: Changed[Record], moments: Changed[Array], system: Changed[Array]) -> None:
    rows = min(state.scored + 1e-9, REFIT_ROWS / FADE)
    noise = max(moments[0, 0], moments[SIGNALS, SIGNALS]) / rows
    # With late labels the forecast explains little, but neighbouring residuals are still alike.
    lag_one = square(moments[1, 0] / moments[0, 0]) - EVIDENCE / rows
    forecast = _fit(state.coefficients, moments, noise, 0.0, FADE, system)
    state.autocorrelation = min(lag_one if lag_one > forecast else forecast, 0.99)
    is_autocorrelated = state.autocorrelation > AUTOCORRELATED
    state.persistence += (
        (is_autocorrelated - state.persistence) * REFIT_ROWS / min(state.rows, LASTING_MEMORY)
    )


@step
def _update_lasting(
    state: Changed[Record],
    moments: Changed[Array],
    output: Record,
    inverse_power: float,
    system: Changed[Array],
) -> None:
    """Regressing on the lagged averages fits the forecast to all the lags within its horizon."""
    residual, state.block = state.block / BLOCK_ROWS, 0.0
    _add_moments(moments, state.averages, state.lagged, residual, inverse_power)
    for signal in range(SIGNALS):
        state.averages[signal] += LASTING_RATES[signal] * (residual - state.averages[signal])
        state.lagged[signal] += (
            BLOCK_ROWS / HORIZON * (state.averages[signal] - state.lagged[signal])
        )
    if state.rows % STALE_ROWS == 0:
        noise = moments[SIGNALS, SIGNALS] * BLOCK_ROWS / min(state.rows, LASTING_MEMORY)
        _fit(
            state.lasting_coefficients,
            moments,
            noise,
            LASTING_RIDGE,
            STALE_ROWS / LASTING_MEMORY,
            system,
        )
    state.lasting = _forecast(state.lasting_coefficients, state.averages, output)
    if state.rows % STALE_ROWS == 0:
        state.stale = state.lasting
