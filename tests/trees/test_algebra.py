import numpy as np
import pytest

from stream_app.trees.algebra import add_products, factor, solve
from stream_app.trees.compiled import lean_kernel


@lean_kernel
def least_squares(design, goals, spare, gram, cross):
    add_products(design, goals, spare, design.shape[1], gram, cross)
    factor(gram, len(gram))
    return solve(gram, len(gram), cross[0])


@pytest.mark.parametrize("terms", [1, 4, 7])
@pytest.mark.parametrize("repeats_a_column", [False, True])
def test_a_weighted_fit_is_numpys(terms, repeats_a_column):
    random = np.random.default_rng(terms)
    design, goals, spare = (
        random.normal(size=(terms, 53)),
        random.normal(size=(1, 53)),
        random.random((2, 53)),
    )
    if repeats_a_column:
        design = np.concatenate([design, design[:1]])
    root, cross = np.sqrt(spare[0]), np.zeros((1, len(design)))
    explained = least_squares(design, goals, spare, np.zeros((len(design),) * 2), cross)
    fitted = np.linalg.lstsq((design * root).T, goals[0] * root)[0] @ design
    assert cross[0] @ design == pytest.approx(fitted)
    assert explained == pytest.approx(((fitted * root) ** 2).sum())
