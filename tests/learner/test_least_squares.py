import numpy as np
import pytest

from stream_app.jit.kernels import lean_kernel
from stream_app.learner.least_squares import add_moments, eliminate, explained, solve

ROWS, ROOM = 53, 56


@lean_kernel
def moments(design, goals, spare, gram, cross):
    add_moments(gram, cross, 0.0, design, goals, spare[0], ROWS, spare[1])


@lean_kernel
def least_squares(system, slopes):
    eliminate(system, len(slopes), 1)
    solve(system, len(slopes), 0, slopes)
    return explained(system, len(slopes), 0)


@pytest.mark.parametrize("terms", [1, 4, 7, 19])
@pytest.mark.parametrize("repeats_a_column", [False, True])
def test_a_weighted_fit_is_numpys(terms, repeats_a_column):
    random = np.random.default_rng(terms)
    design, goals = random.normal(size=(terms, ROOM)), random.normal(size=(1, ROOM))
    if repeats_a_column:
        design = np.concatenate([design, design[:1]])
    size, spare = len(design), random.random((2, ROOM))
    gram, cross, system = (np.full(shape, np.nan) for shape in [(size, size), (1, size), (32, 32)])
    moments(design, goals, spare, gram, cross)
    system[:size, : size + 1], slopes = np.vstack([gram, cross]).T, np.empty(size)
    squares = least_squares(system, slopes)

    design, goal, root = design[:, :ROWS], goals[0, :ROWS], np.sqrt(spare[0, :ROWS])
    fitted = np.linalg.lstsq((design * root).T, goal * root)[0] @ design
    assert slopes @ design == pytest.approx(fitted)
    assert squares == pytest.approx(((fitted * root) ** 2).sum())
