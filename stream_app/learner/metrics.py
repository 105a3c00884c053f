"""Weighted test-then-train error beside its naive baselines: overall, recent and over time."""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Component, Record, array
from stream_app.jit.kernels import inlined, step
from stream_app.learner.predictions import likeliest_class

RECENT_ROWS = 1000
HISTORY = 64
BLOCK_ROWS = 16
AUC_BINS = 160
"""Six to each doubling of the odds."""
LEAST_PROBABILITY = 1e-6
UNSCORED = 1000
"""A target this many widths outside its range is an error of its producer, and is not scored."""
OUT_OF_SCALE = 3.0
"""In errors of the baseline."""

MEASURES = 10
(
    RECORDS,
    WEIGHT,
    ERROR,  # absolute, or 1 for a wrong class
    BASELINE,
    LAST_VALUE,
    COVERED,
    LOSS_WEIGHT,  # less than WEIGHT in a model from before the measures below
    LOSS,  # squared error, or log-loss
    LOSS_BASELINE,
    BIAS,
) = range(MEASURES)


class Metrics(Component):
    records: int = 0
    stride: int = BLOCK_ROWS
    """Records in each stretch of the history. It doubles when the history is full."""
    block: Array = array("f8", "targets", MEASURES)
    """The sums of the latest few rows, which the three arrays below do not hold yet."""
    overall: Array = array("f8", "targets", MEASURES)
    recent: Array = array("f8", "targets", MEASURES)
    history: Array = array("f8", HISTORY + 1, "targets", MEASURES)
    ranks: Array = array("f8", "outputs", 2, 2, "auc_bins")
    """Overall and recent: the weight by probability of other classes' rows, and of its own."""

    def is_of_scale(self, earlier: "Metrics") -> bool:
        """Whether another model's errors were of a size with these."""
        own, theirs = (each.overall + each.block for each in (self, earlier))
        limit = OUT_OF_SCALE * own[:, BASELINE] * theirs[:, WEIGHT]
        same_weights = (
            theirs[:, WEIGHT] * own[:, RECORDS] <= 20 * own[:, WEIGHT] * theirs[:, RECORDS]
        )
        return bool(
            (same_weights & (theirs[:, ERROR:COVERED].max(axis=1) * own[:, WEIGHT] <= limit)).all()
        )

    def take_over(self, earlier: "Metrics", keeps_sums: bool) -> None:
        """Go on counting records from another model, and if they still hold, from its sums."""
        self.records, self.stride, self.history[:] = earlier.records, earlier.stride, 0
        if keeps_sums:
            self.block, self.overall = earlier.block, earlier.overall
            self.recent, self.history = earlier.recent, earlier.history


@inlined
def _add(sums: Changed[Array], weight: float, errors: tuple[float, ...]) -> None:
    sums[RECORDS] += 1
    sums[WEIGHT] += weight
    for measure in range(ERROR, MEASURES):
        sums[measure] += weight * errors[measure - ERROR]


@inlined
def _score_number(
    sums: Changed[Array], output: Record, value: float, weight: float, given: Record
) -> None:
    error, span = given.value - value, output.high - output.low
    if not np.isnan(error) and (abs(error) <= UNSCORED * span or output.changes < 8):
        covered, off_mean = 1.0 if given.low <= value <= given.high else 0.0, value - output.mean
        naive = abs(value - output.median), abs(value - output.last)
        _add(
            sums,
            weight,
            (abs(error), *naive, covered, 1.0, error * error, off_mean * off_mean, error),
        )


@inlined
def _score_class(
    metrics: Changed[Metrics],
    outputs: Array,
    target: int,
    values: Array,
    weight: float,
    given: Array,
) -> None:
    answered = likeliest_class(outputs, target, given)
    if answered == NONE or np.isnan(values[answered]):
        return
    commonest = last = true = answered
    for index in range(len(outputs)):
        if outputs[index].target == target:
            commonest = index if outputs[index].mean > outputs[commonest].mean else commonest
            last = index if outputs[index].last == 1 else last
            true = index if values[index] == 1 else true
            rank = _rank(given[index].value)
            metrics.ranks[index, 0, int(values[index]), rank] += weight
            metrics.ranks[index, 1, int(values[index]), rank] += weight
    loss = -np.log(max(LEAST_PROBABILITY, given[true].value))
    baseline = -np.log(max(LEAST_PROBABILITY, outputs[true].mean))
    wrong = 1 - values[answered], 1 - values[commonest], 1 - values[last]
    _add(metrics.block[target], weight, (*wrong, 0.0, 1.0, loss, baseline, 0.0))


@inlined
def _rank(probability: float) -> int:
    """Rises with the log-odds, for which a float's bits stand in."""
    odds = max(1e-30, probability) / max(1e-30, 1 - probability)
    doublings = np.float64(odds).view(np.int64) / 2.0**52 - 1023
    return int(min(max(6 * doublings + AUC_BINS / 2, 0.0), AUC_BINS - 1))


@inlined
def update_metrics(
    metrics: Changed[Metrics],
    outputs: Array,
    classifies: bool,
    values: Array,
    weight: float,
    given: Array,
) -> None:
    """Score the answer that was given. A target's first row has none."""
    for target in range(len(metrics.block)):
        if classifies:
            _score_class(metrics, outputs, target, values, weight, given)
        else:
            _score_number(
                metrics.block[target], outputs[target], values[target], weight, given[target]
            )
    metrics.records += 1
    if metrics.records % BLOCK_ROWS == 0:
        _close_block(metrics)


@step
def _close_block(metrics: Changed[Metrics]) -> None:
    history, stretch = metrics.history, (metrics.records - 1) // metrics.stride
    halves = metrics.records == (HISTORY + 1) * metrics.stride
    for target in range(len(metrics.block)):
        for measure in range(MEASURES):
            latest, metrics.block[target, measure] = metrics.block[target, measure], 0.0
            metrics.overall[target, measure] += latest
            metrics.recent[target, measure] *= 1 - BLOCK_ROWS / RECENT_ROWS
            metrics.recent[target, measure] += latest
            history[stretch, target, measure] += latest
            for point in range((HISTORY + 1) * halves):
                sums, history[point, target, measure] = history[point, target, measure], 0.0
                history[point // 2, target, measure] += sums
    metrics.stride *= 1 + halves
    if metrics.records % 256 == 0:
        for output in range(len(metrics.ranks)):
            for rank in range(metrics.ranks.shape[3]):
                metrics.ranks[output, 1, 0, rank] *= 1 - 256 / RECENT_ROWS
                metrics.ranks[output, 1, 1, rank] *= 1 - 256 / RECENT_ROWS


def auc(ranks: Array) -> float:
    """From one class's weights by rank. NaN until it has rows on both sides."""
    others, own = ranks
    pairs = others.sum() * own.sum()
    return float(own @ (others.cumsum() - others / 2) / pairs) if pairs > 0 else np.nan
