"""When a model may have been harmed, and whether one that starts afresh does better.

While bad records come, they cannot be told from a real change. But once they have stopped, a
*challenger* that has learned only the latest rows beats a model that they have harmed, whatever
the harm was. It then takes the model's place.
"""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, array
from stream_app.jit.kernels import lean_kernel
from stream_app.learner.features.columns import Columns
from stream_app.learner.features.window import MOST_WINDOW_ROWS, Window, latest_slots, slot_of
from stream_app.learner.levels import AUTOCORRELATED
from stream_app.learner.losses import Loss
from stream_app.learner.metrics import LEAST_PROBABILITY

CHANGE = 1.7
"""A rise or fall of the error by this factor, since the last disturbance, is a disturbance."""
LEARNING_ROWS, LEARNING_FALL = 4096, 10.0
"""A young model's error falls by itself, so it must fall further."""
WEIGHT_CHANGE = 20.0
INPUT_CHANGE = 100.0
"""Likewise for the mean weight, and for the size of an input's steps from row to row."""
LONGEST_WAIT = 32_768
"""On a stream that is never calm, a challenger is still tried this often."""
USELESS = 1.5
"""A model with this many times the squared error of the rows' own mean is challenged at once."""
LEAST_GAIN = 0.06
LEAST_AUTOCORRELATED_GAIN = 0.3
"""Where the targets drift, the latest rows flatter a model that knows nothing else."""
LEAST_EARLY_GAIN = 0.5
"""For a challenger that has had less than a window, and so would forget the most."""
LEAST_EARLY_ROWS = 128
"""On fewer, a sound young model can lose by chance."""
SIGNIFICANT = 3.0
LEAST_VARIED = 20
"""Between rare events, a model that knows of none would always win."""
ABSOLUTE, SQUARED, SPREAD = range(3)
"""Sums of errors, and of the targets' squared distances from their mean."""


class Disturbances(Component):
    checked_at: int = 0
    latest: int = 0
    """The serial of the last one."""
    challenged_at: int = 0
    challenges_left: int = 0
    errors: Array = array("f8", "outputs")
    """The mean absolute errors at that time."""
    weight: float = 0.0
    """The mean between the last two checks."""
    variations: Array = array("f8", "inputs", 2)
    """The total variation at the last check, and what it had grown by."""


def rows_for_challenger(
    disturbances: Disturbances, columns: Columns, window: Window, loss: Loss
) -> int:
    """On how many of the latest rows one should be tried now, if at all."""
    end = window.end
    rows = min(end - disturbances.checked_at, len(window.weights), end - window.start)
    if rows < min(32, window.limit):
        return 0
    sums, disturbances.checked_at = np.zeros((3, len(columns.outputs))), end
    weight = sum_errors(sums, window, rows)
    rose, fell = _errors_changed(disturbances, sums[ABSOLUTE] / rows, loss, end)
    is_new = _rows_changed(disturbances, columns, weight / rows) or rose
    if is_new or fell:
        if not disturbances.challenges_left:
            disturbances.challenged_at = disturbances.latest = end
        # A harmed model's error may keep falling for long, which must not put its challenger off.
        disturbances.latest, disturbances.challenges_left = (
            end if is_new else disturbances.latest,
            2,
        )
    # One challenger follows a window after the disturbance. A second follows after another, in
    # case the bad records went on for a while and then stopped unnoticed.
    waited = end - disturbances.challenged_at
    is_calm = min(end - disturbances.latest, waited) >= MOST_WINDOW_ROWS
    if disturbances.challenges_left and (is_calm or waited >= LONGEST_WAIT):
        disturbances.challenged_at = end
        disturbances.challenges_left -= is_calm
        return MOST_WINDOW_ROWS
    if rows < min(LEAST_EARLY_ROWS, window.limit):
        return 0
    is_outweighed = columns.mean_weight > WEIGHT_CHANGE * disturbances.weight
    return rows if is_outweighed or (not loss.quantile and _is_useless(sums, loss)) else 0


