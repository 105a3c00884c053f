"""How well a snapshot predicts labelled rows that it has not learned."""

import math
from collections import defaultdict
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import Batch, Field
from stream_app.records.task import class_of
from stream_app.records.values import BOOLEANS
from stream_app.snapshots.answers import Floats, TargetAnswers, typical
from stream_app.snapshots.format import LEAST_PROBABILITY, Class, Score
from stream_app.snapshots.snapshot import Snapshot

_Labels = list[tuple[Field, NDArray[np.intp], Floats]]
"""For each kind of value that a target has: its field, its rows and their values."""


class Tally:
    """Running sums behind one snapshot's `Score`.

    The baselines answer with the mean, or the classes' shares, at the snapshot's root. The
    last-value baseline compares neighbouring rows of a batch, unless the rows are a `sample`.
    """

    def __init__(self, sample: bool = False) -> None:
        self.records = 0
        self._targets: dict[str, _TargetTally] = defaultdict(lambda: _TargetTally(sample))

    def add(self, snapshot: Snapshot, batch: Batch) -> None:
        """Scores the rows that hold a target for which the snapshot has an answer."""
        labels: dict[str, _Labels] = defaultdict(list)
        for field, rows, values in batch.targets.by_field():
            labels[field.name].append((field, rows, values))
        answers, scored = snapshot.predict_cells(batch.features), np.zeros(len(batch), bool)
        for target, outputs in snapshot.document.outputs_by_target().items():
            tally, root = self._targets[target], typical(snapshot.document, 0, outputs)
            add = tally.add_numbers if snapshot.task == "regression" else tally.add_classes
            known = add(answers[target], np.array(root), labels[target], batch)
            tally.records += int(known.sum())
            scored |= known
        self.records += int(scored.sum())

    def score(self) -> Score:
        figures = {name: each.figures() for name, each in self._targets.items() if each.records}
        measures = {measure for own in figures.values() for measure in own}
        average = {m: fmean(own[m] for own in figures.values() if m in own) for m in measures}
        targets = {name: Score(self._targets[name].records, **own) for name, own in figures.items()}
        return Score(self.records, **average, targets=targets or None)


class _TargetTally:
    def __init__(self, sample: bool) -> None:
        self.records, self._sample = 0, sample
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
        """By field of `Score`: the weighted sum of its rows' terms, and their weight."""
        self._ranked: list[tuple[Floats, NDArray, Floats]] = []
        """Probabilities, true classes and weights, since AUC is not a sum over rows."""

    def add_numbers(
        self, answers: TargetAnswers, root: Floats, labels: _Labels, batch: Batch
    ) -> NDArray[np.bool_]:
        truth = np.full(len(batch), np.nan)
        for field, rows, values in labels:
            if field.kind == "number":
                truth[rows] = values
        known = ~np.isnan(truth)
        truth, weights = truth[known], batch.weights[known]
        errors, naive = answers.prediction_array[known] - truth, root[0] - truth
        self._add(weights, rmse=errors**2, bias=errors, mae=np.abs(errors))
        self._add(weights, rmse_baseline=naive**2, baseline=np.abs(naive))
        if not self._sample:
            self._add(weights[1:], last_value_baseline=np.abs(np.diff(truth)))
        if answers.interval_array is not None:
            low, high = answers.interval_array[known].T
            given = ~np.isnan(low)
            self._add(weights[given], coverage=((low <= truth) & (truth <= high))[given])
        return known

    def add_classes(
        self, answers: TargetAnswers, root: Floats, labels: _Labels, batch: Batch
    ) -> NDArray[np.bool_]:
        assert answers.classes and answers.probability_array is not None
        truth = _class_positions(list(answers.classes), labels, batch)
        known = truth >= 0
        truth, weights = truth[known], batch.weights[known]
        shares = answers.probability_array[known]
        self._add(weights, error_rate=answers.choices[known] != truth)
        self._add(weights, baseline=truth != root.argmax(), log_loss=_log_loss(shares, truth))
        self._add(weights, log_loss_baseline=_log_loss(np.broadcast_to(root, shares.shape), truth))
        if not self._sample:
            self._add(weights[1:], last_value_baseline=np.diff(truth) != 0)
        self._ranked.append((shares, truth, weights))
        return known

    def figures(self) -> dict:
        """The fields of `Score` that are known."""
        means = {
            name: float(total / weight) for name, (total, weight) in self._sums.items() if weight
        }
        means |= {name: math.sqrt(means[name]) for name in means if name.startswith("rmse")}
        if self._ranked:
            shares, truth, weights = map(np.concatenate, zip(*self._ranked, strict=True))
            seen = np.unique(truth[weights > 0])
            areas = [
                _auc(shares[:, c], truth == c, weights)
                for c in seen[seen < shares.shape[1]]
                if len(seen) > 1
            ]
            means |= {"auc": fmean(areas)} if areas else {}
        return means

    def _add(self, weights: Floats, **terms: NDArray) -> None:
        for name, values in terms.items():
            self._sums[name] += values @ weights, weights.sum()


def _class_positions(classes: list[Class], labels: _Labels, batch: Batch) -> NDArray[np.intp]:
    """Each row's class as a position in `classes`, or past them if it is new. -1 for none."""
    positions = {_class_key(label): place for place, label in enumerate(classes)}
    truth = np.full(len(batch), -1)
    for field, rows, values in labels:
        distinct, inverse = np.unique(values, return_inverse=True)
        given = distinct.tolist()
        if field.kind == "category":
            given = [batch.targets.categories[int(code)] for code in given]
        keys = [_class_key(class_of(field, value)) for value in given]
        found = [positions.setdefault(key, len(classes) + len(positions)) for key in keys]
        truth[rows] = np.array(found, int)[inverse]
    return truth


def _class_key(label: Class) -> tuple[bool, Class]:
    """True and 1 are two classes, though equal in Python. Stored rows may spell True as text."""
    if isinstance(label, str):
        label = BOOLEANS.get(label, label)
    return isinstance(label, bool), label


def _log_loss(shares: Floats, truth: NDArray[np.intp]) -> Floats:
    rows = np.flatnonzero(truth < shares.shape[1])
    given = np.zeros(len(truth))
    given[rows] = shares[rows, truth[rows]]
    return -np.log(np.maximum(given, LEAST_PROBABILITY))


def _auc(scores: Floats, is_positive: NDArray[np.bool_], weights: Floats) -> float:
    """The probability that a positive row scores above a negative one. A tie counts as half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(ranks, weights * is_positive)
    negatives = np.bincount(ranks, weights * ~is_positive)
    beaten = np.cumsum(negatives) - negatives / 2
    return float(positives @ beaten / (positives.sum() * negatives.sum()))
