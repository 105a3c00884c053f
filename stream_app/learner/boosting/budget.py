"""Holds the rings to their share of a snapshot's size and of a model's memory."""

from stream_app.jit.simd import LANES
from stream_app.learner.boosting.bins import BINS, RINGS
from stream_app.learner.boosting.driver import resize_rows
from stream_app.learner.boosting.rings import LEAST_ROWS, MOST_LEAVES, MOST_ROWS, NODE, TREES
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
    node_size = (12 + 4 * outputs) * 4 / 3  # in base64
    nodes = min(size / node_size, memory / 4 / (NODE.itemsize + 8 * outputs)) / (RINGS * TREES)
    booster.leaf_limit = min(max(int(nodes + 1) // 2, 1), MOST_LEAVES)
    is_too_large = rings.node_counts.max() >= 2 * booster.leaf_limit
    if not is_too_large and rings.nodes.shape[2] >= 2 * booster.leaf_limit:
        rings.resize(ring_nodes=2 * booster.leaf_limit - 1)
    return has_other_cuts or is_too_large
