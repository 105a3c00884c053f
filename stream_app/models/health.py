"""How a model does on its recent records, from the sums and rows that its learner holds."""

from collections.abc import Sequence
from statistics import median, quantiles

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner import metrics
from stream_app.learner.components import Learner
from stream_app.learner.features.window import latest_slots
from stream_app.models.names import Names
from stream_app.snapshots.health import CalibrationBin, FeatureHealth, Health
from stream_app.snapshots.outline import spell_class

STRETCH_ROWS = 256
"""Shorter stretches of the history are pooled, since their losses are mostly noise."""
LEAST_STRETCHES = 4
SUDDEN_RISE = 1.5
WIDEST_SPREAD = 2.0
OUT_OF_SCALE = 3.0
NEARLY_PERFECT = 0.1
"""In log-losses of the baseline. Below this, a few mistakes multiply the loss."""
STUCK_ROWS = 500
LEAST_CHANGES = 0.1
"""A target that changes in fewer of its rows may well stay the same for long."""
NUMBER_BINS = 5
PROBABILITY_EDGES = (0.0, 0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97)


def describe_health(
    learner: Learner,
    sums: metrics.Metrics,
    names: Names,
    targets: dict[int, str],
    features: list[FeatureHealth],
) -> Health | None:
    """Of the target that does worst."""
    judged = {index: judge(learner, sums, index, name) for index, name in targets.items()}
    if not judged:
        return None
    target = max(judged, key=lambda index: judged[index].severity)
    health = judged[target]
    health.features, health.stuck = features, bool(stuck_targets(learner))
    if learner.loss.classifies:
        classes = np.flatnonzero(learner.columns.outputs["target"] == target)
        if len(classes) == 2:  # each mirrors the other, and the rarer is the one of interest
            classes = classes[[learner.columns.outputs["count"][classes].argmin()]]
            health.label = spell_class(names.classes[classes[0]])
        health.calibration = _class_bins(sums, target, classes)
    elif sums is learner.metrics:  # the window holds the stream tree's predictions alone
        health.calibration = _number_bins(learner, target)
    return health


def stuck_targets(learner: Learner) -> list[int]:
    """Those that used to vary and no longer do. No loss shows that: a constant is easy to learn."""
    outputs, slots = learner.columns.outputs, latest_slots(learner.window, STUCK_ROWS)
    if len(slots) < STUCK_ROWS:
        return []
    is_same = (learner.window.outputs.take(slots, 0) == outputs["last"]).all(axis=0)
    if not is_same.any():
        return []
    owners, varied = outputs["target"], outputs["changes"] > LEAST_CHANGES * outputs["seen"]
    return sorted(set(owners[varied].tolist()) - set(owners[~is_same].tolist()))


