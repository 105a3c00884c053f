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
from stream_app.models.one_row import OneRow
from stream_app.models.stream import StreamModel
from stream_app.records.batch import Batch, Field, SparseTable
from stream_app.records.frames import to_batch
from stream_app.records.rows import Refusal
from stream_app.records.spec import DEFAULT_MODEL, DEFAULT_TARGET
from stream_app.snapshots.format import Class
from stream_app.snapshots.snapshot import Snapshot

Record = Mapping[Any, Any]


class _StreamTree(Conventional):
    """With several targets, one record's answer is a dict, and many have a column for each."""

    def _reset(self) -> None:
        self._model = StreamModel(DEFAULT_MODEL, self._settings(), self.task)
        self._row = OneRow(self.categorical, text_stays_text=self.task == "classification")
        self._target_order: list[str] = []
        self._by_name = False

    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Raises InputError, and learns nothing, if the record cannot be learned."""
        self._row.ask(x)
        self._row.label(y, w, self._target_order[0] if self._target_order else DEFAULT_TARGET)
        if not self._model.learn_known(self._row):
            self._by_name |= isinstance(y, Mapping)
            batch = self._row.batch()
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
        # Columns come in the order in which they were given; the model sorts them by name.
        given = [field.name for field in batch.targets.fields if field.name in self._model.targets]
        self._target_order = list(dict.fromkeys(self._target_order + given))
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
        if self._by_name or len(by_target) > 1:
            return {target: by_target[target] for target in self._target_order}
        return next(iter(by_target.values()), nothing)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_row"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, categorical=state["categorical"])
        vars(self).update(state)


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
        scores = self._model.predict_row(self._row)["score"].tolist()
        if len(scores) == 1 and not self._by_name and scores[0] == scores[0]:
            return scores[0]
        finished = self._finish(np.array(scores)).tolist()
        return self._one(dict(zip(self._model.targets, finished, strict=True)), 0.0)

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
        chances = self._chances(x)
        return self._one(
            {t: max(of, key=of.__getitem__, default=None) for t, of in chances.items()}, None
        )

    def predict_proba_one(self, x: Record) -> Any:
        """A dict by class."""
        return self._one(self._chances(x), {})

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes), in the order of `classes_`; a list of them for several targets."""
        answers = self._model.answer(self._questions(X))
        tables = [answers.chances(target, self._classes(target)) for target in self._target_order]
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

    def _chances(self, x: Record) -> dict[str, dict[Any, float]]:
        self._row.ask(x)
        chances: dict[str, dict[Any, float]] = {}
        shares = self._model.predict_row(self._row)["probability"].tolist()
        for (target, label), share in zip(self._model.outputs, shares, strict=True):
            chances.setdefault(target, {}).update({label: share} if share >= 0 else {})
        return chances

    def _classes(self, target: str) -> list[Class]:
        labels: list[Any] = [label for name, label in self._model.outputs if name == target]
        return sorted(labels, key=lambda label: (isinstance(label, str), label))

    def _batch(self, X: Any, y: Any, weights: Any) -> Batch:
        batch = super()._batch(X, y, weights)
        fields = batch.targets.fields
        if len(np.shape(y)) == 1 and any(field.kind == "number" for field in fields):
            labels = np.asarray(y, object).tolist()
            if set(map(type, labels)) == {str}:  # "1" must come back as "1"
                distinct, codes = np.unique(labels, return_inverse=True)
                field = Field(fields[0].name, "category")
                cells = SparseTable.from_matrix(
                    (field,), distinct.tolist(), codes[:, None].astype(float)
                )
                return replace(batch, targets=cells)
        return batch

    def _finish(self, predictions: NDArray) -> NDArray:
        types = set(map(type, predictions.flat))
        return predictions.astype(types.pop()) if types in ({int}, {float}, {bool}) else predictions
