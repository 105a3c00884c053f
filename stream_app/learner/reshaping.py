"""Changes to the axes that a learner's components share: inputs, outputs, categories, window."""

import numpy as np

from stream_app.jit.component import NONE, Array
from stream_app.learner.boosting.booster import Booster
from stream_app.learner.boosting.mixing import PRIOR
from stream_app.learner.calibration import classes
from stream_app.learner.components import Learner, sums_for
from stream_app.learner.effects import CLASS_PRIOR_VARIANCE
from stream_app.learner.features.columns import RARE
from stream_app.learner.metrics import AUC_BINS
from stream_app.learner.tree import alternatives
from stream_app.learner.tree.structure import MOST_TERMS, Tree

OPEN_INPUTS = 64
"""A model with so many inputs admits further fields as it does categories: when they recur."""


def start_classifying(learner: Learner) -> None:
    learner.loss.classifies, learner.loss.quantile = True, 0.0
    learner.resize(knots=classes.SIZE, bins=classes.BINS, auc_bins=AUC_BINS)
    learner.effects.prior_variance = CLASS_PRIOR_VARIANCE


def add_booster(learner: Learner) -> None:
    """An empty one. Its metrics count records as the stream tree's do."""
    learner.booster, learner.boosts = Booster(**learner.sizes() | {"ring_nodes": 1}), True
    learner.booster.calibration.reset(slice(None))
    learner.booster.metrics.take_over(learner.metrics, keeps_sums=False)
    if learner.sparse.count:  # the rings cannot read those, so they must first earn their weight
        learner.booster.mix.changes[:] = -PRIOR


