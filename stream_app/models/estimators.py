"""The stream tree as a Python object, in the manner of both river and scikit-learn."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.models.answers import ROWS_AT_ONCE
from stream_app.models.conventions import Conventional
from stream_app.models.one_row import TARGET_KINDS, OneRow
from stream_app.models.stream import StreamModel
from stream_app.records.batch import Batch, Field, SparseTable
from stream_app.records.frames import to_batch
from stream_app.records.raw_table import factorize
from stream_app.records.rows import Refusal
from stream_app.records.spec import DEFAULT_MODEL, DEFAULT_TARGET
from stream_app.records.values import type_target
from stream_app.snapshots.format import Class
from stream_app.snapshots.snapshot import Snapshot

Record = Mapping[Any, Any]


class _StreamTree(Conventional):
    """With several targets, one record's answer is a dict, and many have a column for each."""

    def _reset(self) -> None:
        self._model = StreamModel(DEFAULT_MODEL, self._settings(), self.task)
        self._row = OneRow(self.categorical, self._class_as_known)
        self._given_order: list[str] = []
        self._named: set[str] = set()
        """The targets that `learn_one` was given in a dict."""

    @property
    def _target_order(self) -> list[str]:
        """Columns come in the order in which they were given; the model sorts them by name."""
        given = self._given_order
        return given if len(given) == 1 else [name for name in given if name in self._model.targets]

    def _class_as_known(self, given: Any, typed: Any) -> Any:
        return typed

    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Raises InputError, and learns nothing, if the record cannot be learned."""
        self._row.ask(x)
        targets = self._target_order
        self._row.label(y, w, targets[0] if targets else DEFAULT_TARGET)
        if not self._model.learn_known(self._row):
            batch = self._row.batch()
            if isinstance(y, Mapping):
                self._named.update(field.name for field in batch.targets.fields)
            self._account(batch, self._model.learn(batch).refused)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn the rows in a fixed random order: tables are often sorted."""
        self._reset()
        batch = self._batch(X, y, sample_weight)
        order = np.random.RandomState(0).permutation(len(batch))
        refused = self._model.learn(batch.take(order)).refused
        self._account(
            batch, sorted(each._replace(position=int(order[each.position])) for each in refused)
        )
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Learn the rows in order. `classes` is not needed: they may appear at any time."""
        batch = self._batch(X, y, sample_weight)
        self._account(batch, self._model.learn(batch).refused)
        return self

    def test_then_train(self, X: Any, y: Any, sample_weight: Any = None) -> NDArray:
        """Learn the rows in order. Returns each one's prediction, made before it was learned."""
        batch, refused, pieces = self._batch(X, y, sample_weight), [], []
        for start, stop in batch.spans(ROWS_AT_ONCE):
            some, answers = self._model.learn(batch, start, stop, report=True)
            assert answers is not None
            refused += some
            pieces.append((stop - start, answers.arrays))
        self._account(batch, refused)
        return self._columns(pieces)

    def predict(self, X: Any) -> NDArray:
        batch, answer = self._questions(X), self._model.answer
        spans = batch.spans(ROWS_AT_ONCE)
        return self._columns([(end - row, answer(batch, row, end).arrays) for row, end in spans])

    def snapshot(self) -> Snapshot:
        return self._model.snapshot()

    def _batch(self, X: Any, y: Any, weights: Any) -> Batch:
        batch = to_batch(X, y, weights, self.categorical)
        names = {field.name for field in batch.targets.fields}
        if len(names) == len(self._target_order) == 1 and len(np.shape(y)) == 1:
            # A named series and a bare array of the one target are the same target.
            fields = tuple(Field(self._target_order[0], f.kind) for f in batch.targets.fields)
            return replace(batch, targets=replace(batch.targets, fields=fields))
        return batch

    def _account(self, batch: Batch, refused: list[Refusal]) -> None:
        """Note the targets of a batch that was just learned, and speak up for refused rows."""
        given = [field.name for field in batch.targets.fields]
        self._given_order = list(dict.fromkeys(self._given_order + given))
        for refusal in refused:
            if len(batch) == 1:
                raise InputError(refusal.message)
            if refusal.cause != "no_target":
                learned = len(batch) - len(refused)
                raise InputError(
                    f"Row {refusal.position}: {refusal.message} {learned:,} rows were learned."
                )
        if refused:
            message = f"{len(refused):,} rows have no target and were not learned"
            warnings.warn(f"{message}; the first is row {refused[0].position}.", stacklevel=3)

    def _questions(self, X: Any) -> Batch:
        batch, known = to_batch(X, categorical=self.categorical), self._model.features
        given = [field.name for field in batch.features.fields]
        # A dict may well hold only new features, but a table that does is the wrong table.
        is_table = not (isinstance(X, list) and X and isinstance(X[0], Mapping))
        if is_table and known and given and set(known).isdisjoint(given):
            raise InputError(
                f"None of the columns, such as {given[0]!r}, is a feature of the tree, such as "
                f"{known[0]!r}. Give it the same kind of table as it learned from."
            )
        if is_table and given and (absent := sorted(set(known).difference(given))):
            message = f"The table lacks {absent[0]!r}, which the tree reads as missing."
            warnings.warn(message, stacklevel=3)
        return batch

    def _columns(self, pieces: list[tuple[int, dict[str, NDArray]]]) -> NDArray:
        """From each piece's length, and its predictions for the targets that were known by then."""
        nothing = np.nan if self.task == "regression" else None

        def column(target: str) -> NDArray:
            parts = [said[target] if target in said else np.full(n, nothing) for n, said in pieces]
            return np.concatenate(parts)

        columns = [column(target) for target in self._target_order or [DEFAULT_TARGET]]
        return self._finish(columns[0] if len(columns) == 1 else np.column_stack(columns))

    def _finish(self, predictions: NDArray) -> NDArray:
        raise NotImplementedError

    def _one(self, by_target: Mapping[str, Any], nothing: Any) -> Any:
        targets = self._target_order
        if len(targets) > 1 or self._named.intersection(targets):
            return {target: by_target.get(target, nothing) for target in targets}
        return by_target.get(targets[0], nothing) if targets else nothing

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_row"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, categorical=state["categorical"])
        vars(self).update(state)
        self._given_order = state.get("_target_order", self._given_order)  # as release 0.2.0 has it
        self._named |= set(self._given_order * state.get("_by_name", False))
        self._model.follow(self.task, lambda name: False)


