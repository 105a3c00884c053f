"""What a model has to tell its user, in sentences."""

from collections.abc import Iterable

import numpy as np

from stream_app.learner.components import Learner
from stream_app.models.health import STUCK_ROWS, stuck_targets
from stream_app.models.names import Names
from stream_app.records.limits import shown

MOST_NAMED = 10
ROWS_TO_JUDGE = 200


def listed(names: Iterable[object]) -> str:
    first, *others = dict.fromkeys(map(shown, names))
    return f"{first} and {len(others):,} more" if others else first


def warnings_of(learner: Learner, names: Names) -> list[str]:
    tree, inputs, outputs = learner.tree, learner.columns.inputs, learner.columns.outputs
    like_ids = (inputs["seen"] >= ROWS_TO_JUDGE) & (inputs["novel"] > 0.9 * inputs["seen"])
    fields = [names.inputs[index] for index in np.flatnonzero(like_ids)]
    warnings = [
        f"{shown(field.name)} looks like a row id: nearly every record has a new value. "
        "Leave it out with --ignore."
        for field in fields
        if field.kind in ("number", "category")
    ][:MOST_NAMED]
    if outputs["hidden"].any():
        strays = listed(names.targets[target] for target in outputs["target"][outputs["hidden"]])
        warnings.append(f"Few records have the target {strays}, so answers leave it out.")
    if stuck := stuck_targets(learner):
        warnings.append(
            f"The target {listed(names.targets[target] for target in stuck)} used to vary, but "
            f"has had one value in the last {STUCK_ROWS} records. Check its producer."
        )
    if learner.columns.wild_targets:
        warnings.append(
            "Some targets were far outside the range of the others. The first few were not "
            "learned; if more came, they were taken as real and are in the answers."
        )
    if tree.dropped_leaves:
        warnings.append(
            "The tree has reached a limit of memory, size or depth: weak leaves have given way "
            "to better ones."
        )
    elif 1 < tree.leaf_limit <= tree.leaf_count or tree.leaf_limit == 1:
        warnings.append("The tree has reached its limit of memory or size: it grows no larger.")
    return warnings
