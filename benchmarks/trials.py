"""The accuracy trials: Treewire's models beside a refitted LightGBM, by RMSE or log-loss.

A trial is a table, a target and a block size. Each block of rows is predicted and then learned.
A block is one row for shuffled sets and about a day for sets in time order, where a snapshot
answers it.
"""

import argparse
import json
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import stream_app
from benchmarks.refitted import FOR_RARE_EVENTS, fit_and_predict, for_lightgbm

LEAST_PROBABILITY = 1e-4
MODELS = {"tree": "Tree", "boosted": "Boosted"}
"""How the names of each one's Python classes begin."""


@dataclass(frozen=True)
class Trial:
    name: str
    kind: str
    block: int
    is_rare: bool
    features: pd.DataFrame
    y: pd.Series
    classes: list[Any]
    """Empty for a regression."""

    @classmethod
    def read(cls, data: Path, entry: dict[str, Any]) -> "Trial":
        features, y = _read_set(data, entry)
        random = np.random.default_rng(1)
        if "rare" in entry:  # a condition on y, of whose positives the share `keep` stays
            y = y.to_frame("y").eval(entry["rare"])
            kept = (random.random(len(y)) < entry.get("keep", 1)) | ~y
            features, y = features[kept].reset_index(drop=True), y[kept].reset_index(drop=True)
        if "demand" in entry:  # overdispersed counts with this mean, in proportion to y
            rates = entry["demand"] * (y / y.mean()) * random.gamma(1, 1, len(y))
            y = pd.Series(random.poisson(rates))
        classes = y.unique().tolist() if entry["task"] == "classification" else []
        is_rare = "rare" in entry or "demand" in entry
        return cls(entry["name"], entry["kind"], entry["block"], is_rare, features, y, classes)

    @property
    def first_scored(self) -> int:
        return 200 if self.block == 1 else len(self.y) // 5

    @property
    def first_asked(self) -> int:
        """The start of the block that holds the first scored row."""
        return max(self.first_scored // self.block, 1) * self.block

    @property
    def codes(self) -> np.ndarray:
        """The target, with classes as their places in `classes`."""
        return (
            pd.Index(self.classes).get_indexer(self.y) if self.classes else self.y.to_numpy(float)
        )

    def blank_answers(self) -> np.ndarray:
        """A column of means, or one of probabilities for each class."""
        return np.zeros((len(self.y), len(self.classes) or 1))

    def loss(self, answers: np.ndarray) -> float:
        answers, truth = answers[self.first_scored :], self.codes[self.first_scored :]
        if not self.classes:
            return float(np.sqrt(np.mean((answers[:, 0] - truth) ** 2)))
        given = answers[np.arange(len(truth)), truth]
        return float(-np.log(given.clip(LEAST_PROBABILITY, 1)).mean())


def _read_set(data: Path, entry: dict[str, Any]) -> tuple[pd.DataFrame, pd.Series]:
    sets = {each["name"]: each for each in json.loads((data / "datasets.json").read_text())}
    about, path = sets[entry["set"]], data / f"{entry['set']}.csv.gz"
    target = entry.get("target", about["targets"][0])
    table = pd.read_csv(path, keep_default_na=False, na_values=["", "NA", "?"])
    table = table[table[target].notna()][: entry.get("rows")].reset_index(drop=True)
    if when := about["time_column"]:
        table[when] = pd.to_datetime(table[when], format=about["time_format"])
    return table.drop(columns=[target, *about["targets"], *entry.get("drop", [])]), table[target]


def lightgbm_answers(trial: Trial) -> np.ndarray:
    """Fitted again whenever the past has grown by 10%, or by 3% in time order."""
    table, y, answers = for_lightgbm(trial.features), trial.codes, trial.blank_answers()
    settings = FOR_RARE_EVENTS if trial.is_rare else {}
    start, growth = trial.first_asked, 1.1 if trial.block == 1 else 1.03
    while start < len(y):
        stop = math.ceil(int(start * growth + 1) / trial.block) * trial.block
        answers[start:stop] = fit_and_predict(
            table[:start], y[:start], table[start:stop], len(trial.classes), **settings
        )
        start = stop
    return answers


def own_answers(model: str, trial: Trial) -> np.ndarray:
    name = MODELS[model] + ("Classifier" if trial.classes else "Regressor")
    return (_row_by_row if trial.block == 1 else _by_snapshots)(getattr(stream_app, name)(), trial)


def _row_by_row(model: Any, trial: Trial) -> np.ndarray:
    if not trial.classes:
        return model.test_then_train(trial.features, trial.y)[:, None]
    answers = []
    for record, label in zip(trial.features.to_dict("records"), trial.y.tolist(), strict=True):
        shares = model.predict_proba_one(record)
        answers.append([shares.get(each, 0.0) for each in trial.classes])
        model.learn_one(record, label)
    return np.array(answers)


def _by_snapshots(model: Any, trial: Trial) -> np.ndarray:
    answers, first = trial.blank_answers(), trial.first_asked
    model.partial_fit(trial.features[:first], trial.y[:first])
    for start in range(first, len(answers), trial.block):
        block, snapshot = slice(start, start + trial.block), model.snapshot()
        features = trial.features[block]
        if trial.classes:
            columns = [trial.classes.index(each) for each in snapshot.classes]
            answers[block, columns] = snapshot.probabilities(features)
        else:
            answers[block, 0] = snapshot.predict(features)
        model.partial_fit(features, trial.y[block])
    return answers


class Result(NamedTuple):
    loss: float
    seconds: float
    """Of CPU time, on all threads. NaN if the loss was stored."""


class Row(NamedTuple):
    """For one trial or several: each model's loss as a ratio to LightGBM's, and the CPU times."""

    ratios: list[float]
    seconds: list[float]

    @classmethod
    def over(cls, rows: list["Row"]) -> "Row":
        ratios, seconds = (np.array(columns).T for columns in zip(*rows, strict=True))
        return cls([*map(geometric_mean, ratios)], seconds.sum(axis=1).tolist())

    def cells(self) -> list[str]:
        seconds = ["" if math.isnan(each) else f"{each:.1f}" for each in self.seconds]
        return [f"{ratio:.3f}" for ratio in self.ratios] + seconds


def run(trial: Trial, answer: Callable[[Trial], np.ndarray]) -> Result:
    began = time.process_time()
    answers = answer(trial)
    return Result(trial.loss(answers), time.process_time() - began)


def load_kernels(models: list[str]) -> None:
    """So that no trial is charged for it."""
    x = pd.DataFrame(np.random.default_rng(0).random((2000, 2)), columns=["a", "b"])
    for model in models:
        own_answers(model, Trial("", "", 500, False, x, x["a"], []))
        own_answers(model, Trial("", "", 500, False, x.assign(c="c"), x["a"] > 0.5, [False, True]))


def print_results(trials: Iterable[Trial], models: list[str], stored: dict[str, float]) -> None:
    def line(*cells: str) -> None:
        print("|", " | ".join(cells), "|", flush=True)

    head = ["Trial", "Kind", "LightGBM's loss", *(f"{model} ÷ LightGBM" for model in models)]
    head += [f"CPU s, {model}" for model in ["LightGBM", *models]]
    line(*head)
    print("|---" * len(head) + "|")
    kinds: dict[str, list[Row]] = {}
    for trial in trials:
        is_stored = trial.name in stored
        peer = Result(stored[trial.name], math.nan) if is_stored else run(trial, lightgbm_answers)
        own = [run(trial, partial(own_answers, model)) for model in models]
        row = Row([each.loss / peer.loss for each in own], [each.seconds for each in [peer, *own]])
        kinds.setdefault(trial.kind, []).append(row)
        line(trial.name, trial.kind, f"{peer.loss:,.6g}", *row.cells())
    kinds["all"] = list(chain.from_iterable(kinds.values()))
    for kind, rows in kinds.items():
        line(f"**mean of {len(rows)}**", f"**{kind}**", "", *Row.over(rows).cells())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the sets, with trials.json")
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--trials", nargs="+", metavar="NAME", help="names of trials or of kinds")
    parser.add_argument(
        "--stored", action="store_true", help="take LightGBM's losses from DATA/lightgbm.json"
    )
    options = parser.parse_args()
    data, entries = options.data, json.loads((options.data / "trials.json").read_text())
    names = {entry[key] for entry in entries for key in ("name", "kind")}
    chosen = set(options.trials or names)
    if unknown := chosen - names:
        parser.error(f"there is no trial or kind {min(unknown)}")
    trials = (Trial.read(data, each) for each in entries if chosen & {each["name"], each["kind"]})
    stored = json.loads((data / "lightgbm.json").read_text()) if options.stored else {}
    load_kernels(options.models)
    print_results(trials, options.models, stored)


if __name__ == "__main__":
    main()
