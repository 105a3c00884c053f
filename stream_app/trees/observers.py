"""A leaf's observers, one per input: feeding them, asking them for cuts and pruning them."""

import numpy as np

from stream_app.trees import ebst
from stream_app.trees.categories import best_group, fold_lightest
from stream_app.trees.compiled import inlined, step
from stream_app.trees.layout import (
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
from stream_app.trees.linear import reach_of
from stream_app.trees.merit import Judge, clear


@inlined
def _room_for(size: int) -> int:
    return size + size // 4 + 4


@inlined
def most_keys(state: Record, categorical: bool, size: int) -> int:
    """How many of a batch's values become keys. The others are pruned as they arrive."""
    if state.textbook or categorical:
        return SHEET_ROWS
    return int(state.p[15]) if size == 0 else int(state.p[16])


@inlined
def pool_needed(tree: Tree, leaf: int) -> int:
    """The most pool that tending this leaf can take."""
    state, rows = tree.state[0], min(tree.leaves[leaf].unobserved, SHEET_ROWS)
    needed = _room_for(SHEET_ROWS)
    for input in range(state.inputs):
        size = tree.runs[leaf, input].size
        needed += _room_for(
            size + min(rows, most_keys(state, tree.inputs[input].categorical, size))
        )
    return needed


@step
def fill_sums(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """Turn the residuals and fitted values on the sheet into what each row adds to a node."""
    state = tree.state[0]
    for output in range(len(tree.outputs)):
        residuals, targets = sheet.sums[2 * output + RESIDUAL], sheet.sums[2 * output + TARGET]
        reach = reach_of(state, tree.leaf_outputs[leaf, output])
        for row in range(count):
            residual = min(max(residuals[row], -reach), reach)
            target = targets[row] + residual
            sheet.fits[output, row] = residual
            targets[row] = sheet.weights[row] * target
            residuals[row] = sheet.weights[row] * (target * target if state.textbook else residual)


@step
def add_totals(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    total = tree.totals[leaf]
    tree.leaves[leaf].observed_rows += count
    for row in range(count):
        total[WEIGHT] += sheet.weights[row]
    for output in range(len(tree.outputs)):
        residuals, targets = sheet.sums[2 * output + RESIDUAL], sheet.sums[2 * output + TARGET]
        residual_sum = target_sum = squares = 0.0
        for row in range(count):
            residual_sum += residuals[row]
            target_sum += targets[row]
            squares += residuals[row] * residuals[row]
        total[SUMS + 2 * output + RESIDUAL] += residual_sum
        total[SUMS + 2 * output + TARGET] += target_sum
        tree.leaf_outputs[leaf, output].noise += squares


@step
def observe(
    state: Record, pool: Array, run: Record, sheet: Sheet, input: int, count: int, most: int
) -> None:
    """Add the sheet's newest `count` rows to one observer, with up to `most` new keys."""
    keys, values = sheet.spare[2], sheet.columns[input]
    picked = ebst.pick_keys(values, count, most, keys)
    if picked == 0:
        return
    fresh = ebst.drop_known(pool[run.start :], run.size, keys, picked)
    if run.size + fresh > run.room:
        for node in range(run.size):
            for column in range(pool.shape[1]):
                pool[state.pool_end + node, column] = pool[run.start + node, column]
        run.start, run.room = state.pool_end, _room_for(run.size + fresh)
        state.pool_end += run.room
    ebst.insert_keys(pool[run.start :], run.size, keys, fresh)
    resize(state, run, run.size + fresh)
    nodes, sums = pool[run.start : run.start + run.size], sheet.sums
    ebst.add_rows(nodes, values, count, sheet.weights, sums, sheet.places)


@inlined
def resize(state: Record, run: Record, size: int) -> None:
    state.observed += size - run.size
    run.size = size


@inlined
def suggest(tree: Tree, sheet: Sheet, leaf: int, input: int, judge: Judge, cut: Record) -> None:
    """Write an observer's best split to `cut`."""
    state, run = tree.state[0], tree.runs[leaf, input]
    nodes, scratch = tree.pool[run.start : run.start + run.size], sheet.left
    cut.input = input
    if not tree.inputs[input].categorical:
        ebst.best_cut(nodes, judge, scratch, tree.merits[run.start :], cut)
    elif state.textbook:
        best_group(nodes, judge, scratch, 1, 0.0, cut)
    else:
        best_group(
            nodes, judge, scratch, state.member_limit, state.p[17] * np.log(run.size + 1), cut
        )


@step
def prune(tree: Tree, sheet: Sheet, leaf: int, bar: float) -> None:
    """Remove the candidates whose merit in the last attempt was under `bar`."""
    state, weight = tree.state[0], tree.totals[leaf, WEIGHT]
    for input in range(state.inputs):
        run = tree.runs[leaf, input]
        nodes, merits = tree.pool[run.start : run.start + run.size], tree.merits[run.start :]
        if tree.inputs[input].categorical:
            size = fold_lightest(nodes, sheet.left)
        elif state.textbook:
            size = ebst.prune(nodes, merits, bar)
        else:
            size = ebst.thin(nodes, merits, bar, weight / state.p[18], weight / state.p[19])
        resize(state, run, size)


@inlined
def forget(tree: Tree, leaf: int) -> None:
    """Empty the leaf's observers. Their room stays with it."""
    for input in range(tree.state[0].inputs):
        resize(tree.state[0], tree.runs[leaf, input], 0)
    clear(tree.totals[leaf])
    tree.leaves[leaf].observed_rows = 0
    for output in range(len(tree.outputs)):
        tree.leaf_outputs[leaf, output].noise = 0.0
