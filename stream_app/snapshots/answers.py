"""Scores become predictions, probabilities and intervals, for snapshots and live models alike."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.snapshots.calibration import calibrator
from stream_app.snapshots.format import LEAST_PROBABILITY, Class, Document, limits

Floats = NDArray[np.float64]


class Answer(NamedTuple):
    prediction: Any
    interval: Any
    """For a regression, the (low, high) that holds 90% of targets."""
    probabilities: Any
    """For a classification, a dict by class."""


class Scored(NamedTuple):
    """Many records' scores, as (rows, outputs)."""

    reached: NDArray[np.uint32]
    """Each row's node."""
    final: Floats
    uncalibrated: Floats | None
    missing_variance: Floats | None
    """The summed squared margins of a row's missing inputs. Only intervals need the last two."""


def probabilities(scores: list[float], sharpness: float | None) -> list[float]:
    if sharpness is None:
        return scores
    highest = max(scores)
    weights = [math.exp(sharpness * (score - highest)) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


def log_probabilities(scores: Floats) -> Floats:
    """The logarithm of the softmax along the last axis, as a boosted model reads it."""
    gaps = scores - scores.max(axis=-1, keepdims=True)
    logs = gaps - np.log(np.exp(gaps).sum(axis=-1, keepdims=True))
    return np.maximum(logs, math.log(LEAST_PROBABILITY))


def typical(document: Document, index: int, outputs: list[int]) -> list[float]:
    """One target's mean among a node's records, or its classes' shares."""
    node = document.nodes[index]
    own = [(node.mean or node.value)[output] for output in outputs]
    return (
        own
        if node.mean or document.task == "regression"
        else probabilities(own, document.sharpness)
    )


def by_class(classes: Sequence[Class], shares: Sequence[float]) -> dict[Class, float]:
    """One record's probabilities, without the classes that have NaN for no answer."""
    return {label: share for label, share in zip(classes, shares, strict=True) if share == share}


class TargetAnswers:
    """One target's answers to many records. Each view is worked out when it is first used.

    A regression has no `classes`, and its `values`, `low` and `high` are (rows,). A
    classification's `values` are (rows, classes): probabilities or, with `sharpness`, the scores
    that softmax turns into them. NaN stands for no answer.
    """

    def __init__(
        self,
        classes: Sequence[Class] | None,
        values: Floats,
        low: Floats | None = None,
        high: Floats | None = None,
        sharpness: float | None = None,
    ) -> None:
        self.classes, self._values, self._sharpness = classes, values, sharpness
        self._ends = None if low is None or high is None else (low, high)

    @cached_property
    def choices(self) -> NDArray[np.intp]:
        """Each row's class as a position in `classes`, or -1 for no answer."""
        unknown = np.isnan(self._values)
        if self.classes and not unknown.any():
            return self._values.argmax(axis=1)
        padded = np.pad(self._values, [(0, 0), (1, 0)], constant_values=np.nan)
        return np.nan_to_num(padded, nan=-np.inf).argmax(axis=1) - 1

    @cached_property
    def prediction_array(self) -> NDArray:
        """Numbers with NaN for no answer, or classes with None."""
        if self.classes is None:
            return self._values
        types = set(map(type, self.classes))
        if len(types) == 1 and str not in types and self.choices.min(initial=0) >= 0:
            return np.array(self.classes)[self.choices]
        return np.array([*self.classes, None], object)[self.choices]

    @cached_property
    def interval_array(self) -> Floats | None:
        """(rows, 2)"""
        return None if self._ends is None else np.column_stack(self._ends)

    @cached_property
    def probability_array(self) -> Floats | None:
        """(rows, classes)"""
        if not self.classes:
            return None
        if self._sharpness is None:
            return self._values
        weights = np.exp(self._sharpness * (self._values - self._values.max(1, keepdims=True)))
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def predictions(self) -> list[Any]:
        """As Python's own values, with None for no answer."""
        listed = self.prediction_array.tolist()
        if self.classes is None:
            for row in np.flatnonzero(np.isnan(self._values)).tolist():
                listed[row] = None
        return listed

    @cached_property
    def intervals(self) -> list[tuple[float, float] | None]:
        if self._ends is None:
            return [None] * len(self._values)
        pairs = zip(self._ends[0].tolist(), self._ends[1].tolist(), strict=True)
        return [pair if pair[0] == pair[0] else None for pair in pairs]

    @cached_property
    def probabilities(self) -> list[dict[Class, float]]:
        if not self.classes or self.probability_array is None:
            return [{} for _ in self._values]
        return [by_class(self.classes, row) for row in self.probability_array.tolist()]


class Answerer:
    """The format's last steps, which lead from a document's scores to its answers."""

    def __init__(self, document: Document) -> None:
        self._document, self.outputs = document, document.outputs_by_target()
        self._final_outputs = document.final_outputs()
        self.calibrators = [calibrator(output) for output in self._final_outputs]
        self._regresses = document.task == "regression"
        self._margins = [(i, x.margin) for i, x in enumerate(document.inputs) if x.margin]

    def by_target(self, answer: Callable[[str], Any]) -> Any:
        """One target's answer, or a dict of several. None for a target without outputs."""
        answers = {target: answer(target) for target in self.outputs}
        if len(self._document.targets) > 1 and answers:
            return {target: answers.get(target) for target in self._document.targets}
        return next(iter(answers.values()), None)

    def classes(self, target: str) -> list[Any]:
        return [self._document.outputs[output].label for output in self.outputs.get(target, ())]

    def calibrate(self, scores: list[float]) -> list[float]:
        return [each(score) for each, score in zip(self.calibrators, scores, strict=True)]

    def prediction(self, final: list[float]) -> Any:
        outputs, described = self.outputs, self._document.outputs
        if self._regresses:
            return self.by_target(lambda target: final[outputs[target][0]])
        return self.by_target(lambda t: described[max(outputs[t], key=final.__getitem__)].label)

    def answer(self, inputs: Sequence[Any], end: int, scores: list[float]) -> Answer:
        """For a record that ends at this node, with these scores before calibration."""
        final, margin = self.calibrate(scores), self._document.nodes[end].margin or []

        def interval(target: str) -> tuple[float, float]:
            (output,) = self.outputs[target]
            variance = sum(m[output] * m[output] for i, m in self._margins if inputs[i] is None)
            ends = self._interval(output, scores[output], final[output], margin[output], variance)
            return float(ends[0]), float(ends[1])

        def shares(target: str) -> dict[Class, float]:
            own = [final[output] for output in self.outputs[target]]
            return by_class(self.classes(target), probabilities(own, self._document.sharpness))

        if self._regresses:
            return Answer(
                self.prediction(final), self.by_target(interval) if margin else None, None
            )
        return Answer(self.prediction(final), None, self.by_target(shares))

    def answers(self, scored: Scored) -> dict[str, TargetAnswers]:
        answer = self._numbers if self._regresses else self._classes
        return {target: answer(target, scored) for target in self._document.targets}

    def _classes(self, target: str, scored: Scored) -> TargetAnswers:
        outputs, final = self.outputs.get(target, []), scored.final
        own = final if len(outputs) == final.shape[1] else final[:, outputs]
        return TargetAnswers(self.classes(target), own, sharpness=self._document.sharpness)

    def _numbers(self, target: str, scored: Scored) -> TargetAnswers:
        if target not in self.outputs:
            return TargetAnswers(None, np.full(len(scored.reached), np.nan))
        (output,) = self.outputs[target]
        final = scored.final[:, output]
        if scored.uncalibrated is None or scored.missing_variance is None:
            return TargetAnswers(None, final)
        margins = np.array([x.margin[output] if x.margin else np.nan for x in self._document.nodes])
        score, variance = scored.uncalibrated[:, output], scored.missing_variance[:, output]
        margin = margins[scored.reached]
        return TargetAnswers(None, final, *self._interval(output, score, final, margin, variance))

    def _interval(self, index: int, score: Any, final: Any, margin: Any, variance: Any) -> Any:
        """The low and high ends, for numbers or for arrays of them."""
        output = self._final_outputs[index]
        if self._document.format == 1:
            return final - margin, final + margin
        curves, (least, most) = output.calibration, limits(output)

        def reach(factors: list[float] | None) -> Any:
            scaled = (
                margin * np.interp(score, curves.knots, factors) if curves and factors else margin
            )
            return np.sqrt(scaled * scaled + variance)

        below, above = (curves.below, curves.above) if curves else (None, None)
        return np.maximum(final - reach(below), least), np.minimum(final + reach(above), most)
