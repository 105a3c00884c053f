"""A learner is the sum of its components. `loop.py` shows how they work together."""

import math

from stream_app.jit.component import ABSENT, NONE, Array, Component, array
from stream_app.jit.simd import LANES
from stream_app.learner.boosting.bins import RINGS
from stream_app.learner.boosting.booster import Booster
from stream_app.learner.boosting.rings import TREES
from stream_app.learner.calibration.classes import ClassCalibration
from stream_app.learner.calibration.regression import Calibration
from stream_app.learner.effects import Effects
from stream_app.learner.features.columns import Columns
from stream_app.learner.features.encoding import Row
from stream_app.learner.features.vocabulary import Vocabulary
from stream_app.learner.features.window import Window
from stream_app.learner.healing import Disturbances
from stream_app.learner.levels import Levels
from stream_app.learner.losses import Loss
from stream_app.learner.metrics import Metrics
from stream_app.learner.predictions import PREDICTION
from stream_app.learner.settings import LearnerSettings
from stream_app.learner.sparse import SparseFeatures
from stream_app.learner.tree.batch import TrainingData
from stream_app.learner.tree.drift import DriftDetector
from stream_app.learner.tree.observers.criterion import SUMS
from stream_app.learner.tree.structure import Tree
from stream_app.learner.tree.workspace import TreeWorkspace


class Learner(Component):
    """Everything that a model has learned, and that a checkpoint holds."""

    textbook: bool = False
    boosts: bool = False
    next_check: int = 32
    """The serial at which the loop next stops, so that the model can be checked for harm."""
    vocabulary: Vocabulary
    columns: Columns
    window: Window
    loss: Loss
    tree: Tree
    drift: DriftDetector
    effects: Effects
    sparse: SparseFeatures
    levels: Levels
    calibration: Calibration
    class_calibration: ClassCalibration
    missing_margins: Array = array("f8", "inputs", "outputs")
    """What the lack of an input adds to an interval."""
    metrics: Metrics
    disturbances: Disturbances
    booster: Booster = ABSENT

    @property
    def training_data(self) -> TrainingData:
        return TrainingData(self.columns, self.window, self.loss, self.effects, self.levels)


class Workspace(Component):
    row: Row
    prediction: Array = array(PREDICTION, "outputs")
    """For the row, as the model is now."""
    given: Array = array(PREDICTION, "outputs")
    """For the row, when it was asked."""
    system: Array = array("f8", 32, 32)
    scratch: Array = array("f8", 160)
    residuals: Array = array("f8", "outputs")
    tree: TreeWorkspace
    boosted: Array = array(PREDICTION, "outputs")
    boosted_given: Array = array(PREDICTION, "outputs")
    """The boosted model's own `prediction` and `given`."""
    mixed: Array = array(PREDICTION, "outputs")
    bins: Array = array("u1", RINGS, "inputs")
    ring_scores: Array = array("f8", RINGS, "outputs", 3)
    places: Array = array("i8", RINGS, TREES)


def sums_for(outputs: int) -> int:
    """The width of an observer's node."""
    return SUMS + 2 * outputs


def empty_learner(settings: LearnerSettings) -> Learner:
    """Its tree is one leaf that has seen nothing."""
    learner = Learner(nodes=8, terms=1, window=256, table=4, sums=sums_for(0))
    tree, root, leaf = learner.tree, learner.tree.nodes[0], learner.tree.leaves[0]
    learner.textbook = settings.textbook
    learner.loss.one_sided = learner.calibration.shifts_scores = not settings.textbook
    learner.loss.quantile = settings.quantile or 0.0
    tree.grace_period, tree.max_depth = settings.grace_period, settings.max_depth
    tree.log_inverse_delta, tree.tie_threshold = -math.log(settings.delta), settings.tie_threshold
    root["live"] = True
    root["left"] = root["right"] = root["parent"] = NONE
    leaf["newest"], leaf["terms"], leaf["fit_at"] = NONE, 1, 1
    leaf["attempt_at"] = settings.grace_period
    return learner


def new_workspace(inputs: int, outputs: int, terms: int) -> Workspace:
    equation = (terms + outputs + LANES) // LANES * LANES
    sizes = {"inputs": inputs, "outputs": outputs, "terms": terms}
    return Workspace(**sizes, sums=sums_for(outputs), equation=equation)
