"""Look-ahead: what a split would gain once each child had fitted its own linear model."""

from stream_app.jit.component import Array, Changed, Component, Record, array
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import simd_slices, slice_at
from stream_app.learner.least_squares import add_moments, eliminate, explained
from stream_app.learner.tree.batch import LeafBatch
from stream_app.learner.tree.observers.criterion import LEAST_ROWS
from stream_app.learner.tree.observers.pool import PADDED_ROWS
from stream_app.learner.tree.ridge import RIDGE, set_system
from stream_app.learner.tree.routing import goes_left


class LookAhead(Component):
    """The moments of a batch's residuals, and a workspace for those of one side of a split."""

    gram: Array = array("f8", 32, 32)
    cross: Array = array("f8", "outputs", 32)
    side_gram: Array = array("f8", 32, 32)
    side_cross: Array = array("f8", "outputs", 32)
    left_rows: Array = array("i4", PADDED_ROWS)
    right_rows: Array = array("i4", PADDED_ROWS)
    weights: Array = array("f8", PADDED_ROWS)
    design: Array = array("f8", "terms", PADDED_ROWS)
    residuals: Array = array("f8", "outputs", PADDED_ROWS)
    products: Array = array("f8", PADDED_ROWS)
    system: Array = array("f8", 32, "equation")


@inlined
def explained_unsplit(
    ahead: Changed[LookAhead], batch: LeafBatch, terms: Array, scales: Array
) -> float:
    """The residuals' sum of squares that one model explains, with each output's times its scale."""
    gram, cross, design = ahead.gram, ahead.cross, batch.design[: len(terms)]
    add_moments(
        gram, cross, 0.0, design, batch.residuals, batch.weights, batch.count, ahead.products
    )
    return _explained(ahead.system, terms, gram, cross, batch.count, scales)


@step
def explained_split(
    ahead: Changed[LookAhead], batch: LeafBatch, terms: Array, scales: Array, split: Record
) -> tuple[float, int]:
    """The same for a model on each side, and the smaller side's rows. Call the above first.

    Only the smaller side is summed. The other's moments are the batch's less those.
    """
    size, gram, cross = len(terms), ahead.side_gram, ahead.side_cross
    few = _gather_smaller_side(ahead, batch, size, split)
    if few < LEAST_ROWS:
        return 0.0, few
    design = ahead.design[:size]
    add_moments(gram, cross, 0.0, design, ahead.residuals, ahead.weights, few, ahead.products)
    smaller = _explained(ahead.system, terms, gram, cross, few, scales)
    for some in simd_slices(size):
        for term in range(size):
            gram[term][some] = ahead.gram[term][some] - gram[term][some]
        for output in range(len(cross)):
            cross[output][some] = ahead.cross[output][some] - cross[output][some]
    return smaller + _explained(ahead.system, terms, gram, cross, batch.count - few, scales), few


@inlined
def _gather_smaller_side(
    ahead: Changed[LookAhead], batch: LeafBatch, terms: int, split: Record
) -> int:
    left = right = 0
    for row in range(batch.count):
        ahead.left_rows[left] = ahead.right_rows[right] = row
        taken = goes_left(split, batch.inputs[split.input, row])
        left, right = left + taken, right + (not taken)
    rows, few = ahead.right_rows if right < left else ahead.left_rows, min(left, right)
    rows[slice_at(few)] = 0.0
    for some in simd_slices(few):
        places = rows[some]
        ahead.weights[some] = batch.weights[places]
        for term in range(terms):
            ahead.design[term][some] = batch.design[term][places]
        for output in range(len(batch.residuals)):
            ahead.residuals[output][some] = batch.residuals[output][places]
    return few


@step
def _explained(
    system: Changed[Array], terms: Array, gram: Array, cross: Array, rows: int, scales: Array
) -> float:
    set_system(system, terms, gram, cross, float(rows), RIDGE)
    eliminate(system, len(terms), len(cross))
    squares = 0.0
    for output in range(len(cross)):
        squares += scales[output] * explained(system, len(terms), output)
    return squares
