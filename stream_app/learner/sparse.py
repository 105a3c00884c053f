"""Sparse features: what a feature that most records lack adds to a score, by one slope per output.

A sparse feature is a number, or one category of a field as 1. Where it is absent it counts as 0.
It needs no column, so a record costs by its own size. The slopes are learned by a Kalman filter
with a diagonal covariance, in which each feature is scaled to its `limit`.
"""

import numpy as np

from stream_app.jit.component import NONE, Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined, lean_kernel, step
from stream_app.learner.features import encoding
from stream_app.learner.features.encoding import HashedTable, Row
from stream_app.learner.features.vocabulary import (
    ENTRY,
    Vocabulary,
    forget_sighting,
    hash_table,
    insert,
    look_up,
)
from stream_app.learner.least_squares import square

LEAST_VARIANCE = 0.001
LEAST_NOISE, MOST_NOISE = 0.01, 3000.0
"""Variances are shares of a new slope's. The bounds keep the slopes able to follow a change."""
NOISE_RATE = 0.015
TRACE_KEPT = 0.8
POWER_ROWS = 200
BIAS_RATE = 0.005
LIMIT_KEPT = 0.995
"""At each sighting."""
FAR_ABOVE, FAR_BELOW = 4.0, 1e-3
"""In limits. Such a value moves the limit only if the one before was as far out."""

FEATURE = record(
    key="u8",
    field_key="u8",
    limit="f8",  # its values are clipped to this size
    last_size="f8",
    variance="f8",  # of its slope
    last_seen="i8",  # a serial
    recent="i8",  # the rows that had it since the last check
    total="f8",  # of its values, faded at each check
    squares="f8",
)


