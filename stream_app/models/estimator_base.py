"""What the four Python classes share: learning records and tables, saving and loading."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from threading import RLock
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.models import table_columns
from stream_app.models.answers import ROWS_AT_ONCE
from stream_app.models.conventions import SETTINGS, Conventional
from stream_app.models.model_file import choose_model, read_models, write_models
from stream_app.models.one_row import OneRow
from stream_app.models.stream import StreamModel
from stream_app.records.batch import Batch, Field
from stream_app.records.frames import (
    as_table,
    category_columns,
    raw_table,
    to_batch,
    with_categories,
)
from stream_app.records.rows import Refusal
from stream_app.records.spec import DEFAULT_MODEL, DEFAULT_TARGET, FeatureSpec
from stream_app.records.values import as_dict, flatten
from stream_app.snapshots.format import Class
from stream_app.snapshots.snapshot import Snapshot

Record = Mapping[Any, Any]
SEEN = "python/seen"
"""Its part in a model file."""


class Seen(msgspec.Struct):
    """How the data was given. The model itself sorts its names, and knows no tables."""

    columns: list[str] = []
    targets: list[str] = []
    named: set[str] = set()
    """The targets that `learn_one` was given in a dict."""
    classes: list[Class] = []
    """Those that `partial_fit` was told to expect."""


class Estimator(Conventional):
    """With several targets, one record's answer is a dict, and many have a column for each.

    Calls from several threads take turns.
    """

    def _reset(self) -> None:
        model = StreamModel(DEFAULT_MODEL, self._settings(), self.task)
        model.reading = self._reading(None)
        with vars(self).setdefault("_lock", RLock()):
            self._open(model, Seen())

    def _open(self, model: StreamModel, seen: Seen) -> None:
        self._lock: RLock
        self._model, self._seen = model, seen
        self._row = OneRow(model, self._class_as_known)
        self._note_change()

    def _note_change(self) -> None:
        """After anything but `self._row` has changed the model."""
        self._row.release()
        given = self._seen.targets
        self._target_order = (
            given if len(given) == 1 else [name for name in given if name in self._model.targets]
        )
        self._bare_target = next(iter(self._target_order), DEFAULT_TARGET)

    def _reading(self, columns: list[str] | None) -> FeatureSpec:
        categorical, timestamps = (
            table_columns.chosen(parameter, getattr(self, parameter), columns)
            for parameter in ("categorical", "timestamp")
        )
        return FeatureSpec.of(categorical, timestamps, self.time_zone)

    def _class_as_known(self, given: Any, typed: Any) -> Any:
        return typed

    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Raises InputError, and learns nothing, if the record cannot be learned."""
        with self._lock:
            if (batch := self._row.learn(x, y, w, self._bare_target)) is not None:
                if isinstance(y, Mapping):
                    self._seen.named.update(field.name for field in batch.targets.fields)
                if not self._model.records:
                    for typo in table_columns.typos(self._model.reading, [*flatten(as_dict(x))]):
                        warnings.warn(typo, stacklevel=2)
                self._account(batch, self._model.learn(batch).refused)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn the rows in a fixed random order: tables are often sorted."""
        with self._lock:
            self._reset()
            batch = self._batch(X, y, sample_weight)
            if not (batch.targets.counts() * batch.weights).any():
                raise InputError("No row has both a target and a weight above zero.")
            order = np.random.RandomState(0).permutation(len(batch))
            refused = self._model.learn(batch.take(order)).refused
            in_place = (each._replace(position=int(order[each.position])) for each in refused)
            self._account(batch, sorted(in_place))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the rows in order."""
        with self._lock:
            batch = self._batch(X, y, sample_weight)
            self._account(batch, self._model.learn(batch).refused)
        return self

    def test_then_train(self, X: Any, y: Any, sample_weight: Any = None) -> NDArray:
        """Learn the rows in order. Returns each one's prediction, made before it was learned."""
        with self._lock:
            batch, refused, pieces = self._batch(X, y, sample_weight), [], []
            for start, stop in batch.spans(ROWS_AT_ONCE):
                some, answers = self._model.learn(batch, start, stop, report=True)
                assert answers is not None
                refused += some
                pieces.append((stop - start, answers.arrays))
            self._account(batch, refused)
            return self._columns(pieces)

    def predict(self, X: Any) -> NDArray:
        with self._lock:
            batch, answer = self._questions(X), self._model.answer
            spans = batch.spans(ROWS_AT_ONCE)
            return self._columns([(b - a, answer(batch, a, b).arrays) for a, b in spans])

    def snapshot(self) -> Snapshot:
        with self._lock:
            return self._model.snapshot()

    def save(self, path: str | os.PathLike[str]) -> None:
        """The whole model, for `load`, `treewire learn --resume` or `treewire models load`."""
        with self._lock:
            parts = self._model.save() | {SEEN: msgspec.msgpack.encode(self._seen)}
        write_models(path, {self._model.name: parts})

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: str | None = None) -> Self:
        """From a model file. `model` names one, if the file holds several."""
        parts = choose_model(read_models(path), model, str(path))
        loaded = StreamModel.load(parts)
        task, boost, reading = loaded.task or cls.task, loaded.settings.boost, loaded.reading
        if (task, boost) != (cls.task, cls.boost):
            role = "Regressor" if task == "regression" else "Classifier"
            kind = f"{'Boosted' if boost else 'Tree'}{role}"
            raise InputError(f"{path} holds no {cls.__name__}. Open it with {kind}.load.")
        try:
            seen = msgspec.msgpack.decode(parts[SEEN], type=Seen) if SEEN in parts else Seen()
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is a damaged model file: {error}.") from None
        seen.targets += [name for name in loaded.targets if name not in seen.targets]
        self = cls(
            **{name: getattr(loaded.settings, name) for name in SETTINGS},
            categorical=reading.categorical,
            timestamp=reading.timestamps,
            time_zone=reading.time_zone,
        )
        loaded.follow(cls.task, lambda name: False)
        self._open(loaded, seen)
        return self

    @property
    def n_features_in_(self) -> int:
        return len(self._features)

    @property
    def feature_names_in_(self) -> NDArray:
        if table_columns.are_places(self._seen.columns):
            raise AttributeError("It has learned from arrays, whose columns have no names.")
        return np.array(self._features, object)

    @property
    def feature_importances_(self) -> NDArray:
        """Each feature's share, in the order of the columns. All are 0 until one matters."""
        with self._lock:
            return table_columns.importances(self._features, self.snapshot().document.inputs)

    @property
    def _features(self) -> list[str]:
        if not (self._seen.columns or self._model.records):
            raise AttributeError("It has learned nothing yet.")
        return table_columns.with_features(self._seen.columns, self._model.fields)

    @property
    def _raw_memory_usage(self) -> int:
        return self._model.allocated

    def _batch(self, X: Any, y: Any, weights: Any) -> Batch:
        if y is None:
            raise InputError("Learning requires y to be passed, but the target y is None.")
        model, seen, raw, y = self._model, self._seen, raw_table(X), as_table(y)
        table_columns.check_array(X, raw.names, seen.columns, model, type(self).__name__)
        reading = model.reading
        if not model.records and raw.names:
            reading = self._reading(None if table_columns.is_records(X) else list(raw.names))
            for typo in table_columns.typos(reading, raw.names):
                raise InputError(typo)
        new = [name for name in category_columns(X) if name not in model.features]
        reading = with_categories(reading, new)
        batch = to_batch(raw, y, weights, reading)
        model.reading, seen.columns = reading, list(dict.fromkeys([*seen.columns, *raw.names]))
        self._note_change()
        names = {field.name for field in batch.targets.fields}
        if len(names) == len(self._target_order) == 1 and len(np.shape(y)) == 1:
            # A named series and a bare array of the one target are the same target.
            fields = tuple(Field(self._bare_target, f.kind) for f in batch.targets.fields)
            return replace(batch, targets=replace(batch.targets, fields=fields))
        return batch

    def _account(self, batch: Batch, refused: list[Refusal]) -> None:
        """Note the targets of a batch that was just learned, and speak up for refused rows."""
        given = [field.name for field in batch.targets.fields]
        self._seen.targets = list(dict.fromkeys(self._seen.targets + given))
        self._note_change()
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
        raw, model = raw_table(X), self._model
        table_columns.check_array(X, raw.names, self._seen.columns, model, type(self).__name__)
        batch = to_batch(raw, None, None, model.reading)
        table_columns.check_questions(X, raw.names, batch.features, model)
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
        if len(targets) > 1 or not self._seen.named.isdisjoint(targets):
            return {target: by_target.get(target, nothing) for target in targets}
        return by_target.get(targets[0], nothing) if targets else nothing

    def __getstate__(self) -> dict[str, Any]:
        made = "_row", "_lock", "_target_order", "_bare_target"
        with self._lock:
            return {name: value for name, value in vars(self).items() if name not in made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Conventional.__init__(self)
        model = state["_model"]
        if "_seen" not in state:  # as releases 0.2.0 and 0.3.0 pickled it
            targets = state.pop("_target_order", None) or state.pop("_given_order", [])
            named = state.pop("_named", set(targets) if state.pop("_by_name", False) else set())
            state["_seen"] = Seen(targets=targets, named=named)
            categorical = table_columns.chosen("categorical", state["categorical"], None)
            model.reading = with_categories(model.reading, categorical)
        vars(self).update(state)
        model.follow(self.task, lambda name: False)
        self._open(model, self._seen)
