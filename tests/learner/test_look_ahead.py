"""The oracle fits a ridge regression to the rows of each side, and sums what the fits explain."""

import numpy as np
import pytest

from stream_app.jit.component import NONE
from stream_app.jit.kernels import lean_kernel
from stream_app.learner.tree.batch import LeafBatch
from stream_app.learner.tree.look_ahead import LookAhead, explained_split, explained_unsplit
from stream_app.learner.tree.observers.criterion import LEAST_ROWS, SPLIT
from stream_app.learner.tree.observers.pool import BATCH_ROWS
from stream_app.learner.tree.ridge import RIDGE
from stream_app.learner.tree.structure import MOST_TERMS, TERM

SCALES = np.array([1.0, 0.3])


@lean_kernel
def look(ahead, batch, terms, scales, splits):
    unsplit = explained_unsplit(ahead, batch, terms, scales)
    return unsplit, explained_split(ahead, batch, terms, scales, splits[0])


def explained(design, residuals, weights, slow_ridges):
    """The fall in the penalised sum of squares."""
    scatter = weights @ (design - np.average(design, 0, weights)) ** 2
    penalties = (RIDGE + slow_ridges) * scatter / len(design)
    rows = np.vstack([np.sqrt(weights)[:, None] * design, np.diag(np.sqrt(penalties))])
    wanted = np.vstack([np.sqrt(weights)[:, None] * residuals, np.zeros((len(penalties), 2))])
    left_over = wanted - rows @ np.linalg.lstsq(rows, wanted)[0]
    return (wanted**2 - left_over**2).sum(axis=0) @ SCALES


@pytest.mark.parametrize(("size", "count"), [(1, 40), (4, 61), (MOST_TERMS + 1, BATCH_ROWS)])
@pytest.mark.parametrize("split", [-1, 2, 7, 9, (1, 4), (0, 2, 3, 5, 6, 8, 9)], ids=str)
@pytest.mark.parametrize("missing_left", [False, True])
def test_a_split_explains_what_a_fit_on_each_side_does(size, count, split, missing_left):
    random = np.random.default_rng(count)
    values, weights = random.integers(10, size=count).astype(float), random.uniform(0.2, 3, count)
    values[:3] = np.nan
    splits = np.zeros(1, SPLIT)
    splits["input"], splits["missing_left"], splits["members"] = 1, missing_left, NONE
    if isinstance(split, tuple):
        splits["categorical"], splits["members"][0, : len(split)] = True, split
        left = np.isin(values, split)
    else:
        splits["threshold"], left = split, values <= split
    left[:3] = missing_left
    design = np.c_[np.ones(count), random.normal(1, 2, (count, size - 1))]
    residuals = random.normal(size=(count, 2)) + (left * design[:, -1])[:, None]
    terms = np.zeros(size, TERM)
    terms["slow_ridge"] = random.choice([0, 20], size)

    sizes = {"inputs": 2, "outputs": 2, "terms": size, "equation": 32}
    batch = LeafBatch(**sizes)
    batch.count, batch.inputs[1, :count], batch.weights[:count] = count, values, weights
    batch.design[:, :count], batch.residuals[:, :count] = design.T, residuals.T
    unsplit, (with_split, few) = look(LookAhead(**sizes), batch, terms, SCALES, splits)

    def of(rows):
        return explained(design[rows], residuals[rows], weights[rows], terms["slow_ridge"])

    assert unsplit == pytest.approx(of(slice(None)))
    assert few == min(left.sum(), (~left).sum())
    assert with_split == pytest.approx(of(left) + of(~left) if few >= LEAST_ROWS else 0)
