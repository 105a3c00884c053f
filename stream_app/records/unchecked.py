"""Records split into features, targets and metadata, and the checks that make rows of them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.batch import Batch, SparseTable
from stream_app.records.envelopes import role_of
from stream_app.records.limits import RecordError, check_name, shown
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable, Values, factorize
from stream_app.records.rows import Id, Refusal, Rows
from stream_app.records.spec import DEFAULT_MODEL, RecordSpec, Role, ranked_by_likeness
from stream_app.records.typing import Faults, type_features, type_targets
from stream_app.records.values import number_text, plain, type_target

Column = Values | list[Any]
_METADATA = ("model", "id", "weight")


@dataclass
class UncheckedBatch:
    names: Collection[Any]
    """Of all fields, ignored ones too."""
    features: RawTable
    targets: RawTable
    metadata: dict[Role, list[Any]]
    """Each record's model, id and weight, where any has one."""
    positions: NDArray[np.int64]
    elements: NDArray[np.int32] | None

    @classmethod
    def from_columns(
        cls,
        columns: Mapping[Any, Column],
        spec: RecordSpec,
        positions: NDArray[np.int64],
        elements: NDArray[np.int32] | None = None,
    ) -> "UncheckedBatch":
        raws: dict[Role, dict[str, Values]] = {"feature": {}, "target": {}}
        metadata = {}
        for key, column in columns.items():
            role, name = role_of(key, spec)
            if role in raws:
                raws[role][name] = Values.from_list(column) if isinstance(column, list) else column
            elif role in _METADATA:
                metadata[role] = column if isinstance(column, list) else column.tolist()
        features, targets = (RawTable.from_columns(raw, len(positions)) for raw in raws.values())
        return cls(list(columns), features, targets, metadata, positions, elements)

    @classmethod
    def from_parsed(cls, parsed: Parsed, spec: RecordSpec) -> "UncheckedBatch":
        raw = parsed.raw
        roles = [role_of(key, spec) for key in raw.names]
        features, targets = (
            raw.select([name if role == wanted else None for role, name in roles])
            for wanted in ("feature", "target")
        )
        metadata = {role: raw.column(n) for n, (role, _) in enumerate(roles) if role in _METADATA}
        return cls(raw.names, features, targets, metadata, parsed.positions, parsed.elements)

    def check(
        self,
        spec: RecordSpec,
        keep_questions: bool,
        *,
        labels: bool = False,
        faults: Faults | None = None,
        suggest: bool = True,
    ) -> tuple[Rows, list[Refusal]]:
        """`labels` come from a label topic: only their model, id and target are read.

        `faults` holds the rows refused so far, and gains those that are refused here. With
        `suggest`, the refusal of a row without a target names the field that may be its typo.
        """
        positions, size = self.positions, len(self.positions)
        elements = np.zeros(size, np.int32) if self.elements is None else self.elements
        faults = {} if faults is None else faults
        models, codes = _models(self.metadata.get("model"), size, spec, faults)
        ids = _ids(self.metadata.get("id"), faults)
        targets = type_targets(self.targets, faults)
        if labels:
            batch = Batch(SparseTable.empty(size), targets, np.ones(size))
            unnamed = [row for row in range(size) if not ids or ids[row] is None]
            name = f"{shown(spec.id_field)}, which --id-field names" if spec.id_field else "id"
            _refuse(faults, unnamed, RecordError(f"The label has no {name}.", "no_id"))
        else:
            features = type_features(self.features, faults, spec.reading)
            batch = Batch(features, targets, _weights(self.metadata.get("weight"), size, faults))
        if labels or not keep_questions:
            _refuse_questions(batch, spec, faults, suggest)
        rows = Rows(batch, models, codes, positions, elements, ids)
        refusals = [
            Refusal(int(positions[row]), error.cause, str(error), int(elements[row]))
            for row, error in sorted(faults.items())
        ]
        return rows.take(np.delete(np.arange(size), list(faults))) if faults else rows, refusals


def _refuse(faults: Faults, rows: Any, error: RecordError) -> None:
    for row in rows:
        faults.setdefault(int(row), error)


