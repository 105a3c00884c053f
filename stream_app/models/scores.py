"""A learner's running sums, as the metrics of its snapshot."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner import metrics
from stream_app.learner.components import Learner
from stream_app.snapshots.format import Metrics, Score


def describe_metrics(learner: Learner, sums: metrics.Metrics, targets: dict[int, str]) -> Metrics:
    """For these targets, by index."""
    classifies, shown = learner.loss.classifies, list(targets)
    points = sums.records // sums.stride
    table = np.concatenate(
        [[sums.overall + sums.block, sums.recent + sums.block], sums.history[:points]]
    )
    measures = _measures(table[:, shown], classifies)
    known = ~np.isnan(measures)
    with np.errstate(invalid="ignore"):
        averages = np.where(known, measures, 0).sum(axis=1) / known.sum(axis=1)
    names = _CLASS_FIELDS if classifies else _NUMBER_FIELDS
    ends = range(sums.stride, sums.records + 1, sums.stride)
    history = _scores(names, ends, averages[2:])
    scores = []
    for span in range(2):
        counts = table[span, shown, metrics.RECORDS].round().astype(int).tolist()
        rows = np.concatenate([averages[span, None], measures[span]])
        score, *own = _scores(names, [max(counts, default=0), *counts], rows)
        score.targets = dict(zip(targets.values(), own, strict=True))
        if classifies:
            owners = learner.columns.outputs["target"]
            for index, name in targets.items():
                score.targets[name].auc = _mean(map(metrics.auc, sums.ranks[owners == index, span]))
            score.auc = _mean(each.auc for each in score.targets.values() if each.auc is not None)
        scores.append(score)
    overall = {name: getattr(scores[0], name) for name in Score.__struct_fields__}
    return Metrics(**overall, recent=scores[1], history=history)


_SHARED = ("baseline", "last_value_baseline")
_NUMBER_FIELDS = ("mae", *_SHARED, "coverage", "rmse", "rmse_baseline", "bias")
_CLASS_FIELDS = ("error_rate", *_SHARED, "log_loss", "log_loss_baseline")


def _measures(sums: Array, classifies: bool) -> Array:
    """Along the last axis, in the order of the fields above. NaN where no row was scored."""
    with np.errstate(invalid="ignore"):
        errors = sums[..., metrics.ERROR : metrics.COVERED + 1] / sums[..., [metrics.WEIGHT]]
        losses = sums[..., metrics.LOSS :] / sums[..., [metrics.LOSS_WEIGHT]]
    if classifies:
        return np.concatenate([errors[..., :3], losses[..., :2]], axis=-1)
    return np.concatenate([errors, np.sqrt(losses[..., :2]), losses[..., 2:]], axis=-1)


def _scores(names: tuple[str, ...], records: Iterable[int], values: Array) -> list[Score]:
    """One per row of `values`. They are made by column, as a history has dozens of rows."""
    columns = values.T.astype(object)
    columns[~np.isfinite(values.T)] = None
    given = dict(zip(names, columns.tolist(), strict=True))
    others = (given.get(name, repeat(None)) for name in Score.__struct_fields__[1:])
    return list(map(Score, records, *others))


def _mean(values: Iterable[float]) -> float | None:
    known = [value for value in values if value == value]
    return sum(known) / len(known) if known else None
