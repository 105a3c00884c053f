"""Records that have 12 of 2,500 features, with a linear target, beside river's tree."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from river import tree

from benchmarks.figures import Figure, in_turns, main
from benchmarks.learner import beside
from benchmarks.peers import river_predictions
from stream_app import TreeRegressor

FEATURES, PRESENT = 2500, 12


def measure(_data: Path | None, quick: bool) -> Iterator[Figure]:
    rows, random = 2_000 if quick else 40_000, np.random.default_rng(0)
    slopes, values = random.normal(size=FEATURES), random.random((rows, PRESENT))
    present = np.array([random.choice(FEATURES, PRESENT, replace=False) for _ in range(rows)])
    y = (slopes[present] * values).sum(axis=1) + random.normal(0, 0.1, rows)
    records = [
        {f"f{name}": value for name, value in zip(*row, strict=True)}
        for row in zip(present.tolist(), values.tolist(), strict=True)
    ]
    predictions = {}

    def ours() -> None:
        predictions["ours"] = TreeRegressor().test_then_train(records, y)

    def theirs() -> None:
        predictions["river"] = river_predictions(tree.HoeffdingTreeRegressor(), records, y.tolist())

    def error(whose: str, start: int) -> float:
        return float(np.sqrt(np.mean((predictions[whose] - y)[start:] ** 2)) / y.std())

    what, (own, river) = f"{PRESENT} of {FEATURES:,} features", in_turns(ours, theirs)
    yield beside(f"learner on dicts, {what}", "river", river, own, rows, 10)
    late = rows * 9 // 10
    detail = f"river {error('river', late):.2f}; over all {rows:,} rows {error('ours', 1):.2f}"
    yield Figure(
        f"RMSE on the last tenth, {what}", error("ours", late), "× the spread", None, 1 / 3, detail
    )


if __name__ == "__main__":
    main(measure)
