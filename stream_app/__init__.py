"""Treewire: always-current, readable decision trees, learned from Kafka topics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_app.cluster.subscription import subscribe
    from stream_app.errors import TreewireError
    from stream_app.id3 import build_tree
    from stream_app.models.estimators import (
        BoostedClassifier,
        BoostedRegressor,
        TreeClassifier,
        TreeRegressor,
    )
    from stream_app.models.splitter import EBSTSplitter
    from stream_app.snapshots.snapshot import Snapshot

__all__ = [
    "BoostedClassifier",
    "BoostedRegressor",
    "EBSTSplitter",
    "Snapshot",
    "TreeClassifier",
    "TreeRegressor",
    "TreewireError",
    "build_tree",
    "subscribe",
]

# Imported on first use, so that `treewire --help` waits for neither numba nor Kafka.
_HOMES = {
    "BoostedClassifier": "models.estimators",
    "BoostedRegressor": "models.estimators",
    "EBSTSplitter": "models.splitter",
    "Snapshot": "snapshots.snapshot",
    "TreeClassifier": "models.estimators",
    "TreeRegressor": "models.estimators",
    "TreewireError": "errors",
    "build_tree": "id3",
    "subscribe": "cluster.subscription",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
