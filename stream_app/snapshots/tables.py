"""Whether a table to predict has the columns that a snapshot learned from."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stream_app.errors import InputError
from stream_app.records.batch import Field
from stream_app.records.frames import feature_table
from stream_app.records.known_features import KnownFeatures, warn_unused
from stream_app.records.limits import shown
from stream_app.records.values import flatten
from stream_app.snapshots.format import Learner

_PLACE = re.compile(r"x([0-9]+)")


def check_table(X: Any, typed: Iterable[Field], known: KnownFeatures, learner: Learner) -> None:
    """Raises for the wrong table. `typed` is what was found in it, under dotted names."""
    names = [field.name for field in typed]
    if (columns := _column_names(X)) is not None:
        known.check_columns([*map(str, columns), *names])
    elif not isinstance(X, list | tuple | np.ndarray) or not len(X):
        return
    elif not isinstance(X[0], Mapping):
        _check_width(X, known, lists_every_feature=learner != "id3")
    elif not names and (sentence := known.none_among(flatten(X[0]))):
        warn_unused(sentence)  # unlike a table, a record may well hold only new features


def _column_names(X: Any) -> Iterable[Any] | None:
    if isinstance(X, Mapping):
        return X
    if isinstance(X, np.ndarray):
        return X.dtype.names
    return X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", None)


def _check_width(X: Any, known: KnownFeatures, lists_every_feature: bool) -> None:
    places = [int(match[1]) for match in map(_PLACE.fullmatch, known.forms) if match]
    if len(places) < len(known.forms):
        name = next(name for name in known.forms if not _PLACE.fullmatch(name))
        raise InputError(
            f"An array's columns have no names, and the model reads features such as "
            f"{shown(name)}. Give it a frame or a list of dicts."
        )
    width = len(X[0])
    needed = max(places, default=width - 1) + 1
    # A column that never had a value is no feature, so an empty one at the end is no mistake.
    surplus = {f"x{place}" for place in range(needed, width) if lists_every_feature}
    if width < needed or (surplus and feature_table(X, only=surplus).counts().any()):
        raise InputError(
            f"The array has {width:,} columns, and the model reads {needed:,}: x0 to x{needed - 1}."
        )
