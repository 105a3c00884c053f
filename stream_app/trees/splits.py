"""Whether a leaf splits, and where: by the textbook's rule, or by trying the best cuts out."""

import numpy as np

from stream_app.trees.algebra import add_products, factor, solve
from stream_app.trees.answers import goes_left
from stream_app.trees.compiled import inlined, step
from stream_app.trees.layout import (
    NONE,
    RESIDUAL,
    SHEET_ROWS,
    SUMS,
    TARGET,
    WEIGHT,
    Array,
    Record,
    Sheet,
    Tree,
)
from stream_app.trees.linear import add_ridge
from stream_app.trees.merit import LEAST_ROWS, VARIANCE_REDUCTION, Judge, variance
from stream_app.trees.observers import add_totals, forget, observe, suggest


@inlined
def _judge(tree: Tree, sheet: Sheet, leaf: int, criterion: int) -> Judge:
    total = tree.totals[leaf]
    row_weight = 1.0 if tree.state[0].textbook else total[WEIGHT] / tree.leaves[leaf].observed_rows
    return Judge(total, sheet.scales[: len(tree.outputs)], criterion, LEAST_ROWS * row_weight)


@inlined
def _set_scales(tree: Tree, sheet: Sheet, leaf: int) -> None:
    """Put merits in units of the noise, so that no target outweighs another by its scale."""
    state, total, outputs = tree.state[0], tree.totals[leaf], len(tree.outputs)
    pooled = 0.0
    for index in range(outputs):
        output, column = tree.outputs[index], SUMS + 2 * index
        if state.textbook:
            noise = variance(total[WEIGHT], total[column + TARGET], total[column + RESIDUAL])
        else:
            row_weight = total[WEIGHT] / tree.leaves[leaf].observed_rows
            floor = row_weight * (1e-4 * (output.high - output.low)) ** 2
            noise = tree.leaf_outputs[leaf, index].noise / total[WEIGHT] + floor
        sheet.scales[index] = 1 / (outputs * noise) if noise > 0 else 0.0
        pooled += noise
    if state.classifies:
        for index in range(outputs):
            sheet.scales[index] = 1 / pooled if pooled > 0 else 0.0


@inlined
def _best_two(cuts: Array) -> tuple[int, int]:
    first = second = NONE
    for index in range(len(cuts)):
        if cuts[index].merit <= 0:
            continue
        if first == NONE or cuts[index].merit > cuts[first].merit:
            first, second = index, first
        elif second == NONE or cuts[index].merit > cuts[second].merit:
            second = index
    return first, second


@step
def attempt(tree: Tree, sheet: Sheet, leaf: int, count: int) -> tuple[int, float]:
    """Returns the cut on the sheet to split by, or NONE; and the merit under which cuts are bad."""
    state, inputs = tree.state[0], tree.state[0].inputs
    _set_scales(tree, sheet, leaf)
    # The observers keep the merits of the last pass for pruning, so residuals go last.
    for side in range(1 if state.textbook else 2):
        criterion = VARIANCE_REDUCTION if state.textbook else (TARGET, RESIDUAL)[side]
        judge, first = _judge(tree, sheet, leaf, criterion), inputs * (criterion == TARGET)
        for input in range(inputs):
            suggest(tree, sheet, leaf, input, judge, sheet.cuts[first + input])
    best, second = _best_two(sheet.cuts[:inputs])
    if best == NONE:
        return NONE, 0.0
    rows = tree.totals[leaf, WEIGHT] if state.textbook else tree.leaves[leaf].observed_rows
    bound = np.sqrt(state.surprise / (2 * rows))
    ratio = 0.0 if second == NONE else sheet.cuts[second].merit / sheet.cuts[best].merit
    bar = sheet.cuts[best].merit * (ratio - 2 * bound)
    if state.textbook:
        return (best if ratio < 1 - bound or bound < state.tie_threshold else NONE), bar

    needed = state.p[31 if state.classifies else 20] * state.surprise + 2 * np.log(
        max(inputs / 10, 1.0)
    )
    if bound < state.tie_threshold:
        needed *= state.p[21]
    by_target = _best_two(sheet.cuts[inputs : 2 * inputs])
    shortlist = (best, second, by_target[0], by_target[1])
    winner, whole = NONE, _fit_side(tree, sheet, leaf, count, sheet.cuts[best], True)
    for place in range(len(shortlist)):
        if shortlist[place] == NONE or (int(state.p[29]) >> place) & 1:
            continue
        index = shortlist[place] + inputs * (place >= 2)
        cut = sheet.cuts[index]
        gain = _fit_side(tree, sheet, leaf, count, cut, False) - whole
        gain -= state.p[22] * (tree.leaves[leaf].terms - 1)
        evidence = max(gain, cut.merit if place < 2 else 0.0)
        if evidence > needed:
            winner, needed = index, evidence
    if winner != NONE:
        _sharpen(tree, sheet, leaf, count, winner)
        sheet.cuts[winner].merit = needed
    return winner, bar


