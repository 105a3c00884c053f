"""What is learned from every single row: ranges, category effects, momentum and calibration."""

import numpy as np

from stream_app.trees.algebra import factor, solve
from stream_app.trees.answers import hold
from stream_app.trees.compiled import inlined, step
from stream_app.trees.layout import RARE, SIGNALS, Array, Record, Sheet, Tree

COVERAGE = 0.9


@inlined
def _stretch(bounds: Record, value: float) -> float:
    """Widen a range to `value`, but only so far that one wild value does little harm."""
    if bounds.seen == 0:
        bounds.low = bounds.high = value
    elif value < bounds.low or value > bounds.high:
        reach = 2 * (bounds.high - bounds.low)
        if reach > 0 and bounds.seen >= 8:
            value = min(max(value, bounds.low - reach), bounds.high + reach)
        bounds.low, bounds.high = min(bounds.low, value), max(bounds.high, value)
    bounds.seen += 1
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
            _stretch(input, value)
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
        held = _stretch(output, value)
        if state.textbook:
            output.low, output.high = min(output.low, value), max(output.high, value)
        else:
            values[index] = held
        rows = tree.tallies[0, output.target].records + 1 if state.classifies else output.seen
        output.mean += (value - output.mean) / rows


@inlined
def miss(value: float, score: float, output: Record) -> float:
    """The residual, or 0 for overshooting a value at the end of its range: that costs nothing."""
    overshoots = (score > value >= output.high) or (score < value <= output.low)
    return 0.0 if overshoots else value - score


@inlined
def learn_effects(tree: Tree, leaf: int, values: Array, ids: Array, ticket: Array) -> None:
    """A Kalman step that treats the effects as independent."""
    state = tree.state[0]
    doubt = 1.0
    for index in range(len(ids)):
        category = tree.categories[ids[index]]
        if category.count == 0:
            category.variance = tree.inputs[category.input].effect_prior
        doubt += category.variance
    missed = False
    for output in range(len(tree.outputs)):
        entry = ticket[output]
        score = entry.base + state.p[0] * tree.outputs[output].offset
        residual = miss(values[output], score, tree.outputs[output])
        if np.isnan(residual) or residual == 0:
            continue
        missed = True
        reach = state.p[1] * tree.leaf_outputs[leaf, output].spread
        if reach > 0 and not state.classifies:
            residual = min(max(residual, -reach), reach)
        for index in range(len(ids)):
            share = tree.categories[ids[index]].variance / doubt
            tree.effects[ids[index], output] += share * residual
    for index in range(len(ids)):
        category = tree.categories[ids[index]]
        category.count += 1
        if missed:
            category.variance *= 1 - category.variance / doubt
            category.variance = max(category.variance, state.p[2])


@inlined
def learn_momentum(tree: Tree, sheet: Sheet, values: Array, given: Array, now: Array) -> None:
    """Fit the offset: a blend of recent residuals, as far as they foretell the next one.

    The blend is fitted on the signals in the ticket that was `given`, so that with late labels it
    learns to trust only the slow ones.
    """
    state = tree.state[0]
    for index in range(len(tree.outputs)):
        output, entry, moments = tree.outputs[index], given[index], tree.momentum[index]
        residual = values[index] - _base(state, now[index], output)
        if np.isnan(residual):
            continue
        if not np.isnan(entry.base):
            goal = values[index] - _base(state, entry, output)
            error = abs(values[index] - entry.score)
            reach = state.p[3] * entry.margin
            weight = reach / error if 0 < reach < error and not state.classifies else 1.0
            for signal in range(SIGNALS):
                weighted = weight * entry.signals[signal]
                moments[SIGNALS, signal] += weighted * goal
                for other in range(signal + 1):
                    moments[signal, other] += weighted * entry.signals[other]
        signals = output.signals
        signals[1], signals[0] = signals[0], residual
        signals[2] += state.p[4] * (residual - signals[2])
        signals[3] += state.p[5] * (residual - signals[3])
        if output.seen % 32 == 0:
            _refit_blend(output, moments, sheet.grams[0], sheet.crosses[0, 0], state)
        output.offset = 0.0
        for signal in range(SIGNALS):
            output.offset += output.blend[signal] * signals[signal]


@inlined
def _base(state: Record, entry: Record, output: Record) -> float:
    return entry.base if np.isnan(entry.base) else hold(entry.base, output)


@step
def _refit_blend(output: Record, moments: Array, matrix: Array, vector: Array, state) -> None:
    rows = min(output.seen, 32 / state.p[6])
    noise = moments[0, 0] / rows
    for signal in range(SIGNALS):
        vector[signal] = moments[SIGNALS, signal]
        for other in range(signal + 1):
            matrix[signal, other] = moments[signal, other]
        matrix[signal, signal] += state.p[7] * noise
    factor(matrix, SIGNALS)
    explained = solve(matrix, SIGNALS, vector)
    # On shuffled rows the blend is chance, and this takes it to zero.
    trust = max(0.0, 1 - state.p[8] * noise / explained) if explained > 0 else 0.0
    for signal in range(SIGNALS):
        output.blend[signal] = trust * vector[signal]
    for signal in range(SIGNALS + 1):
        for other in range(SIGNALS):
            moments[signal, other] *= 1 - state.p[6]


@inlined
def calibrate(tree: Tree, leaf: int, values: Array, given: Array, now: Array) -> None:
    """Keep intervals covering their share of targets, and class probabilities honest."""
    state = tree.state[0]
    slope = 0.0
    for index in range(len(tree.outputs)):
        output, entry = tree.outputs[index], given[index]
        if np.isnan(values[index] - entry.score):
            continue
        if state.classifies:
            slope += (values[index] - entry.chance) * entry.score
        else:
            covered = abs(values[index] - entry.score) <= entry.margin
            output.margin = min(max(output.margin * (1 + 0.03 * (COVERAGE - covered)), 0.01), 100)
        fitted = tree.leaf_outputs[leaf, index]
        error = abs(values[index] - _base(state, now[index], output))
        if fitted.spread > 0 and not state.classifies:
            error = min(error, 8 * fitted.spread)
        fitted.spread += (error - fitted.spread) / min(tree.leaves[leaf].rows + 1, state.p[9])
    state.sharpness = min(max(state.sharpness + 0.1 * slope, 0.5), 30.0)
