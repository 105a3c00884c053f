"""The little linear algebra that leaves need, without allocating."""

import numpy as np

from stream_app.trees.compiled import step, summing
from stream_app.trees.layout import Array


@summing
def dot(first: Array, second: Array, count: int) -> float:
    total = 0.0
    for index in range(count):
        total += first[index] * second[index]
    return total


@step
def add_products(
    design: Array, goals: Array, weights: Array, count: int, gram: Array, cross: Array
) -> None:
    """Add the first `count` rows to the normal equations. Only `gram`'s lower half is kept."""
    weights, weighted = weights[0], weights[1]
    for term in range(len(design)):
        for row in range(count):
            weighted[row] = weights[row] * design[term, row]
        for other in range(term + 1):
            gram[term, other] += dot(weighted, design[other], count)
        for output in range(len(goals)):
            cross[output, term] += dot(weighted, goals[output], count)


@step
def factor(matrix: Array, size: int) -> None:
    """Cholesky's factor, in place in the lower half, with the diagonal inverted.

    A column that the earlier ones already explain gets a zero there, so it solves to zero.
    """
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for index in range(column):
                rest -= matrix[row, index] * matrix[column, index]
            if column < row:
                matrix[row, column] = rest * matrix[column, column]
            else:
                matrix[row, row] = 1 / np.sqrt(rest) if rest > 1e-12 * matrix[row, row] else 0.0


@step
def solve(factored: Array, size: int, vector: Array) -> float:
    """Replace `vector` by the solution. Returns the sum of squares that it explains."""
    explained = 0.0
    for row in range(size):
        rest = vector[row]
        for index in range(row):
            rest -= factored[row, index] * vector[index]
        vector[row] = rest * factored[row, row]
        explained += vector[row] ** 2
    for row in range(size - 1, -1, -1):
        vector[row] *= factored[row, row]
        for index in range(row):
            vector[index] -= factored[row, index] * vector[row]
    return explained