@step
def _fit_side(tree: Tree, sheet: Sheet, leaf: int, count: int, cut: Record, whole: bool) -> float:
    """What linear models explain of the sheet's residuals: one for the `whole`, or one a side.

    The whole goes first: the right side is its moments less the left's.
    """
    size, outputs = tree.leaves[leaf].terms, len(tree.outputs)
    grams, crosses, matrix = sheet.grams, sheet.crosses, sheet.grams[3]
    side, rows = (0 if whole else 1), 0
    for row in range(count):
        taken = whole or goes_left(cut, sheet.columns[cut.input, row])
        sheet.spare[0, row] = sheet.weights[row] * taken
        rows += taken
    if not whole and min(rows, count - rows) < LEAST_ROWS:
        return 0.0
    for term in range(size):
        for other in range(term + 1):
            grams[side, term, other] = 0.0
        for output in range(outputs):
            crosses[side, output, term] = 0.0
    design, residuals = sheet.design[:size], sheet.fits[:outputs]
    add_products(design, residuals, sheet.spare, count, grams[side], crosses[side])
    if not whole:
        for term in range(size):
            for other in range(term + 1):
                grams[2, term, other] = grams[0, term, other] - grams[1, term, other]
            for output in range(outputs):
                crosses[2, output, term] = crosses[0, output, term] - crosses[1, output, term]
    explained = 0.0
    for part in range(side, 1 if whole else 3):
        add_ridge(
            grams[part], size, count - rows if part == 2 else rows, tree.state[0].p[23], matrix
        )
        factor(matrix, size)
        for output in range(outputs):
            for term in range(size):
                crosses[3, output, term] = crosses[part, output, term]
            explained += sheet.scales[output] * solve(matrix, size, crosses[3, output])
    return explained


@inlined
def _sharpen(tree: Tree, sheet: Sheet, leaf: int, count: int, winner: int) -> None:
    """Place a threshold exactly, by an unpruned E-BST of the sheet, midway between two values."""
    state, cut = tree.state[0], sheet.cuts[winner]
    if cut.categorical:
        return
    values = sheet.columns[cut.input]
    if count >= min(tree.leaves[leaf].observed_rows // 2, SHEET_ROWS // 2):
        exact, run = sheet.cuts[2 * state.inputs], tree.runs[leaf, cut.input]
        forget(tree, leaf)
        add_totals(tree, sheet, leaf, count)
        observe(state, tree.pool, run, sheet, cut.input, count, SHEET_ROWS)
        criterion = TARGET if winner >= state.inputs else RESIDUAL
        suggest(tree, sheet, leaf, cut.input, _judge(tree, sheet, leaf, criterion), exact)
        if exact.merit > 0:
            cut.threshold, cut.missing_left = exact.threshold, exact.missing_left
            above = np.inf
            for row in range(count):
                above = values[row] if cut.threshold < values[row] < above else above
            if above < np.inf and cut.threshold + (above - cut.threshold) / 2 < above:
                cut.threshold += (above - cut.threshold) / 2
