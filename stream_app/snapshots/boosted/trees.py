"""The boosted trees' nodes as arrays, and the bins that they split on."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app.snapshots.format import MISSING_BIN, OTHER_BIN, Boosting, Column


class BoostedTrees:
    def __init__(self, boosting: Boosting) -> None:
        self.roots = np.array(boosting.roots, np.intp)
        self.left = np.frombuffer(boosting.left, "<u2").astype(np.intp)
        self.is_inner = self.left != np.arange(len(self.left))
        # A row that has reached its leaf goes on reading the leaf's column, so that must exist.
        self.column = np.frombuffer(boosting.column, "<u2").astype(np.intp) * self.is_inner
        self.mask = np.frombuffer(boosting.mask, "<i8")
        values = np.frombuffer(boosting.values, "<f4").astype(np.float64)
        self.values = values.reshape(len(self.left), boosting.width)

    def levels(self) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """For each depth, its nodes and the tree of each."""
        nodes, trees = self.roots, np.arange(len(self.roots))
        while len(nodes):
            yield nodes, trees
            inner = self.is_inner[nodes]
            left, trees = self.left[nodes[inner]], trees[inner]
            nodes, trees = np.concatenate([left, left + 1]), np.concatenate([trees, trees])

    @cached_property
    def depths(self) -> NDArray[np.intp]:
        depths = np.zeros(len(self.roots), np.intp)
        for depth, (_, trees) in enumerate(self.levels()):
            depths[trees] = depth
        return depths

    def descend(self, bins: list[int]) -> list[NDArray[np.intp]]:
        """One record's node in every tree, at each depth. The last are its leaves."""
        by_column, path = np.array(bins, np.intp), [self.roots]
        for _ in range(self.depths.max(initial=0)):
            at = path[-1]
            path.append(self.left[at] + (self.mask[at] >> by_column[self.column[at]] & 1))
        return path


def bin_of(column: Column, value: Any) -> int:
    if value is None:
        return MISSING_BIN
    if isinstance(value, str):
        listed = column.categories or []
        return 1 + listed.index(value) if value in listed else OTHER_BIN
    return 1 + bisect_left(column.cuts or (), value)
