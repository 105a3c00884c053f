"""The snapshots that are being served, and how current they are."""

import logging

from stream_app.cluster.subscription import (
    CaughtUp,
    Deleted,
    Disconnected,
    Event,
    Summarized,
)
from stream_app.snapshots.format import LEARNERS
from stream_app.snapshots.summary import Summary

log = logging.getLogger(__name__)


class SnapshotStore:
    """Only the event loop's thread may use it."""

    def __init__(self) -> None:
        self.models: dict[str, dict[str, Summary]] = {}
        """By model, then by learner. Only those that are asked for are read whole."""
        self.ready = False
        """Whether the whole topic has been read once. It stays true while Kafka is down."""
        self.connected: bool | None = None

    def apply(self, event: Event) -> None:
        match event:
            case Summarized(key, summary):
                learner, _, model = key.partition("/")
                if learner in LEARNERS:
                    self.models.setdefault(model, {})[learner] = summary
            case Deleted(key):
                learner, _, model = key.partition("/")
                self.models.get(model, {}).pop(learner, None)
                if not self.models.get(model):
                    self.models.pop(model, None)
            case CaughtUp():
                if not self.connected:
                    log.info("Following the snapshots topic. Models: %d.", len(self.models))
                self.ready = self.connected = True
            case Disconnected(error):
                if self.connected is not False:
                    log.warning("%s Serving the trees at hand until it is back.", error)
                self.connected = False

    def find(self, model: str, learner: str | None = None) -> Summary | None:
        trees = self.models.get(model, {})
        return preferred(trees) if trees and not learner else trees.get(learner or "")


def preferred(trees: dict[str, Summary]) -> Summary:
    """The one that answers for a model, unless a learner is named."""
    return trees.get("boosted") or trees.get("stream") or trees["id3"]
