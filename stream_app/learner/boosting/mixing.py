"""The mix: the stream tree's score, corrected by a weighted sum of *signals*.

The weights are learned by Newton steps on the answers that were really given, so no signal can have
seen its label. A LASTING answer, as a snapshot gives it, has only the rings' signals.
"""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import LANES, slice_at
from stream_app.learner import losses
from stream_app.learner.calibration.classes import softmax
from stream_app.learner.least_squares import eliminate, solve, square
from stream_app.learner.losses import Loss
from stream_app.learner.predictions import LASTING, SIGNALS, unit_of

TERMS = 1 + SIGNALS
"""The first sharpens a classifier's probabilities. The rest are a prediction record's signals:
how far the rings' score is from the stream tree's lasting one; their nudges; how far the tree's
live score is from its lasting one; and the recent levels."""
LASTING_TERMS = 3
PRIOR = np.array([0.0, 0.5, 0.1, 0.5, 0.0])
REFIT_ROWS = 32
POWER_ROWS = 500
MOST_MEMORY = 32_000.0
"""The mix remembers the later half of the rows, up to this many."""
RIDGE = 5.0
BIAS_RIDGE = 20.0
MOST_STEP = 0.25
EVIDENCE = 1.5
"""A signal's weight is held this many standard errors toward zero, so that noise gets none."""


class Mix(Component):
    """Its arrays are for LIVE and LASTING answers."""

    rows: Array = array("i8", "targets")
    powers: Array = array("f8", "targets")
    """The moving average of the squared error."""
    changes: Array = array("f8", "targets", 2, TERMS)
    """The weights less their PRIOR."""
    moments: Array = array("f8", "targets", 2, TERMS + 1, LANES)
    """The hessian's rows and, last, the gradient since the latest refit."""
    biases: Array = array("f8", "outputs", 2)
    """Of a class's score."""
    bias_hessians: Array = array("f8", "outputs", 2)


def lasting_weights(mix: Mix, targets: Array) -> Array:
    """By target: of the stream tree's score, of the rings' score, and of their nudges."""
    sharpening, rings, nudges = (PRIOR + mix.changes[targets, LASTING]).T[:LASTING_TERMS]
    return np.array([1 + sharpening - rings, rings, nudges])


@inlined
def _term_count(kind: int) -> int:
    return LASTING_TERMS if kind == LASTING else TERMS


@inlined
def _term(entry: Record, term: int, classifies: bool) -> float:
    """A regression's signals are kept in units of the entry's scale."""
    return entry.signals[term - 1] if term else entry.base * classifies


@step
def mix_scores(
    answer: Changed[Array], entries: Array, mix: Mix, kind: int, outputs: Array, classifies: bool
) -> None:
    """Sets each `value` to a regression's uncalibrated score, or to a class's probability."""
    for index in range(len(outputs)):
        entry, change = entries[index], mix.biases[index, kind]
        for term in range(_term_count(kind)):
            weight = PRIOR[term] + mix.changes[outputs[index].target, kind, term]
            change += weight * _term(entry, term, classifies)
        answer[index].value = entry.base + change * unit_of(entry, classifies)
    for target in range(len(mix.rows) * classifies):
        softmax(answer, outputs, target)


@inlined
def _add_moments(moments: Changed[Array], terms: Array, slope: float, curve: float) -> None:
    for term in range(TERMS):
        moments[term][slice_at(0)] += curve * terms[term] * terms[slice_at(0)]
    moments[TERMS][slice_at(0)] += slope * terms[slice_at(0)]


@step
def update_mix(
    mix: Changed[Mix],
    kind: int,
    loss: Loss,
    outputs: Array,
    values: Array,
    weight: float,
    given: Array,
    mixed: Array,
    system: Changed[Array],
) -> None:
    """`mixed` is what today's weights make of the signals that were `given`."""
    terms, means, classifies = system[0], system[1], loss.classifies
    for target in range(len(mix.rows)):
        moments, known = mix.moments[target, kind], False
        terms[slice_at(0)] = means[slice_at(0)] = 0.0
        for index in range(len(outputs) * classifies):
            if outputs[index].target == target and not np.isnan(mixed[index].value):
                for term in range(_term_count(kind)):
                    means[term] += mixed[index].value * _term(given[index], term, True)
        for index in range(len(outputs)):
            entry, error = given[index], values[index] - mixed[index].value
            if outputs[index].target != target or np.isnan(error):
                continue
            known = True
            for term in range(_term_count(kind)):
                terms[term] = (_term(entry, term, classifies) - means[term]) * unit_of(
                    entry, classifies
                )
            if classifies:
                chance = mixed[index].value
                _add_moments(moments, terms, weight * error, weight * chance)
                curve = mix.bias_hessians[index, kind] * (1 - 1 / _memory(mix.rows[target]))
                curve = mix.bias_hessians[index, kind] = curve + weight * chance * (1 - chance)
                mix.biases[index, kind] += weight * error / (2 * curve + BIAS_RIDGE + 2 * weight)
            else:
                error = losses.newton_step(loss, values[index], mixed[index].value, entry.scale)
                if kind != LASTING:
                    rows = min(mix.rows[target] + 1, POWER_ROWS)
                    mix.powers[target] += (square(error) - mix.powers[target]) / rows
                # Rows count in units of the errors of their time, so one bad spell soon fades.
                curve = weight / mix.powers[target] if mix.powers[target] > 1e-200 else 0.0
                _add_moments(moments, terms, curve * error, curve)
        mix.rows[target] += known and kind != LASTING
        if known and mix.rows[target] % REFIT_ROWS == 0:
            fade = REFIT_ROWS / _memory(mix.rows[target])
            # Where classes are nearly certain, few rows can give evidence for the rings.
            _refit(mix.changes[target, kind], moments, fade, system, 1 + classifies)


@inlined
def _memory(rows: int) -> float:
    return min(max(rows / 2, 200.0), MOST_MEMORY)


@step
def _refit(
    changes: Changed[Array],
    moments: Changed[Array],
    fade: float,
    system: Changed[Array],
    first: int,
) -> None:
    """The terms from the `first` need evidence."""
    for term in range(TERMS):
        system[term][slice_at(0)] = moments[term][slice_at(0)]
        system[term, term] += RIDGE
        pull = RIDGE * changes[term] + EVIDENCE * np.sqrt(moments[term, term]) * (term >= first)
        system[term, TERMS] = moments[TERMS, term] - fade * pull
        moments[term][slice_at(0)] *= 1 - fade
    moments[TERMS][slice_at(0)] = 0.0
    eliminate(system, TERMS, 1)
    solve(system, TERMS, 0, system[TERMS])
    for term in range(TERMS):
        changes[term] += min(max(system[TERMS, term], -MOST_STEP), MOST_STEP)
    for term in range(1, TERMS):
        changes[term] = min(max(changes[term], -PRIOR[term]), 1.0)
