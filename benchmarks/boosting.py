"""The boosted model's speed, beside river's single tree and streaming boosting (SGBR)."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from river.tree import HoeffdingTreeRegressor
from samlb.framework.base import SGBRRegressor

import stream_app
from benchmarks import job
from benchmarks.figures import Figure, friedman, in_turns, main
from benchmarks.learner import beside
from benchmarks.peers import MOA_BOOSTING, moa, river_predictions
from stream_app.cluster.broker import LocalKafka


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    yield from _on_friedman(*((5_000, 1_000) if quick else (1_000_000, 20_000)))
    yield _in_a_worker(50_000 if quick else 2_000_000)


def _on_friedman(rows: int, few: int) -> Iterator[Figure]:
    """Streaming boosting is too slow for all the rows. It gets the first `few`, its quickest."""
    x, y = friedman(rows, seed=1)
    records, targets = [dict(zip("abcdefghij", row, strict=True)) for row in x.tolist()], y.tolist()
    what = f"boosted, Friedman #1, {rows:,} rows"
    ours, river = in_turns(
        lambda: stream_app.BoostedRegressor().test_then_train(x, y),
        lambda: river_predictions(HoeffdingTreeRegressor(), records, targets),
    )
    yield beside(what, "river", river, ours, rows, 4)

    error = np.abs(stream_app.BoostedRegressor().test_then_train(x[:few], y[:few]) - y[:few]).mean()
    for peer, (theirs, their_error) in {
        "MOA's SGBR": moa(MOA_BOOSTING, x[:few], y[:few], warm_up=few // 10),
        "SAMLB's SGBR": _samlb(records[:few], targets[:few]),
    }.items():
        yield beside(what, peer, theirs * rows / few, ours, rows, 100)
        ratio, detail = error / their_error, f"MAE {error:.2f}; {peer} {their_error:.2f}"
        yield Figure(f"its error on the first {few:,}", ratio, f"× {peer}", None, 1, detail)


def _samlb(records: list[dict], targets: list[float]) -> tuple[float, float]:
    """Seconds and MAE."""
    began = time.perf_counter()
    predictions = river_predictions(SGBRRegressor(), records, targets)
    return time.perf_counter() - began, float(np.abs(np.subtract(predictions, targets)).mean())


def _in_a_worker(count: int) -> Figure:
    with LocalKafka() as kafka, job.new_app(kafka) as app:
        run = job.run_worker(app, job.envelopes(count), count, "--boost")
        loop = job.loop_rate(app, count // 10, job.read_envelope)
    return job.against_loop("one worker with `--boost`, Friedman #1", run, loop, 3)


if __name__ == "__main__":
    main(measure)
