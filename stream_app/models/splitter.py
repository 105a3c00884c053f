"""The E-BST observer on its own, on the kernels that the tree runs."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_app.errors import InputError
from stream_app.jit.component import Array
from stream_app.learner.tree.observers import standalone
from stream_app.learner.tree.observers.criterion import (
    KEY,
    LEAST_ROWS,
    SQUARES,
    SUMS,
    TARGET,
    WEIGHT,
)
from stream_app.learner.tree.observers.pool import BATCH_ROWS


class Side(NamedTuple):
    """The targets on one side of a split. With several, `mean` is a dict."""

    weight: float
    mean: Any


class Suggestion(NamedTuple):
    """Values up to and including `split_info` go left. Without a usable cut, it is None."""

    merit: float = -math.inf
    feature: Any = None
    split_info: float | None = None
    children_stats: tuple[Side, Side] | None = None


class EBSTSplitter:
    """Keeps every distinct value of one numeric attribute, with the statistics of its targets.

    Merit is the reduction in sample variance, averaged over targets. Of a `criterion`, only
    `min_samples_split` is read, and it may be None. The observer keeps its own totals, so
    `pre_split_dist` is not read: splits are judged on the rows that it was given.

    >>> splitter = EBSTSplitter()
    >>> for value in range(20):
    ...     splitter.update(value, 10.0 if value > 7 else 0.0, 1.0)
    >>> splitter.best_evaluated_split_suggestion(None, None, "x").split_info
    7.0
    """

    is_numeric = True
    is_target_class = False

    def __init__(self) -> None:
        self._nodes = np.empty((0, SUMS))
        self._waiting: list[list[float]] = []
        self._origins: dict[Any, float] = {}

    def __len__(self) -> int:
        """The number of nodes."""
        return len(self._flushed())

    def update(self, att_val: float | None, target_val: Any, sample_weight: float = 1.0) -> None:
        """`target_val` is a number, or a dict of them. A missing `att_val` is passed over."""
        targets = target_val if isinstance(target_val, Mapping) else {None: target_val}
        if not (sample_weight >= 0 and all(map(math.isfinite, (sample_weight, *targets.values())))):
            raise InputError("Targets and weights must be finite, and weights not negative.")
        if att_val is None or not math.isfinite(att_val) or sample_weight == 0:
            return
        if not self._origins:
            self._origins = {name: float(value) for name, value in targets.items()}
            self._nodes = np.empty((0, SUMS + 2 * len(targets)))
        if targets.keys() != self._origins.keys():
            raise InputError("Every update needs the same targets.")
        gaps = (targets[name] - origin for name, origin in self._origins.items())
        self._waiting.append([att_val, sample_weight, *gaps])
        if len(self._waiting) >= max(BATCH_ROWS, len(self._nodes)):
            self._flushed()

    def best_evaluated_split_suggestion(
        self, criterion: Any, pre_split_dist: Any, att_idx: Any, binary_only: bool = True
    ) -> Suggestion:
        merits = self._merits(criterion)
        if not len(merits) or merits.max() <= 0:
            return Suggestion()
        best = int(merits.argmax())
        left, right = (self._side(nodes) for nodes in np.split(self._nodes, [best + 1]))
        return Suggestion(
            float(merits[best]), att_idx, float(self._nodes[best, KEY]), (left, right)
        )

    def remove_bad_splits(
        self,
        criterion: Any,
        last_check_ratio: float,
        last_check_vr: float,
        last_check_e: float,
        pre_split_dist: Any = None,
    ) -> None:
        """A cut is bad if its merit, as a share of the best, is under the ratio less twice e."""
        merits, bar = self._merits(criterion), last_check_vr * (last_check_ratio - 2 * last_check_e)
        self._nodes = self._nodes[: standalone.prune(self._nodes, merits, float(bar))].copy()

    def cond_proba(self, att_val: Any, target_val: Any) -> float:
        raise NotImplementedError("A regression splitter has no class probabilities.")

    def _flushed(self) -> Array:
        if self._waiting:
            rows, self._waiting = np.array(self._waiting, float), []
            sums = np.empty((len(rows), self._nodes.shape[1]))
            sums[:, :SUMS], weights, gaps = rows[:, :SUMS], rows[:, [WEIGHT]], rows[:, SUMS:]
            sums[:, SUMS + TARGET :: 2], sums[:, SUMS + SQUARES :: 2] = (
                weights * gaps,
                weights * gaps**2,
            )
            self._nodes = standalone.add(self._nodes, sums)
        return self._nodes

    def _merits(self, criterion: Any) -> Array:
        least = getattr(criterion, "min_samples_split", LEAST_ROWS)
        return standalone.merits(self._flushed(), float(least))

    def _side(self, nodes: Array) -> Side:
        total = nodes.sum(axis=0)
        gaps = (total[SUMS + TARGET :: 2] / total[WEIGHT]).tolist()
        means = {
            name: origin + gap
            for (name, origin), gap in zip(self._origins.items(), gaps, strict=True)
        }
        return Side(float(total[WEIGHT]), means.get(None, means))
