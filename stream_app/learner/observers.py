"""A leaf's observers, one per input: feeding them, asking them for cuts and pruning them."""

import numpy as np

from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import LANES
from stream_app.learner import ebst, tuning
from stream_app.learner.algebra import square
from stream_app.learner.categories import best_group, fold_lightest
from stream_app.learner.layout import (
    NONE,
    OBSERVERS_AT_ONCE,
    RESIDUAL,
    SHEET_ROWS,
    SUMS,
    TARGET,
    WEIGHT,
    Record,
    Sheet,
    Tree,
)
from stream_app.learner.linear import reach_of
from stream_app.learner.merit import Judge, clear
from stream_app.learner.pool import make_room, room_for


@inlined
def most_keys(state: Record, categorical: bool, size: int) -> int:
    """How many of a batch's values become keys. The others are pruned as they arrive."""
    if state.textbook or categorical:
        return SHEET_ROWS
    return tuning.FIRST_KEYS if size == 0 else tuning.LATER_KEYS


@inlined
def pool_needed(tree: Tree, leaf: int) -> int:
    """The most pool that tending this leaf can take."""
    state, rows = tree.state[0], min(tree.leaves[leaf].unobserved, SHEET_ROWS)
    moving = largest = 0
    for input in range(state.inputs):
        run = tree.runs[leaf, input]
        size = run.size + min(rows, most_keys(state, tree.inputs[input].categorical, run.size))
        moving, largest = moving + room_for(size) * (size > run.room), max(largest, size)
    # After those come the observer that sharpens a cut, and any observer's merits by target.
    exact = _exact_keys(tree.leaves[leaf])
    return moving + room_for(exact) + max(largest, exact) + LANES


@inlined
def _exact_keys(leaf: Record) -> int:
    return min(leaf.rows + 1, SHEET_ROWS)


@step
def fill_sums(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    """Hold outliers' residuals back, and work out what each row adds to an observer node."""
    state, sums = tree.state[0], sheet.sums
    for output in range(len(tree.outputs)):
        residuals, fits, column = sheet.residuals[output], sheet.fits[output], SUMS + 2 * output
        reach = reach_of(state, tree.leaf_outputs[leaf, output], tuning.SPLIT_OUTLIER)
        for row in range(count):
            residual = residuals[row] = min(max(residuals[row], -reach), reach)
            weight, target = sheet.weights[row], fits[row] + residual
            sums[row, WEIGHT], sums[row, column + TARGET] = weight, weight * target
            sums[row, column + RESIDUAL] = weight * (square(target) if state.textbook else residual)


@inlined
def _add_totals(tree: Tree, sheet: Sheet, leaf: int, count: int) -> None:
    tree.leaves[leaf].observed_rows += count
    for column in range(WEIGHT, sheet.sums.shape[1]):
        total = squares = 0.0
        for row in range(count):
            total += sheet.sums[row, column]
            squares += square(sheet.sums[row, column])
        tree.totals[leaf, column] += total
        if column >= SUMS and (column - SUMS) % 2 == RESIDUAL:
            tree.leaf_outputs[leaf, (column - SUMS) // 2].noise += squares


@step
def _add_keys(tree: Tree, sheet: Sheet, run: Record, input: int, count: int, most: int) -> None:
    state, pool = tree.state[0], tree.pool
    nodes, places = pool[run.start : run.start + run.size], sheet.places[OBSERVERS_AT_ONCE]
    fresh = ebst.pick_keys(nodes, sheet.columns[input], count, most, sheet.spare, places)
    make_room(state, pool, run, run.size + fresh)
    ebst.insert_keys(pool[run.start :], run.size, sheet.spare[0], fresh)
    resize(state, run, run.size + fresh)


@step
def observe(tree: Tree, sheet: Sheet, leaf: int, count: int, only: int) -> None:
    """Add the sheet's newest `count` rows to all observers, or with every key to `only` one."""
    _add_totals(tree, sheet, leaf, count)
    first, stop = (0, tree.state[0].inputs) if only == NONE else (only, only + 1)
    waiting = 0
    for input in range(first, stop):
        run = tree.runs[leaf, input]
        most = most_keys(tree.state[0], tree.inputs[input].categorical, run.size)
        most = most if only == NONE else _exact_keys(tree.leaves[leaf])
        _add_keys(tree, sheet, run, input, count, most)
        nodes = tree.pool[run.start : run.start + run.size]
        ebst.find_nodes(nodes, run.start, sheet.columns[input], count, sheet.places[waiting])
        waiting += run.size > 0
        if waiting == OBSERVERS_AT_ONCE or input == stop - 1:
            ebst.add_rows(tree.pool, sheet.places[:waiting], count, sheet.sums)
            waiting = 0


@inlined
def resize(state: Record, run: Record, size: int) -> None:
    state.observed += size - run.size
    run.size = size


@step
def suggest(tree: Tree, sheet: Sheet, leaf: int, input: int, judge: Judge, cut: Record) -> None:
    """Write an observer's best split to `cut`."""
    state, run = tree.state[0], tree.runs[leaf, input]
    nodes, scratch = tree.pool[run.start : run.start + run.size], sheet.left
    cut.input, cut.gap_low, cut.gap_high = input, 0.0, 0.0
    if not tree.inputs[input].categorical:
        # Pruning goes by residuals, so the merits by target are not kept.
        merits = tree.merits[state.pool_end if judge.criterion == TARGET else run.start :]
        ebst.best_cut(nodes, judge, scratch, merits, cut)
    elif state.textbook:
        best_group(nodes, judge, scratch, 1, 0.0, cut)
    else:
        best_group(nodes, judge, scratch, state.member_limit, np.log(run.size + 1), cut)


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
            size = ebst.thin(
                nodes, merits, bar, weight / tuning.COARSE_NODES, weight / tuning.FINE_NODES
            )
        resize(state, run, size)


@step
def forget(tree: Tree, leaf: int) -> None:
    """Empty the leaf's observers. Their room stays with it."""
    for input in range(tree.state[0].inputs):
        resize(tree.state[0], tree.runs[leaf, input], 0)
    clear(tree.totals[leaf])
    tree.leaves[leaf].observed_rows = 0
    for output in range(len(tree.outputs)):
        tree.leaf_outputs[leaf, output].noise = 0.0