@lean_kernel
def sum_errors(sums: Changed[Array], window: Window, rows: int) -> float:
    """Of each output, over the latest rows. Returns their weight."""
    weight = 0.0
    for serial in range(window.end - rows, window.end):
        weight += window.weights[slot_of(window, serial)]
    for output in range(sums.shape[1]):
        count = mean = absolute = squared = spread = 0.0
        for serial in range(window.end - rows, window.end):
            target = window.outputs[slot_of(window, serial), output]
            error = target - window.predictions[slot_of(window, serial), output]
            if not np.isnan(error):
                absolute, squared = absolute + abs(error), squared + error * error
            if not np.isnan(target):
                count, gap = count + 1, target - mean
                mean += gap / count
                spread += gap * (target - mean)
        sums[ABSOLUTE, output], sums[SQUARED, output] = absolute, squared
        sums[SPREAD, output] = spread
    return weight


def _errors_changed(
    disturbances: Disturbances, errors: Array, loss: Loss, end: int
) -> tuple[bool, bool]:
    """Whether any has risen, and whether any has fallen."""
    now, before = errors, disturbances.errors
    if loss.classifies:  # a rare class's own error swings from check to check
        now, before = now.sum(), before.sum()
    fall = LEARNING_FALL if end <= LEARNING_ROWS else CHANGE
    rose, fell = bool((now > CHANGE * before).any()), bool((before > fall * now).any())
    if rose or fell or end <= LEARNING_ROWS:
        disturbances.errors[:] = errors
    return rose and disturbances.weight > 0, fell


def _rows_changed(disturbances: Disturbances, columns: Columns, weight: float) -> bool:
    totals, (earlier, before) = columns.inputs["total_variation"], disturbances.variations.T
    least, most = np.minimum(totals - earlier, before), np.maximum(totals - earlier, before)
    changed = ((most > INPUT_CHANGE * least) & (least > 0)).any()
    changed |= WEIGHT_CHANGE * min(weight, disturbances.weight) < max(
        weight, disturbances.weight
    ) * bool(disturbances.weight)
    disturbances.weight, before[:], earlier[:] = weight, totals - earlier, totals
    return bool(changed)


def _is_useless(sums: Array, loss: Loss) -> bool:
    squares, variances = sums[SQUARED], sums[SPREAD]
    if loss.classifies:
        squares, variances = squares.sum(), variances.sum()
    return bool(((squares > USELESS * variances) & (variances > 0)).any())


def row_losses(window: Window, loss: Loss, rows: int) -> Array:
    """Of the predictions that the latest rows got: a column per target, or one for all classes."""
    slots = latest_slots(window, rows)
    targets, predictions = window.outputs[slots], window.predictions[slots]
    if loss.classifies:
        given = np.fmax(predictions, LEAST_PROBABILITY)
        return np.where(targets == 1, -np.log(given), 0.0).sum(axis=1, keepdims=True)
    errors = targets - predictions
    return errors * (loss.quantile - (errors < 0)) if loss.quantile else np.square(errors)


def is_varied(window: Window, rows: int) -> bool:
    targets = window.outputs[latest_slots(window, rows)]
    steps = np.nan_to_num(np.diff(targets, axis=0))
    return int(np.count_nonzero(steps.any(axis=1))) >= min(LEAST_VARIED, rows // 2)


def challenger_wins(
    own: Array, theirs: Array, weights: Array, autocorrelation: float, is_early: bool
) -> bool:
    """From both models' `row_losses`. Every target counts the same."""
    scored = ~np.isnan(own + theirs)
    own, theirs = (np.where(scored, each, 0.0) * weights[:, None] for each in (own, theirs))
    totals = np.maximum(own.sum(axis=0), theirs.sum(axis=0))
    gains = ((own - theirs) / np.maximum(totals, 1e-300)).mean(axis=1)
    needed = LEAST_AUTOCORRELATED_GAIN if autocorrelation > AUTOCORRELATED else LEAST_GAIN
    needed = LEAST_EARLY_GAIN if is_early else needed
    # A few huge errors of a harmed model make a gain that is certain, but not by the usual test.
    noise = np.sqrt(np.square(np.minimum(gains, np.abs(gains.min()))).sum())
    return bool(gains.sum() > max(needed, SIGNIFICANT * noise))
