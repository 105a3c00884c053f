"""The columns of a table of answers, which CSV files and SQL name and order alike."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from stream_app.snapshots.outline import spell_class


class Column(NamedTuple):
    target: str
    name: str
    rank: tuple[Any, ...] = ()
    """Orders one target's probabilities, or the ends of its interval. Empty for its prediction."""

    @classmethod
    def of(cls, target: str) -> "Column":
        return cls(target, target)


def detail_columns(target: str, classes: Sequence[Any] | None) -> list[Column]:
    """One for each class, in the model's order, or else for the two ends of the interval."""
    if not classes or classes[0] is None:
        return [Column(target, f"{target}_{end}", (0, n)) for n, end in enumerate(("low", "high"))]
    return [Column(target, f"{target}_{spell_class(c)}", (isinstance(c, str), c)) for c in classes]


def in_order(columns: Iterable[Column]) -> list[Column]:
    """Each once: the predictions, and then each target's details, with its classes sorted."""
    distinct = list(dict.fromkeys(columns))
    targets = [column.target for column in distinct]
    return sorted(distinct, key=lambda c: (bool(c.rank), targets.index(c.target), c.rank))
