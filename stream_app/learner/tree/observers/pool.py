"""Every observer's nodes lie in one pool, each in a span. One that outgrows its span moves."""

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array, record
from stream_app.jit.kernels import inlined, lean_kernel, step
from stream_app.jit.simd import LANES
from stream_app.learner.tree.observers.criterion import clear, copy_node

BATCH_ROWS = 1024
"""The most rows that a leaf works on at once."""
PADDED_ROWS = BATCH_ROWS + 2 * LANES
SPAN = record(start="i4", size="i4", capacity="i4")


class Observers(Component):
    """One per leaf and input. What an observer lacks of its leaf's total is the missing values."""

    size: int = 0
    """Nodes in use."""
    size_limit: int = 0
    pool_end: int = 0
    rows: Array = array("i8", "nodes")
    totals: Array = array("f8", "nodes", "sums")
    noise: Array = array("f8", "nodes", "outputs")
    """The sum of the squares of the rows' weighted residuals."""
    cubes: Array = array("f8", "nodes", "outputs")
    """And of their absolute cubes."""
    spans: Array = array(SPAN, "nodes", "inputs")
    pool: Array = array("f8", "pool", "sums")
    merits: Array = array("f8", "pool")
    """Of the split at each node, in the attempt that is under way."""

    def clear(self, leaves: Array) -> None:
        self.size -= self.spans["size"][leaves].sum()
        self.spans["size"][leaves] = self.totals[leaves] = 0
        self.rows[leaves] = self.noise[leaves] = self.cubes[leaves] = 0

    def nodes_of(self, spans: Array) -> Array:
        """A copy of these spans' nodes, one span after another."""
        spans = spans.flatten()
        nodes = np.empty((spans["size"].sum(), self.pool.shape[1]))
        _copy_spans(self.pool, spans, nodes, np.cumsum(spans["size"]) - spans["size"])
        return nodes

    def compact(self, spare: int) -> None:
        """Move the spans together, and leave more than `spare` nodes free."""
        spans = self.spans.reshape(-1)
        sizes = np.where(spans["size"] > 0, np.minimum(spans["capacity"], 2 * spans["size"] + 8), 0)
        starts, end = np.cumsum(sizes) - sizes, int(sizes.sum())
        pool = np.empty((end + end // 2 + 2 * spare, self.pool.shape[1]))
        _copy_spans(self.pool, spans, pool, starts)
        spans["start"], spans["capacity"] = starts, sizes
        self.pool, self.merits, self.pool_end = pool, np.empty(len(pool)), end


@inlined
def extent(span: Record) -> slice:
    return slice(span.start, span.start + span.size)


@inlined
def set_size(observers: Changed[Observers], span: Changed[Record], size: int) -> None:
    observers.size += size - span.size
    span.size = size


@step
def forget(observers: Changed[Observers], leaf: int) -> None:
    """Empty a leaf's observers. They keep their spans."""
    for input in range(observers.spans.shape[1]):
        set_size(observers, observers.spans[leaf, input], 0)
    clear(observers.totals[leaf])
    clear(observers.noise[leaf])
    clear(observers.cubes[leaf])
    observers.rows[leaf] = 0


@inlined
def capacity_for(size: int) -> int:
    return size + size // 4 + 4


@inlined
def reserve(observers: Changed[Observers], span: Changed[Record], size: int) -> None:
    """The pool must have `capacity_for(size)` nodes free."""
    if size > span.capacity:
        _copy(observers.pool, span, observers.pool, observers.pool_end)
        span.start, span.capacity = observers.pool_end, capacity_for(size)
        observers.pool_end += span.capacity


@inlined
def _copy(pool: Array, span: Record, other: Changed[Array], start: int) -> None:
    for node in range(span.size):
        copy_node(other[start + node], pool[span.start + node])


@lean_kernel
def _copy_spans(pool: Array, spans: Array, other: Changed[Array], starts: Array) -> None:
    for index in range(len(spans)):
        _copy(pool, spans[index], other, starts[index])
