"""How a model is doing, as both the table of models and its own page say it."""

import time
from typing import Any, NamedTuple

from stream_app.records.limits import shown
from stream_app.snapshots.format import Score
from stream_app.snapshots.health import RECORDS_TO_JUDGE, SILENT_SECONDS, WORSE
from stream_app.snapshots.summary import Summary
from stream_app.web.snapshot_store import SnapshotStore

STALE_SECONDS = 30
"""Six times the workers' default snapshot interval."""

_BASELINES = {
    "rmse": "rmse_baseline",
    "log_loss": "log_loss_baseline",
    "mae": "baseline",
    "error_rate": "baseline",
}


class Loss(NamedTuple):
    measure: str
    value: float
    baseline: float | None

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline if self.baseline else None


class Standing(NamedTuple):
    against_baseline: float | None
    against_usual: float | None
    flags: tuple[str, ...]
    notes: tuple[str, ...]
    """The warnings in words, beyond what the two ratios say."""

    def at_age(self, seconds: float) -> "Standing":
        """Once its snapshot is so old."""
        is_silent = seconds > SILENT_SECONDS and "paused" not in self.flags
        return self._replace(flags=(*self.flags, "silent")) if is_silent else self


def of_target(score: Score, target: str | None) -> Score:
    """Old snapshots have no score per target, so theirs stands for each."""
    return score.targets.get(target, Score()) if score.targets and target else score


def recent_loss(summary: Summary, target: str | None = None) -> Loss | None:
    """Of one target, by default the one that does worst."""
    health = summary.health
    if health and health.loss is not None and target in (None, health.target):
        return Loss(health.measure, health.loss, health.baseline)
    return loss_in(summary.score, target, summary.quantile)


def loss_in(score: Score, target: str | None, quantile: float | None) -> Loss | None:
    """By the most telling measure that it has. None suits a quantile: all favour the middle."""
    own = of_target(score, target)
    for measure, baseline in _BASELINES.items():
        if quantile is None and (value := getattr(own, measure)) is not None:
            return Loss(measure, value, getattr(own, baseline))
    return None


def judge(summary: Summary) -> Standing:
    health, loss = summary.health, recent_loss(summary)
    ratio, trend = loss.ratio if loss else None, health.against_usual if health else None
    vanished = [
        f"{shown(feature.name)} is missing from {feature.missing:.0%} of recent records, "
        f"and usually from {feature.usual_missing:.0%}."
        for feature in (health.features if health else ())
        if feature.has_vanished
    ]
    flags = {
        "worse": (ratio or 0) > WORSE and summary.records >= RECORDS_TO_JUDGE,
        "sudden": health and health.is_suddenly_worse,
        "vanished": vanished,
        "warnings": summary.warnings,
        "paused": summary.paused,
    }
    raised = tuple(flag for flag, holds in flags.items() if holds)
    return Standing(ratio, trend, raised, (*vanished, *summary.warnings))


def status(store: SnapshotStore, newest: Summary | None) -> dict[str, Any]:
    """How current a page is, by the newest snapshot on it."""
    age = time.time() - newest.received if newest else None
    return {
        "ready": store.ready,
        "connected": store.connected,
        "age": age,
        "stale": (age or 0) > STALE_SECONDS,
    }
