import numpy as np
import pytest

from stream_app.jit.kernels import lean_kernel
from stream_app.jit.simd import (
    LANES,
    before,
    first_true,
    greatest,
    least,
    running_totals,
    simd_slices,
    slice_at,
    total,
    where,
)


@lean_kernel
def survey(table, order, count, picked, totals):
    """Of the second column, in this order."""
    sums, lows, highs = 0.0, np.inf, -np.inf
    for rows in simd_slices(count):
        some = picked[rows] = where(before(rows, count), table[:, 1][order[rows]], np.nan)
        sums += where(np.isnan(some), 0.0, abs(some - 1) / 2)
        lows, highs = min(lows, some), max(highs, some)
    top = table[:, 0][slice_at(0)]
    totals[slice_at(0)] = running_totals(top)
    return total(sums), least(lows), greatest(highs), first_true((top > 0.5) & ~(top >= 1.5))


@pytest.mark.parametrize("count", [1, 7, 8, 9, 29])
def test_lanes_compute_as_numpy_does(count):
    random = np.random.default_rng(count)
    table, order = random.normal(size=(32, 3)), random.permutation(32).astype(np.int32)
    table[order[3], 1] = np.nan
    picked, totals = np.empty(32), np.empty(LANES)
    found = survey(table, order, count, picked, totals)

    values, top = table[order[:count], 1], table[:LANES, 0]
    first = [*(top > 0.5) & (top < 1.5), True].index(True)
    expected = np.nansum(abs(values - 1) / 2), np.nanmin(values), np.nanmax(values), first
    assert found == pytest.approx(expected)
    np.testing.assert_array_equal(picked[:count], values)
    assert totals == pytest.approx(np.cumsum(top))
