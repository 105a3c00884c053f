"""A published model, to predict with, explain and export."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.records.batch import SparseTable
from stream_app.records.flags import respell
from stream_app.records.frames import feature_table, number_matrix
from stream_app.records.known_features import warn_unused
from stream_app.records.spec import FeatureSpec
from stream_app.snapshots import checks
from stream_app.snapshots.answers import Answer, Answerer, Scored, TargetAnswers
from stream_app.snapshots.boosted.walk import BoostedWalker
from stream_app.snapshots.explanation import Explanation, explain
from stream_app.snapshots.exports.dot import to_dot
from stream_app.snapshots.exports.rules import to_rules
from stream_app.snapshots.exports.sql import to_sql
from stream_app.snapshots.exports.svg import to_svg
from stream_app.snapshots.format import Document
from stream_app.snapshots.reading import with_reading
from stream_app.snapshots.record_reader import RecordReader
from stream_app.snapshots.tables import check_table
from stream_app.snapshots.walk import Walker

if TYPE_CHECKING:
    from stream_app.snapshots.packed import PackedTree

Record = Mapping[Any, Any]
NOTEBOOK_NODES = 31


class Snapshot:
    """One version of one model's tree. It never changes, and threads may share it.

    With one target, an answer is that target's. With several, it is a dict by target.
    Until something has been learned, it is None.
    """

    def __init__(self, document: Document) -> None:
        """Trusts the document. Use `from_json` for one that comes from elsewhere."""
        self.document = document
        self.format, self.model, self.learner = document.format, document.model, document.learner
        self.task, self.targets, self.version = document.task, document.targets, document.version
        self.records, self.metrics = document.records, document.metrics
        self.warnings, self.drifts = document.warnings, document.drifts
        self.inputs, self.outputs, self.nodes = document.inputs, document.outputs, document.nodes
        self.sharpness, self.quantile = document.sharpness, document.quantile
        self.time, self.paused, self.events = document.time, document.paused, document.events
        self.boosting, self.health = document.boosting, document.health

    @classmethod
    def from_json(cls, value: bytes | str | Mapping[str, Any]) -> "Snapshot":
        """From JSON text, or from what a parser made of it. Raises InputError if it is damaged."""
        return cls(checks.decode(value))

    @classmethod
    def read(cls, path: str | Path) -> "Snapshot":
        """From a file, or from standard input if the path is "-"."""
        value = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        if (count := value.count(b'\n{"format":') + 1) > 1:
            raise InputError(f"{path} holds {count:,} snapshots: give each line to `from_json`.")
        try:
            return cls.from_json(value)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def to_json(self) -> bytes:
        return msgspec.json.encode(self.document)

    @property
    def key(self) -> str:
        """Its key on the snapshots topic."""
        return f"{self.learner}/{self.model}"

    @property
    def features(self) -> list[str]:
        """The fields of a record that it reads."""
        return list(self._reader.known.forms)

    @property
    def reading(self) -> FeatureSpec:
        """How the values of those fields are read."""
        return self._reader.spec

    @cached_property
    def categorical(self) -> frozenset[str]:
        """Features whose every value is a category, as after `--categorical`."""
        return frozenset(name for name in self.features if self.reading.rule(name).is_categorical)

    @property
    def text_features(self) -> list[str]:
        """Those that held nothing but text."""
        forms = self._reader.known.forms
        return [x for x in forms if forms[x] == ["categories"] and x not in self.categorical]

    def with_reading(self, spec: FeatureSpec) -> "Snapshot":
        """The same tree, remembering that its training data was read in this way."""
        return Snapshot(with_reading(self.document, spec))

    def unread(self, x: Record) -> dict[str, str]:
        """By field, why the model does not use it: it is no feature, or its value does not suit."""
        return self._reader.unread(x)

    def predict_one(self, x: Record) -> Any:
        """A number or a class."""
        walker = self._walker
        inputs = self._reader.read(x)
        scores = walker.score(inputs, walker.descend(inputs))
        if calibrate := self._only_number:
            return calibrate(scores[0])
        return self._answerer.prediction(self._answerer.calibrate(scores))

    def answer_one(self, x: Record) -> Answer:
        """The prediction with its interval or its probabilities."""
        inputs = self._reader.read(x)
        end = self._walker.descend(inputs)
        return self._answerer.answer(inputs, end, self._walker.score(inputs, end))

    def interval_one(self, x: Record) -> Any:
        return self.answer_one(x).interval

    def probabilities_one(self, x: Record) -> Any:
        return self.answer_one(x).probabilities

    def explain(self, x: Record) -> Explanation:
        return explain(self.document, self._walker, self._answerer, self._reader.read(x))

    def predict(self, X: Any) -> NDArray:
        """An answer per row of a frame, array or list of dicts; (rows, targets) for several."""
        scored = self._score_table(X)
        columns = [each.prediction_array for each in self._answerer.answers(scored).values()]
        if not columns:
            return np.full(len(scored.reached), np.nan if self.task == "regression" else None)
        if len(columns) == 1:
            return columns[0]
        mixed = len({column.dtype for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if mixed else None)

    def intervals(self, X: Any) -> Any:
        """(rows, 2): each row's low and high."""
        answers = self._answerer.answers(self._score_table(X, intervals=True))
        return self._answerer.by_target(lambda target: answers[target].interval_array)

    def probabilities(self, X: Any) -> Any:
        """(rows, classes), in the order of `classes`."""
        answers = self._answerer.answers(self._score_table(X))
        return self._answerer.by_target(lambda target: answers[target].probability_array)

    @property
    def classes(self) -> Any:
        regresses = self.task == "regression"
        return None if regresses else self._answerer.by_target(self._answerer.classes)

    def predict_cells(
        self, cells: SparseTable, intervals: bool = True, notes: list[str] | None = None
    ) -> dict[str, TargetAnswers]:
        """Each target's answers, for typed rows. `notes` gains what cannot be used, once each."""
        cells = respell(cells, self._reader.flags)
        if notes is not None:
            notes += [each for each in self._reader.known.mismatches(cells) if each not in notes]
        return self._answerer.answers(self._packed.score_cells(cells, intervals))

    def export(
        self,
        to: str,
        *,
        table: str = "records",
        dialect: str = "sqlite",
        keep: Sequence[str] = (),
        probabilities: bool = False,
        max_nodes: int | None = None,
    ) -> str:
        """As "sql", "dot", "svg" or "rules". `max_nodes` is for pictures, the others for SQL."""
        match to:
            case "sql":
                return to_sql(self.document, table, dialect, keep, probabilities)
            case "dot":
                return to_dot(self.document, max_nodes)
            case "svg":
                return to_svg(self.document, max_nodes)
            case "rules":
                return to_rules(self.document)
        raise InputError(f"A snapshot exports to sql, dot, svg or rules, not to {to!r}.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.document == other.document

    def __hash__(self) -> int:
        return hash((self.key, self.version))

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"<Snapshot {self.key!r} version {self.version}, {len(self.nodes)} nodes>"

    def _repr_svg_(self) -> str:
        return to_svg(self.document, NOTEBOOK_NODES)

    @cached_property
    def _reader(self) -> RecordReader:
        return RecordReader(self.document)

    @cached_property
    def _walker(self) -> Walker:
        if self.boosting:
            return BoostedWalker(self.document, self.boosting)
        return Walker(self.document)

    @cached_property
    def _packed(self) -> "PackedTree":
        from stream_app.snapshots.packed import PackedTree  # only many records need numba

        if self.boosting:
            from stream_app.snapshots.boosted.packed import PackedBoosting

            return PackedBoosting(self.document, self.boosting)
        return PackedTree(self.document)

    @cached_property
    def _answerer(self) -> Answerer:
        return Answerer(self.document)

    @cached_property
    def _only_number(self) -> Callable[[float], float] | None:
        """The calibrator of a regression of one target, which needs no other step."""
        is_one = self.task == "regression" and len(self.targets) == len(self.outputs) == 1
        return self._answerer.calibrators[0] if is_one else None

    def _score_table(self, X: Any, intervals: bool = False) -> Scored:
        reader = self._reader
        numbers = number_matrix(X)
        if numbers and reader.takes_as_numbers(numbers[0]):
            check_table(X, (), reader.known, self.learner)
            return self._packed.score_numbers(*numbers, intervals)
        cells = respell(feature_table(X, self.reading, reader.names), reader.flags)
        check_table(X, cells.fields, reader.known, self.learner)
        for sentence in reader.known.mismatches(cells):
            warn_unused(sentence)
        return self._packed.score_cells(cells, intervals)
