"""/metrics: each model's quality for Prometheus, and of a large fleet that of its worst models."""

import heapq
import time
from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_app.snapshots.health import (
    RECORDS_TO_JUDGE,
    SHIFTED,
    SILENT_SECONDS,
    VANISHED,
    WORSE,
    Health,
)
from stream_app.snapshots.summary import Summary
from stream_app.web.snapshot_store import SnapshotStore, preferred

WORST = 20
"""Models for each problem. As many more stay for as long as they have it."""
MOST_FEATURES = 5
MOST_EXPIRED = 0.5

Measure = Callable[[Summary, Health], float | None]


def _health(tree: Summary) -> Health:
    """ID3 trees, and snapshots of earlier releases, have only their score."""
    if tree.health:
        return tree.health
    score, target = tree.score, ", ".join(tree.targets)
    if tree.task == "classification":
        return Health("log_loss", target, score.log_loss, score.log_loss_baseline)
    if tree.quantile:
        return Health("pinball", target)
    losses = score.rmse, score.rmse_baseline
    return Health("rmse", target, *losses, bias=score.bias, coverage=score.coverage)


OF_EACH_LEARNER: dict[str, tuple[str, Measure]] = {
    "loss": ("Recent RMSE, pinball loss or log-loss.", lambda _, health: health.loss),
    "baseline_loss": ("The same for a model that reads no feature.", lambda _, h: h.baseline),
    "bias": ("Recent mean of the prediction less the target.", lambda _, health: health.bias),
    "coverage_ratio": ("Share of recent targets in the 90% interval.", lambda _, h: h.coverage),
}
OF_THE_SERVED: dict[str, tuple[str, Measure]] = {
    "usual_loss": ("Median loss over its history.", lambda _, health: health.usual_loss),
    "loss_limit": ("A loss above this is suddenly worse.", lambda _, health: health.loss_limit),
    "records": ("Records learned.", lambda tree, _: tree.records),
    "last_record_timestamp_seconds": ("Of the last one learned.", lambda t, _: t.last_record),
    "paused": ("1 while it answers but does not learn.", lambda tree, _: tree.paused),
    "labels_expired_ratio": ("Share of records that got no label.", lambda _, h: h.expired_share),
    "labels_stuck": ("1 if a target that used to vary no longer does.", lambda _, h: h.stuck),
}
OF_FEATURES = {
    "missing_ratio": ("Share of recent records that lack it.", "missing"),
    "usual_missing_ratio": ("Share of earlier records that lacked it.", "usual_missing"),
    "shift": ("How far its numbers have moved, in standard deviations.", "shift"),
}
PROBLEMS: dict[str, Measure] = {
    "worse_than_baseline": lambda tree, health: (
        (tree.records >= RECORDS_TO_JUDGE) * (health.against_baseline or 0) / WORSE
    ),
    "suddenly_worse": lambda _, health: health.against_limit,
    "silent": lambda tree, _: (not tree.paused) * (time.time() - tree.last_record) / SILENT_SECONDS,
    "feature_vanished": lambda _, health: max(
        [(each.missing - each.usual_missing) / VANISHED for each in health.features[:1]], default=0
    ),
    "feature_shifted": lambda _, health: max(
        [abs(each.shift or 0) / SHIFTED for each in health.features[:MOST_FEATURES]], default=0
    ),
    "labels_expired": lambda _, health: (health.expired_share or 0) / MOST_EXPIRED,
    "labels_stuck": lambda _, health: health.stuck,
}
"""A model has a problem from 1 up, by the thresholds of deploy/prometheus/model_alerts.yml."""
MOST_MODELS = 2 * WORST * len(PROBLEMS)


class ModelMetrics(Collector):
    def __init__(self, store: SnapshotStore) -> None:
        self._store = store
        self._shown: dict[str, list[str]] = {problem: [] for problem in PROBLEMS}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        models, connected = self._store.models, bool(self._store.connected)
        yield GaugeMetricFamily("treewire_serve_connected", "1 while Kafka answers.", connected)
        yield GaugeMetricFamily("treewire_serve_models", "Models served.", len(models))
        counts = GaugeMetricFamily(
            "treewire_serve_models_with_problem", "Among all models.", labels=["problem"]
        )
        trees = [preferred(each) for each in models.values()]
        healths = list(map(_health, trees))
        for problem, measure in PROBLEMS.items():
            degrees = {n: d or 0 for n, d in zip(models, map(measure, trees, healths), strict=True)}
            counts.add_metric([problem], sum(degree >= 1 for degree in degrees.values()))
            self._shown[problem] = _worst(degrees, self._shown[problem])
        yield counts
        shown = models if len(models) <= MOST_MODELS else set().union(*self._shown.values())
        yield from _describe({name: models[name] for name in sorted(shown)})


def _worst(degrees: dict[str, float], before: list[str]) -> list[str]:
    """An alert waits for its series to last, so one that is pending must not be crowded out."""
    kept = [name for name in before if degrees.get(name, 0) >= 1][:WORST]
    return list(dict.fromkeys(kept + heapq.nlargest(WORST, degrees, key=degrees.__getitem__)))


def _describe(models: dict[str, dict[str, Summary]]) -> Iterator[GaugeMetricFamily]:
    every = [(name, tree) for name, trees in models.items() for tree in trees.values()]
    served = [(name, preferred(trees)) for name, trees in models.items()]
    for measures, trees in ((OF_EACH_LEARNER, every), (OF_THE_SERVED, served)):
        for suffix, (about, measure) in measures.items():
            family = GaugeMetricFamily(
                f"treewire_model_{suffix}", about, labels=["model", "learner"]
            )
            for name, tree in trees:
                if (value := measure(tree, _health(tree))) is not None:
                    family.add_metric([name, tree.learner], value)
            yield family
    for suffix, (about, field) in OF_FEATURES.items():
        family = GaugeMetricFamily(f"treewire_feature_{suffix}", about, labels=["model", "feature"])
        for name, tree in served:
            for feature in _health(tree).features[:MOST_FEATURES]:
                if (value := getattr(feature, field)) is not None:
                    family.add_metric([name, feature.name], value)
        yield family
