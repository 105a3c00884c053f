"""Test-then-train error beside its naive baselines: overall, recent and over time."""

import numpy as np

from stream_app.jit.kernels import inlined
from stream_app.learner.answers import best_class
from stream_app.learner.layout import HISTORY, NONE, Array, Record, Tree

RECENT_ROWS = 1000


@inlined
def _add(tally: Record, keep: float, errors: tuple[float, float, float, float]) -> None:
    tally.records = keep * tally.records + 1
    tally.error = keep * tally.error + errors[0]
    tally.baseline = keep * tally.baseline + errors[1]
    tally.last_value_baseline = keep * tally.last_value_baseline + errors[2]
    tally.covered = keep * tally.covered + errors[3]


@inlined
def _class_errors(
    outputs: Array, target: int, values: Array, ticket: Array
) -> tuple[float, float, float, float]:
    answered = best_class(outputs, target, ticket)
    if answered == NONE:
        return np.nan, 0.0, 0.0, 0.0
    commonest = last = answered
    for index in range(len(outputs)):
        if outputs[index].target == target:
            commonest = index if outputs[index].mean > outputs[commonest].mean else commonest
            last = index if outputs[index].last == 1 else last
    return 1 - values[answered], 1 - values[commonest], 1 - values[last], 0.0


@inlined
def tally(tree: Tree, values: Array, ticket: Array) -> None:
    """Score the answer that was given. A target's first row has none."""
    for target in range(tree.tallies.shape[1]):
        if tree.state[0].classifies:
            errors = _class_errors(tree.outputs, target, values, ticket)
        else:
            output, value = tree.outputs[target], values[target]
            error = abs(value - ticket[target].score)
            covered = 1.0 if error <= ticket[target].margin else 0.0
            errors = error, abs(value - output.mean), abs(value - output.last), covered
        if not np.isnan(errors[0]):
            _add(tree.tallies[0, target], 1.0, errors)
            _add(tree.tallies[1, target], 1 - 1 / RECENT_ROWS, errors)
    _extend_history(tree.state[0], tree.tallies[0], tree.history)


@inlined
def _extend_history(state: Record, totals: Array, history: Array) -> None:
    """Keep the running totals at even steps, which double when the history is full."""
    state.records += 1
    if state.records & (state.history_stride - 1):
        return
    if state.records > HISTORY * state.history_stride:
        for point in range(HISTORY // 2):
            for target in range(len(totals)):
                history[point, target] = history[2 * point + 1, target]
        state.history_stride *= 2
        return
    for target in range(len(totals)):
        history[state.records // state.history_stride - 1, target] = totals[target]
