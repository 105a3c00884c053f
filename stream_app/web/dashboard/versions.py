"""The snapshots that dashboards show, kept while they do, though newer ones have come."""

from collections import OrderedDict

from stream_app.snapshots.summary import Summary
from stream_app.web.snapshot_store import SnapshotStore

MOST_KEPT = 16

Trees = list[Summary]
"""One model's snapshots. The first is the one that answers for it."""


def versions_of(trees: Trees) -> str:
    return ",".join(f"{tree.learner}:{tree.version}" for tree in trees)


def newest(store: SnapshotStore, model: str) -> Trees:
    trees = store.models.get(model, {})
    return [trees[learner] for learner in ("boosted", "stream", "id3") if learner in trees]


class ShownVersions:
    """The least recently used give way. An open page uses its own every second."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str], Trees] = OrderedDict()

    def keep(self, model: str, trees: Trees) -> None:
        key = model, versions_of(trees)
        self._kept[key] = trees
        self._kept.move_to_end(key)
        if len(self._kept) > MOST_KEPT:
            self._kept.popitem(last=False)

    def find(self, model: str, versions: str) -> Trees | None:
        if trees := self._kept.get((model, versions)):
            self._kept.move_to_end((model, versions))
        return trees
