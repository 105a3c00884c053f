"""Turns scores into probabilities and intervals, and keeps those true to what then happens."""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, array
from stream_app.jit.kernels import inlined
from stream_app.learner.predictions import best_class

COVERAGE = 0.9


class Calibration(Component):
    inverse_temperature: float = 4.0
    margins: Array = array("f8", "outputs", fill=2.0)
    """The interval's half-width, in units of a leaf's scale."""


@inlined
def softmax(
    calibration: Calibration, outputs: Array, target: int, prediction: Changed[Array]
) -> None:
    top, total = prediction[max(best_class(outputs, target, prediction), 0)].score, 0.0
    for index in range(len(outputs)):
        if outputs[index].target == target:
            entry = prediction[index]
            odds = np.exp(calibration.inverse_temperature * (entry.score - top))
            entry.probability = 0.0 if np.isnan(entry.score) else odds
            total += entry.probability
    for index in range(len(outputs)):
        if outputs[index].target == target:
            prediction[index].probability /= total


@inlined
def update_temperature(calibration: Changed[Calibration], values: Array, given: Array) -> None:
    slope = 0.0
    for index in range(len(values)):
        if not np.isnan(values[index] - given[index].score):
            slope += (values[index] - given[index].probability) * given[index].score
    inverse = calibration.inverse_temperature + 0.1 * slope
    calibration.inverse_temperature = min(max(inverse, 0.5), 30.0)


@inlined
def update_margins(calibration: Changed[Calibration], values: Array, given: Array) -> None:
    for index in range(len(values)):
        error = abs(values[index] - given[index].score)
        if not np.isnan(error):
            change = 1 + 0.03 * (COVERAGE - (error <= given[index].margin))
            calibration.margins[index] = min(max(calibration.margins[index] * change, 0.01), 1e4)
