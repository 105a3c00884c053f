"""The tree that users hold: read it, predict with it, ask it why."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.records.batch import SparseTable
from stream_app.records.frames import feature_table, number_matrix
from stream_app.records.values import type_value
from stream_app.snapshots import checks
from stream_app.snapshots.column import Column
from stream_app.snapshots.explanation import Explanation, Trace
from stream_app.snapshots.exports.dot import to_dot
from stream_app.snapshots.exports.rules import to_rules
from stream_app.snapshots.exports.sql import to_sql
from stream_app.snapshots.exports.svg import to_svg
from stream_app.snapshots.format import Class, Document
from stream_app.snapshots.walk import Walker, probabilities

if TYPE_CHECKING:
    from stream_app.snapshots.packed import PackedTree, Scored

Record = Mapping[Any, Any]
NOTEBOOK_NODES = 31


class Answer(NamedTuple):
    prediction: Any
    interval: Any
    """For a regression, the (low, high) that holds 90% of targets."""
    probabilities: Any
    """For a classification, a dict by class."""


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
        self.sharpness = document.sharpness

    @classmethod
    def from_json(cls, value: bytes | str | Mapping[str, Any]) -> "Snapshot":
        """From JSON text, or from what a parser made of it. Raises InputError if it is damaged."""
        return cls(checks.decode(value))

    @classmethod
    def read(cls, path: str | Path) -> "Snapshot":
        """From a file, or from standard input if the path is "-"."""
        value = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        if (count := value.count(b'\n{"format":') + 1) > 1:
            raise InputError(f"{path} holds {count:,} snapshots, one a line: pick one, as by grep.")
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

    @cached_property
    def features(self) -> list[str]:
        return list(dict.fromkeys(source.name for source in self.inputs))

    @cached_property
    def categorical(self) -> frozenset[str]:
        """Features whose every value is a category, as after `--categorical`.

        Only such a feature can have a label that spells a number or a timestamp.
        """
        labels = self.document.labels()
        return frozenset(name for name in labels if any(map(_spells_a_value, labels[name])))

    def predict_one(self, x: Record) -> Any:
        """A number or a class."""
        walker = self._walker
        inputs = walker.read(x)
        scores = walker.score(inputs, walker.descend(inputs))
        return scores[0] if self._is_one_number else self._predictions(scores)

    def answer_one(self, x: Record) -> Answer:
        """The prediction with its interval or its probabilities."""
        inputs = self._walker.read(x)
        end = self._walker.descend(inputs)
        scores, margin = self._walker.score(inputs, end), self.nodes[end].margin or []

        def interval(outputs: list[int]) -> tuple[float, float]:
            return scores[outputs[0]] - margin[outputs[0]], scores[outputs[0]] + margin[outputs[0]]

        def by_class(outputs: list[int]) -> dict[Class | None, float]:
            shares = probabilities([scores[output] for output in outputs], self.sharpness)
            return {self.outputs[o].label: share for o, share in zip(outputs, shares, strict=True)}

        if self.task == "classification":
            return Answer(self._predictions(scores), None, self._by_target(by_class))
        return Answer(
            self._predictions(scores), self._by_target(interval) if margin else None, None
        )

    def interval_one(self, x: Record) -> Any:
        return self.answer_one(x).interval

    def probabilities_one(self, x: Record) -> Any:
        return self.answer_one(x).probabilities

    def explain(self, x: Record) -> Explanation:
        trace = Trace(self.document, self._walker, self._walker.read(x))
        accounts = {outputs[0]: trace.account(outputs) for outputs in self._outputs.values()}
        return Explanation(
            prediction=self._predictions(trace.scores),
            conditions=trace.conditions(),
            path=trace.path,
            base=self._by_target(lambda outputs: accounts[outputs[0]][0]),
            contributions=self._by_target(lambda outputs: accounts[outputs[0]][1]) or {},
        )

    def predict(self, X: Any) -> NDArray:
        """An answer per row of a frame, array or list of dicts; (rows, targets) for several."""
        scored = self._score_table(X)
        columns = [column.values for column in self._columns(scored).values()]
        if not columns:
            return np.full(len(scored[0]), np.nan if self.task == "regression" else None)
        if len(columns) == 1:
            return columns[0]
        mixed = len({column.dtype for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if mixed else None)

    def intervals(self, X: Any) -> Any:
        """(rows, 2): each row's low and high."""
        columns = self._columns(self._score_table(X))
        return self._by_target(lambda o: columns[self.outputs[o[0]].target].intervals)

    def probabilities(self, X: Any) -> Any:
        """(rows, classes), in the order of `classes`."""
        columns = self._columns(self._score_table(X))
        return self._by_target(lambda o: columns[self.outputs[o[0]].target].probabilities)

    @property
    def classes(self) -> Any:
        if self.task == "regression":
            return None
        return self._by_target(lambda outputs: [self.outputs[o].label for o in outputs])

    def predict_cells(self, cells: SparseTable) -> dict[str, Column]:
        """Everything about each target, for rows that are already typed."""
        return self._columns(self._packed.score_cells(cells))

    def export(
        self,
        to: str,
        *,
        table: str = "records",
        dialect: str = "sqlite",
        keep: Sequence[str] = (),
        max_nodes: int | None = None,
    ) -> str:
        """As "sql" (see `table`, `dialect`, `keep`), "dot" or "svg" (`max_nodes`), or "rules"."""
        match to:
            case "sql":
                return to_sql(self.document, self.categorical, table, dialect, keep)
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
    def _walker(self) -> Walker:
        return Walker(self.document, self.categorical)

    @cached_property
    def _packed(self) -> "PackedTree":
        from stream_app.snapshots.packed import PackedTree  # only many records need numba

        return PackedTree(self.document)

    @cached_property
    def _outputs(self) -> dict[str, list[int]]:
        return self.document.outputs_by_target()

    @cached_property
    def _is_one_number(self) -> bool:
        return self.task == "regression" and len(self.targets) == len(self.outputs) == 1

    def _score_table(self, X: Any) -> "Scored":
        if not self.categorical and (numbers := number_matrix(X)):
            return self._packed.score_numbers(*numbers)
        return self._packed.score_cells(feature_table(X, self.categorical, set(self.features)))

    def _columns(self, scored: "Scored") -> dict[str, Column]:
        return {
            target: Column(self.document, self._outputs.get(target, []), *scored)
            for target in self.targets
        }

    def _predictions(self, scores: list[float]) -> Any:
        if self.task == "regression":
            return self._by_target(lambda outputs: scores[outputs[0]])
        return self._by_target(lambda o: self.outputs[max(o, key=scores.__getitem__)].label)

    def _by_target(self, answer: Callable[[list[int]], Any]) -> Any:
        """Calls `answer` with each target's outputs."""
        answers = {target: answer(outputs) for target, outputs in self._outputs.items()}
        if len(self.targets) > 1 and answers:
            return {target: answers.get(target) for target in self.targets}
        return next(iter(answers.values()), None)


def _spells_a_value(label: str) -> bool:
    try:
        return label[:1] in "+-.0123456789" and not isinstance(type_value(label), str | None)
    except InputError:
        return False
