"""A boosted model's scores for one record."""

import numpy as np
from numpy.typing import NDArray

from stream_app.snapshots.answers import log_probabilities
from stream_app.snapshots.boosted.trees import BoostedTrees, bin_of
from stream_app.snapshots.calibration import calibrator
from stream_app.snapshots.format import Boosting, Document, limits
from stream_app.snapshots.walk import Inputs, Walker


class BoostedWalker(Walker):
    def __init__(self, document: Document, boosting: Boosting) -> None:
        super().__init__(document)
        self.boosting, self._trees = boosting, BoostedTrees(boosting)
        self.stream_calibrators = [calibrator(output) for output in document.outputs]
        self._limits = [limits(output) for output in document.outputs]
        classifies = document.task == "classification"
        self.class_outputs = list(document.outputs_by_target().values()) if classifies else []
        """The outputs of each target that has classes."""

    def score(self, inputs: Inputs, index: int) -> list[float]:
        """Each output's mixed score, before the mix's calibration."""
        scores = zip(self.stream_calibrators, self.stream_score(inputs, index), strict=True)
        stream = [calibrate(score) for calibrate, score in scores]
        for outputs in self.class_outputs:
            logs = log_probabilities(np.array([stream[output] for output in outputs]))
            for output, log in zip(outputs, logs.tolist(), strict=True):
                stream[output] = log
        # A running sum adds the trees in the kernel's order, so both give the same bits.
        running = self._trees.values[self._descend_trees(inputs)[-1]].cumsum(axis=0)
        sums = running[-1].tolist() if len(running) else [0.0] * self.boosting.width
        mixed = []
        for mix, score, (low, high) in zip(self.boosting.mixes, stream, self._limits, strict=True):
            added = 0.0 if mix.values is None else mix.scale * sums[mix.values]
            mixed.append(min(max(mix.weight * score + mix.bias + added, low), high))
        return mixed

    def stream_score(self, inputs: Inputs, index: int) -> list[float]:
        return super().score(inputs, index)

    def credits(self, inputs: Inputs) -> tuple[NDArray[np.float64], list[float]]:
        """What each column's splits add to the trees' sums, and the sums at the roots."""
        trees, path = self._trees, np.array(self._descend_trees(inputs))
        changes = trees.values[path[1:]] - trees.values[path[:-1]]
        credits = np.zeros((len(self.boosting.columns), self.boosting.width))
        np.add.at(credits, trees.column[path[:-1]], changes)
        return credits, trees.values[trees.roots].sum(axis=0).tolist()

    def _descend_trees(self, inputs: Inputs) -> list[NDArray[np.intp]]:
        return self._trees.descend([bin_of(x, inputs[x.input]) for x in self.boosting.columns])
