"""An output's calibration curves, looked up at one score."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise

from stream_app.snapshots.format import Output, limits


def slopes(knots: list[float], heights: list[float]) -> list[float]:
    """The curve's slope from each knot on, which is 0 from the last."""
    points = pairwise(zip(knots, heights, strict=True))
    return [*((y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in points), 0.0]


def calibrator(output: Output) -> Callable[[float], float]:
    """The function from a score to the final score."""
    if output.calibration is None:
        return float
    knots, shifts = output.calibration.knots, output.calibration.shifts
    rises, (low, high) = slopes(knots, shifts), limits(output)

    def calibrate(score: float) -> float:
        at = bisect_right(knots, score) - 1
        score += shifts[0] if at < 0 else shifts[at] + rises[at] * (score - knots[at])
        return low if score < low else high if score > high else score

    return calibrate
