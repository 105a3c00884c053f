"""Test-then-train error beside its naive baselines: overall, recent and over time."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined
from stream_app.learner.predictions import best_class

RECENT_ROWS = 1000
HISTORY = 64
SUMS = record(records="f8", error="f8", baseline="f8", last_value_baseline="f8", covered="f8")
Errors = tuple[float, float, float, float]


class Metrics(Component):
    records: int = 0
    stride: int = 16
    """Records between two points of the history. It doubles when the history is full."""
    overall: Array = array(SUMS, "targets")
    recent: Array = array(SUMS, "targets")
    history: Array = array(SUMS, HISTORY, "targets")


@inlined
def _add(sums: Changed[Record], keep: float, errors: Errors) -> None:
    sums.records = keep * sums.records + 1
    sums.error = keep * sums.error + errors[0]
    sums.baseline = keep * sums.baseline + errors[1]
    sums.last_value_baseline = keep * sums.last_value_baseline + errors[2]
    sums.covered = keep * sums.covered + errors[3]


@inlined
def _class_errors(outputs: Array, target: int, values: Array, given: Array) -> Errors:
    answered = best_class(outputs, target, given)
    if answered == NONE:
        return np.nan, 0.0, 0.0, 0.0
    commonest = last = answered
    for index in range(len(outputs)):
        if outputs[index].target == target:
            commonest = index if outputs[index].mean > outputs[commonest].mean else commonest
            last = index if outputs[index].last == 1 else last
    return 1 - values[answered], 1 - values[commonest], 1 - values[last], 0.0


@inlined
def update_metrics(
    metrics: Changed[Metrics], outputs: Array, classifies: bool, values: Array, given: Array
) -> None:
    """Score the answer that was given. A target's first row has none."""
    for target in range(len(metrics.overall)):
        if classifies:
            errors = _class_errors(outputs, target, values, given)
        else:
            output, value = outputs[target], values[target]
            error = abs(value - given[target].score)
            covered = 1.0 if error <= given[target].margin else 0.0
            errors = error, abs(value - output.mean), abs(value - output.last), covered
        if not np.isnan(errors[0]):
            _add(metrics.overall[target], 1.0, errors)
            _add(metrics.recent[target], 1 - 1 / RECENT_ROWS, errors)
    metrics.records += 1
    if metrics.records & (metrics.stride - 1) == 0:
        _extend_history(metrics)


@inlined
def _extend_history(metrics: Changed[Metrics]) -> None:
    history, targets = metrics.history, len(metrics.overall)
    if metrics.records > HISTORY * metrics.stride:
        for point in range(HISTORY // 2):
            for target in range(targets):
                history[point, target] = history[2 * point + 1, target]
        metrics.stride *= 2
        return
    for target in range(targets):
        history[metrics.records // metrics.stride - 1, target] = metrics.overall[target]