def _resize(learner: Learner, outputs: int, **sizes: int) -> None:
    # With many outputs, slopes would crowd leaves out of the snapshot.
    most = min(MOST_TERMS, max(512 // max(outputs, 1), 4), learner.columns.numeric_count)
    terms = 1 if learner.textbook else 1 + most
    learner.resize(outputs=outputs, sums=sums_for(outputs), terms=terms, **sizes)
    learner.tree.leaves["terms"] = np.minimum(learner.tree.leaves["terms"], terms)


def add_inputs(learner: Learner, keys: Array, categorical: Array, sightings: int) -> None:
    columns, width = learner.columns, len(learner.columns.inputs)
    first, count = columns.input_count, columns.input_count + len(keys)
    columns.input_count = count
    columns.numeric_count += len(keys) - categorical.sum()
    inputs = width if count <= width else max(count, first + first // 4)
    sightings *= (
        count > columns.numeric_count or count >= OPEN_INPUTS or learner.sparse.takes_new_fields
    )
    _resize(learner, len(columns.outputs), inputs=inputs, sightings=sightings)
    columns.inputs[["categorical", "last_seen"]][first:count] = [
        (kind, learner.window.end) for kind in categorical
    ]
    learner.vocabulary.input_keys[first:count] = keys
    learner.vocabulary.rehash()


def add_sparse(learner: Learner, keys: Array, field_keys: Array) -> None:
    if not learner.window.sparse_scores.shape[2]:
        learner.window.resize(has_sparse=1)
    learner.sparse.add(learner.vocabulary, keys, field_keys, learner.window.end)


def drop_terms(tree: Tree, inputs: list[int] | Array) -> None:
    """Take these inputs out of every leaf's model, as if they were missing."""
    places, leaves = np.arange(tree.terms.shape[1]), tree.live_leaves()
    dropped = np.isin(tree.terms["input"][leaves], inputs)
    dropped &= (places > 0) & (places < tree.leaves["terms"][leaves, None])
    for leaf, gone in zip(leaves[dropped.any(axis=1)], dropped[dropped.any(axis=1)], strict=True):
        order = np.argsort(gone, kind="stable")
        tree.leaves["terms"][leaf] -= gone.sum()
        tree.terms[leaf], tree.gram[leaf] = (
            tree.terms[leaf, order],
            tree.gram[leaf][np.ix_(order, order)],
        )
        for table in (tree.slopes, tree.priors, tree.cross):
            table[leaf] = table[leaf][:, order]


def keep_inputs(learner: Learner, kept: Array) -> None:
    """Drop the other inputs, whose categories must be gone. Their splits take the missing side."""
    tree, columns, vocabulary = learner.tree, learner.columns, learner.vocabulary
    renamed = np.full(len(columns.inputs), NONE)
    renamed[kept] = np.arange(len(kept))
    drop_terms(tree, np.flatnonzero(renamed == NONE))
    tree.observers.clear(tree.live_leaves())
    learner.take("inputs", kept)
    splits = tree.live_splits()
    tree.nodes["input"][splits] = renamed[tree.nodes["input"][splits]]
    tree.terms["input"] = renamed.take(tree.terms["input"], mode="clip")
    vocabulary.categories["input"] = renamed.take(vocabulary.categories["input"], mode="clip")
    columns.input_count, columns.numeric_count = (
        len(kept),
        len(kept) - columns.inputs["categorical"].sum(),
    )
    _resize(learner, len(columns.outputs))
    vocabulary.rehash()


def drop_splits(tree: Tree, inputs: Array) -> None:
    """Each split on one of these inputs gives way to the side that takes missing values."""
    for index in tree.subtree(tree.root)[::-1].tolist():
        node = tree.nodes[index]
        if node["left"] != NONE and node["input"] in inputs:
            alternatives.replace(
                tree, index, int(node["left" if node["missing_left"] else "right"])
            )


def output_id(key: int) -> float:
    """What names an output in prediction records, which are all floats."""
    return float(key >> 12 | 1)


def _start_calibration(learner: Learner, index: int) -> None:
    learner.calibration.reset(index)
    if learner.loss.classifies:
        learner.class_calibration.reset(index)


def keep_outputs(learner: Learner, kept: Array) -> Array:
    """Drop the other outputs, and targets that are left with none. Returns the other targets."""
    learner.tree.observers.clear(learner.tree.live_leaves())
    learner.take("outputs", kept)
    targets, learner.columns.outputs["target"] = np.unique(
        learner.columns.outputs["target"], return_inverse=True
    )
    learner.take("targets", targets)
    _resize(learner, len(kept))
    learner.vocabulary.rehash()
    return targets


def add_output(learner: Learner, key: int, target: int, origin: float) -> None:
    """Start to fit another target from `origin`, or another class."""
    tree, index = learner.tree, len(learner.columns.outputs)
    siblings = np.flatnonzero(learner.columns.outputs["target"] == target)
    tree.observers.clear(tree.live_leaves())
    _resize(learner, index + 1, targets=max(len(learner.metrics.overall), target + 1))
    outputs = learner.columns.outputs
    outputs[["id", "target", "born", "last_seen"]][index] = (
        output_id(key),
        target,
        learner.window.end,
        learner.window.end,
    )
    outputs["median"][index] = origin
    _start_calibration(learner, index)
    if learner.boosts:
        learner.booster.start_output(index, siblings, origin)
    learner.vocabulary.output_keys[index] = key
    tree.leaves["fit_at"] = np.minimum(tree.leaves["fit_at"], 16)
    for field in ("origin", "low", "high"):
        tree.leaf_outputs[field][:, index] = origin
    if len(siblings):  # earlier rows of this target were not of this class
        outputs[["weight", "hidden"]][index] = outputs[["weight", "hidden"]][siblings[0]]
        tree.leaf_outputs["weight"][:, index] = tree.leaf_outputs["weight"][:, siblings[0]]
        tree.pasts[:, index, 0] = tree.pasts[:, siblings[0], 0]
        learner.window.outputs[:, index] = 0 * learner.window.outputs[:, siblings[0]]
    learner.vocabulary.rehash()


def reserve_category(learner: Learner) -> None:
    vocabulary, count = learner.vocabulary, learner.vocabulary.category_count
    if count == len(vocabulary.categories):
        learner.resize(categories=max(4 * count, 64))
    if 2 * count >= len(vocabulary.category_table):
        vocabulary.rehash()


def categories_in_splits(learner: Learner) -> Array:
    splits = learner.tree.nodes[learner.tree.live_splits()]
    members = splits["members"][splits["categorical"]]
    return np.unique(members[members != NONE])


def keep_categories(learner: Learner, kept: Array) -> None:
    """Forget the other categories, and number these anew."""
    tree, vocabulary = learner.tree, learner.vocabulary
    renamed = np.full(vocabulary.category_count + 1, NONE)  # the extra one takes NONE and RARE
    renamed[kept] = np.arange(len(kept))
    learner.take("categories", kept)
    splits = tree.live_splits()
    splits = splits[tree.nodes["categorical"][splits]]
    tree.nodes["members"][splits] = renamed[tree.nodes["members"][splits]]
    for input in np.flatnonzero(learner.columns.inputs["categorical"]):
        values = learner.window.inputs[:, input]
        values[values > RARE] = renamed[values[values > RARE].astype(np.int64)]
    tree.observers.clear(tree.live_leaves())
    vocabulary.category_count = len(kept)
    vocabulary.rehash()


def resize_window(learner: Learner, rows: int) -> None:
    window, size = learner.window, len(learner.window.weights)
    window.start = max(window.start, window.end - size)
    if window.end <= min(rows, size):
        learner.resize(window=rows)
        return
    serials = np.roll(np.arange(window.end - rows, window.end), window.end)
    learner.take("window", serials % size)
    learner.tree.rows["leaf"][serials < window.start] = NONE
