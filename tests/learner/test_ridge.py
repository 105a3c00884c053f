"""A leaf keeps only moments. The oracle keeps every row, and asks NumPy for least squares."""

import numpy as np
import pytest

from stream_app.jit.kernels import lean_kernel
from stream_app.learner import losses
from stream_app.learner.components import Learner
from stream_app.learner.tree import ridge
from stream_app.learner.tree.batch import LeafBatch, fill_design
from stream_app.learner.tree.leaf_models import FitWorkspace, fit_leaf

INPUTS, OUTPUTS, MEMORY_ROWS, AUTOCORRELATION = 9, 2, 300.0, 0.4
SIZES = {"inputs": INPUTS, "outputs": OUTPUTS, "terms": INPUTS + 1, "equation": 16}
BOUND = 2.5


@lean_kernel
def fit(tree, data, batch, leaf, work):
    fill_design(batch, tree, data, leaf)
    fit_leaf(tree, data, batch, leaf, MEMORY_ROWS, work)


def penalised_fit(x, y, weights, to_prior, priors, to_zero):
    """Each penalty is one more row, which asks that a slope be its prior, or zero."""
    rows = np.vstack([x, np.eye(INPUTS + 1), np.eye(INPUTS + 1)])
    wanted = np.vstack([y, priors, 0 * priors])
    roots = np.sqrt(np.concatenate([weights, to_prior, to_zero]))[:, None]
    return np.linalg.lstsq(roots * rows, roots * wanted)[0]


def ridge_fit(x, y, weights, rows, priors, scales, strength, steps_to_cross):
    centered_x, centered_y = (each - np.average(each, 0, weights) for each in (x, y))
    scatter = weights @ centered_x[:, 1:] ** 2
    one_row = np.r_[0, scatter / rows]
    noise_share = 30 * scales**2 / np.average(centered_y**2, 0, weights)
    strength *= np.clip(noise_share.max(), 0.01, 1)
    slopes = penalised_fit(x, y, weights, strength * one_row, priors, 0 * one_row)

    alone = (weights * centered_x[:, 1:].T) @ y / scatter[:, None]
    unexplained = abs(weights @ (y * (y - x @ slopes)))
    signal = (np.minimum(alone**2, slopes[1:] ** 2) * scatter[:, None] / unexplained).max(axis=1)
    slow = ridge.SLOW_RIDGE * (AUTOCORRELATION + ridge.LEAST_AUTOCORRELATION) * steps_to_cross**2
    slow = (slow > strength) * np.minimum(slow, rows * (ridge.HALF_SLOPE_SIGNAL / signal) ** 4)
    return penalised_fit(x, y, weights, strength * one_row, priors, np.r_[0, slow] * one_row)


def working_rows(fitted, targets, scales, quantile):
    """The responses and weights of a step of iteratively reweighted least squares."""
    residuals = np.nan_to_num(targets - fitted)
    if not quantile:
        return fitted + residuals, np.ones(len(fitted))
    sides = np.where(residuals > 0, 2 * quantile, 2 * (1 - quantile))
    hessians = sides / np.maximum(abs(residuals) / (losses.SMOOTHING * scales), 1)
    shared = hessians.max(axis=1, keepdims=True)
    return fitted + losses.OVER_RELAXATION * residuals * hessians / shared, shared[:, 0]


@pytest.mark.parametrize("noise", [0.01, 0.2, 3.0])
@pytest.mark.parametrize("quantile", [0.0, 0.8])
@pytest.mark.parametrize("leaf", [0, 1], ids=["root", "child"])
def test_a_leafs_slopes_are_the_ridge_regression_of_its_faded_rows(leaf, quantile, noise):
    random = np.random.default_rng(leaf)
    learner = Learner(nodes=2, window=1, **SIZES)
    tree, inputs, batch = learner.tree, learner.columns.inputs, LeafBatch(**SIZES)
    learner.loss.quantile, learner.levels.autocorrelation = quantile, AUTOCORRELATION
    truth, priors = random.normal(size=(2, INPUTS + 1, OUTPUTS))
    truth[1] *= 10  # a slow input that explains nearly everything, beside one that does not
    steps_to_cross = np.r_[300, 100, np.full(INPUTS - 2, 3)]
    inputs["low"], inputs["high"], inputs["seen"] = -BOUND, BOUND, 1000
    inputs["total_variation"] = 1000 * 2 * BOUND / steps_to_cross
    centers, scales = random.normal(0, 0.3, INPUTS), noise * np.array([1.0, 0.5])
    tree.leaves["terms"], tree.priors[leaf] = INPUTS + 1, priors.T
    tree.terms["input"][leaf, 1:], tree.terms["center"][leaf, 1:] = range(INPUTS), centers
    tree.leaf_outputs["scale"][leaf] = scales

    x, y, weights, rows = np.empty((0, INPUTS + 1)), np.empty((0, OUTPUTS)), np.empty(0), 0.0
    slopes, strength = np.zeros_like(priors), [ridge.RIDGE, ridge.CHILD_RIDGE][leaf]
    for count in (37, 1, 8, 200, 63):
        values, given = random.normal(size=(count, INPUTS)), random.uniform(0.2, 3, count)
        values[random.random(values.shape) < 0.05] = np.nan
        design = np.c_[np.ones(count), np.nan_to_num(values.clip(-BOUND, BOUND) - centers)]
        targets = design @ truth + scales * random.normal(size=(count, OUTPUTS))
        targets[random.random(targets.shape) < 0.05] = np.nan
        batch.inputs[:, :count], batch.outputs[:, :count] = values.T, targets.T
        batch.weights[:count] = given
        batch.count = tree.leaves["unfitted"][leaf] = count
        fit(tree, learner.training_data, batch, leaf, FitWorkspace(**SIZES))

        responses, hessians = working_rows(design @ slopes, targets, scales, quantile)
        keep = MEMORY_ROWS / (MEMORY_ROWS + count)
        x, y = np.vstack([x, design]), np.vstack([y, responses])
        weights, rows = np.r_[keep * weights, given * hessians], keep * rows + count
        slopes = ridge_fit(x, y, weights, rows, priors, scales, strength, steps_to_cross)
        assert tree.slopes[leaf] == pytest.approx(slopes.T)
