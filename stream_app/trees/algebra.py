"""The little linear algebra that leaves need, without allocating."""

import numpy as np

from stream_app.trees.compiled import inlined, step, vectorized
from stream_app.trees.layout import Array


@inlined
def square(value: float) -> float:
    return value * value  # numba makes a call of `** 2`


@vectorized
def dot(first: Array, second: Array, count: int) -> float:
    total = 0.0
    for index in range(count):
        total += first[index] * second[index]
    return total


@vectorized
def _add_dots(weighted: Array, columns: Array, count: int, sums: Array) -> None:
    """Add to each of `sums` the product with its column, four to a pass over `weighted`."""
    last = len(sums) - 1
    for first in range(0, len(sums), 4):
        a, b = columns[first], columns[min(first + 1, last)]
        c, d = columns[min(first + 2, last)], columns[min(first + 3, last)]
        dot_a = dot_b = dot_c = dot_d = 0.0
        for row in range(count):
            dot_a += weighted[row] * a[row]
            dot_b += weighted[row] * b[row]
            dot_c += weighted[row] * c[row]
            dot_d += weighted[row] * d[row]
        dots = dot_a, dot_b, dot_c, dot_d
        for place in range(min(4, len(sums) - first)):
            sums[first + place] += dots[place]


@vectorized
def multiply(first: Array, second: Array, count: int, products: Array) -> None:
    for row in range(count):
        products[row] = first[row] * second[row]


@step
def add_products(
    design: Array, goals: Array, spare: Array, count: int, gram: Array, cross: Array
) -> None:
    """Add `count` rows, weighted by `spare[0]`, to the normal equations: `gram`'s lower half."""
    for term in range(len(design)):
        multiply(spare[0], design[term], count, spare[1])
        _add_dots(spare[1], design, count, gram[term, : term + 1])
    for output in range(len(goals)):
        multiply(spare[0], goals[output], count, spare[1])
        _add_dots(spare[1], design, count, cross[output, : len(design)])


@step
def factor(matrix: Array, size: int) -> None:
    """Cholesky's factor, in place in the lower half, with the diagonal inverted.

    A column that the earlier ones already explain gets a zero there, so it solves to zero.
    """
    for column in range(size):
        pivot, rest = matrix[column], matrix[column, column]
        for index in range(column):
            rest -= square(pivot[index])
        pivot[column] = 1 / np.sqrt(rest) if rest > 1e-12 * pivot[column] else 0.0
        for row in range(column + 1, size):
            below, rest = matrix[row], matrix[row, column]
            for index in range(column):
                rest -= below[index] * pivot[index]
            below[column] = rest * pivot[column]


@step
def solve(factored: Array, size: int, vector: Array) -> float:
    """Replace `vector` by the solution. Returns the sum of squares that it explains."""
    explained = 0.0
    for row in range(size):
        rest = vector[row]
        for index in range(row):
            rest -= factored[row, index] * vector[index]
        vector[row] = rest * factored[row, row]
        explained += square(vector[row])
    for row in range(size - 1, -1, -1):
        solved = vector[row] = vector[row] * factored[row, row]
        for index in range(row):
            vector[index] -= factored[row, index] * solved
    return explained
