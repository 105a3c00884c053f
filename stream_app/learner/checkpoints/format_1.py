"""Migrates a checkpoint of format 1, which held its arrays as raw bytes, to named fields.

The layouts here are frozen. They use today's name for each field that still exists.
"""

from collections.abc import Mapping

import numpy as np

from stream_app.jit.component import record
from stream_app.learner.calibration import classes
from stream_app.learner.checkpoints.fields import Fields
from stream_app.learner.components import Learner
from stream_app.learner.effects import CLASS_PRIOR_VARIANCE, PRIOR_VARIANCE
from stream_app.learner.metrics import AUC_BINS, RECORDS
from stream_app.learner.predictions import ANY_OUTPUT, PREDICTION
from stream_app.learner.reshaping import OPEN_INPUTS, output_id


def _layout(text: str) -> np.dtype:
    """From words such as "left:i4". A word without a type has that of the one before."""
    fields, kind = {}, ""
    for name, _, given in (word.partition(":") for word in text.split()):
        fields[name] = kind = given or kind
    return record(**fields)


_STATE = _layout("""
    tree.grace_period:i8 tree.log_inverse_delta:f8 tree.tie_threshold tree.max_depth:i8 textbook:?
    loss.classifies tree.growing_alternative check_due columns.mean_weight:f8
    drift.unsettled_rows:i8 drift.lowest_error:f8 metrics.records:i8 window.end columns.input_count
    columns.numeric_count vocabulary.category_count vocabulary.category_bytes
    vocabulary.category_limit vocabulary.longest_category tree.root tree.leaf_count tree.leaf_limit
    tree.member_limit window.limit tree.observers.pool_end tree.observers.size
    tree.observers.size_limit tree.queue_length drift.suspect tree.dropped_leaves
    inverse_temperature:f8 levels.autocorrelation metrics.stride:i8""")
_INPUT = _layout("key:u8 categorical:? seen:i8 novel low:f8 high last total_variation")
_OUTPUT = _layout("""
    key:u8 target:i8 seen whole:? mean:f8 low high last level margin bias autocorrelation
    signals:4f8 coefficients""")
_NODE = _layout("""
    left:i4 right typical_error:f8 excess_error watched:i8 input:i4 missing_left:? categorical
    threshold:f8 gap_low gap_high members:8i4 parent:i4 live:? excess_rows:i8 review_at gain:f8""")
_LEAF = _layout("""
    weight:f8 rows:i8 born visits newest terms fit_rows:f8 unfitted:i8 fit_at unobserved
    oldest_unobserved observed_rows waited attempt_at thorough_at queued:?""")
_LEAF_OUTPUT = _layout("origin:f8 low high scale weight total squares noise")
_TERM = _layout("input:i8 center:f8 slow_ridge")
_ROW = _layout("weight:f8 previous:i8 error:f4 leaf:i4")
_PREDICTION = _layout("score:f8 base margin probability signals:4f8")
_CATEGORY = _layout("key:u8 input:i8 text variance:f8 count")


