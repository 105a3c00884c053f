"""A list as features: one for each member of a set of categories, or one for each place."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from stream_app.records import limits
from stream_app.records.batch import starts_of
from stream_app.records.feature_names import member_name, place_name
from stream_app.records.limits import RecordError, shown
from stream_app.records.raw_table import RawTable, Values, factorize
from stream_app.records.spec import FeatureSpec
from stream_app.records.values import NOT_FINITE, category_text, plain, unusable

LISTS = (list, tuple, set, frozenset, np.ndarray)
_NUMBERS = frozenset({float, int, type(None)})


def list_features(name: str, items: Any, spec: FeatureSpec) -> tuple[Sequence[str], Sequence[Any]]:
    """Their names, and their values before typing. A member's value is True."""
    if isinstance(items, np.ndarray):
        items = np.atleast_1d(items).tolist()
    if len(items) > limits.FEATURES:
        message = f"The list {shown(name)} has more than {limits.FEATURES:,} items."
        raise RecordError(message, "too_many_features")
    limits.check_name(name, "name")  # early, since every feature would repeat it
    is_set = spec.rule(name).is_categorical or isinstance(items, set | frozenset)
    try:
        if not is_set and (
            _NUMBERS.issuperset(map(type, items)) or not any([*map(_is_text, items)])
        ):
            return _place_names(name, len(items)), items
        members = dict.fromkeys(map(_member, items))
    except RecordError as error:
        raise unusable(name, RecordError(f"a list with {error} in it", error.cause)) from None
    names = [member_name(name, member) for member in members if member is not None]
    return names, [True] * len(names)


def _is_text(item: Any) -> bool:
    scalar = item if type(item) is str else plain(item)
    return type(scalar) is str and scalar != "" and scalar not in NOT_FINITE


def _member(item: Any) -> str | None:
    return category_text(item, exact_ids=True)


@lru_cache(maxsize=64)
def _place_names(name: str, length: int) -> list[str]:
    return [place_name(name, place) for place in range(length)]


def given_twice(name: str) -> RecordError:
    return RecordError(f"The record gives {shown(name)} both as a field and in a list.")


def expand_lists(raw: RawTable, faults: dict[int, RecordError], spec: FeatureSpec) -> RawTable:
    """The same rows, with each list's features in its place."""
    numbers, at, codes, others = raw.values
    if not any(issubclass(kind, LISTS) for kind in set(map(type, others))):
        return raw
    is_list = np.array([isinstance(other, LISTS) for other in others])[codes]
    order = np.argsort(at[is_list])
    places, lists = at[is_list][order], codes[is_list][order]
    expanded = []
    cells = raw.rows_of(places).tolist(), raw.columns[places].tolist(), lists.tolist()
    for row, column, code in zip(*cells, strict=True):
        try:
            expanded.append(list_features(raw.names[column], others[code], spec))
        except RecordError as error:
            faults.setdefault(row, error.with_traceback(None))
            expanded.append(((), ()))
    counts = np.ones(len(numbers), np.int64)
    counts[places] = [len(names) for names, _ in expanded]
    starts, is_item = starts_of(counts), np.zeros(len(numbers), bool)
    is_item[places] = True
    item_places = np.flatnonzero(np.repeat(is_item, counts))

    listed = chain(raw.names, *(names for names, _ in expanded))
    ids, names = factorize(listed, len(raw.names) + len(item_places))
    columns = np.repeat(ids[raw.columns].astype(np.int32), counts)
    columns[item_places] = ids[len(raw.names) :]
    items = Values.from_list(list(chain.from_iterable(values for _, values in expanded)))
    numbers = np.repeat(numbers, counts)
    numbers[item_places] = items.numbers
    at = np.concatenate([starts[at[~is_list]], item_places[items.at]])
    codes = np.concatenate([codes[~is_list], items.codes + len(others)])
    values = Values(numbers, at, codes, [*others, *items.others])
    table = RawTable(names, starts[raw.starts], columns, values)
    if (columns[item_places] < len(raw.names)).any():
        _refuse_repeats(table, faults)
    return table


def _refuse_repeats(raw: RawTable, faults: dict[int, RecordError]) -> None:
    held = np.union1d(np.flatnonzero(~np.isnan(raw.values.numbers)), raw.values.at)
    cells, counts = np.unique(
        raw.rows_of(held) * len(raw.names) + raw.columns[held], return_counts=True
    )
    for cell in cells[counts > 1].tolist():
        row, column = divmod(cell, len(raw.names))
        faults.setdefault(row, given_twice(raw.names[column]))
