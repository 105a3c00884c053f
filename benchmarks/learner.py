"""The learner's speed through the Python classes, beside its peers on the same rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from river import tree
from samlb.framework import base as samlb

from benchmarks.figures import Figure, friedman, in_turns, main, seconds
from benchmarks.peers import MOA_TREE, data_sets, moa, river_predictions, vowpal_wabbit
from stream_app import TreeClassifier, TreeRegressor
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    for rows in (5_000,) if quick else (100_000, 1_000_000):
        yield from _on_friedman(rows)
    yield from _on_real_sets(data, 2_000 if quick else None)
    yield from _on_odd_records(2_000 if quick else 20_000)
    yield from _on_small_models(20 if quick else 1_000)
    yield from _at_ten_times(2_000 if quick else 100_000)


def _ours(x, y, kind: Callable = TreeRegressor) -> Callable[[], object]:
    return lambda: kind().test_then_train(x, y)


def beside(
    what: str, peer: str, theirs: float, ours: float, rows: int, goal: float | None
) -> Figure:
    detail = f"{rows / ours:,.0f} rows/s; {peer} {rows / theirs:,.0f}"
    return Figure(what, theirs / ours, f"× {peer}", goal, detail=detail)


def _on_friedman(rows: int) -> Iterator[Figure]:
    x, y = friedman(rows, seed=1)
    records, targets = [dict(zip("abcdefghij", row, strict=True)) for row in x.tolist()], y.tolist()
    what = f"learner, Friedman #1, {rows:,} rows"

    def by_dicts(kind: Callable) -> Callable[[], object]:
        return lambda: river_predictions(kind(), records, targets)

    short, peer = rows <= 100_000, by_dicts(tree.HoeffdingTreeRegressor)
    ours, river = in_turns(_ours(x, y), peer, 7 if short else 1)
    yield beside(what, "river", river, ours, rows, 50)
    yield beside(what, "MOA", moa(MOA_TREE, x, y)[0], ours, rows, 10)
    wabbit, error = vowpal_wabbit(x, y)
    figure = beside(what, "Vowpal Wabbit", wabbit, ours, rows, 10)
    yield replace(figure, detail=f"{figure.detail}, at an RMSE of {error:.2f}")
    ours, native = in_turns(_ours(x, y), by_dicts(samlb.HoeffdingTreeRegressor), 3)
    yield beside(what, "SAMLB's Hoeffding tree", native, ours, rows, 5)
    if short:
        ours, native = in_turns(_ours(x, y), by_dicts(samlb.FIMTDDRegressor))
        yield beside(what, "SAMLB's FIMT-DD", native, ours, rows, None)


def _on_real_sets(data: Path | None, rows: int | None) -> Iterator[Figure]:
    ratios = {}
    for each in data_sets(data):
        x, y = each.table(rows)
        ours = _ours(x, y, TreeClassifier if each.classifies else TreeRegressor)
        records, targets = each.for_river(rows)
        peer = partial(river_predictions, each.river_trees(records[0])[0], records, targets)
        own, river = in_turns(ours, peer)
        ratios[each.name] = river / own
    if ratios:
        slowest, what = (
            min(ratios, key=ratios.__getitem__),
            "learner on the real sets, from a frame",
        )
        detail = ", ".join(f"{name} {ratio:.0f}" for name, ratio in ratios.items())
        yield Figure(
            f"{what}: geometric mean", geometric_mean(ratios.values()), "× river", 30, None, detail
        )
        yield Figure(f"{what}: lowest", ratios[slowest], "× river", 10, detail=slowest)


def _on_odd_records(rows: int) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    wide, y = friedman(rows // 4, features=1000)
    words = random.zipf(1.3, (rows, 10)) % 5000
    kinds = {
        "1,000 features": ([dict(enumerate(row)) for row in wide.tolist()], y),
        "text records, 10 fields of 5,000 words": (
            [{f"f{i}": f"word {word}" for i, word in enumerate(row)} for row in words.tolist()],
            (words[:, :3] % 7).sum(axis=1) + random.normal(size=rows),
        ),
    }
    for what, (records, y) in kinds.items():
        text = [name for name, value in records[0].items() if isinstance(value, str)]
        peer = tree.HoeffdingTreeRegressor(leaf_prediction="mean" if text else "adaptive")
        ours, river = in_turns(
            _ours(wide if len(y) == len(wide) else records, y),
            partial(river_predictions, peer, records, y.tolist()),
        )
        yield beside(f"learner, {what}", "river", river, ours, len(y), None)


def _on_small_models(count: int, rows: int = 2_000, run: int = 50) -> Iterator[Figure]:
    batch, models = to_batch(*friedman(count * rows)), []

    def many() -> None:
        models[:] = [StreamModel("m", LearnerSettings()) for _ in range(count)]
        for start in range(0, rows, run):
            for place, model in enumerate(models):
                model.learn(batch, place * rows + start, place * rows + start + run)

    one = seconds(lambda: StreamModel("m", LearnerSettings()).learn(batch))
    what = f"{count:,} models of {rows:,} rows"
    yield beside(
        f"learner, {what} in runs of {run}", "one model", one, seconds(many), len(batch), None
    )
    stored = np.mean([len(part) for model in models for part in model.save().values()])
    detail = f"{np.mean([model.allocated for model in models]) / 1000:,.0f} kB in memory"
    yield Figure(f"checkpoint of each of {what}", stored / 1000, "kB", detail=detail)


def _at_ten_times(rows: int) -> Iterator[Figure]:
    def cost(rows: int, features: int, models: int = 1) -> np.ndarray:
        batch, learned = to_batch(*friedman(models * rows, features)), []

        def learn() -> None:
            learned[:] = [StreamModel("m", LearnerSettings()) for _ in range(models)]
            for place, model in enumerate(learned):
                model.learn(batch, place * rows, (place + 1) * rows)

        return np.array([seconds(learn, 5), sum(model.allocated for model in learned)])

    for what, usual, larger in (
        ("rows", cost(rows, 10), cost(10 * rows, 10)),
        ("features", cost(rows, 10), cost(rows, 100)),
        ("models", cost(rows // 100, 10, 100), cost(rows // 100, 10, 1000)),
    ):
        time, memory = larger / usual
        detail = f"memory {memory:.1f}×"
        yield Figure(f"learner at ten times the {what}", time, "× the time", None, 10, detail)


if __name__ == "__main__":
    main(measure)
