"""The oracle is the Kalman filter in matrices, which forgets its covariances after each row."""

import numpy as np
import pytest

from stream_app.jit.kernels import lean_kernel
from stream_app.learner import effects

CATEGORIES, OUTPUTS = 12, 2


@lean_kernel
def learn(state, categories, targets, weight, signal_to_noise, residuals):
    for output in range(len(targets)):
        residuals[output] = targets[output] - effects.add_effects(state, 0.0, categories, output)
    effects.update_effects(state, categories, residuals, weight, signal_to_noise)


def kalman_filter(rows, signal_to_noise):
    exactness = signal_to_noise / effects.EXACT
    floor = effects.LEAST_VARIANCE + effects.EXACT_VARIANCE * exactness / (exactness + 1)
    covariance = np.eye(CATEGORIES) * (effects.PRIOR_VARIANCE + min(exactness, 10))
    means, biases = np.zeros((CATEGORIES, OUTPUTS)), np.zeros(OUTPUTS)
    for categories, targets, weight in rows:
        if np.isnan(targets).all():
            continue
        observed = np.isin(np.arange(CATEGORIES), categories).astype(float)
        residuals = targets - observed @ means
        variance = observed @ covariance @ observed + 1 / weight
        biases += min(effects.BIAS_RATE / variance, 1) * np.nan_to_num(residuals - biases)
        gain = covariance @ observed / variance
        means += np.outer(gain, np.nan_to_num(residuals - biases))
        covariance = (np.eye(CATEGORIES) - np.outer(gain, observed)) @ covariance
        covariance = np.diag(np.maximum(covariance.diagonal(), floor))
    return means, covariance.diagonal()


@pytest.mark.parametrize("signal_to_noise", [0, 30, 2000, 10**6])
def test_effects_are_those_of_a_kalman_filter(signal_to_noise):
    random = np.random.default_rng(signal_to_noise)
    truth, rows = random.normal(size=(CATEGORIES, OUTPUTS)), []
    state = effects.Effects(categories=CATEGORIES, outputs=OUTPUTS)
    for _ in range(600):
        categories = random.choice(CATEGORIES, random.integers(1, 4), replace=False)
        targets = truth[categories].sum(axis=0) + random.normal(1, 0.5, OUTPUTS)
        targets[random.random(OUTPUTS) < 0.2] = np.nan
        rows.append((categories, targets, random.lognormal(0, 2)))
        learn(state, *rows[-1], float(signal_to_noise), np.empty(OUTPUTS))

    means, variances = kalman_filter(rows, signal_to_noise)
    assert state.values == pytest.approx(means)
    assert state.variances == pytest.approx(variances)
