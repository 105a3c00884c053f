"""The kernels keep running moments. The oracle fits each forecast anew to the whole history."""

import numpy as np
import pytest

from stream_app.jit.kernels import lean_kernel
from stream_app.learner import levels
from stream_app.learner.features.columns import OUTPUT
from stream_app.learner.losses import Loss
from stream_app.learner.predictions import PREDICTION, SIGNALS
from tests.learner.averages import mean_so_far

ROWS = 1024


@lean_kernel
def follow(state, loss, outputs, targets, weights, delay, log, system, history):
    """Each row was asked `delay` rows before it is learned."""
    for row in range(len(targets)):
        levels.note_signals(log[row + delay], state.outputs[0])
        outputs[0].changes += 1
        target, weight = targets[row], weights[row]
        levels.update_level(state, loss, 0, outputs[0], target, weight, log[row], 0.0, system)
        history[row] = state.outputs[0]


def moving_average(values, rate):
    return np.convolve(values, rate * (1 - rate) ** np.arange(len(values)))[: len(values)]


def delayed(rows, by):
    return np.concatenate([np.zeros_like(rows[:by]), rows[: len(rows) - by]])


def faded(weights, period, fade):
    return weights * (1 - fade) ** ((len(weights) - 1 - np.arange(len(weights))) // period)


def shrunk_fit(gram, cross, noise, ridge):
    penalties = levels.RIDGE * noise + ridge * gram.diagonal()
    coefficients = np.linalg.solve(gram + np.diag(penalties), cross)
    return coefficients * max(0, 1 - levels.EVIDENCE * noise / (coefficients @ cross))


def live_levels(residuals, steps, weights, delay):
    averages = [moving_average(steps, rate) for rate in (levels.FAST_RATE, levels.SLOW_RATE)]
    signals = np.column_stack([steps, delayed(steps, 1), *averages])
    when_asked, coefficients = delayed(signals, 1 + delay), np.zeros((ROWS, SIGNALS))
    for end in range(levels.REFIT_ROWS, ROWS + 1, levels.REFIT_ROWS):
        x = when_asked[:end]
        weighted = faded(weights[:end], levels.REFIT_ROWS, levels.FADE) * x.T
        gram = weighted @ x
        power = faded(weights[:end], levels.REFIT_ROWS, levels.FADE) @ residuals[:end] ** 2
        noise = max(gram[0, 0], power) / end
        coefficients[end - 1 :] = shrunk_fit(gram, weighted @ residuals[:end], noise, 0)
    return (coefficients * signals).sum(axis=1)


def lasting_levels(steps, weights):
    """One for each block of rows."""
    size, period = levels.BLOCK_ROWS, levels.STALE_ROWS // levels.BLOCK_ROWS
    blocks, weights = steps.reshape(-1, size).mean(axis=1), weights[size - 1 :: size]
    averages = np.column_stack([moving_average(blocks, rate) for rate in levels.LASTING_RATES])
    lagged = np.apply_along_axis(moving_average, 0, averages, size / levels.HORIZON)
    coefficients = np.zeros_like(averages)
    for end in range(period, len(blocks) + 1, period):
        x, earlier, y = delayed(averages, 1)[:end], delayed(lagged, 1)[:end], blocks[:end]
        w = faded(weights[:end], period, levels.STALE_ROWS / levels.LASTING_MEMORY)
        gram, cross, noise = (w * x.T) @ x, (w * earlier.T) @ y, w @ y**2 / end
        coefficients[end - 1 :] = shrunk_fit(gram, cross, noise, levels.LASTING_RIDGE)
    return (coefficients * averages).sum(axis=1)


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("quantile", [0.0, 0.9])
@pytest.mark.parametrize("swing", [0, 15, 40])
def test_levels_are_the_forecasts_of_a_regression_on_earlier_residuals(swing, quantile, delay):
    random = np.random.default_rng(swing)
    noise, shocks = random.normal(size=(2, ROWS))
    targets, weights = noise + swing * moving_average(shocks, 0.01), random.lognormal(size=ROWS)
    state, loss, outputs = levels.Levels(outputs=1), Loss(), np.zeros(1, OUTPUT)
    loss.quantile, outputs["low"], outputs["high"] = quantile, -100, 100
    log, found = np.zeros(ROWS + delay, PREDICTION), np.zeros(ROWS, levels.LEVEL)
    log["scale"] = random.uniform(0.5, 2, len(log))
    follow(state, loss, outputs, targets, weights, delay, log, np.zeros((32, 32)), found)

    residuals = targets - (mean_so_far(targets, ROWS) if quantile else 0)
    inverse_power = 1 / mean_so_far(targets**2, levels.POWER_ROWS)
    steps = residuals * np.minimum(weights, 1 / levels.FAST_RATE)
    live = live_levels(residuals, steps, weights * inverse_power, delay)
    lasting = lasting_levels(steps, inverse_power)
    # A prediction record holds its signals in four bytes.
    assert found["level"] == pytest.approx(live, abs=1e-4)
    assert found["lasting"][levels.BLOCK_ROWS - 1 :: levels.BLOCK_ROWS] == pytest.approx(lasting)
    assert (live.any() and lasting.any()) or not swing
