"""A learner as named fields, such as "tree.nodes" or "window.end". Only what is in use is kept."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_app.jit.component import Array, Component
from stream_app.learner.boosting.booster import Booster
from stream_app.learner.components import Learner

Fields = dict[str, Any]
"""Numbers and arrays by name, and under "sizes" the length of each axis."""
MOST_SLACK = 64
"""How many times its budget a learner's arrays can take, with their spare room."""

_DERIVED = {
    "pool",
    "merits",
    "spans",
    "queue",
    "input_table",
    "output_table",
    "category_table",
    "feature_table",
}
"""Built anew on loading."""
OBSERVER_SIZES, OBSERVER_NODES = "tree.observers.sizes", "tree.observers.nodes"
"""By input and then by leaf: each observer's number of nodes, and all those nodes."""


def _arrays(learner: Learner) -> Iterator[tuple[str, Array, Any]]:
    """Each array's name, the array, and which of its entries are in use."""
    in_use: dict[Any, Any] = {
        "categories": slice(learner.vocabulary.category_count),
        "sparse": slice(learner.sparse.count),
        "window": slice(learner.window.end),
    }
    for path, owner in learner.walk():
        for name, layout in owner.layouts.items():
            if name not in _DERIVED:
                yield path + name, getattr(owner, name), in_use.get(layout.axes[0], slice(None))
            if name == "nodes":  # the later arrays on this axis matter only for leaves
                in_use["nodes"] = learner.tree.live_leaves()


def _numbers(learner: Learner) -> Iterator[tuple[str, Component, str]]:
    return ((path + name, owner, name) for path, owner in learner.walk() for name in owner.numbers)


def _part(array: Array, used: Any) -> Array:
    """Unlike indexing, `take` copies the padding of records, which would else be stray memory."""
    return array[used] if isinstance(used, slice) else array.take(used, axis=0)


def to_fields(learner: Learner) -> Fields:
    numbers = {key: getattr(owner, name) for key, owner, name in _numbers(learner)}
    observers = learner.tree.observers
    spans = observers.spans[learner.tree.live_leaves(), : learner.columns.input_count].T
    return (
        {"sizes": learner.sizes(without=_DERIVED)}
        | {OBSERVER_SIZES: spans["size"], OBSERVER_NODES: observers.nodes_of(spans)}
        | numbers
        | {key: _part(array, used) for key, array, used in _arrays(learner)}
    )


def _empty(fields: Fields, sizes: dict[str, int]) -> Learner:
    learner = Learner(**sizes)
    if fields.get("boosts"):
        learner.booster = Booster(**sizes)
    return learner


def from_fields(fields: Fields, budget: int) -> Learner:
    """What `fields` lacks, also of a record's fields, keeps its default. Check the result."""
    sizes, probe = fields["sizes"], _empty(fields, {})
    layouts = (layout for _, owner in probe.walk() for layout in owner.layouts.values())
    cells = sum(math.prod(abs(sizes.get(axis, 1)) for axis in each.axes) for each in layouts)
    if 8 * cells > MOST_SLACK * budget:
        raise ValueError("its sizes cannot be right")
    learner = _empty(fields, sizes)
    for key, owner, name in _numbers(learner):
        setattr(owner, name, fields.get(key, getattr(owner, name)))
    for key, array, used in _arrays(learner):
        if (stored := fields.get(key)) is None:
            continue
        if stored.shape != array[used].shape:
            raise ValueError(f"its {key} do not fit its sizes")
        if stored.dtype == array.dtype:
            array[used] = stored
        else:
            for field in set(stored.dtype.names).intersection(array.dtype.names or ()):
                array[field][used] = stored[field]
    return learner


def restore_observers(learner: Learner, fields: Fields) -> None:
    observers, live = learner.tree.observers, learner.tree.live_leaves()
    sizes, nodes = fields[OBSERVER_SIZES].astype(np.int64), fields[OBSERVER_NODES]
    if sizes.shape != (learner.columns.input_count, len(live)) or (sizes < 0).any():
        raise ValueError("its observers do not fit its leaves")
    if sizes.sum() != observers.size or nodes.shape != (observers.size, observers.pool.shape[1]):
        raise ValueError("it lacks some of its observers")
    spans = observers.spans[:, : len(sizes)]
    spans["start"][live] = (sizes.cumsum().reshape(sizes.shape) - sizes).T
    spans["size"][live] = spans["capacity"][live] = sizes.T
    observers.pool, observers.merits = nodes.astype(np.float64), np.empty(len(nodes))
    observers.pool_end = len(nodes)
