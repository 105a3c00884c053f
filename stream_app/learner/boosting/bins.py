"""Boosted trees read each input as one of 64 bins. Each ring cuts numbers at its own places."""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, array
from stream_app.jit.kernels import inlined
from stream_app.jit.simd import simd_slices, total, where
from stream_app.learner.features.columns import RARE, Columns

RINGS = 2
BINS = 64
MISSING, OTHER = 0, BINS - 1
"""OTHER is for the categories that have no bin of their own."""
LEAST_CATEGORY_ROWS = 3


class Bins(Component):
    cuts: Array = array("f8", RINGS, "inputs", "cuts", fill=np.inf)
    """A number's bin is one more than how many of these it is above."""
    typical: Array = array("f8", RINGS, "inputs", "cuts")
    """A number from the bin below each cut, to stand for rows whose own value is no longer held."""
    of_categories: Array = array("u1", "categories", fill=OTHER)

    def table(self, ring: int, input: int, categorical: bool) -> Array:
        return self.of_categories if categorical else self.cuts[ring, input]

    def typical_values(self, ring: int, input: int, categories: Array | None) -> Array:
        """By bin. `categories` are the ids that the input has, unless it is a number."""
        values = np.full(BINS + 1, RARE)
        if categories is None:
            values[1 : 1 + self.typical.shape[2]] = self.typical[ring, input]
        else:
            values[self.of_categories[categories]] = categories
            values[OTHER] = RARE
        values[MISSING] = np.nan
        return values[:BINS]

    def cut_numbers(self, ring: int, input: int, values: Array, coming: int) -> None:
        """Into bins of about the same size. The second ring cuts between the first one's cuts.

        An input that rises with time also gets bins for the `coming` rows.
        """
        cuts, typical = self.cuts[ring, input], self.typical[ring, input]
        cuts[:], known = np.inf, values[~np.isnan(values)]
        if not len(known):
            return
        ahead = _rise(known) * coming / len(values) * np.linspace(0, 1, len(cuts) * 3 // 8)[1:]
        ahead = np.unique(known.max() + ahead[ahead > 0])
        distinct, counts = np.unique(known, return_counts=True)
        last, most = np.arange(len(distinct) - 1), len(cuts) - 2 - len(ahead)
        if len(last) > most:
            shares = np.cumsum(np.minimum(counts, len(known) / most))  # a common value is one bin
            ranks = (np.arange(most) + (1 + 2 * ring) / (2 * RINGS)) / most * shares[-1]
            last = np.unique(np.searchsorted(shares[:-2], ranks))
        middles = distinct[last] / 2 + distinct[last + 1] / 2
        found = np.append(np.where(middles < distinct[last + 1], middles, distinct[last]), ahead)
        ends = np.concatenate([[-1], last, [len(distinct) - 1]])
        cuts[: len(found)], typical[:] = found, distinct[-1]
        typical[len(last) + 1 : len(found) + 1] = ahead
        typical[: len(last) + 1] = distinct[(ends[:-1] + 1 + ends[1:]) // 2]

    def rank_categories(self, categories: Array, values: Array, sizes: Array, room: int) -> None:
        """The commonest get bins, as many as have `room` for their `sizes` in a snapshot."""
        counts = np.bincount(values[values > RARE].astype(np.int64), minlength=len(sizes))
        ranked = categories[np.argsort(-counts[categories], kind="stable")][: OTHER - 1]
        ranked = ranked[(counts[ranked] >= LEAST_CATEGORY_ROWS) & (sizes[ranked].cumsum() <= room)]
        self.of_categories[categories] = OTHER
        self.of_categories[ranked] = 1 + np.arange(len(ranked))


def _rise(values: Array) -> float:
    """From the first values to the last, if those are above nearly all the others. Else 0."""
    some = len(values) // 16 + 1
    first, last = np.median(values[:some]), np.median(values[-some:])
    return float(last - first) if np.mean(values > last) < 0.05 else 0.0


def bins_of(values: Array, table: Array) -> Array:
    """As `bin_row`, for many values of one input, by its cuts or by the bins of categories."""
    missing = np.isnan(values)
    if table.dtype == np.uint8:
        found = np.append(table, OTHER)[np.where(missing, RARE, values).astype(np.int64)]
    else:
        found = 1 + np.searchsorted(table, values)
    return np.where(missing, MISSING, found).astype(np.uint8)


@inlined
def bin_row(binned: Changed[Array], bins: Bins, ring: int, columns: Columns, inputs: Array) -> None:
    for input in range(len(inputs)):
        value, cuts = inputs[input], bins.cuts[ring, input]
        if np.isnan(value):
            binned[input] = MISSING
        elif columns.inputs[input].categorical:
            binned[input] = OTHER if value == RARE else bins.of_categories[int(value)]
        else:
            passed = 0.0
            for some in simd_slices(len(cuts)):
                passed += where(cuts[some] < value, 1.0, 0.0)
            binned[input] = 1 + int(total(passed))
