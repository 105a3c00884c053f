"""A live model's prediction records, by target."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner.predictions import PREDICTION
from stream_app.records.batch import pick
from stream_app.snapshots.answers import TargetAnswers
from stream_app.snapshots.format import Class

ENTRY_WIDTH = PREDICTION.itemsize // 8
"""In floats."""
ROWS_AT_ONCE = 8192
"""For long tables, since prediction records take far more memory than predictions."""

Outputs = Mapping[float, tuple[str, Class | None]]
"""Each output's target and class, by its id."""


def blank_records(rows: int, entries: int, given: Array | None = None) -> Array:
    """Prediction records with no answers in them, but for those in `given`."""
    floats = np.empty((rows, 0)) if given is None else given.view(np.float64)
    records = np.full((len(floats), max(floats.shape[1], max(entries, 1) * ENTRY_WIDTH)), np.nan)
    records[:, : floats.shape[1]] = floats
    return records.view(PREDICTION)


class Answers:
    """Each view is by target, and is worked out when it is first used."""

    def __init__(self, records: Array, outputs: Outputs, boosted: bool = False) -> None:
        """`outputs` may include some that have left the model since they answered."""
        self._records, self._outputs, self._boosted = records, outputs, boosted

    @property
    def records(self) -> Array:
        """A row of floats per record, to be given back to `learn` with its late label."""
        return self._records.view(np.float64)

    @cached_property
    def by_target(self) -> dict[str, TargetAnswers]:
        columns: dict[tuple[str, bool], list[tuple[Any, Array]]] = {}
        for place, (id, (target, label)) in enumerate(self._outputs.items()):
            columns.setdefault((target, label is None), []).append(
                (label, self._entries(id, place))
            )
        answers: dict[str, TargetAnswers] = {}
        for (target, regresses), outputs in columns.items():
            labels, entries = zip(*outputs, strict=True)
            if regresses:
                new = TargetAnswers(None, *(entries[0][name] for name in ("value", "low", "high")))
            else:
                new = TargetAnswers(labels, np.column_stack([each["value"] for each in entries]))
            answers[target] = _merged(answers[target], new) if target in answers else new
        return answers

    @property
    def arrays(self) -> dict[str, Array]:
        return {target: each.prediction_array for target, each in self.by_target.items()}

    @property
    def predictions(self) -> dict[str, list[Any]]:
        return {target: each.predictions for target, each in self.by_target.items()}

    @property
    def intervals(self) -> dict[str, list[tuple[float, float] | None]]:
        answers = self.by_target.items()
        return {
            target: each.intervals for target, each in answers if each.interval_array is not None
        }

    @property
    def probabilities(self) -> dict[str, list[dict[Class, float]]]:
        return {
            target: each.probabilities for target, each in self.by_target.items() if each.classes
        }

    def shaped(self, view: Mapping[str, list[Any]], rows: Array) -> Iterable[Any]:
        """One of the views for these rows: bare where one target was answered, else by target."""
        if len(view) <= 1:
            return pick(next(iter(view.values())), rows) if view else [None] * len(rows)
        found = (
            {t: x[row] for t, x in view.items() if x[row] not in (None, {})}
            for row in rows.tolist()
        )
        return [each if len(each) > 1 else next(iter(each.values()), None) for each in found]

    def _entries(self, id: float, usual_place: int) -> Array:
        records = self._records
        if self._boosted:
            id, usual_place = -id, usual_place + len(self._outputs)
        if usual_place < records.shape[1] and (records["output"][:, usual_place] == id).all():
            return records[:, usual_place]
        entries = np.full(len(records) * ENTRY_WIDTH, np.nan).view(PREDICTION)
        rows, places = np.nonzero(records["output"] == id)
        entries[rows] = records[rows, places]
        return entries


def _merged(earlier: TargetAnswers, later: TargetAnswers) -> TargetAnswers:
    """For a target whose task changed among these rows. Each row has one of the two answers."""
    for view in ("predictions", "intervals", "probabilities"):
        pairs = zip(getattr(earlier, view), getattr(later, view), strict=True)
        setattr(later, view, [old if new in (None, {}) else new for old, new in pairs])
    later.prediction_array = np.array(later.predictions, object)
    later.classes, later.interval_array = later.classes or earlier.classes, np.empty((0, 2))
    return later
