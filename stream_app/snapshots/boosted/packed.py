"""A boosted snapshot packed into the kernels' arrays, to predict many records at once."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_app.snapshots.answers import Scored, log_probabilities
from stream_app.snapshots.boosted.kernel import COLUMN, NODE, BoostedArrays, sum_trees
from stream_app.snapshots.boosted.trees import BoostedTrees
from stream_app.snapshots.format import Boosting, Document, limits
from stream_app.snapshots.kernel import BLOCK, InputRows
from stream_app.snapshots.packed import PackedTree, calibrated, pack_curves


class PackedBoosting(PackedTree):
    def __init__(self, document: Document, boosting: Boosting) -> None:
        super().__init__(document)
        self._document, self._boosting = document, boosting
        self._mix_curves = pack_curves(document.final_outputs())
        trees = BoostedTrees(boosting)
        nodes = np.empty(len(trees.left), NODE)
        nodes["mask"], nodes["left"] = trees.mask.view(np.uint64), trees.left
        nodes["first_bin"] = trees.column * BLOCK
        self._trees = BoostedArrays(
            *self._pack_columns(), trees.roots, trees.depths, nodes, trees.values.T.copy()
        )

    def _score(self, rows: InputRows, count: int, intervals: bool) -> Scored:
        stream, sums = (
            super()._score(rows, count, intervals),
            np.zeros((self._boosting.width, count)),
        )
        sum_trees(self._trees, rows, self._block(), sums)
        document, scores = self._document, stream.final
        if document.task == "classification":
            for outputs in document.outputs_by_target().values():
                scores[:, outputs] = log_probabilities(scores[:, outputs])
        for index, mix in enumerate(self._boosting.mixes):
            added = 0.0 if mix.values is None else mix.scale * sums[mix.values]
            mixed = mix.weight * scores[:, index] + mix.bias + added
            scores[:, index] = mixed.clip(*limits(document.outputs[index]))
        return calibrated(stream.reached, scores, stream.missing_variance, self._mix_curves)

    def _pack_columns(self) -> tuple[NDArray, NDArray, NDArray]:
        columns, keys, bins = [], list[float](), list[int]()
        for column in self._boosting.columns:
            first, is_category = len(keys), self._document.inputs[column.input].kind == "category"
            if is_category:
                codes = [self._code(category) for category in column.categories or []]
                keys += sorted(codes)
                bins += (np.argsort(codes) + 1).tolist()
            else:
                keys += [-math.inf, *np.nextafter(column.cuts or [], math.inf).tolist()]
                bins += range(1, len(keys) - first + 1)
            columns.append((column.input, is_category, first, len(keys)))
        return np.array(columns, COLUMN), np.array(keys, float), np.array(bins, np.uint8)
