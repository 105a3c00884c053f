"""What has happened to a model by its own records: drifts, bursts and restarts."""

from operator import attrgetter

from stream_app.learner.components import Learner
from stream_app.learner.features.window import MOST_WINDOW_ROWS
from stream_app.models.health import judge
from stream_app.models.storage import Header
from stream_app.snapshots.health import ModelEvent

MOST_INCIDENTS = 10
RESTARTS = ("restart", "task")
"""The kinds of warning after which a model has started again."""


def note(header: Header, kind: str, records: int, text: str) -> None:
    header.incidents.append(ModelEvent(kind, records, text))
    del header.incidents[:-MOST_INCIDENTS]


def note_burst(header: Header, learner: Learner) -> None:
    """At a check that found the errors changed. One that follows another is the same burst."""
    records = learner.metrics.records
    if learner.disturbances.latest != learner.window.end or any(
        event.kind == "burst" and records - event.records < MOST_WINDOW_ROWS
        for event in header.incidents
    ):
        return
    for target in enumerate(header.names.targets):
        health = judge(learner, learner.metrics, *target)
        if health.is_suddenly_worse and (rise := health.against_usual):
            return note(header, "burst", records, f"Its loss rose to {rise:.3g} times the usual.")


def describe_events(header: Header) -> list[ModelEvent]:
    drifts = [
        ModelEvent(
            "drift",
            drift.records,
            f"It grew {'a subtree' if drift.where else 'the tree'} again from newer records.",
        )
        for drift in header.drifts
    ]
    return sorted([*drifts, *header.incidents], key=attrgetter("records"))
