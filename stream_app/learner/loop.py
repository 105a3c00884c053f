"""The compiled loop: encode a record, predict it, score the prediction, and learn from it."""

from enum import IntEnum

import numpy as np

from stream_app.jit.component import NONE, Array, Changed
from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner.boosting import loop as boosting
from stream_app.learner.boosting.booster import Booster
from stream_app.learner.components import Learner, Workspace
from stream_app.learner.features import encoding
from stream_app.learner.features.encoding import Examples
from stream_app.learner.features.window import oldest_serial
from stream_app.learner.learning import learn
from stream_app.learner.metrics import update_metrics
from stream_app.learner.predicting import predict
from stream_app.learner.predictions import recall
from stream_app.learner.sparse import encode_sparse
from stream_app.learner.tree import textbook
from stream_app.learner.tree.batch import TrainingData
from stream_app.learner.tree.observers.update import pool_needed
from stream_app.learner.tree.routing import find_leaf
from stream_app.learner.tree.update import update_leaf


class Stop(IntEnum):
    """Why the loop came back to Python. Kernels never allocate, so Python does that for them."""

    DONE = 0
    NEEDS_POOL = 1
    NEEDS_NODES = 2
    NEEDS_WINDOW = 3
    OVER_BUDGET = 4
    DRIFT = 5
    REGROW = 6
    CHECK = 7
    NEW_TARGET = 8
    NEW_INPUT = 9
    NEW_SPARSE = 10


@lean_kernel
def advance(
    learner: Changed[Learner],
    booster: Booster | None,
    work: Changed[Workspace],
    examples: Examples,
    start: int,
    stop: int,
    log: Changed[Array],
    places: Array,
    learns: bool,
) -> tuple[int, int, int]:
    """Predict rows `start` to `stop` and, if it `learns`, learn those that have a target.

    `places`, unless empty, says where in `log` each row's prediction record goes, and ends with
    `stop`. A record that is there already is the one scored. Returns why the loop stopped, at
    which row, and how many nodes the pool needs.

    `booster` is the learner's own. Where it is None, the loop is compiled without boosting.
    """
    row, vocabulary, columns, index = work.row, learner.vocabulary, learner.columns, start
    while True:
        reason, needed = _update_leaves(learner, work)
        if reason != Stop.DONE or index == stop:
            return reason.value, index, needed

        has_target, features, targets = False, examples.features, examples.targets
        encoding.prefetch_rows(features, index)
        if learns:
            encoding.prefetch_rows(targets, index)
            prefetch(examples.weights, index + encoding.ROWS_AHEAD, index + encoding.ROWS_AHEAD + 1)
            one_hot = learner.loss.classifies
            has_target = encoding.encode_outputs(row, vocabulary, columns, one_hot, targets, index)
            if row.unknown_count:
                return Stop.NEW_TARGET.value, index, 0
        encoding.encode_inputs(row, vocabulary, features, index)
        if row.unknown_count and has_target:
            if encoding.admit_category(vocabulary, row, features):
                continue
            return Stop.NEW_INPUT.value, index, 0
        if learner.sparse.count or learner.sparse.takes_new_fields:
            encode_sparse(row, learner.sparse, vocabulary, features, index)
            if row.unknown_count and has_target:
                return Stop.NEW_SPARSE.value, index, 0

        leaf, given = find_leaf(learner.tree.nodes, learner.tree.root, row.inputs), work.prediction
        predict(work.prediction, learner, leaf, row)
        boosted = work.boosted[: len(given) * learner.boosts]
        if booster is not None:
            boosting.predict(learner, work)
        if len(places):
            place = places[len(places) - (stop - index)]
            prefetch(log, place + 1, place + 2)
            if np.isnan(log[place, 0].output):
                _write(log[place], given, boosted)
            else:
                given, boosted = work.given, work.boosted_given
                recall(given, log[place], columns.outputs, False)
                if booster is not None:
                    recall(boosted, log[place], columns.outputs, True)

        if has_target:
            weight, classifies = examples.weights[index], learner.loss.classifies
            update_metrics(learner.metrics, columns.outputs, classifies, row.outputs, weight, given)
            if booster is not None:
                boosting.score(learner, row, weight, boosted)
            if weight > 0:
                learn(learner, work, leaf, weight, given)
                if booster is not None:
                    boosting.learn(learner, work, boosted)
        index += 1


@inlined
def _write(logged: Changed[Array], prediction: Array, boosted: Array) -> None:
    logged[0].output = -1.0  # answered, even if by a model with no outputs yet
    for output in range(len(prediction)):
        logged[output] = prediction[output]
    for output in range(len(boosted)):
        logged[len(prediction) + output] = boosted[output]


@inlined
def _update_leaves(learner: Changed[Learner], work: Changed[Workspace]) -> tuple[Stop, int]:
    """Update the leaves that are due, as far as the arrays have room."""
    tree, observers, columns = learner.tree, learner.tree.observers, learner.columns
    while tree.queue_length > 0 and observers.size <= observers.size_limit:
        leaf = tree.queue[tree.queue_length - 1]
        needed = pool_needed(observers, columns, leaf, tree.leaves[leaf], learner.textbook)
        if observers.pool_end + needed > len(observers.pool):
            return Stop.NEEDS_POOL, needed
        if 2 * tree.leaf_count + 2 > len(tree.nodes):
            return Stop.NEEDS_NODES, 0
        tree.queue_length -= 1
        tree.leaves[leaf].queued = False
        data = TrainingData(columns, learner.window, learner.loss, learner.effects, learner.levels)
        if learner.textbook:
            textbook.update_leaf(tree, data, leaf, work.tree)
        else:
            update_leaf(tree, data, leaf, work.tree)
    if observers.size > observers.size_limit or tree.leaf_count > tree.leaf_limit:
        return Stop.OVER_BUDGET, 0
    window = learner.window
    if tree.growing_alternative:
        return Stop.DONE, 0
    if window.end - oldest_serial(window) == len(window.weights) < window.limit:
        return Stop.NEEDS_WINDOW, 0
    if learner.drift.suspect != NONE:
        return Stop.DRIFT, 0
    if learner.boosts and window.end >= learner.booster.next_regrowth:
        return Stop.REGROW, 0
    return Stop.CHECK if window.end >= learner.next_check else Stop.DONE, 0
