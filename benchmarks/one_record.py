"""`predict_one` and `learn_one` on dicts, beside river's trees."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from river import tree

from benchmarks.figures import Figure, friedman, in_turns, main
from benchmarks.learner import beside
from benchmarks.peers import river_predictions
from stream_app import TreeClassifier, TreeRegressor


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    rows = 5_000 if quick else 100_000
    x, y = friedman(rows, seed=1)
    numbers = [dict(zip("abcdefghij", row, strict=True)) for row in x.tolist()]
    texts = list("defg")
    mixed = [row | {name: f"level {int(8 * row[name])}" for name in texts} for row in numbers]
    # River's default leaves cannot take text.
    with_texts = partial(
        tree.HoeffdingTreeRegressor, leaf_prediction="mean", nominal_attributes=texts
    )
    for what, records, targets, kind, peer, goal in [
        ("numbers", numbers, y, TreeRegressor, tree.HoeffdingTreeRegressor, 5),
        ("numbers and text", mixed, y, TreeRegressor, with_texts, None),
        (
            "numbers, two classes",
            numbers,
            y > 14,
            TreeClassifier,
            tree.HoeffdingTreeClassifier,
            None,
        ),
    ]:
        runs = (partial(_run, each, records, targets.tolist()) for each in (kind, peer))
        ours, river = in_turns(*runs, 2)
        yield beside(f"`predict_one` + `learn_one`, {what}", "river", river, ours, rows, goal)


def _run(kind, records: list[dict], targets: list) -> None:
    river_predictions(kind(), records, targets)


if __name__ == "__main__":
    main(measure)
