"""Holds the rings to their share of a snapshot's size and of a model's memory."""

from stream_app.jit.simd import LANES
from stream_app.learner.boosting.bins import BINS, RINGS
from stream_app.learner.boosting.driver import resize_rows
from stream_app.learner.boosting.rings import LEAST_ROWS, MOST_LEAVES, MOST_ROWS, TREES
from stream_app.learner.components import Learner
from stream_app.learner.features.encoding import NUMBER_BYTES

SNAPSHOT_SHARE = 0.7
MEMORY_SHARE = 0.4
"""The stream tree has the rest."""


def shares(size: int, memory: int) -> tuple[int, int]:
    return int(SNAPSHOT_SHARE * max(size, 0)), int(MEMORY_SHARE * memory)


def share_out(learner: Learner, size: int, memory: int) -> bool:
    """Returns whether the trees or their bins no longer fit, and must be grown afresh."""
    booster, rows, rings = learner.booster, learner.booster.rows, learner.booster.rings
    inputs, outputs = max(len(learner.columns.inputs), 1), len(learner.columns.outputs)
    memory -= booster.metrics.nbytes + booster.calibration.nbytes + booster.mix.nbytes

    most = min(memory // 2 // (RINGS * inputs + 8 * (1 + (1 + RINGS) * outputs)), MOST_ROWS)
    rows.limit = 1 << max(most, LEAST_ROWS).bit_length() - 1
    if len(rows.weights) > rows.limit:
        resize_rows(rows, rows.limit)

    cut_bytes = RINGS * NUMBER_BYTES
    booster.input_limit = min(inputs, size // 3 // (LANES * cut_bytes))
    cuts = min(size // 3 // (inputs * cut_bytes), memory // 4 // (inputs * RINGS * 16), BINS)
    cuts = 1 << max(cuts, LANES).bit_length() - 1
    has_other_cuts = cuts != rings.bins.cuts.shape[2]
    rings.resize(cuts=cuts)

    size -= booster.input_limit * cuts * cut_bytes
    by_size = _leaves_in(size, (12 + 4 * outputs) * 4 / 3)  # in base64
    by_memory = _leaves_in(memory / 4, rings.nodes.itemsize + 8 * (1 + 3 * outputs))
    booster.leaf_limit, largest = min(by_size, by_memory), int(rings.node_counts.max())
    # Trees that are too large only for the memory shrink in turn, as they are regrown.
    rings.resize(ring_nodes=max(min(rings.nodes.shape[2], 2 * booster.leaf_limit - 1), largest))
    return has_other_cuts or largest >= 2 * by_size


def _leaves_in(room: float, node_bytes: float) -> int:
    """For each tree."""
    return min(max(int(room / node_bytes / (RINGS * TREES) + 1) // 2, 1), MOST_LEAVES)