def _identifier(value: Any, what: str) -> Id:
    """A model's name or an id: text, or an integer that MessagePack can hold."""
    if type(value) is int:
        return value if abs(value) < 2**63 else check_name(str(value), what)
    try:
        scalar = plain(value)
    except RecordError:
        scalar = False
    if isinstance(scalar, bool):
        raise RecordError(f"The {what} must be text or a number, not {shown(value)}.")
    if isinstance(scalar, float):
        if scalar.is_integer():
            return _identifier(int(scalar), what)
        return number_text(scalar) if np.isfinite(scalar) else None
    return check_name(scalar, what) if scalar else None


def _identifiers(values: list[Any], what: str, faults: Faults) -> list[Id]:
    types = set(map(type, values))
    if types == {str} and all(values) and max(map(len, values)) <= limits.NAME_LENGTH:
        return values
    if types == {int} and min(values) > -(2**63) and max(values) < 2**63:
        return values
    checked: list[Id] = [None] * len(values)
    for row, value in enumerate(values):
        try:
            checked[row] = None if value is None else _identifier(value, what)
        except RecordError as error:
            faults.setdefault(row, error.with_traceback(None))
    return checked


def _ids(values: list[Any] | None, faults: Faults) -> list[Id] | None:
    ids = _identifiers(values or [], "id", faults)
    return ids if any(value is not None for value in ids) else None


def _models(
    values: list[Any] | None, size: int, spec: RecordSpec, faults: Faults
) -> tuple[list[str], NDArray[np.int32]]:
    distinct: list[Id] = [None]
    codes = np.zeros(size, np.intp)
    if values:
        codes, distinct = factorize(_identifiers(values, "model's name", faults), size)
    if None in distinct and (spec.model_field or spec.model_from_key):
        source = "key in UTF-8" if spec.model_from_key else shown(spec.model_field)
        error = RecordError(f"The record has no {source} to name its model.", "no_model")
        _refuse(faults, np.flatnonzero(codes == distinct.index(None)), error)
    spelled = [DEFAULT_MODEL if name is None else str(name) for name in distinct]
    places, names = factorize(spelled, len(spelled))  # 7 and "7" are one model
    return names, places.astype(np.int32)[codes]


def _weights(values: list[Any] | None, size: int, faults: Faults) -> NDArray[np.float64]:
    if values is None:
        return np.ones(size)
    numbers, at, codes, others = Values.from_list(values)
    numbers[at] = np.array([_weight(other) for other in others])[codes]
    weights = np.where(np.isnan(numbers), 1.0, numbers)
    for row in np.flatnonzero((weights < 0) | (weights > limits.LARGEST_NUMBER)).tolist():
        message = f"The weight must be a finite number and not negative, not {shown(values[row])}."
        faults.setdefault(row, RecordError(message, "bad_weight"))
    return weights


def _weight(value: Any) -> float:
    """NaN if none is given, and negative if it is no number."""
    try:
        if (scalar := plain(value)) == "" or value is None:
            return np.nan
        typed = scalar if isinstance(scalar, float) else type_target(scalar)
    except RecordError:
        return -1.0
    return typed if isinstance(typed, float) else -1.0


def _refuse_questions(batch: Batch, spec: RecordSpec, faults: Faults, suggest: bool) -> None:
    rows = np.flatnonzero(batch.targets.counts() == 0)
    if not len(rows):
        return
    wanted = " or ".join(map(shown, spec.targets)) or "its target"
    sentence = f"The record has no value for {wanted}"
    if spec.targets and suggest:
        # Each row's nearest field is the one of lowest rank among those that it holds.
        table = batch.features.take(rows).compact()
        names = ranked_by_likeness(spec.targets[0], {name for name, _ in table.fields})
        rank = {name: place for place, name in enumerate(names)}
        ranks = np.array([rank[name] for name, _ in table.fields], np.intp)[table.columns]
        held = np.diff(table.starts) > 0
        best = np.minimum.reduceat(ranks, table.starts[:-1][held])
        for place in np.unique(best):
            message = f"{sentence}; its nearest field is {shown(names[place])}."
            _refuse(faults, rows[held][best == place], RecordError(message, "no_target"))
    _refuse(faults, rows, RecordError(f"{sentence}.", "no_target"))
