"""A table's columns beside a model's features: which are meant, and whether they fit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.errors import InputError
from stream_app.models.stream import StreamModel
from stream_app.records.batch import Field, SparseTable
from stream_app.records.flags import respell
from stream_app.records.known_features import KnownFeatures, source_of, warn_unused
from stream_app.records.limits import shown
from stream_app.records.spec import FeatureSpec, covers, nearest
from stream_app.snapshots.format import Input


def chosen(parameter: str, given: Any, columns: Sequence[str] | None) -> list[str]:
    """The names that `given` stands for: names, or with a table also positions or a mask."""
    try:
        wanted = [given] if isinstance(given, str) else [] if given is None else list(given)
    except TypeError:
        raise InputError(f"`{parameter}` must be a list of columns, not {shown(given)}.") from None
    if columns is None:
        return list(map(str, wanted))
    if wanted and all(isinstance(each, bool | np.bool_) for each in wanted):
        if len(wanted) != len(columns):
            raise InputError(f"`{parameter}` has {len(wanted)} flags for {len(columns)} columns.")
        return [name for name, is_wanted in zip(columns, wanted, strict=True) if is_wanted]
    return [_column(parameter, each, columns) for each in wanted]


def _column(parameter: str, wanted: Any, columns: Sequence[str]) -> str:
    if any(covers([str(wanted)], name) for name in columns):
        return str(wanted)
    if not isinstance(wanted, int | np.integer):
        near = shown(nearest(str(wanted), columns))
        raise InputError(f"`{parameter}` names no column: {shown(wanted)}; the nearest is {near}.")
    if not -len(columns) <= wanted < len(columns):
        raise InputError(f"`{parameter}` has the position {wanted}, of {len(columns)} columns.")
    return columns[int(wanted)]


def typos(reading: FeatureSpec, names: Sequence[str]) -> Iterator[str]:
    """Records may well lack a feature for a while, so only near misses and positions count."""
    lowered = [name.lower() for name in names]
    for wanted in (*reading.categorical, *reading.timestamps):
        is_absent = not any(covers([wanted], name) for name in names)
        if is_absent and (wanted.isdigit() or get_close_matches(wanted.lower(), lowered, 1, 0.8)):
            near = shown(nearest(wanted, names))
            yield f"No record so far has the feature {shown(wanted)}; the nearest is {near}."


def are_places(names: Sequence[str]) -> bool:
    """Whether they are those that an array's columns get."""
    return bool(names) and all(name == f"x{place}" for place, name in enumerate(names))


def check_array(
    X: Any, names: Sequence[str], earlier: Sequence[str], model: StreamModel, owner: str
) -> None:
    """An array's columns are known by their places alone, so none may come or go."""
    if hasattr(X, "columns") or isinstance(X, Mapping) or is_records(X) or not are_places(names):
        return
    if not are_places(earlier):
        KnownFeatures(model.fields).check_columns(names)
    elif len(names) != len(earlier):
        raise InputError(
            f"X has {len(names)} features, but {owner} is expecting {len(earlier)} features as "
            "input."
        )


def check_questions(X: Any, names: Sequence[str], table: SparseTable, model: StreamModel) -> None:
    known = KnownFeatures(model.fields)
    if not is_records(X):  # a dict may well hold only new features, but a table may not
        known.check_columns(names)
    for sentence in known.mismatches(respell(table, model.flags)):
        warn_unused(sentence)


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def with_features(columns: Sequence[str], fields: Iterable[Field]) -> list[str]:
    """The columns, and then the fields of any other features."""
    return list(dict.fromkeys([*columns, *(source_of(field)[0] for field in fields)]))


def importances(columns: Sequence[str], inputs: Iterable[Input]) -> NDArray[np.float64]:
    """A time or a list gives several inputs, which count together."""
    shares = dict.fromkeys(columns, 0.0)
    for each in inputs:
        shares[source_of(Field(each.name, each.kind))[0]] += each.importance
    return np.array([*shares.values()]) / (sum(shares.values()) or 1)