def migrate(arrays: Mapping[str, memoryview], sizes: dict[str, int]) -> Fields:
    def read(name: str, dtype: np.dtype | str, *shape: int) -> np.ndarray:
        found = np.frombuffer(arrays[name], dtype)
        return found.reshape(shape) if shape else found

    fields: Fields = dict(zip(_STATE.names or (), read("state", _STATE)[0].item(), strict=True))
    width, outputs, terms, targets = (
        sizes[axis] for axis in ("inputs", "outputs", "terms", "targets")
    )
    leaves, end = read("leaves", _LEAF), fields["window.end"]
    rows, categories, count = read("rows", _ROW), read("categories", _CATEGORY), len(leaves)
    inputs, targets_seen = read("inputs", _INPUT), read("outputs", _OUTPUT)
    models = read("leaf_outputs", _LEAF_OUTPUT, count, outputs)
    window = read("window", "f8", len(rows), width + outputs)
    serials = np.roll(np.arange(end - len(rows), end), end)
    # Records, error, baseline, last value and covered. The records stand for the weight too.
    sums = np.zeros((2 + 65, targets, 10))
    old = np.frombuffer(bytes(arrays["tallies"]) + bytes(arrays["history"])).reshape(
        -1, max(targets, 1), 5
    )
    sums[: len(old), :, :6] = old[..., [0, 0, 1, 2, 3, 4]][:, :targets]
    sums[3 : len(old)] -= sums[2 : len(old) - 1].copy() if len(old) > 2 else 0
    classifies, textbook = fields["loss.classifies"], fields["textbook"]
    return fields | {
        "sizes": sizes
        | {
            "sums": 2 + 2 * outputs,
            "knots": classes.SIZE * classifies,
            "bins": classes.BINS * classifies,
            "auc_bins": AUC_BINS * classifies,
        },
        "calibration.shifts_scores": not textbook,
        "next_check": end + 1,
        "loss.one_sided": not textbook,
        "vocabulary.input_keys": inputs["key"],
        "vocabulary.output_keys": targets_seen["key"],
        "vocabulary.categories": categories,
        "vocabulary.sightings": read("sightings", "u8"),
        "columns.inputs": inputs,
        "columns.outputs": targets_seen,
        "window.inputs": window[:, :width],
        "window.outputs": window[:, width:],
        "window.weights": rows["weight"],
        "tree.nodes": read("nodes", _NODE),
        "tree.leaves": leaves,
        "tree.leaf_outputs": models,
        "tree.terms": read("terms", _TERM, count, terms),
        "tree.gram": read("gram", "f8", count, terms, terms),
        **{
            f"tree.{n}": read(n, "f8", count, outputs, terms) for n in ("slopes", "priors", "cross")
        },
        "tree.rows": rows,
        "tree.links": np.clip(serials - rows["previous"], 1, 8192).astype(np.uint16),
        "tree.offsets": read("offsets", "f8", len(rows), outputs),
        "tree.observers.rows": leaves["observed_rows"],
        "tree.observers.totals": read("totals", "f8", count, 2 + 2 * outputs),
        "tree.observers.noise": models["noise"],
        "effects.prior_variance": CLASS_PRIOR_VARIANCE if classifies else PRIOR_VARIANCE,
        "effects.values": read("effects", "f8", len(categories), outputs),
        "effects.variances": categories["variance"],
        "effects.counts": categories["count"],
        "effects.biases": targets_seen["bias"],
        "levels.outputs": targets_seen,
        "levels.moments": read("momentum", "f8", outputs, 1, 5, 5)
        * np.array([1, 0])[:, None, None],
        "metrics.overall": sums[0],
        "metrics.recent": sums[1],
        "metrics.history": sums[2:],
    }


def complete(learner: Learner, fields: Fields) -> None:
    """Start what format 1 lacks from what it has, so that the model answers as it did."""
    columns, old, end = learner.columns, fields["columns.outputs"], learner.window.end
    inputs, outputs, levels = columns.inputs, columns.outputs, learner.levels.outputs
    columns.mean_weight = columns.mean_weight or 1.0
    for ranges in (inputs, outputs):
        ranges["changes"], ranges["last_seen"] = ranges["seen"], end
    rows = (
        learner.metrics.overall[outputs["target"], RECORDS] + 1
        if learner.loss.classifies
        else old["seen"]
    )
    outputs["id"] = list(map(output_id, old["key"].tolist()))
    outputs["weight"], outputs["median"] = rows * columns.mean_weight, old["mean"]
    outputs["count"] = (
        np.maximum(rows * old["mean"], 1).round() if learner.loss.classifies else rows
    )
    learner.disturbances.latest, learner.disturbances.challenges_left = (
        end,
        1,
    )  # so that old harm heals too
    levels["power"] = learner.levels.moments[:, 0, 0, 0] / np.clip(old["seen"], 1, 3200)
    learner.levels.moments /= levels["power"][:, None, None, None] + 1e-200
    levels["rows"] = levels["scored"] = old["seen"]
    levels["lasting"] = old["level"]
    learner.calibration.reset(slice(None), old["margin"])
    if learner.loss.classifies:
        learner.class_calibration.reset(slice(None))
        learner.class_calibration.shifts[:] = (fields["inverse_temperature"] - 1) * classes.KNOTS
    if columns.input_count >= OPEN_INPUTS:
        learner.vocabulary.field_sightings = 3 if len(learner.vocabulary.sightings) else 1


def migrate_predictions(records: np.ndarray) -> np.ndarray:
    """The prediction records of waiting questions, as floats."""
    if 8 * records.shape[1] < _PREDICTION.itemsize:
        return records[:, :0]
    old = np.ascontiguousarray(records).view(_PREDICTION)
    new = np.zeros(old.shape, PREDICTION)
    new["output"] = np.where(np.isnan(old["margin"]), np.nan, ANY_OUTPUT)
    new["value"] = np.where(old["probability"] > 0, old["probability"], old["score"])
    new["low"], new["high"] = old["score"] - old["margin"], old["score"] + old["margin"]
    new["base"], new["scale"] = old["base"], np.where(old["margin"] > 0, old["margin"] / 2, 1.0)
    new["signals"] = np.clip(old["signals"] / new["scale"][..., None], -1e30, 1e30)
    return new.view(np.float64)
