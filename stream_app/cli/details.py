"""The columns that --probabilities and --intervals add to a file of predictions."""

from typing import Any

import numpy as np

from stream_app.snapshots.answers import TargetAnswers


def detail_values(answers: TargetAnswers) -> list[list[Any]]:
    added = answers.probability_array if answers.classes else answers.interval_array
    return [] if added is None else np.where(np.isnan(added), np.array(None), added).T.tolist()
