"""Changes to the axes that a learner's components share: inputs, outputs, categories, window."""

import numpy as np

from stream_app.jit.component import NONE, Array
from stream_app.learner.components import Learner, sums_for
from stream_app.learner.effects import CLASS_PRIOR_VARIANCE
from stream_app.learner.features.columns import RARE
from stream_app.learner.tree.structure import MOST_TERMS


def start_classifying(learner: Learner) -> None:
    learner.loss.classifies, learner.loss.huber = True, False
    learner.effects.prior_variance = CLASS_PRIOR_VARIANCE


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
    sightings *= count > columns.numeric_count
    _resize(learner, len(columns.outputs), inputs=inputs, sightings=sightings)
    columns.inputs["categorical"][first:count] = categorical
    learner.vocabulary.input_keys[first:count] = keys
    learner.vocabulary.rehash()


def add_output(learner: Learner, key: int, target: int, origin: float) -> None:
    """Start to fit another target from `origin`, or another class."""
    tree, index = learner.tree, len(learner.columns.outputs)
    siblings = np.flatnonzero(learner.columns.outputs["target"] == target)
    tree.observers.clear(tree.live_leaves())
    _resize(learner, index + 1, targets=max(len(learner.metrics.overall), target + 1))
    learner.vocabulary.output_keys[index], learner.columns.outputs["target"][index] = key, target
    for field in ("origin", "low", "high"):
        tree.leaf_outputs[field][:, index] = origin
    if len(siblings):  # earlier rows of this target were not of this class
        tree.leaf_outputs["weight"][:, index] = tree.leaf_outputs["weight"][:, siblings[0]]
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
    """Forget the other categories, and number these anew. Old counts fade by half."""
    tree, vocabulary = learner.tree, learner.vocabulary
    renamed = np.full(vocabulary.category_count + 1, NONE)  # the extra one takes NONE and RARE
    renamed[kept] = np.arange(len(kept))
    learner.take("categories", kept)
    learner.effects.counts /= 2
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
    """It can grow only until it has first been full."""
    end, size = learner.window.end, len(learner.window.weights)
    if end <= rows:
        learner.resize(window=rows)
    else:
        learner.take("window", np.roll(np.arange(end - rows, end), end) % size)
