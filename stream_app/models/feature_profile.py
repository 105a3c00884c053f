"""What a model's inputs usually hold, so that one which vanishes or shifts stands out.

The window is too short to tell: a busy model fills it with changed rows between two snapshots.
"""

from collections.abc import Callable

import msgspec
import numpy as np

from stream_app.jit.component import Array
from stream_app.learner.components import Learner
from stream_app.learner.features.window import MOST_WINDOW_ROWS, latest_slots
from stream_app.learner.importance import scattered
from stream_app.records.batch import Field
from stream_app.records.limits import json_size
from stream_app.snapshots.health import SHIFTED, VANISHED, FeatureHealth

SAMPLE_ROWS = 200
FIRST_UPDATE = 256
CHANGED_WEIGHT = 0.1
"""Of the rows in which an input has vanished or shifted, so that this is slow to become usual."""
LARGEST_SHIFT = 99.0
MOST_SHOWN, NAME_BYTES = 24, 3000

ROWS, COUNTS, SUMS, SQUARES = 0, slice(1, 3), slice(3, 5), slice(5, 7)
"""Moments. The pairs are of the values, and of the logarithms of their sizes. A change of unit
shows in the logarithms even where the mean stays within its usual spread."""
MOMENTS = 7


class FeatureProfile(msgspec.Struct):
    records: int = 0
    """The model's, at the last update."""
    fields: list[Field] = []
    """It includes those that the model has dropped, while they count as vanished."""
    moments: bytes = b""
    """(MOMENTS, fields) little-endian doubles."""

    def __post_init__(self) -> None:
        if not (np.isfinite(self._usual).all() and (self._usual[ROWS] > 0).all()):
            raise ValueError("its profile of the features is damaged")

    def update(self, learner: Learner, inputs: list[Field]) -> None:
        """Takes in a sample of the rows since the last update, if enough have come."""
        rows = learner.metrics.records - self.records
        if rows < min(max(3 * self.records, FIRST_UPDATE), MOST_WINDOW_ROWS):
            return
        known = {field: index for index, field in enumerate(self.fields)}
        fields = list(dict.fromkeys([*self.fields, *inputs]))
        slots = latest_slots(learner.window, rows)
        sample = scattered(slots, min(SAMPLE_ROWS, len(slots)))
        moments = _moments(learner, inputs, fields, sample) * (rows / len(sample))
        if known:
            rise, _, shift = self._changes(learner, inputs)
            changed = (rise >= VANISHED) | (np.abs(shift) >= SHIFTED)
            moments[:, : len(known)] *= np.where(changed, CHANGED_WEIGHT, 1.0)
            moments[:, : len(known)] += self._usual
        current, is_usual = set(inputs), _present(moments) >= VANISHED
        self._keep(fields, moments, is_usual | np.array([each in current for each in fields], bool))
        self.records += rows

    def forget(self, is_ignored: Callable[[str], bool]) -> bool:
        """Returns whether it knew any such feature."""
        kept = np.array([not is_ignored(field.name) for field in self.fields], bool)
        self._keep(self.fields, self._usual, kept)
        return not kept.all()

    def describe(self, learner: Learner, inputs: list[Field]) -> list[FeatureHealth]:
        """Those that changed most come first."""
        if not (self.fields and learner.window.end):
            return []
        rise, present, shift = self._changes(learner, inputs)
        changes = np.where(rise >= VANISHED, np.inf, np.fmax(rise / VANISHED, abs(shift) / SHIFTED))
        # A feature is judged by its commonest input: numbers that now come as text have vanished.
        main = {self.fields[index].name: index for index in present.argsort(kind="stable").tolist()}
        order = sorted(main.values(), key=(-changes).tolist().__getitem__)[:MOST_SHOWN]
        figures = np.array([1 - present + rise, 1 - present, shift])[:, order].round(3) + 0.0
        features, size = [], 0
        for index, (missing, usual, moved) in zip(order, figures.T.tolist(), strict=True):
            name = self.fields[index].name
            if (size := size + json_size(name)) <= NAME_BYTES:
                features.append(
                    FeatureHealth(name, missing, usual, moved if moved == moved else None)
                )
        return features

    @property
    def _usual(self) -> Array:
        return np.frombuffer(self.moments, "<f8").reshape(MOMENTS, len(self.fields))

    def _keep(self, fields: list[Field], moments: Array, kept: Array) -> None:
        self.fields = [field for field, keep in zip(fields, kept.tolist(), strict=True) if keep]
        self.moments = moments[:, kept].astype("<f8").tobytes()

    def _changes(self, learner: Learner, inputs: list[Field]) -> tuple[Array, Array, Array]:
        """By field: the rise in its share missing, its usual share present, and its shift."""
        slots, usual = latest_slots(learner.window, SAMPLE_ROWS), self._usual
        recent = _moments(learner, inputs, self.fields, slots)
        with np.errstate(all="ignore"):
            means, squares = usual[SUMS] / usual[COUNTS], usual[SQUARES] / usual[COUNTS]
            variances = squares - means * means
            shifts = (recent[SUMS] / recent[COUNTS] - means) / np.sqrt(variances)
        # A constant's variance is rounding error, and a few values say little.
        is_known = (variances > 1e-12 * squares) & (4 * recent[COUNTS] >= len(slots))
        is_number = [field.kind == "number" for field in self.fields]
        plain, logs = np.where(is_known & is_number, shifts, np.nan)
        shift = np.where(abs(logs) > abs(plain), logs, plain).clip(-LARGEST_SHIFT, LARGEST_SHIFT)
        present = _present(usual)
        return present - _present(recent), present, shift


def _present(moments: Array) -> Array:
    return moments[COUNTS][0] / moments[ROWS]


def _moments(learner: Learner, inputs: list[Field], fields: list[Field], slots: Array) -> Array:
    """(MOMENTS, fields) over these rows of the window. A field that is no input is missing."""
    both = np.full((2, len(slots), len(inputs) + 1), np.nan)
    both[0, :, :-1] = learner.window.inputs.take(slots, 0)[:, : len(inputs)]
    with np.errstate(divide="ignore"):
        np.log(np.abs(both[0]), out=both[1])
    is_given, ones = np.isfinite(both), np.ones(len(slots))
    both[~is_given] = 0.0
    rows = np.full((1, len(inputs) + 1), len(slots))
    moments = np.concatenate([rows, ones @ is_given, ones @ both, ones @ (both * both)])
    columns = {field: index for index, field in enumerate(inputs)}
    return moments.take([columns.get(field, -1) for field in fields], 1)
