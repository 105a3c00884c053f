"""Step 4 of the format's rules for many records: one target's scores become its answers."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.snapshots.format import Class, Document


class Column:
    """One target's answers. Each is worked out when it is first asked for."""

    def __init__(
        self, document: Document, outputs: list[int], reached: NDArray, scores: NDArray[np.float64]
    ) -> None:
        self._document, self._outputs, self._reached = document, outputs, reached
        self._scores = scores if len(outputs) == scores.shape[1] else scores[:, outputs]
        labels = (document.outputs[output].label for output in outputs)
        self.classes: list[Class] = [label for label in labels if label is not None]

    @cached_property
    def values(self) -> NDArray:
        """Numbers or classes; NaN or None for a target of which nothing has been learned."""
        if not self._outputs:
            regresses = self._document.task == "regression"
            return np.full(len(self._reached), np.nan if regresses else None)
        if not self.classes:
            return self._scores[:, 0]
        types = set(map(type, self.classes))
        keeps_its_type = len(types) == 1 and str not in types
        return np.array(self.classes, None if keeps_its_type else object)[self.choices]

    @cached_property
    def choices(self) -> NDArray[np.intp]:
        """Each row's class, as a position in `classes`."""
        return self._scores.argmax(axis=1)

    @cached_property
    def intervals(self) -> NDArray[np.float64] | None:
        """(rows, 2), with NaN where a row's node has no margin."""
        if self.classes or not self._outputs:
            return None
        output, nodes = self._outputs[0], self._document.nodes
        margins = np.array([node.margin[output] if node.margin else np.nan for node in nodes])
        return self._scores + margins[self._reached, None] * [-1, 1]

    @cached_property
    def probabilities(self) -> NDArray[np.float64] | None:
        """(rows, classes)"""
        if not self.classes:
            return None
        if (sharpness := self._document.sharpness) is None:
            return self._scores
        weights = np.exp(sharpness * (self._scores - self._scores.max(axis=1, keepdims=True)))
        return weights / weights.sum(axis=1, keepdims=True)

    def tolist(self) -> list[Any]:
        """The values as Python's own, with None for no answer."""
        return self.values.tolist() if self._outputs else [None] * len(self._reached)
