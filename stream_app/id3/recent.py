"""A recent score for ID3 in which rows fade as in the stream tree's, so that the two compare."""

from dataclasses import replace
from statistics import fmean

import numpy as np

from stream_app.learner.metrics import RECENT_ROWS
from stream_app.records.batch import Batch
from stream_app.snapshots.format import Score
from stream_app.snapshots.scoring import Tally
from stream_app.snapshots.snapshot import Snapshot

REACH = 5 * RECENT_ROWS
"""Older rows than this have under 1% of the weight."""
_POWERS = {"rmse": 2, "rmse_baseline": 2} | dict.fromkeys(
    ("mae", "bias", "baseline", "error_rate", "log_loss", "log_loss_baseline"), 1
)
"""The measures that are a mean over rows, once raised to this power."""


def recent_score(tree: Snapshot, unseen: Batch, earlier: Score | None) -> Score | None:
    """Adds the tree's score on the latest rows to the `earlier` one, which fades."""
    rows = unseen.slice(max(len(unseen) - REACH, 0), len(unseen))
    fading = np.exp(-np.arange(len(rows))[::-1] / RECENT_ROWS)
    tally = Tally()
    tally.add(tree, replace(rows, weights=rows.weights * fading))
    before = earlier.targets or {} if earlier else {}
    targets = {}
    for name, fresh in (tally.score().targets or {}).items():
        old = before.get(name, Score())
        weights = old.records * np.exp(-len(unseen) / RECENT_ROWS), fresh.records * fading.mean()
        targets[name] = _blend((old, fresh), weights)
    if not targets:
        return earlier
    averages = {
        measure: fmean(known)
        for measure in _POWERS
        if (known := [x for own in targets.values() if (x := getattr(own, measure)) is not None])
    }
    return Score(max(own.records for own in targets.values()), **averages, targets=targets)


def _blend(scores: tuple[Score, Score], weights: tuple[float, float]) -> Score:
    blended = Score(round(sum(weights)))
    for measure, power in _POWERS.items():
        old, fresh = (getattr(score, measure) for score in scores)
        if old is not None and fresh is not None:
            fresh = float(np.average([old**power, fresh**power], weights=weights) ** (1 / power))
        setattr(blended, measure, fresh)
    return blended