def judge(learner: Learner, sums: metrics.Metrics, target: int, name: str) -> Health:
    """One target's losses."""
    classifies, quantile = learner.loss.classifies, learner.loss.quantile
    health = Health("log_loss" if classifies else "pinball" if quantile else "rmse", name)
    recent = sums.recent[target] + sums.block[target]
    if not recent[metrics.LOSS_WEIGHT] > 0:
        return health
    pooled = max(STRETCH_ROWS // sums.stride, 1)
    count = sums.records // sums.stride // pooled
    past = sums.history[: count * pooled, target].reshape(count, pooled, len(recent)).sum(axis=1)
    table = np.concatenate([[recent], past[past[:, metrics.LOSS_WEIGHT] > 0]])
    (loss, *losses), (baseline, *baselines) = _losses(table, classifies, quantile).tolist()
    health.loss = loss
    health.baseline = _quantile_baseline(learner, target) if quantile else baseline
    if len(losses) >= LEAST_STRETCHES:
        health.usual_loss = median(losses)
        health.loss_limit = _limit(losses, baselines, baseline, has_unit=not classifies)
    if not classifies:
        health.bias = float(recent[metrics.BIAS] / recent[metrics.LOSS_WEIGHT])
        health.coverage = float(recent[metrics.COVERED] / recent[metrics.WEIGHT])
    return health


def _losses(table: Array, classifies: bool, quantile: float) -> Array:
    """(2, rows): the model's and the baseline's. For a quantile that is the median's MAE."""
    if quantile:
        errors, naive = table[:, [metrics.ERROR, metrics.BASELINE]].T / table[:, metrics.WEIGHT]
        bias = table[:, metrics.BIAS] / table[:, metrics.LOSS_WEIGHT]
        return np.array([np.maximum(errors / 2 + (0.5 - quantile) * bias, 0), naive])
    means = table[:, [metrics.LOSS, metrics.LOSS_BASELINE]].T / table[:, metrics.LOSS_WEIGHT]
    return means if classifies else np.sqrt(means)


def _limit(
    losses: Sequence[float], baselines: Sequence[float], baseline: float, has_unit: bool
) -> float:
    """The recent loss that is well above the usual, by each of three tests.

    They rest on medians and quartiles, so a bad spell becomes usual only once it is long.
    """
    low, usual, high = quantiles(losses, n=4, method="inclusive")
    # Tukey's fence, on logarithms. A bad spell widens the upper quartile first, hence the min.
    spread = min(high / low, (usual / low) ** 2, WIDEST_SPREAD) if low else 1.0
    fence = usual * spread**2
    # A hard day raises the baseline's loss too. So does a change of unit, but far more.
    shares = [loss / naive for loss, naive in zip(losses, baselines, strict=True) if naive]
    for_the_day = SUDDEN_RISE * median(shares or [1.0]) * baseline
    if not has_unit:
        for_the_day = max(for_the_day, NEARLY_PERFECT * baseline)
    elif highest := max(losses[: len(losses) // 2]):
        for_the_day = min(for_the_day, OUT_OF_SCALE * highest)
    return max(SUDDEN_RISE * usual, fence, for_the_day)


def _quantile_baseline(learner: Learner, target: int) -> float | None:
    """The loss of the window's own quantile, with its rows fading as in the recent sums."""
    slots, quantile = latest_slots(learner.window), learner.loss.quantile
    values = learner.window.outputs[slots, target]
    weights = learner.window.weights[slots] * np.exp(
        np.arange(-len(slots), 0) / metrics.RECENT_ROWS
    )
    if not (known := ~np.isnan(values)).any():
        return None
    errors = values[known] - np.quantile(values[known], quantile)
    return float(np.average(errors * (quantile - (errors < 0)), weights=weights[known]))


def _number_bins(learner: Learner, target: int) -> list[CalibrationBin]:
    window, quantile = learner.window, learner.loss.quantile
    slots = latest_slots(window, metrics.RECENT_ROWS)
    slots = slots[np.isfinite(window.outputs[slots, target] - window.predictions[slots, target])]
    if len(slots) < 10 * NUMBER_BINS:
        return []
    slots = slots[len(slots) % NUMBER_BINS :]
    bins = slots[window.predictions[slots, target].argsort()].reshape(NUMBER_BINS, -1)
    values, weights = window.outputs[bins, target], window.weights[bins]
    weights /= weights.sum(axis=1, keepdims=True)
    predicted = np.vecdot(window.predictions[bins, target], weights)
    if quantile:
        observed = np.quantile(values, quantile, axis=1, weights=weights, method="inverted_cdf")
    else:
        observed = np.vecdot(values, weights)
    pairs = zip(predicted.tolist(), observed.tolist(), strict=True)
    return [CalibrationBin(bins.shape[1], *pair) for pair in pairs]


def _rank_probabilities() -> Array:
    """The probability in the middle of each of the ranks that `metrics` counts for AUC."""
    doublings = (np.arange(metrics.AUC_BINS) + 0.5 - metrics.AUC_BINS / 2) / 6
    odds = 2 ** np.floor(doublings) * (1 + doublings % 1)
    return odds / (1 + odds)


_PROBABILITIES = _rank_probabilities()
_FIRST_RANKS = np.searchsorted(_PROBABILITIES, PROBABILITY_EDGES)


def _class_bins(sums: metrics.Metrics, target: int, classes: Array) -> list[CalibrationBin]:
    others, own = sums.ranks[classes, 1].sum(axis=0)
    weights = others + own
    if not (total := weights.sum()) > 0:
        return []
    records = len(classes) * (sums.recent + sums.block)[target, metrics.RECORDS].item()
    table = np.add.reduceat([weights, weights * _PROBABILITIES, own], _FIRST_RANKS, axis=1)
    return [
        CalibrationBin(count, round(predicted / weight, 5), round(observed / weight, 5))
        for weight, predicted, observed in table.T.tolist()
        if (count := round(records * weight / total))
    ]
