"""The stream tree and the boosted model as Python objects, in river's and scikit-learn's manner."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.models.estimator_base import Estimator, Record
from stream_app.models.one_row import TARGET_KINDS
from stream_app.records.batch import Batch, Field, SparseTable
from stream_app.records.frames import as_table
from stream_app.records.limits import shown
from stream_app.records.raw_table import factorize
from stream_app.records.values import as_dict, type_target
from stream_app.snapshots.format import Class

ROWS_TO_JUDGE_CLASSES = 20


class TreeRegressor(Estimator):
    """Predicts one number, or several. Until it has learned anything, it predicts 0.

    >>> tree = TreeRegressor()
    >>> for km in range(200):
    ...     tree.learn_one({"km": km % 20, "city": "Oslo"}, 5 + 2.0 * (km % 20))
    >>> round(tree.predict_one({"km": 10, "city": "Oslo"}))
    25
    """

    task = "regression"

    def predict_one(self, x: Record) -> Any:
        with self._lock:
            scores = self._row.predict(x)
            if len(scores) == 1 and not self._seen.named and (score := scores[0]) == score:
                return score
            targets = (target for target, _ in self._model.outputs.values())
            finished = self._finish(np.array(scores)).tolist()
            return self._one(dict(zip(targets, finished, strict=True)), 0.0)

    def interval_one(self, x: Record) -> Any:
        """The (low, high) that holds 90% of targets; None until something is learned."""
        with self._lock:
            intervals = self._model.answer(self._questions([as_dict(x)])).intervals
            return self._one({target: each[0] for target, each in intervals.items()}, None)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as in scikit-learn."""
        truth = np.asarray(y, float)
        truth = truth.reshape(len(truth), -1)
        errors = np.average((truth - self.predict(X).reshape(truth.shape)) ** 2, 0, sample_weight)
        gaps = truth - np.average(truth, 0, sample_weight)
        return float(np.mean(1 - errors / np.average(gaps**2, 0, sample_weight)))

    def _finish(self, predictions: NDArray) -> NDArray:
        return np.where(np.isnan(predictions), 0.0, predictions)


def _class_key(label: Any) -> tuple[type, Any]:
    """The same for "1" and 1, but not for True."""
    typed = type_target(label)
    return type(typed), typed


def _class_table(target: str, classes: list[Any]) -> SparseTable:
    """A row for each, with None for no class."""
    matrix = np.full((len(classes), len(TARGET_KINDS)), np.nan)
    texts = list(dict.fromkeys(label for label in classes if type(label) is str))
    for row, label in enumerate(classes):
        if label is not None:
            matrix[row, list(TARGET_KINDS).index(type(label))] = (
                texts.index(label) if type(label) is str else label
            )
    return SparseTable.from_matrix(
        tuple(Field(target, kind) for kind in TARGET_KINDS.values()), texts, matrix
    ).compact()


def _require_among(classes: list[Class], labels: list[Any]) -> None:
    keys = {_class_key(None), *map(_class_key, classes)}
    for label in labels:
        if _class_key(label) not in keys:
            raise InputError(
                f"The class {shown(label)} is not among `classes`, the third argument of "
                "`partial_fit`. Weights are given as `sample_weight=`."
            )