class TreeRegressor(_StreamTree):
    """Predicts one number, or several. Until it has learned anything, it predicts 0.

    >>> tree = TreeRegressor()
    >>> for km in range(200):
    ...     tree.learn_one({"km": km % 20, "city": "Oslo"}, 5 + 2.0 * (km % 20))
    >>> round(tree.predict_one({"km": 10, "city": "Oslo"}))
    25
    """

    task = "regression"

    def predict_one(self, x: Record) -> Any:
        self._row.ask(x)
        scores = self._model.predict_row(self._row)["value"].tolist()
        if len(scores) == 1 and not self._named and scores[0] == scores[0]:
            return scores[0]
        finished = self._finish(np.array(scores)).tolist()
        return self._one(
            {t: x for (t, _), x in zip(self._model.outputs.values(), finished, strict=True)}, 0.0
        )

    def interval_one(self, x: Record) -> Any:
        """The (low, high) that holds 90% of targets; None until something is learned."""
        intervals = self._model.answer(self._questions([x])).intervals
        return self._one({target: each[0] for target, each in intervals.items()}, None)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as in scikit-learn."""
        truth = np.asarray(y, float).reshape(len(y), -1)
        errors = np.average((truth - self.predict(X).reshape(truth.shape)) ** 2, 0, sample_weight)
        gaps = truth - np.average(truth, 0, sample_weight)
        return float(np.mean(1 - errors / np.average(gaps**2, 0, sample_weight)))

    def _finish(self, predictions: NDArray) -> NDArray:
        return np.where(np.isnan(predictions), 0.0, predictions)


def _same_class(first: Any, second: Any) -> bool:
    return first == second and type(first) is type(second)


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


class TreeClassifier(_StreamTree):
    """Predicts a class of one target, or of several. Until it has learned anything, None.

    >>> tree = TreeClassifier()
    >>> for km in range(200):
    ...     tree.learn_one({"km": km % 20}, "bus" if km % 20 > 4 else "walk")
    >>> tree.predict_one({"km": 1})
    'walk'
    """

    task = "classification"

    def predict_one(self, x: Record) -> Any:
        probabilities = self._probabilities(x)
        return self._one(
            {t: max(of, key=of.__getitem__, default=None) for t, of in probabilities.items()}, None
        )

    def predict_proba_one(self, x: Record) -> Any:
        """A dict by class."""
        return self._one(self._probabilities(x), {})

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes), in the order of `classes_`; a list of them for several targets."""
        answers, tables = self._model.answer(self._questions(X)).by_target, []
        for target in self._target_order:
            classes, table = (
                list(map(repr, answers[target].classes or ())),
                answers[target].probability_array,
            )
            assert table is not None
            tables.append(
                np.nan_to_num(table[:, [classes.index(repr(c)) for c in self._classes(target)]])
            )
        return tables[0] if len(tables) == 1 else tables

    @property
    def classes_(self) -> Any:
        if not self._target_order:
            raise AttributeError("The tree has seen no class yet.")
        classes = [self._finish(np.array(self._classes(t), object)) for t in self._target_order]
        return classes[0] if len(classes) == 1 else classes

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, as in scikit-learn."""
        right = self.predict(X).reshape(len(y), -1) == np.asarray(y).reshape(len(y), -1)
        return float(np.average(right.all(axis=1), weights=sample_weight))

    def _probabilities(self, x: Record) -> dict[str, dict[Any, float]]:
        self._row.ask(x)
        probabilities: dict[str, dict[Any, float]] = {}
        shares = self._model.predict_row(self._row)["value"].tolist()
        for (target, label), share in zip(self._model.outputs.values(), shares, strict=True):
            probabilities.setdefault(target, {}).update({label: share} if share >= 0 else {})
        return probabilities

    def _classes(self, target: str) -> list[Class]:
        labels: list[Any] = [
            label for name, label in self._model.outputs.values() if name == target
        ]
        return sorted(labels, key=lambda label: (isinstance(label, str), label))

    def _class_as_known(self, given: Any, typed: Any) -> Any:
        """Text stays text, so that "1" comes back as "1". But "1" and 1 are one class."""
        known = [label for _, label in self._model.outputs.values()]
        if type(given) is str and given in known:
            return given
        same = (label for label in known if _same_class(type_target(label), typed))
        found = next(same, str(given) if isinstance(given, str) and given else typed)
        return float(found) if type(found) is int else found

    def _batch(self, X: Any, y: Any, weights: Any) -> Batch:
        batch = super()._batch(X, y, weights)
        if len(np.shape(y)) != 1 or not batch.targets.fields:
            return batch
        name, given = batch.targets.fields[0].name, np.asarray(y, object).tolist()
        codes, distinct = factorize(zip(map(type, given), given, strict=True), len(given))
        classes = [self._class_as_known(label, type_target(label)) for _, label in distinct]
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
