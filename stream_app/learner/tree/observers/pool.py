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
        spans["capacity"] = spans["size"]
        nodes = np.empty((spans["size"].sum(), self.pool.shape[1]))
        _move_spans(self.pool, spans, nodes)
        return nodes

    def compact(self, spare: int) -> None:
        """Move the spans together, and leave more than `spare` nodes free."""
        spans = self.spans.reshape(-1)
        end = _trim_spans(spans)
        pool = np.empty((end + end // 2 + 2 * spare, self.pool.shape[1]))
        _move_spans(self.pool, spans, pool)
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
def _trim_spans(spans: Changed[Array]) -> int:
    """Take away most of their spare room. Returns the capacity that they have left."""
    total = 0
    for index in range(len(spans)):
        span = spans[index]
        span.capacity = min(span.capacity, 2 * span.size + 8) if span.size else 0
        total += span.capacity
    return total


@lean_kernel
def _move_spans(pool: Array, spans: Changed[Array], other: Changed[Array]) -> None:
    start = 0
    for index in range(len(spans)):
        _copy(pool, spans[index], other, start)
        spans[index].start, start = start, start + spans[index].capacity
