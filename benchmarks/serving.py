"""Predicting from a snapshot, beside river's tree and LightGBM; and `serve`, by wrk."""

from collections.abc import Iterator
from pathlib import Path

import lightgbm
import pandas as pd
from river.tree import HoeffdingTreeRegressor

from benchmarks import served_fleet
from benchmarks.figures import Figure, friedman, in_turns, main
from stream_app import BoostedRegressor
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch
from stream_app.snapshots.snapshot import Snapshot

REAL_SETS = {"california_housing": "medianHouseValue", "elevators": "Goal"}
"""All numeric, so that river's tree can take them as they are."""


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    x, y = friedman(5_000 if quick else 100_000)
    frame = pd.DataFrame(x).add_prefix("x")
    yield from _beside_river("Friedman #1", _learn(frame, pd.Series(y)), frame, pd.Series(y))
    yield _beside_lightgbm("Friedman #1", frame, pd.Series(y))
    for name, target in REAL_SETS.items() if data else ():
        table = pd.read_csv(data / f"{name}.csv.gz", nrows=5_000 if quick else None)
        features = table.drop(columns=target).select_dtypes("number").dropna(axis=1)
        yield from _beside_river(name, _learn(features, table[target]), features, table[target])
        yield _beside_lightgbm(name, features, table[target])
    yield from served_fleet.measure(data, quick)


def _learn(frame: pd.DataFrame, y: pd.Series) -> Snapshot:
    model = StreamModel("bench", LearnerSettings())
    model.learn(to_batch(frame, y))
    return Snapshot.from_json(model.snapshot().to_json())


def _beside_river(
    name: str, snapshot: Snapshot, frame: pd.DataFrame, y: pd.Series
) -> Iterator[Figure]:
    records, peer = frame.to_dict("records"), HoeffdingTreeRegressor()
    for record, target in zip(records, y.tolist(), strict=True):
        peer.learn_one(record, target)
    for what, predict, goal in [
        ("`predict_one`", lambda: list(map(snapshot.predict_one, records)), 1),
        ("`predict` on a frame", lambda: snapshot.predict(frame), 50),
    ]:
        ours, theirs = in_turns(predict, lambda: list(map(peer.predict_one, records)), 7)
        each, peers = (f"{total / len(records) * 1e6:.3g} µs" for total in (ours, theirs))
        detail = f"{each} a row, {len(snapshot.nodes)} nodes; river {peers}, {peer.n_nodes} nodes"
        yield Figure(f"snapshot's {what}, {name}", theirs / ours, "× river", goal, detail=detail)


def _beside_lightgbm(name: str, frame: pd.DataFrame, y: pd.Series) -> Figure:
    snapshot = BoostedRegressor().fit(frame, y).snapshot()
    peer = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(frame, y), 100)
    ours, theirs = in_turns(
        lambda: snapshot.predict(frame), lambda: peer.predict(frame, num_threads=1), 7
    )
    each, peers = (f"{total / len(frame) * 1e6:.3g} µs" for total in (ours, theirs))
    detail = f"{each} a row, {len(snapshot.boosting.roots)} trees; LightGBM {peers}, 100 trees"
    what = f"boosted snapshot's `predict` on a frame, {name}"
    return Figure(what, theirs / ours, "× LightGBM", 1, detail=detail)


if __name__ == "__main__":
    main(measure)
