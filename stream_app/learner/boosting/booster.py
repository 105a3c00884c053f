"""What the boosted model adds to a learner."""

import numpy as np

from stream_app.jit.component import Array, Component, array
from stream_app.learner.boosting.category_levels import CategoryLevels
from stream_app.learner.boosting.mixing import Mix
from stream_app.learner.boosting.rings import Rings, Rows
from stream_app.learner.calibration.regression import Calibration
from stream_app.learner.metrics import Metrics


class Booster(Component):
    next_regrowth: int = 0
    """A serial."""
    age: int = 0
    """The rows that still describe the stream. The fewer, the more often a tree is regrown."""
    leaf_limit: int = 1
    input_limit: int = 0
    """The trees read only so many of the first inputs."""
    rings: Rings
    rows: Rows
    mix: Mix
    levels: CategoryLevels
    calibration: Calibration
    metrics: Metrics
    changes: Array = array("f8", "inputs", "outputs")
    """The mean squared change in the rings' score when an input is taken from another row."""

    def start_output(self, index: int, siblings: Array, origin: float) -> None:
        """Another target from `origin`, or a class that none of its `siblings`' rows were of."""
        self.calibration.reset(index)
        intercepts = self.rings.intercepts
        intercepts[:, index] = origin
        if len(siblings):
            self.rows.targets[index] = 0 * self.rows.targets[siblings[0]]
            intercepts[:, index] = intercepts[:, siblings].max(axis=1) - np.log1p(self.rows.end)
