"""What every row tells of the ranges of inputs and outputs, and of how sure answers may be."""

import numpy as np

from stream_app.jit.kernels import inlined
from stream_app.learner import tuning
from stream_app.learner.answers import hold, with_effects
from stream_app.learner.layout import FIRST_LOOK, RARE, Array, Record, Tree

COVERAGE = 0.9


@inlined
def _stretch(state: Record, bounds: Record, value: float) -> float:
    """Widen a range to `value`, but only so far that one wild value does little harm."""
    if bounds.seen == 0:
        bounds.low = bounds.high = value
    elif value < bounds.low or value > bounds.high:
        reach = 2 * (bounds.high - bounds.low)
        if reach > 0 and bounds.seen >= 8:
            value = min(max(value, bounds.low - reach), bounds.high + reach)
        bounds.low, bounds.high = min(bounds.low, value), max(bounds.high, value)
    bounds.seen += 1
    if bounds.seen == FIRST_LOOK and not state.textbook:
        state.look_due = True
    return value


@inlined
def note_inputs(tree: Tree, row: Array) -> bool:
    """Returns whether the row has a rare category."""
    has_rare = False
    for index in range(tree.state[0].inputs):
        input, value = tree.inputs[index], row[index]
        if np.isnan(value):
            continue
        if input.categorical:
            input.seen += 1
            has_rare |= value == RARE
        else:
            input.novel += value == input.high + 1
            held = _stretch(tree.state[0], input, value)
            input.travel += abs(held - input.last) if input.seen > 1 else 0.0
            input.last = held
    return has_rare


@inlined
def note_outputs(tree: Tree, values: Array) -> None:
    """Also holds wild targets in `values`, except in a textbook tree."""
    state = tree.state[0]
    for index in range(len(tree.outputs)):
        output, value = tree.outputs[index], values[index]
        if np.isnan(value):
            continue
        output.last = value
        output.whole = (output.whole or output.seen == 0) and value == np.floor(value)
        held = _stretch(state, output, value)
        if state.textbook:
            output.low, output.high = min(output.low, value), max(output.high, value)
        else:
            values[index] = held
        rows = tree.tallies[0, output.target].records + 1 if state.classifies else output.seen
        output.mean += (value - output.mean) / rows


@inlined
def overshoots(value: float, residual: float, low: float, high: float) -> bool:
    """Whether a score is past a value that is at the end of its range, which costs nothing."""
    return ((value >= high) & (residual < 0)) | ((value <= low) & (residual > 0))


@inlined
def miss(value: float, score: float, output: Record) -> float:
    return 0.0 if overshoots(value, value - score, output.low, output.high) else value - score


@inlined
def calibrate(tree: Tree, leaf: int, values: Array, given: Array, now: Array) -> bool:
    """Keep intervals and class probabilities honest. Returns whether the row is an outlier."""
    state, slope, outlier = tree.state[0], 0.0, False
    rate = 1 / min(tree.leaves[leaf].rows + 1, tuning.SPREAD_ROWS)
    for index in range(len(tree.outputs)):
        output, entry, fitted = tree.outputs[index], given[index], tree.leaf_outputs[leaf, index]
        if np.isnan(values[index] - now[index].base):
            continue
        error = abs(values[index] - hold(now[index].base, output))
        outlier |= error > tuning.SPLIT_OUTLIER * fitted.spread
        if fitted.spread > 0 and not state.classifies:
            error = min(error, 8 * fitted.spread)
        fitted.spread += rate * (error - fitted.spread)
        if np.isnan(entry.score):
            continue
        if state.classifies:
            slope += (values[index] - entry.chance) * entry.score
        else:
            covered = abs(values[index] - entry.score) <= entry.margin
            output.margin = min(max(output.margin * (1 + 0.03 * (COVERAGE - covered)), 0.01), 1e4)
    state.sharpness = min(max(state.sharpness + 0.1 * slope, 0.5), 30.0)
    return outlier


@inlined
def widen_leaf(tree: Tree, leaf: int, values: Array, ids: Array) -> None:
    """At once, not at the next refit: on a trend, every row is past the range of those before."""
    for index in range(len(tree.outputs)):
        goal = -with_effects(tree, -values[index], ids, index)  # the target less the effects
        fitted = tree.leaf_outputs[leaf, index]
        fitted.low = goal if goal < fitted.low else fitted.low
        fitted.high = goal if goal > fitted.high else fitted.high
