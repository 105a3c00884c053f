"""The columns that --probabilities and --intervals add to a file of predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_app.snapshots.answers import TargetAnswers
from stream_app.snapshots.outline import spell_class


def detail_names(target: str, classes: Sequence[Any] | None) -> list[str]:
    endings = map(spell_class, classes) if classes and classes[0] is not None else ("low", "high")
    return [f"{target}_{ending}" for ending in endings]


def detail_columns(answers: TargetAnswers) -> list[list[Any]]:
    added = answers.probability_array if answers.classes else answers.interval_array
    return [] if added is None else np.where(np.isnan(added), np.array(None), added).T.tolist()
