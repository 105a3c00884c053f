"""Test-then-train error with default settings, as `treewire learn` reports it, beside the peers'.

Also draws the learning curves, into docs/.
"""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from river import datasets, tree

from benchmarks.figures import Figure, friedman, main
from benchmarks.peers import DataSet, data_sets, river_predictions
from stream_app import Snapshot, TreeRegressor
from stream_app.snapshots.format import Score

DELAY = 1000
DRIFTS = {
    "abrupt, local": {"drift_type": "lea", "position": (25_000, 50_000, 75_000)},
    "abrupt, global": {"drift_type": "gra", "position": (35_000, 70_000)},
    "gradual": {"drift_type": "gsg", "position": (35_000, 70_000), "transition_window": 10_000},
}


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    sets = [each for each in data_sets(data) if not quick or each.path.stat().st_size < 150_000]
    if sets:
        yield from _on_real_sets(sets, draws=not quick)
    for rows, goal in [(5_000, None)] if quick else [(100_000, 1.0), (1_000_000, 0.85)]:
        error = TreeRegressor().partial_fit(*friedman(rows, seed=1)).snapshot().metrics.mae
        yield Figure(f"Friedman #1, {rows:,} rows", error, "MAE", None, goal, "the noise is 0.80")
    for name, drift in DRIFTS.items():
        stream = datasets.synth.FriedmanDrift(**drift, seed=1)
        records, y = map(list, zip(*islice(stream, 2_000 if quick else 100_000), strict=True))
        peer = river_predictions(tree.HoeffdingAdaptiveTreeRegressor(seed=0), records, y)
        ours, theirs = (
            np.abs(np.subtract(p, y)).mean()
            for p in (TreeRegressor().test_then_train(records, y), peer)
        )
        detail = f"MAE {ours:.2f}; river {theirs:.2f}"
        yield Figure(
            f"Friedman #1, drift: {name}", ours / theirs, "× river's error", None, 0.65, detail
        )


def _on_real_sets(sets: list[DataSet], draws: bool) -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        snapshots = list(pool.map(_learn, sets))
        late = list(pool.map(_late_ratio, sets))
    ratios = {
        each.name: _error(s.metrics) / each.best for each, s in zip(sets, snapshots, strict=True)
    }
    for each, snapshot, late_ratio in zip(sets, snapshots, late, strict=True):
        metrics = snapshot.metrics
        detail = f"error {_error(metrics):.4g}; {late_ratio:.2f} with late labels"
        if not each.classifies:
            detail += f"; interval covers {metrics.coverage:.1%}"
            detail += f"; total off by {_total_error(each, metrics):+.1%}"
        yield Figure(each.name, ratios[each.name], "× best peer's error", detail=detail)
    for kind, classifies in [("regression", False), ("classification", True)]:
        names = {each.name for each in sets if each.classifies == classifies}
        mean = geometric_mean(map(ratios.get, names))
        yield Figure(f"{kind} sets, geometric mean", mean, "× best peer's error")
    what = f"all sets, labels {DELAY:,} rows late, geometric mean"
    yield Figure(what, geometric_mean(late), "× river's error", detail=f"worst {max(late):.2f}")
    if draws:
        _draw(sets, snapshots)


def _error(score: Score) -> float:
    return score.error_rate if score.mae is None else score.mae


def _total_error(each: DataSet, score: Score) -> float:
    """As a share of the true total, for the target where it is largest."""
    means = each.table()[1].mean()
    return max((score.targets[name].bias / means[name] for name in each.targets), key=abs)


def _learn(each: DataSet, *options: str) -> Snapshot:
    targets = [word for target in each.targets for word in ("--target", target)]
    command = [sys.executable, "-m", "stream_app", "learn", each.path, *targets, "--json", *options]
    return Snapshot.from_json(subprocess.run(command, capture_output=True, check=True).stdout)


def _late_ratio(each: DataSet) -> float:
    """Against river's best tree. The first rows, which nothing can answer, count for neither."""
    records, targets = each.for_river()
    errors = []
    for peer in each.river_trees(records[0]):
        predictions = river_predictions(peer, records, targets, DELAY)
        said, truth = (pd.DataFrame(rows[DELAY + 1 :]) for rows in (predictions, targets))
        errors.append((said != truth if each.classifies else (said - truth).abs()).mean().mean())
    return _error(_learn(each, "--label-delay", str(DELAY)).metrics) / min(errors)


def _draw(sets: list[DataSet], snapshots: list[Snapshot]) -> None:
    figure, grid = plt.subplots(4, 4, figsize=(12, 8), sharey=True, layout="constrained")
    for axes, each, snapshot in zip(grid.flat, sets, snapshots, strict=False):
        ends = np.array([score.records for score in snapshot.metrics.history])
        errors = [_error(score) / each.best for score in snapshot.metrics.history]
        axes.plot(ends / 1000, errors, color="#9db8d9", label="Treewire, each stretch")
        so_far = np.cumsum(errors) / np.arange(1, len(errors) + 1)
        axes.plot(ends / 1000, so_far, color="#17498f", label="Treewire, so far")
        axes.axhline(1, color="#b4472f", linestyle="--", label="best peer, whole stream")
        axes.set(title=each.name, ylim=(0, 1.5))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("thousands of rows")
    figure.supylabel("error, as a ratio to the best peer's")
    figure.savefig(Path(__file__).parents[1] / "docs" / "learning-curves.png", dpi=80)


if __name__ == "__main__":
    main(measure)
