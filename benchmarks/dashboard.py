"""How long `serve` takes to send the dashboard a page of its table of 10,000 models."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, friedman, main, seconds
from stream_app import TreeRegressor
from stream_app.cluster.subscription import Summarized
from stream_app.snapshots.summary import Summary
from stream_app.web.dashboard.table import Query, Standings, table_view
from stream_app.web.snapshot_store import SnapshotStore


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    models, store = 1_000 if quick else 10_000, SnapshotStore()
    snapshot = TreeRegressor().fit(*friedman(2_000)).snapshot().to_json()
    for number in range(models):
        store.apply(Summarized(f"stream/{number}", Summary.of(snapshot, time.time())))
    standings = Standings()
    for changed in ("all", "none"):
        taken = seconds(lambda: table_view(store, standings, Query(sort="-warnings")))
        what = f"the dashboard's table of {models:,} models, {changed} of them changed"
        yield Figure(what, 1000 * taken, "ms")


if __name__ == "__main__":
    main(measure)
