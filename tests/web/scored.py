"""Made-up snapshots with the scores and health that the dashboard shows."""

from stream_app.snapshots.format import Input, Metrics, Node, Output, Score
from stream_app.snapshots.health import Health
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import document, trips


def scored(loss=2.0, make=trips, health=None, history=None, **fields):
    """Its baseline is 8, and its usual loss 2."""
    own = {"records": 1000, "rmse": loss, "rmse_baseline": 8, "bias": -0.25, "coverage": 0.9}
    recent = Score(**own, targets={"minutes": Score(**own)})
    figures = {"loss": loss, "baseline": 8, "usual_loss": 2, "loss_limit": 4} | (health or {})
    parts = {
        "records": 5000,
        "metrics": Metrics(recent=recent, history=history),
        "health": Health("rmse", "minutes", **figures),
    }
    return make(**parts | fields)


def yes_or_no(learner, labels):
    """`late` is true above 10 km. Its outputs are in the order of `labels`."""
    near, far = ([0.9 if label is late else 0.1 for label in labels] for late in (False, True))
    root = Node(100, [0.5, 0.5], None, "km", 0, cuts=[10], children=[1, 2], missing=1)
    grown = document(
        learner=learner,
        task="classification",
        targets=["late"],
        inputs=[Input("km", "number", importance=1)],
        outputs=[Output("late", label) for label in labels],
        nodes=[root, Node(50, near), Node(50, far)],
    )
    return Snapshot(grown)
