"""How far the latest labels were from their lasting answers: overall, and in each category.

A level is a mean of residuals that fade with the rows since, shrunk toward zero.
"""

from stream_app.jit.component import Array, Changed, Component, array
from stream_app.jit.kernels import inlined

SLOPE, CURVE = 0, 1
HALF_LIFE = 300.0
"""In rows of the stream. A category that is not seen fades ever more slowly."""
PRIOR_WEIGHT = 8.0
OVERALL_KEPT = 0.92
"""At each row."""


class CategoryLevels(Component):
    overall: Array = array("f8", "outputs", 2)
    sums: Array = array("f8", "categories", "outputs", 2)
    """Of the loss's SLOPE and CURVE."""
    serials: Array = array("i8", "categories")
    """When each category's sums were last faded."""


@inlined
def _kept(levels: CategoryLevels, category: int, serial: int) -> float:
    return HALF_LIFE / (HALF_LIFE + serial - levels.serials[category])


@inlined
def read_level(levels: CategoryLevels, output: int, categories: Array, serial: int) -> float:
    """The overall level, plus what these categories' levels add to it."""
    added = 0.0
    for category in categories:
        kept, sums = _kept(levels, category, serial), levels.sums[category, output]
        added += kept * sums[SLOPE] / (kept * sums[CURVE] + PRIOR_WEIGHT)
    return levels.overall[output, SLOPE] / (levels.overall[output, CURVE] + 1.0) + added


@inlined
def fade_levels(levels: Changed[CategoryLevels], categories: Array, serial: int) -> None:
    for category in categories:
        kept, levels.serials[category] = _kept(levels, category, serial), serial
        for output in range(len(levels.overall)):
            levels.sums[category, output, SLOPE] *= kept
            levels.sums[category, output, CURVE] *= kept


@inlined
def add_residual(
    levels: Changed[CategoryLevels], output: int, categories: Array, slope: float, curve: float
) -> None:
    overall = levels.overall[output]
    rest = slope - curve * overall[SLOPE] / (overall[CURVE] + 1.0)
    overall[SLOPE] = OVERALL_KEPT * overall[SLOPE] + slope
    overall[CURVE] = OVERALL_KEPT * overall[CURVE] + curve
    for category in categories:
        levels.sums[category, output, SLOPE] += rest
        levels.sums[category, output, CURVE] += curve
