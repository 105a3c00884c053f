"""The offset: a blend of the latest residuals, as far as they foretell the next one.

Its signals are the last two residuals, and a fast and a slow mean of them.
"""

import numpy as np

from stream_app.jit.kernels import inlined, step
from stream_app.learner import tuning
from stream_app.learner.algebra import eliminate, explained, solve, square
from stream_app.learner.answers import hold
from stream_app.learner.feedback import miss
from stream_app.learner.layout import SIGNALS, Array, Record, Sheet, Tree


@inlined
def _needed(state: Record, value: float, entry: Record, output: Record) -> float:
    """The offset that would have made an answer right."""
    if state.classifies:
        # Held, since an overshoot asks for the offset that it had, and that could feed on itself.
        needed = entry.score + miss(value, entry.score, output) - entry.base
        return min(max(needed, -tuning.MOST_OFFSET), tuning.MOST_OFFSET)
    return value - (entry.base if np.isnan(entry.base) else hold(entry.base, output))


@inlined
def learn_offsets(
    tree: Tree, sheet: Sheet, values: Array, weight: float, given: Array, now: Array
) -> None:
    """The blend is fitted on the ticket that was `given`, so it suits the labels' delay."""
    state = tree.state[0]
    for index in range(len(tree.outputs)):
        output, entry, moments = tree.outputs[index], given[index], tree.momentum[index]
        residual = _needed(state, values[index], now[index], output)
        if np.isnan(residual):
            continue
        if not np.isnan(entry.base):
            error, reach = abs(values[index] - entry.score), entry.margin / 2
            share = reach / error if 0 < reach < error and not state.classifies else 1.0
            goal = _needed(state, values[index], entry, output)
            _add_moments(moments, entry.signals, goal, share * weight)
        signals = output.signals
        signals[1], signals[0] = signals[0], residual
        signals[2] += tuning.FAST_RATE * (residual - signals[2])
        signals[3] += tuning.SLOW_RATE * (residual - signals[3])
        if output.seen & (tuning.BLEND_ROWS - 1) == 0:
            _refit_blend(output, moments, sheet.system)
            state.echo = output.echo
        offset = 0.0
        for signal in range(SIGNALS):
            offset += output.blend[signal] * signals[signal]
        span = tuning.MOST_OFFSET * (output.high - output.low)
        output.offset = min(max(offset, -span), span)


@inlined
def _add_moments(moments: Array, signals: Array, goal: float, weight: float) -> None:
    terms = signals[0], signals[1], signals[2], signals[3], goal
    for row in range(SIGNALS + 1):
        for column in range(row + 1):
            moments[row, column] += weight * terms[row] * terms[column]


@step
def _refit_blend(output: Record, moments: Array, system: Array) -> None:
    noise = moments[0, 0] / min(output.seen, tuning.BLEND_ROWS / tuning.BLEND_FADE)
    for signal in range(SIGNALS):
        for other in range(signal, SIGNALS + 1):
            system[signal, other] = moments[other, signal]
        system[signal, signal] += tuning.RIDGE * noise
    eliminate(system, SIGNALS, 1)
    gain, blend = explained(system, SIGNALS, 0), system[SIGNALS]
    solve(system, SIGNALS, 0, blend)
    # On shuffled rows the blend is chance, and this takes it to zero.
    trust = max(0.0, 1 - tuning.BLEND_EVIDENCE * noise / gain) if gain > 0 else 0.0
    # With late labels the blend foretells little, but neighbouring residuals are as alike as ever.
    alike = square(moments[1, 0] / moments[0, 0]) - tuning.BLEND_EVIDENCE * noise / moments[0, 0]
    foretold = trust * gain / moments[SIGNALS, SIGNALS] if trust > 0 else 0.0
    output.echo = min(alike if alike > foretold else foretold, 0.99)
    for signal in range(SIGNALS):
        output.blend[signal] = trust * blend[signal]
    for row in range(SIGNALS + 1):
        for column in range(row + 1):
            moments[row, column] *= 1 - tuning.BLEND_FADE