class SparseFeatures(Component):
    count: int = 0
    takes_new_fields: bool = False
    """Whether new fields enter here, and get a column only once they prove to be common."""
    checked_at: int = 0
    """A serial."""
    rows: float = 0.0
    """Behind the features' totals at the last check, and faded with them."""
    noise: float = 30.0
    """The variance of what the slopes cannot explain. The larger, the shorter their steps."""
    steps: int = 0
    residual_power: float = 0.0
    trace_power: float = 0.0
    features: Array = array(FEATURE, "sparse")
    slopes: Array = array("f8", "sparse", "outputs")
    traces: Array = array("f8", "sparse", "outputs")
    """The faded sum of each slope's latest steps, as if the noise had not changed."""
    biases: Array = array("f8", "outputs")
    """The moving average of the residuals, which is for the leaves to learn."""
    feature_table: Array = array(ENTRY, "table")

    @property
    def in_use(self) -> Array:
        return self.features[: self.count]

    def rehash(self) -> None:
        self.feature_table = hash_table(self.in_use["key"].copy())

    def keep(self, kept: Array) -> None:
        """Forget the other features, and number these anew."""
        self.take("sparse", kept)
        self.count = len(kept)
        self.rehash()

    def add(self, vocabulary: Vocabulary, keys: Array, field_keys: Array, serial: int) -> None:
        count = self.count + len(keys)
        if not self.count:
            self.checked_at, self.rows = serial, 0.0
        if count > len(self.features):
            self.resize(sparse=count + count // 2)
        if 2 * count >= len(self.feature_table):
            self.feature_table = hash_table(self.in_use["key"].copy(), room=count)
        _add(self, vocabulary, keys, field_keys, serial)

    def squared_changes(self, serial: int) -> Array:
        """(features, outputs): the mean, when a feature is taken from another row."""
        rows = max(self.rows + serial - self.checked_at, 1)
        means = self.in_use["total"] / rows
        variances = np.maximum(self.in_use["squares"] / rows - means**2, 0)
        return np.square(np.sqrt(2 * variances)[:, None] * self.slopes[: self.count])


@lean_kernel
def _add(
    sparse: Changed[SparseFeatures],
    vocabulary: Changed[Vocabulary],
    keys: Array,
    field_keys: Array,
    serial: int,
) -> None:
    for place in range(len(keys)):
        feature = sparse.features[sparse.count]
        feature.key, feature.field_key = keys[place], field_keys[place]
        feature.variance, feature.last_seen = 1.0, serial
        feature.limit = 0.0 if feature.key == feature.field_key else 1.0  # a category is always 1
        insert(sparse.feature_table, feature.key, sparse.count)
        forget_sighting(vocabulary, feature.key)
        sparse.count += 1


@step
def encode_sparse(
    row: Changed[Row],
    sparse: SparseFeatures,
    vocabulary: Vocabulary,
    table: HashedTable,
    index: int,
) -> None:
    """List the row's sparse features, rising, so that sums do not depend on the order of fields."""
    first, found, row.unknown_count = table.starts[index], 0, 0
    for cell in range(first, table.starts[index + 1]):
        field_key = table.field_keys[table.columns[cell]]
        is_category = field_key & np.uint64(1)
        if np.isnan(table.values[cell]) or not (is_category or table.values[cell]):
            continue
        key = encoding.value_key(table, cell) if is_category else field_key
        feature = look_up(sparse.feature_table, key)
        if feature != NONE and found < len(row.sparse):
            row.sparse[found], found = feature << 32 | cell - first, found + 1
        elif sparse.takes_new_fields and look_up(vocabulary.input_table, field_key) == NONE:
            encoding.note_sighting(row, vocabulary, key, cell)
    encoding.sort(row.sparse, found)
    for place in range(found):
        cell, row.sparse[place] = first + (row.sparse[place] & 0xFFFFFFFF), row.sparse[place] >> 32
        is_category = table.field_keys[table.columns[cell]] & np.uint64(1)
        row.sparse_values[place] = 1.0 if is_category else table.values[cell]
    row.sparse_count = found


@inlined
def _clipped(value: float, feature: Record) -> float:
    return min(max(value, -feature.limit), feature.limit)


@inlined
def weighted_sum(sparse: SparseFeatures, weights: Array, row: Row, output: int) -> float:
    """Of the row's sparse features. By the slopes, that is their part of its score."""
    total = 0.0
    for place in range(row.sparse_count):
        index = row.sparse[place]
        total += weights[index, output] * _clipped(row.sparse_values[place], sparse.features[index])
    return total


@inlined
def _note_value(sparse: Changed[SparseFeatures], index: int, value: float, serial: int) -> float:
    """Returns the value in units of the feature's limit, which follows it."""
    feature, size = sparse.features[index], max(abs(value), 1e-100)
    limit, last_size, feature.last_size = size, feature.last_size, size
    if last_size > 0 and max(size, last_size) < FAR_BELOW * feature.limit:
        limit, feature.variance, feature.total, feature.squares = max(size, last_size), 1.0, 0, 0
    elif feature.limit > 0:
        limit = min(size, last_size) if size > FAR_ABOVE * feature.limit else size
        limit = max(limit, LIMIT_KEPT * feature.limit)
        if limit > feature.limit:  # the posterior, had the prior been for values of this size
            growth = square(limit / feature.limit)
            shrinkage = 1 / (1 + (growth - 1) * feature.variance)
            feature.variance *= growth * shrinkage
            for output in range(sparse.slopes.shape[1]):
                sparse.slopes[index, output] *= shrinkage
                sparse.traces[index, output] *= shrinkage
    feature.limit, feature.last_seen, feature.recent = limit, serial, feature.recent + 1
    value = _clipped(value, feature)
    feature.total, feature.squares = feature.total + value, feature.squares + value * value
    return value / limit


@inlined
def _tune_noise(
    sparse: Changed[SparseFeatures], row: Row, innovations: Array, outputs: Array
) -> None:
    """Steps are too short while residuals go the way of the latest steps, and else too long."""
    product = residual_power = trace_power = 0.0
    for output in range(len(outputs)):
        if innovations[output] != 0 and outputs[output].high > outputs[output].low:
            unit = 1 / (outputs[output].high - outputs[output].low)
            trace = unit * weighted_sum(sparse, sparse.traces, row, output)
            product += unit * innovations[output] * trace
            residual_power += square(unit * innovations[output])
            trace_power += square(trace)
    if trace_power > 0:
        sparse.steps += 1
        rows = min(sparse.steps, POWER_ROWS)
        sparse.residual_power += (residual_power - sparse.residual_power) / rows
        sparse.trace_power += (trace_power - sparse.trace_power) / rows
        correlation = product / (np.sqrt(sparse.residual_power * sparse.trace_power) + 1e-300)
        noise = sparse.noise * (1 - NOISE_RATE * correlation / max(abs(correlation) / 4, 1.0))
        sparse.noise = min(max(noise, LEAST_NOISE), MOST_NOISE)


@step
def update_slopes(
    sparse: Changed[SparseFeatures],
    row: Row,
    residuals: Changed[Array],
    outputs: Array,
    weight: float,
    serial: int,
) -> None:
    """A Kalman step. It leaves the innovations in `residuals`."""
    noise, missed = sparse.noise / weight, False
    total_variance = noise
    for place in range(row.sparse_count):
        value = _note_value(sparse, row.sparse[place], row.sparse_values[place], serial)
        total_variance += sparse.features[row.sparse[place]].variance * value * value
    for output in range(len(residuals)):
        if np.isnan(residuals[output]) or residuals[output] == 0:
            residuals[output] = 0.0
        else:
            rate = min(BIAS_RATE * sparse.noise / total_variance, 1.0)
            sparse.biases[output] += rate * (residuals[output] - sparse.biases[output])
            residuals[output], missed = residuals[output] - sparse.biases[output], True
    _tune_noise(sparse, row, residuals, outputs)
    for place in range(row.sparse_count * missed):
        index = row.sparse[place]
        feature = sparse.features[index]
        value = _clipped(row.sparse_values[place], feature) / feature.limit
        gain = feature.variance * value / total_variance
        for output in range(len(residuals)):
            change = gain * residuals[output] / feature.limit
            sparse.slopes[index, output] += change
            sparse.traces[index, output] *= TRACE_KEPT * (1 - gain * value)
            sparse.traces[index, output] += change * total_variance
        feature.variance = max(feature.variance * (1 - gain * value), LEAST_VARIANCE)
