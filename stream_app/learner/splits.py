"""Whether a leaf splits, and where: by the textbook's rule, or by trying the best cuts out."""

from typing import NamedTuple

import numpy as np

from stream_app.jit.kernels import inlined, step
from stream_app.learner import tuning
from stream_app.learner.algebra import square
from stream_app.learner.layout import (
    KEY,
    NONE,
    RESIDUAL,
    SHEET_ROWS,
    TARGET,
    WEIGHT,
    Array,
    Record,
    Sheet,
    Tree,
)
from stream_app.learner.merit import LEAST_ROWS, VARIANCE_REDUCTION, Judge, leaf_variance
from stream_app.learner.observers import forget, observe, suggest
from stream_app.learner.thresholds import midway
from stream_app.learner.trials import explained_by_one, explained_by_two


class Verdict(NamedTuple):
    best: int
    """The input with the best cut, or NONE."""
    second: int
    clear: bool
    """Whether the textbook's rule says to split."""
    needed: float
    """The merit that chance would not explain."""
    bar: float
    """The merit under which a cut is bad."""


@inlined
def _judge(tree: Tree, sheet: Sheet, leaf: int, criterion: int) -> Judge:
    total = tree.totals[leaf]
    row_weight = 1.0 if tree.state[0].textbook else total[WEIGHT] / tree.leaves[leaf].observed_rows
    return Judge(total, sheet.scales, criterion, LEAST_ROWS * row_weight, sheet.sides)


@inlined
def _set_scales(tree: Tree, sheet: Sheet, leaf: int) -> None:
    """Put merits in units of the noise, so that no target outweighs another by its scale."""
    state, total, outputs = tree.state[0], tree.totals[leaf], len(tree.outputs)
    pooled = 0.0
    for index in range(outputs):
        output = tree.outputs[index]
        if state.textbook:
            noise = leaf_variance(total, index)
        else:
            row_weight = total[WEIGHT] / tree.leaves[leaf].observed_rows
            least = tuning.LEAST_CLASS_NOISE if state.classifies else tuning.LEAST_NOISE
            floor = row_weight * least * square(output.high - output.low)
            noise = tree.leaf_outputs[leaf, index].noise / total[WEIGHT] + floor
            # Rows that echo one another are less evidence than their number.
            noise /= 1 - output.echo
        sheet.scales[index] = 1 / (outputs * noise) if noise > 0 else 0.0
        pooled += noise
    if state.classifies:
        for index in range(outputs):
            sheet.scales[index] = 1 / pooled if pooled > 0 else 0.0


@step
def _best_two(tree: Tree, sheet: Sheet, leaf: int, criterion: int, cuts: Array) -> tuple[int, int]:
    """Ask each observer for its best cut. Returns the inputs of the best two."""
    judge, first, second = _judge(tree, sheet, leaf, criterion), NONE, NONE
    for input in range(tree.state[0].inputs):
        suggest(tree, sheet, leaf, input, judge, cuts[input])
        if cuts[input].merit <= 0:
            continue
        if first == NONE or cuts[input].merit > cuts[first].merit:
            first, second = input, first
        elif second == NONE or cuts[input].merit > cuts[second].merit:
            second = input
    return first, second


@inlined
def survey(tree: Tree, sheet: Sheet, leaf: int) -> Verdict:
    """Compare the observers' best cuts, which are left in `cuts[0]`, by the Hoeffding bound."""
    state, cuts = tree.state[0], sheet.cuts[RESIDUAL]
    _set_scales(tree, sheet, leaf)
    criterion = VARIANCE_REDUCTION if state.textbook else RESIDUAL
    best, second = _best_two(tree, sheet, leaf, criterion, cuts)
    if best == NONE:
        return Verdict(best, second, False, np.inf, 0.0)
    rows = tree.totals[leaf, WEIGHT] if state.textbook else tree.leaves[leaf].observed_rows
    bound = np.sqrt(state.surprise / (2 * rows))
    ratio = 0.0 if second == NONE else cuts[second].merit / cuts[best].merit
    tied = bound < state.tie_threshold
    needed = state.surprise + 2 * np.log(max(state.inputs / 10, 1.0))
    clear = state.textbook and (ratio < 1 - bound or tied)
    bar = cuts[best].merit * (ratio - 2 * bound)
    return Verdict(best, second, clear, needed * tuning.TIED if tied else needed, bar)


@step
def try_out(
    tree: Tree, sheet: Sheet, leaf: int, count: int, verdict: Verdict, thorough: bool
) -> bool:
    """Fit children to the sheet's rows for the best few cuts. The winner goes to `cuts[2, 0]`.

    Residuals alone are blind to a pure interaction, so a `thorough` trial takes in the cuts that
    are best for the target too.
    """
    by_target = (NONE, NONE)
    if thorough:
        by_target = _best_two(tree, sheet, leaf, TARGET, sheet.cuts[TARGET])
    shortlist = (verdict.best, verdict.second, by_target[0], by_target[1])
    winner, criterion, most = sheet.cuts[2, 0], NONE, verdict.needed
    whole = explained_by_one(tree, sheet, leaf, count)
    for place in range(len(shortlist)):
        if shortlist[place] == NONE:
            continue
        side = RESIDUAL if place < 2 else TARGET
        cut = sheet.cuts[side, shortlist[place]]
        gain = explained_by_two(tree, sheet, leaf, count, cut) - whole
        gain -= tuning.SLOPE_TOLL * (tree.leaves[leaf].terms - 1)
        evidence = max(gain, cut.merit if side == RESIDUAL else 0.0)
        if evidence > most:
            sheet.cuts[2, 0], criterion, most = cut, side, evidence
    if criterion == NONE:
        return False
    if not winner.categorical and count >= min(tree.leaves[leaf].observed_rows, SHEET_ROWS) // 2:
        _sharpen(tree, sheet, leaf, count, criterion, winner)
    winner.merit = most
    return True


@inlined
def _sharpen(tree: Tree, sheet: Sheet, leaf: int, count: int, criterion: int, cut: Record) -> None:
    """Place a threshold exactly, midway between two values, by an unpruned E-BST around it."""
    values, run = sheet.columns[cut.input], tree.runs[leaf, cut.input]
    low, high = -np.inf, np.inf
    for node in range(run.start, run.start + run.size):
        key = tree.pool[node, KEY]
        low = (
            tree.pool[max(node - 1, run.start), KEY]
            if run.start < node and key < cut.threshold
            else low
        )
        if key > cut.threshold and high == np.inf and node + 1 < run.start + run.size:
            high = tree.pool[node + 1, KEY]
    for row in range(count):
        values[row] = values[row] if np.isnan(values[row]) else min(max(values[row], low), high)
    exact = sheet.cuts[criterion, cut.input]
    forget(tree, leaf)
    observe(tree, sheet, leaf, count, cut.input)
    suggest(tree, sheet, leaf, cut.input, _judge(tree, sheet, leaf, criterion), exact)
    if exact.merit > 0 and exact.threshold > low:
        cut.threshold, cut.missing_left, above = exact.threshold, exact.missing_left, np.inf
        for row in range(count):
            above = values[row] if cut.threshold < values[row] < above else above
        if above < high:
            cut.gap_low, cut.gap_high = cut.threshold, above
            cut.threshold = midway(cut.gap_low, cut.gap_high)
