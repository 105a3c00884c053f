"""Weighted least squares by the normal equations, without allocating.

A *system* holds normal equations: a row per unknown, with the upper half of their matrix and then
a column for each response. Its last row is for the inverses of the pivots.
"""

from stream_app.jit.component import Array, Changed
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import LANES, before, simd_slices, slice_at, total, where


@inlined
def square(value: float) -> float:
    return value * value  # numba makes a call of `** 2`


@inlined
def term_variance(gram: Array, term: int) -> float:
    """From a leaf's moments, whose term 0 is the intercept."""
    return gram[term, term] / gram[0, 0] - square(gram[term, 0] / gram[0, 0])


@step
def dot(first: Array, second: Array, count: int) -> float:
    products = 0.0
    for rows in simd_slices(count):
        products += where(before(rows, count), first[rows] * second[rows], 0.0)
    return total(products)


@step
def multiply(first: Array, second: Array, count: int, products: Changed[Array]) -> None:
    """Past `count`, the products are zero."""
    for rows in simd_slices(count):
        products[rows] = where(before(rows, count), first[rows] * second[rows], 0.0)


@inlined
def _add_dots(
    weighted: Array, columns: Array, count: int, keep: float, sums: Changed[Array]
) -> None:
    """Add to each of `sums` the product with its column, four to a pass over `weighted`."""
    last = len(sums) - 1
    for first in range(0, len(sums), 4):
        places = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a, b, c, d = columns[first], columns[places[1]], columns[places[2]], columns[places[3]]
        dot_a = dot_b = dot_c = dot_d = 0.0
        for rows in simd_slices(count):
            dot_a += weighted[rows] * a[rows]
            dot_b += weighted[rows] * b[rows]
            dot_c += weighted[rows] * c[rows]
            dot_d += weighted[rows] * d[rows]
        sums[first], sums[places[1]], sums[places[2]], sums[places[3]] = (
            _faded(sums[first], keep) + total(dot_a),
            _faded(sums[places[1]], keep) + total(dot_b),
            _faded(sums[places[2]], keep) + total(dot_c),
            _faded(sums[places[3]], keep) + total(dot_d),
        )


@inlined
def _faded(value: float, keep: float) -> float:
    return keep * value if keep > 0 else 0.0  # scratch space may hold anything


@step
def add_moments(
    gram: Changed[Array],
    cross: Changed[Array],
    keep: float,
    design: Array,
    responses: Array,
    weights: Array,
    count: int,
    scratch: Changed[Array],
) -> None:
    """Add `count` rows to a share of X'WX, of which `gram` has the lower half, and of Y'WX."""
    size = len(design)
    for row in range(size + len(responses)):
        values = design[row] if row < size else responses[row - size]
        sums = gram[row, : row + 1] if row < size else cross[row - size, :size]
        multiply(weights, values, count, scratch)
        _add_dots(scratch, design, count, keep, sums)


@step
def eliminate(system: Changed[Array], size: int, responses: int) -> None:
    """Gaussian elimination. An unknown that the earlier ones explain will solve to zero."""
    inverses = system[len(system) - 1]
    for row in range(size):
        whole = system[row, row]
        for start in range(row - row % LANES, size + responses, LANES):
            columns = slice_at(start)
            rest = system[row][columns]
            for pivot in range(row):
                rest -= system[pivot, row] * inverses[pivot] * system[pivot][columns]
            system[row][columns] = rest
        inverses[row] = 1 / system[row, row] if system[row, row] > 1e-12 * whole else 0.0


@inlined
def explained(system: Array, size: int, response: int) -> float:
    """The sum of squares that the solution explains of a response. Eliminate first."""
    squares, inverses = 0.0, system[len(system) - 1]
    for row in range(size):
        squares += system[row, size + response] * inverses[row] * system[row, size + response]
    return squares


@step
def solve(system: Array, size: int, response: int, solution: Changed[Array]) -> None:
    """The system has been eliminated."""
    for row in range(size):
        solution[row] = system[row, size + response]
    for row in range(size - 1, -1, -1):
        solved = solution[row] = solution[row] * system[len(system) - 1, row]
        for earlier in range(row):
            solution[earlier] -= system[earlier, row] * solved
