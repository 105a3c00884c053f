"""The app's models, as its snapshots topic shows them."""

import difflib
from collections.abc import Collection

from stream_app.cluster.connection import Connection
from stream_app.cluster.subscription import current_snapshots
from stream_app.errors import TreewireError
from stream_app.records.spec import DEFAULT_MODEL
from stream_app.snapshots.snapshot import Snapshot


def find_snapshot(connection: Connection, model: str | None, learner: str) -> Snapshot:
    """The model's current tree. Without a name, that of the default model or the only one."""
    if named := current_snapshots(connection, model or DEFAULT_MODEL, learner):
        return named.popitem()[1]  # found without decoding every other model's
    trees = {tree.model: tree for tree in current_snapshots(connection, learner=learner).values()}
    if not trees:
        raise TreewireError(f"{connection.topic('snapshots')} holds no {learner} tree yet.")
    if model is None:
        if len(trees) > 1:
            raise TreewireError(f"Name one of the {len(trees)} models of `treewire models list`.")
        (model,) = trees
    require_model(model, trees)
    return trees[model]


def require_model(model: str, known: Collection[str]) -> None:
    if model not in known:
        nearest = difflib.get_close_matches(model, known, n=1)
        ending = f"; did you mean {nearest[0]!r}?" if nearest else "."
        raise TreewireError(f"No tree of a model {model!r} is published{ending}")


def published_versions(connection: Connection) -> dict[str, int]:
    """Each model's highest."""
    snapshots = sorted(current_snapshots(connection).values(), key=lambda each: each.version)
    return {snapshot.model: snapshot.version for snapshot in snapshots}