class TreeClassifier(Estimator):
    """Predicts a class of one target, or of several. Until it has learned anything, None.

    >>> tree = TreeClassifier()
    >>> for km in range(200):
    ...     tree.learn_one({"km": km % 20}, "bus" if km % 20 > 4 else "walk")
    >>> tree.predict_one({"km": 1})
    'walk'
    """

    task = "classification"

    def predict_one(self, x: Record) -> Any:
        with self._lock:
            by_target = self._probabilities(x).items()
            likeliest = {t: max(of, key=of.__getitem__, default=None) for t, of in by_target}
            return self._one(likeliest, None)

    def predict_proba_one(self, x: Record) -> Any:
        """A dict by class."""
        with self._lock:
            return self._one(self._probabilities(x), {})

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn the rows in order. `classes` fixes the columns of `predict_proba` in advance.

        Without it, classes may appear at any time.
        """
        with self._lock:
            if classes is not None:
                self._declare(classes, y)
            return super().partial_fit(X, y, sample_weight)

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes), in the order of `classes_`; a list of them for several targets."""
        with self._lock:
            batch, tables = self._questions(X), []
            answers = self._model.answer(batch).by_target
            for target in self._target_order:
                places = {repr(label): place for place, label in enumerate(self._classes(target))}
                tables.append(table := np.zeros((len(batch), len(places))))
                if (answer := answers.get(target)) and answer.probability_array is not None:
                    columns = [places[repr(label)] for label in answer.classes or ()]
                    table[:, columns] = np.nan_to_num(answer.probability_array)
        return tables[0] if len(tables) == 1 else tables

    @property
    def classes_(self) -> Any:
        if not self._target_order:
            raise AttributeError("The tree has seen no class yet.")
        classes = [self._finish(np.array(self._classes(t), object)) for t in self._target_order]
        return classes[0] if len(classes) == 1 else classes

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, as in scikit-learn."""
        truth = np.asarray(y)
        right = self.predict(X).reshape(len(truth), -1) == truth.reshape(len(truth), -1)
        return float(np.average(right.all(axis=1), weights=sample_weight))

    def _probabilities(self, x: Record) -> dict[str, dict[Any, float]]:
        shares = self._row.predict(x)
        probabilities: dict[str, dict[Any, float]] = {}
        for (target, label), share in zip(self._model.outputs.values(), shares, strict=True):
            own = probabilities.setdefault(target, {})
            if share >= 0:
                own[label] = share
        return probabilities

    def _classes(self, target: str) -> list[Class]:
        learned = [label for name, label in self._model.outputs.values() if name == target]
        keys = set(map(_class_key, learned))
        labels: list[Any] = learned + [c for c in self._seen.classes if _class_key(c) not in keys]
        return sorted(labels, key=lambda label: (isinstance(label, str), label))

    def _declare(self, classes: Any, y: Any) -> None:
        if np.ndim(as_table(y)) != 1:
            raise InputError("`classes` is for one target. With several, leave it out.")
        given = np.asarray(classes, object).ravel().tolist()
        typed = {_class_key(c): self._class_as_known(c, type_target(c)) for c in given}
        earlier = self._seen.classes
        if earlier and typed.keys() != set(map(_class_key, earlier)):
            raise InputError(f"`classes` is not the same as in the earlier call: {earlier}.")
        declared = [
            int(label) if isinstance(label, float) and label.is_integer() else label
            for label in typed.values()
            if label is not None
        ]
        _require_among(declared, np.asarray(y, object).tolist())
        self._seen.classes = declared

    def _class_as_known(self, given: Any, typed: Any) -> Any:
        """Text stays text, so that "1" comes back as "1". But "1" and 1 are one class."""
        known = [label for _, label in self._model.outputs.values()]
        if type(given) is str and given in known:
            return given
        same = (label for label in known if _class_key(label) == (type(typed), typed))
        found = next(same, str(given) if isinstance(given, str) and given else typed)
        return float(found) if type(found) is int else found

    def _batch(self, X: Any, y: Any, weights: Any) -> Batch:
        batch = super()._batch(X, y := as_table(y), weights)
        if len(np.shape(y)) != 1 or not batch.targets.fields:
            return batch
        name, given = batch.targets.fields[0].name, np.asarray(y, object).tolist()
        codes, distinct = factorize(zip(map(type, given), given, strict=True), len(given))
        classes = [self._class_as_known(label, type_target(label)) for _, label in distinct]
        if self._seen.classes:
            _require_among(self._seen.classes, classes)
        fractions = sum(isinstance(label, float) and not label.is_integer() for label in classes)
        if len(given) >= ROWS_TO_JUDGE_CLASSES and fractions > len(given) / 2:
            raise InputError(
                "The target is continuous: most rows have a number of their own. Use a regressor."
            )
        return replace(batch, targets=_class_table(name, classes).take(codes))

    def _finish(self, predictions: NDArray) -> NDArray:
        types = set(map(type, predictions.flat))
        return predictions.astype(types.pop()) if types in ({int}, {float}, {bool}) else predictions


class BoostedRegressor(TreeRegressor):
    """The stream tree together with gradient-boosted trees: more accurate, and slower.

    >>> model = BoostedRegressor()
    >>> for km in range(200):
    ...     model.learn_one({"km": km % 20}, 5 + 2.0 * (km % 20))
    >>> round(model.predict_one({"km": 10}))
    25
    """

    boost = True


class BoostedClassifier(TreeClassifier):
    """The stream tree together with gradient-boosted trees: more accurate, and slower."""

    boost = True
