"""Category effects: what each category adds to a score, wherever in the tree its row goes."""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, array
from stream_app.jit.kernels import inlined, step
from stream_app.learner.features.columns import Columns

PRIOR_VARIANCE = 0.025
CLASS_PRIOR_VARIANCE = 0.1
LEAST_VARIANCE = 0.0003
"""Variances are shares of the noise's. The floor keeps an effect able to follow a change."""
EXACT = 1000.0
"""The signal-to-noise ratio from which an effect is far larger than the noise."""
EXACT_VARIANCE = 0.01
"""The floor where there is next to no noise, so that what an effect first got wrong soon fades."""
BIAS_RATE = 0.005


class Effects(Component):
    prior_variance: float = PRIOR_VARIANCE
    values: Array = array("f8", "categories", "outputs")
    variances: Array = array("f8", "categories")
    counts: Array = array("f8", "categories")
    biases: Array = array("f8", "outputs")
    """The moving average of the residuals that the effects learn from."""


@inlined
def add_effects(effects: Effects, score: float, categories: Array, output: int) -> float:
    for place in range(len(categories)):
        score += effects.values[categories[place], output]
    return score


@inlined
def add_row_effects(
    effects: Effects, columns: Columns, score: float, inputs: Array, output: int
) -> float:
    """For a row of the window, which has no list of its categories."""
    for input in range(columns.input_count if columns.numeric_count < columns.input_count else 0):
        if columns.inputs[input].categorical and inputs[input] >= 0:
            score += effects.values[int(inputs[input]), output]
    return score


@step
def update_effects(
    effects: Changed[Effects],
    categories: Array,
    residuals: Array,
    weight: float,
    signal_to_noise: float,
) -> None:
    """A Kalman step that treats the effects of a row's categories as independent."""
    variances, total_variance, missed = effects.variances, 1 / weight, False
    for category in categories:
        if effects.counts[category] == 0:
            variances[category] = effects.prior_variance + min(signal_to_noise / EXACT, 10.0)
        effects.counts[category] += 1
        total_variance += variances[category]
    for output in range(len(residuals)):
        residual = residuals[output]
        if np.isnan(residual) or residual == 0:
            continue
        # What all rows share is for the leaves to learn, or the two would drift apart.
        effects.biases[output] += min(BIAS_RATE / total_variance, 1.0) * (
            residual - effects.biases[output]
        )
        innovation, missed = (residual - effects.biases[output]) / total_variance, True
        for category in categories:
            effects.values[category, output] += variances[category] * innovation
    floor = LEAST_VARIANCE + EXACT_VARIANCE * signal_to_noise / (signal_to_noise + EXACT)
    for category in categories[: len(categories) * missed]:
        posterior = variances[category] * (1 - variances[category] / total_variance)
        variances[category] = max(posterior, floor)
