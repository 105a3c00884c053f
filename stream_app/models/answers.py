"""A stream model's answers to some rows, in the user's terms."""

from functools import cached_property
from typing import Any

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner.predictions import PREDICTION
from stream_app.snapshots.format import Class

TICKET_WIDTH = PREDICTION.itemsize // 8
"""Floats per output."""
ROWS_AT_ONCE = 8192
"""For long tables, since tickets take far more memory than the predictions on them."""


def blank_tickets(rows: int, outputs: int, given: Array | None = None) -> Array:
    """Tickets with no answer on them, but for those in `given`, as floats or as tickets."""
    width = max(outputs, 1) * TICKET_WIDTH
    floats = np.empty((rows, 0)) if given is None else given.view(np.float64)[:, :width]
    return np.require(widened(floats, width), requirements=["C", "OWNDATA"]).view(PREDICTION)


def widened(tickets: Array, width: int) -> Array:
    """Tickets as floats, with no answer for the outputs that came after them."""
    if tickets.shape[1] >= width:
        return tickets
    wider = np.full((len(tickets), width), np.nan)
    wider[:, : tickets.shape[1]] = tickets
    return wider


class Answers:
    """Each view is by target, and is worked out when it is first asked for."""

    def __init__(self, tickets: Array, outputs: list[tuple[str, Class | None]]) -> None:
        """`outputs` has each one's target and class."""
        self._tickets, self._classes = tickets, [label for _, label in outputs]
        self._outputs: dict[str, list[int]] = {}
        for output, (target, _) in enumerate(outputs):
            self._outputs.setdefault(target, []).append(output)
        self._classifies = any(label is not None for label in self._classes)

    def chances(self, target: str, classes: list[Class]) -> Array:
        """(rows, classes): the probabilities of a target's classes, in this order."""
        places = {repr(self._classes[output]): output for output in self._outputs[target]}
        return self._tickets["probability"][:, [places[repr(label)] for label in classes]]

    @property
    def tickets(self) -> Array:
        """A row of floats per record, to be given back to `learn` with its late label."""
        return self._tickets.view(np.float64)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """Floats with NaN, or classes with None, where there was nothing yet to go by."""
        arrays = {}
        for target, outputs in self._outputs.items():
            scores = self._tickets["score"][:, outputs]
            if self._classifies:
                known = ~np.isnan(scores)
                best = np.where(known.any(1), np.where(known, scores, -np.inf).argmax(1), -1)
                arrays[target] = np.array([*(self._classes[o] for o in outputs), None], object)[
                    best
                ]
            else:
                arrays[target] = scores[:, 0]
        return arrays

    @cached_property
    def predictions(self) -> dict[str, list[Any]]:
        return {target: _gaps_as_none(values) for target, values in self.arrays.items()}

    @cached_property
    def intervals(self) -> dict[str, list[tuple[float, float] | None]]:
        intervals = {}
        for target, (output, *_) in () if self._classifies else self._outputs.items():
            scores, margins = (self._tickets[field][:, output] for field in ("score", "margin"))
            bounds = zip((scores - margins).tolist(), (scores + margins).tolist(), strict=True)
            intervals[target] = [pair if pair[0] == pair[0] else None for pair in bounds]
        return intervals

    @cached_property
    def probabilities(self) -> dict[str, list[dict[Class, float]]]:
        probabilities = {}
        for target, outputs in self._outputs.items() if self._classifies else ():
            classes: list[Any] = [self._classes[output] for output in outputs]
            tickets = self._tickets[:, outputs]
            chances = np.where(np.isnan(tickets["score"]), np.nan, tickets["probability"])
            probabilities[target] = [
                {label: chance for label, chance in zip(classes, row, strict=True) if chance >= 0}
                for row in chances.tolist()
            ]
        return probabilities


def _gaps_as_none(values: Array) -> list[Any]:
    listed = values.tolist()
    if values.dtype != object:
        for row in np.flatnonzero(np.isnan(values)).tolist():
            listed[row] = None
    return listed
