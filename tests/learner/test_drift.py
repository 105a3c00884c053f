"""The oracle is the Page-Hinkley test as it is printed: a cumulative sum above its lowest point."""

import numpy as np
import pytest

from stream_app.jit.component import NONE
from stream_app.jit.kernels import lean_kernel
from stream_app.learner.tree import drift
from stream_app.learner.tree.structure import NODE
from tests.learner.averages import mean_so_far

ROWS = 6000
PARENTS = [NONE, 0, 0, 2, 2]
LEAVES_BELOW = {0: [1, 3, 4], 1: [1], 2: [3, 4], 3: [3], 4: [4]}


@lean_kernel
def watch(detector, nodes, leaves, errors, wait, suspects, ages):
    for row in range(len(errors)):
        detector.suspect = NONE
        drift.watch_path(detector, nodes, leaves[row], errors[row], wait)
        suspects[row] = detector.suspect
        for node in range(len(nodes)):
            ages[row, node] = nodes[node].excess_rows


@lean_kernel
def is_reviewed(detector, nodes, wait):
    detector.suspect = NONE
    drift.watch_recovery(detector, nodes[0], 0, wait)
    return detector.suspect == 0


def page_hinkley(errors, wait):
    """After each of a node's errors: how long the rise has lasted, and whether a review is due."""
    typical = np.r_[0, mean_so_far(errors, drift.TYPICAL_ROWS)[:-1]]
    excess = np.minimum(errors, drift.CAP * typical) - drift.TOLERANCE * typical
    excess[: drift.WARM_UP_ROWS] = 0
    sums = np.cumsum(excess)
    rises = sums - np.minimum.accumulate(sums)
    alarms, ages, due = rises > drift.ALARM * typical, [], []
    for row in range(len(errors)):
        start = np.flatnonzero(rises[: row + 1] == 0)[-1]
        ages.append(row - start)
        due.append(alarms[start:row].any() and row - start >= wait)
    return np.array(ages), np.array(due)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("changed", [[], [3], [3, 4], [1, 3, 4]], ids=str)
def test_the_suspect_is_the_highest_node_whose_error_has_risen_for_long(changed, seed):
    random = np.random.default_rng(seed)
    leaves, errors = random.choice([1, 3, 4], ROWS), 10.0**seed * random.exponential(size=ROWS)
    errors[2000:3000] *= np.where(np.isin(leaves[2000:3000], changed), 3.5, 1)
    errors[4000] *= 1000
    nodes, wait = np.zeros(len(PARENTS), NODE), drift.FIRST_REVIEW
    nodes["parent"] = PARENTS
    suspects, ages = np.empty(ROWS, int), np.empty((ROWS, len(nodes)), int)
    watch(drift.DriftDetector(), nodes, leaves, errors, wait, suspects, ages)

    expected = np.full(ROWS, NONE)
    for node in reversed(LEAVES_BELOW):
        rows = np.flatnonzero(np.isin(leaves, LEAVES_BELOW[node]))
        node_ages, due = page_hinkley(errors[rows], wait)
        expected[rows[due]] = node
        np.testing.assert_array_equal(ages[rows, node], node_ages)
    np.testing.assert_array_equal(suspects, expected)
    assert (suspects != NONE).any() == bool(changed)


@pytest.mark.parametrize("checks", [1, 4])
def test_the_root_is_reviewed_while_its_error_is_far_above_its_recent_lowest(checks):
    errors = np.repeat([1.0, 3.0, 0.5, 1.5], 50) * np.random.default_rng(0).uniform(1, 1.2, 200)
    detector, nodes, streak, reviews = drift.DriftDetector(), np.zeros(1, NODE), 0, 0
    for now, error in enumerate(errors):
        nodes["watched"], nodes["typical_error"] = drift.TYPICAL_ROWS, error
        lowest = min(errors[then] * drift.LOWEST_RISE ** (now - then) for then in range(now + 1))
        streak = streak + 1 if error > drift.UNSETTLED * lowest else 0
        due = streak > 0 and streak % checks == 0
        assert is_reviewed(detector, nodes, checks * drift.RECOVERY_ROWS) == due
        reviews += due
    assert reviews > 0
