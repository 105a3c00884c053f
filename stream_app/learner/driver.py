"""Runs a learner's compiled loop, and does for it the rare things that need to allocate."""

from collections.abc import Callable
from functools import lru_cache, partial
from threading import local
from typing import NamedTuple

import numba
import numpy as np

from stream_app.jit.cache import is_cached
from stream_app.jit.component import NONE, Array
from stream_app.learner import budget, healing, importance, reshaping
from stream_app.learner.boosting import driver as boosting
from stream_app.learner.components import Learner, Workspace, empty_learner, new_workspace
from stream_app.learner.features.encoding import Examples
from stream_app.learner.loop import Stop, advance
from stream_app.learner.predictions import PREDICTION
from stream_app.learner.settings import LearnerSettings
from stream_app.learner.tree import alternatives
from stream_app.learner.tree.growing import shrink_to_limit, start_subtree
from stream_app.learner.tree.summary import summarize

CHECK_ROWS = 1024
REGROW_ROWS = 2048
"""The first splits rest on a few hundred rows, so at this many the tree is grown again."""
MARGIN_ROWS = 16_384


class PredictionLog(NamedTuple):
    records: Array
    places: Array
    """Each row's prediction record. Rows that share one are a question and, later, its label."""


NO_LOG = PredictionLog(np.empty((0, 0), PREDICTION), np.empty(0, np.int64))
NO_EXAMPLES = Examples()
_compiled: dict[tuple[type, ...], Callable] = {}
"""`advance` without numba's dispatcher, by the types of its arguments."""


class _Thread(local):
    """The learners of one shape share a workspace, which only their own thread can take away."""

    def __init__(self) -> None:
        self.workspace_for = lru_cache(maxsize=16)(new_workspace)


_thread = _Thread()


class Driver:
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.swaps: list[tuple[int, alternatives.Swap]] = []
        """Subtrees replaced after drift, each after so many records, for the owner to take."""

    @property
    def workspace(self) -> Workspace:
        _, outputs, terms = self.learner.tree.slopes.shape
        return _thread.workspace_for(len(self.learner.columns.inputs), outputs, terms)

    def advance(
        self, examples: Examples, start: int, stop: int, log: PredictionLog, learns: bool
    ) -> tuple[int, int]:
        """As the kernel, but stops only when done, for a check, or for unknown names."""
        learner, tree = self.learner, self.learner.tree
        while True:
            reason, start, needed = advance(
                learner, learner.booster, self.workspace, examples, start, stop, *log, learns
            )
            if not reason or reason >= Stop.CHECK:
                return reason, start
            if reason == Stop.NEEDS_POOL:
                tree.observers.compact(needed)
            elif reason == Stop.NEEDS_NODES:
                tree.reserve_nodes()
            elif reason == Stop.NEEDS_WINDOW:
                rows = max(2 * len(tree.rows), 256)
                reshaping.resize_window(learner, min(rows, learner.window.limit))
            elif reason == Stop.REGROW:
                boosting.regrow_next(learner)
            elif reason == Stop.OVER_BUDGET:
                budget.shrink(tree, learner.window)
            else:
                self._review(
                    learner.drift.suspect, tree.nodes["excess_rows"][learner.drift.suspect]
                )

    def bind(self, row: Examples) -> tuple[Callable[[bool], tuple[int, int, int]], Workspace]:
        """The kernel, on one row and lacking only `learns`, and the workspace that it answers in.

        It skips numba's choice among signatures, which costs more than learning a row. It is good
        on this thread, until anything else changes the learner.
        """
        work = self.workspace
        arguments = self.learner, self.learner.booster, work, row, 0, 1, *NO_LOG
        if (types := tuple(map(type, arguments))) not in _compiled:
            signature = tuple(map(numba.typeof, (*arguments, True)))
            _compiled[types] = advance.compile(signature)  # type: ignore[attr-defined]
        return partial(_compiled[types], *arguments), work

    def _review(self, node: int, rows: int) -> None:
        """Replace a subtree if one grown from its latest rows is better."""
        learner = self.learner
        learner.drift.suspect = NONE
        if swap := alternatives.review(
            learner.tree, learner.training_data, node, rows, self.update_leaves
        ):
            self.swaps.append((learner.metrics.records, swap))
            if learner.boosts:
                boosting.forget_before(learner.booster, swap.span, swap.remaining_loss**4)

    def check(self) -> None:
        """What is done each time that the rows have doubled, and then every `CHECK_ROWS`."""
        learner, rows = self.learner, self.learner.window.end
        learner.next_check = min(
            1 << max(rows.bit_length(), 5), (rows // CHECK_ROWS + 1) * CHECK_ROWS
        )
        if (
            rows == min(REGROW_ROWS, learner.window.limit)
            and learner.tree.leaf_count > 1
            and not learner.textbook
        ):
            alternatives.regrow(learner.tree, learner.training_data, self.update_leaves)
        if not learner.loss.classifies and (rows.bit_count() == 1 or rows % MARGIN_ROWS == 0):
            importance.update_missing_margins(learner)

    def update_leaves(self) -> None:
        self.advance(NO_EXAMPLES, 0, 0, NO_LOG, False)


def compile_kernels(on_compile: Callable[[], object] | None = None) -> None:
    """Load the main kernel or, on the first run, build them all, so that no record waits."""
    cold = not is_cached(shrink_to_limit)  # the last to be built
    if cold and on_compile is not None:
        on_compile()
    learner = empty_learner(LearnerSettings())
    budget.share_out(learner, LearnerSettings.memory_budget, 2)
    Driver(learner).update_leaves()
    if cold:
        tree, window, key = learner.tree, learner.window, np.ones(1, np.uint64)
        reshaping.add_inputs(learner, key, np.ones(1, bool), 2)
        other = start_subtree(tree, window, 0, NONE)
        alternatives._replay(tree, *learner.training_data[:4], other, np.empty(0, np.int64))
        summarize(tree, tree.subtree(0))
        importance.squared_changes(learner, 0)
        healing.sum_errors(np.empty((3, 0)), window, 0)
        reshaping.add_sparse(learner, key, key)
        tree.observers.compact(0)
        shrink_to_limit(tree, window)
