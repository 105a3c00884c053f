"""Which of a model's names have gone quiet, and whether its task still suits its records."""

from collections import defaultdict

import numpy as np

from stream_app.jit.component import Array
from stream_app.learner.components import Learner
from stream_app.learner.features.columns import RARE
from stream_app.learner.features.window import latest_slots
from stream_app.learner.reshaping import OPEN_INPUTS
from stream_app.models.names import Names
from stream_app.models.one_row import TARGET_KINDS
from stream_app.records.batch import Batch, Field, SparseTable
from stream_app.records.task import Task

QUIET_ROWS = 8192
"""A name is quiet when so many rows have lacked it."""
STRAY = 3
"""A name seen fewer times may be a mistake, and counts as quiet sooner."""
STRAY_QUIET_ROWS = 256
MANY_CLASSES = 16
YOUNG_RECORDS = 1000
MOST_NUMBERS_AS_CLASSES = 30


def _quiet(learner: Learner, columns: Array, counts: Array, crowded: bool) -> Array:
    patience = np.where((counts < STRAY) & crowded, STRAY_QUIET_ROWS, QUIET_ROWS)
    return learner.window.end - columns["last_seen"] > patience


def quiet_inputs(learner: Learner) -> Array:
    """A mask, or no entries. They are dropped only when they cost time or room, and no split."""
    if (count := learner.columns.input_count) < OPEN_INPUTS:
        return np.zeros(0, bool)
    tree, inputs = learner.tree, learner.columns.inputs[:count]
    crowded = not (learner.vocabulary.field_sightings or learner.sparse.takes_new_fields)
    quiet = _quiet(learner, inputs, inputs["seen"], crowded)
    quiet[tree.nodes["input"][tree.live_splits()]] = False
    return quiet if quiet.mean() > (0.02 if crowded else 0.25) else quiet[:0]


def quiet_sparse(learner: Learner) -> Array:
    """A mask, or no entries. Many are rare by nature, so they go only when most are quiet."""
    quiet = learner.window.end - learner.sparse.in_use["last_seen"] > QUIET_ROWS
    return quiet if 2 * np.count_nonzero(quiet) > len(quiet) else quiet[:0]


def quiet_outputs(learner: Learner, crowded: bool) -> Array:
    """A mask. A few rare classes stay, and so does a target for as long again as it was in use."""
    outputs, end = learner.columns.outputs, learner.window.end
    quiet = _quiet(learner, outputs, outputs["count"], crowded)
    if learner.loss.classifies and not crowded:
        quiet &= (outputs["count"] < STRAY) | (quiet.sum() > MANY_CLASSES)
    elif not learner.loss.classifies:
        quiet &= end - outputs["last_seen"] > outputs["last_seen"] - outputs["born"]
    return quiet


def hide_stray_targets(learner: Learner) -> None:
    """A stray target is not answered, so that one record cannot change the shape of answers."""
    outputs, end = learner.columns.outputs, learner.window.end
    counts = np.bincount(outputs["target"], outputs["count"])[outputs["target"]]
    born = np.full(len(outputs), end)
    np.minimum.at(born, outputs["target"], outputs["born"])
    ages = end - born[outputs["target"]]
    outputs["hidden"] = (counts < counts.max()) & (counts < np.maximum(STRAY, ages / 100))
    if len(doubtful := ages[outputs["hidden"] | (counts < STRAY)]):
        learner.next_check = min(learner.next_check, end + 1 + int(doubtful.min()) // 4)


def better_task(learner: Learner, names: Names, refused_classes: int) -> Task | None:
    """The other task, if most records so far suit it. `refused_classes` were no numbers."""
    if not learner.loss.classifies:
        return "classification" if refused_classes > learner.metrics.records else None
    numeric = np.array([type(label) in (int, float) for label in names.classes], bool)
    counts = learner.columns.outputs["count"]
    numbers, others = counts[numeric].sum(), counts[~numeric].sum()
    # Later on, a few numbers among the classes are taken for codes, however common they are.
    is_open = learner.metrics.records < YOUNG_RECORDS or numeric.sum() > MOST_NUMBERS_AS_CLASSES
    return "regression" if is_open and numbers > others + 1 and others else None


def window_rows(learner: Learner, names: Names, most: int, numbers_only: bool = False) -> Batch:
    """The latest rows, for another model to learn. A class that is a number can be a quantity."""
    slots, columns = latest_slots(learner.window, most), learner.columns
    inputs = learner.window.inputs[slots, : columns.input_count]
    inputs[(inputs == RARE) & columns.inputs["categorical"][: columns.input_count]] = np.nan
    features = SparseTable.from_matrix(tuple(names.inputs), names.categories, inputs)
    texts = list(dict.fromkeys(label for label in names.classes if isinstance(label, str)))
    targets: dict[Field, Array] = defaultdict(lambda: np.full(len(slots), np.nan))
    outputs = zip(
        learner.window.outputs[slots].T, columns.outputs["target"], names.classes, strict=True
    )
    for values, target, label in outputs:
        field = Field(names.targets[target], TARGET_KINDS.get(type(label), "number"))
        if label is None:
            targets[field] = values
        elif field.kind == "number" or not numbers_only:
            targets[field][values == 1] = texts.index(label) if isinstance(label, str) else label
    matrix = np.array([*targets.values()]).reshape(len(targets), len(slots)).T
    return Batch(
        features,
        SparseTable.from_matrix(tuple(targets), texts, matrix),
        learner.window.weights[slots],
    )
