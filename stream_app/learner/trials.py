"""What linear models would explain of the sheet's residuals, without a cut and with it."""

from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import simd_slices, slice_at
from stream_app.learner import tuning
from stream_app.learner.algebra import add_products, eliminate, explained
from stream_app.learner.answers import goes_left
from stream_app.learner.layout import Record, Sheet, Tree
from stream_app.learner.merit import LEAST_ROWS
from stream_app.learner.ridge import set_system

WHOLE, SIDE = 0, 1
"""Which of the sheet's moments."""


@inlined
def explained_by_one(tree: Tree, sheet: Sheet, leaf: int, count: int) -> float:
    """This comes first, since a cut's larger side is these moments less the smaller side's."""
    for rows in simd_slices(count):
        sheet.spare[0][rows] = sheet.weights[rows]
    design = sheet.design[: tree.leaves[leaf].terms]
    gram, cross = sheet.grams[WHOLE], sheet.crosses[WHOLE]
    add_products(design, sheet.residuals, sheet.spare, count, 0.0, gram, cross)
    return _explained(tree, sheet, leaf, WHOLE, count)


@step
def explained_by_two(tree: Tree, sheet: Sheet, leaf: int, count: int, cut: Record) -> float:
    size, outputs = tree.leaves[leaf].terms, len(tree.outputs)
    few = _copy_smaller_side(sheet, size, count, cut)
    if few < LEAST_ROWS:
        return 0.0
    gram, cross, goals = sheet.grams[SIDE], sheet.crosses[SIDE], sheet.side[size : size + outputs]
    add_products(sheet.side[:size], goals, sheet.spare, few, 0.0, gram, cross)
    smaller = _explained(tree, sheet, leaf, SIDE, few)
    for terms in simd_slices(size):
        for term in range(size):
            gram[term][terms] = sheet.grams[WHOLE, term][terms] - gram[term][terms]
        for output in range(outputs):
            cross[output][terms] = sheet.crosses[WHOLE, output][terms] - cross[output][terms]
    return smaller + _explained(tree, sheet, leaf, SIDE, count - few)


@inlined
def _copy_smaller_side(sheet: Sheet, terms: int, count: int, cut: Record) -> int:
    """Its design and residuals go to `side`, and its weights to `spare[0]`. Returns its rows."""
    left = right = 0
    for row in range(count):
        sheet.places[0, left] = sheet.places[1, right] = row
        taken = goes_left(cut, sheet.columns[cut.input, row])
        left, right = left + taken, right + (not taken)
    rows, few = sheet.places[int(right < left)], min(left, right)
    rows[slice_at(few)] = 0.0
    for some in simd_slices(few):
        places = rows[some]
        sheet.spare[0][some] = sheet.weights[places]
        for term in range(terms):
            sheet.side[term][some] = sheet.design[term][places]
        for output in range(len(sheet.residuals)):
            sheet.side[terms + output][some] = sheet.residuals[output][places]
    return few


@step
def _explained(tree: Tree, sheet: Sheet, leaf: int, part: int, rows: int) -> float:
    size, gram, cross = tree.leaves[leaf].terms, sheet.grams[part], sheet.crosses[part]
    set_system(tree, leaf, gram, cross, float(rows), tuning.RIDGE, sheet.system)
    eliminate(sheet.system, size, len(tree.outputs))
    squares = 0.0
    for output in range(len(tree.outputs)):
        squares += sheet.scales[output] * explained(sheet.system, size, output)
    return squares
