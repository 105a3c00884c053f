"""The loop that answers rows and learns from them."""

from enum import IntEnum

import numpy as np

from stream_app.trees import drift, feedback, growth, linear, observers
from stream_app.trees.answers import answer, find_leaf, leaf_score
from stream_app.trees.compiled import inlined, lean_kernel, step
from stream_app.trees.layout import NONE, Array, Rows, Sheet, Tree
from stream_app.trees.names import count_sightings, read_inputs, read_outputs
from stream_app.trees.splits import attempt
from stream_app.trees.tallies import tally
from stream_app.trees.window import hand_to, is_overdue, keep_row, lay_out, slot_of


class Stop(IntEnum):
    """Why the loop came back to Python."""

    DONE = 0
    NEEDS_ROOM = 1
    OVER_BUDGET = 2
    DRIFT = 3
    NEW_TARGET = 4
    NEW_INPUT = 5


@step
def tend(tree: Tree, sheet: Sheet, index: int) -> None:
    """Take in a leaf's waiting rows; after a grace period, split it or prune its observers."""
    state, leaf = tree.state[0], tree.leaves[index]
    attempts = leaf.waited >= leaf.attempt_at
    observes = attempts or is_overdue(state, leaf)
    wanted = max(leaf.unfitted, leaf.unobserved if observes else 0)
    if (attempts or leaf.rows < 64) and not state.textbook:
        wanted = max(wanted, int(state.p[33]))
    count = lay_out(state, tree.rows, tree.window, sheet, leaf.newest, wanted)
    linear.prepare(tree, sheet, index, count)
    linear.find_residuals(tree, sheet, index, count)
    if not state.textbook and linear.choose_terms(tree, sheet, index, count):
        linear.prepare(tree, sheet, index, count)
    if min(leaf.unfitted, count) > 0:
        linear.refit(tree, sheet, index, min(leaf.unfitted, count))
    leaf.unfitted = 0
    leaf.fit_at = (
        1 if state.textbook else min(max(int(leaf.rows * state.p[34]), 1), state.grace_period)
    )
    if not observes:
        return

    linear.find_residuals(tree, sheet, index, count)
    observers.fill_sums(tree, sheet, index, count)
    fresh, leaf.unobserved = min(leaf.unobserved, count), 0
    observers.add_totals(tree, sheet, index, fresh)
    for input in range(state.inputs):
        run = tree.runs[index, input]
        most = observers.most_keys(state, tree.inputs[input].categorical, run.size)
        observers.observe(state, tree.pool, run, sheet, input, fresh, most)
    if not attempts or leaf.observed_rows == 0:
        return

    leaf.waited = 0
    leaf.attempt_at = state.grace_period
    if not state.textbook:
        leaf.attempt_at = min(max(int(leaf.rows * state.p[35]), 1), state.grace_period)
    rows = 1 if state.textbook else leaf.observed_rows
    winner, bar = attempt(tree, sheet, index, count)
    if winner != NONE:
        cut = sheet.cuts[winner]
        cut.merit /= rows
        if growth.may_split(tree, index, cut.merit):
            growth.split(tree, index, cut)
        elif not state.textbook:
            observers.forget(tree, index)
            leaf.attempt_at = state.grace_period
    if tree.nodes[index].left == NONE:
        observers.prune(tree, sheet, index, bar)


@inlined
def _settle(tree: Tree, sheet: Sheet) -> Stop:
    """Do what the last row left to do, as far as there is room."""
    state = tree.state[0]
    while state.due > 0 and state.observed <= state.observed_limit:
        leaf = tree.queue[state.due - 1]
        crowded = state.pool_end + observers.pool_needed(tree, leaf) > len(tree.pool)
        if crowded or 2 * state.leaves + 2 > len(tree.nodes):
            return Stop.NEEDS_ROOM
        state.due -= 1
        tree.leaves[leaf].queued = False
        tend(tree, sheet, leaf)
    if state.observed > state.observed_limit or state.leaves > state.leaf_limit:
        return Stop.OVER_BUDGET
    if state.serial == len(tree.rows) < state.window_limit:
        return Stop.NEEDS_ROOM
    return Stop.DONE if state.suspect == NONE else Stop.DRIFT


@inlined
def _error(tree: Tree, values: Array, ticket: Array) -> float:
    """The error of the tree alone, over all outputs, each by the width of its range."""
    error = 0.0
    for index in range(len(tree.outputs)):
        output = tree.outputs[index]
        missed = abs(feedback.miss(values[index], ticket[index].base, output))
        if missed > 0 and output.high > output.low:
            error += missed / (output.high - output.low)
    return error


@inlined
def _learn(tree: Tree, sheet: Sheet, leaf: int, ids: Array, weight: float, given: Array) -> None:
    state, now = tree.state[0], sheet.ticket
    values = sheet.row[len(tree.inputs) :]
    feedback.note_outputs(tree, values)
    error = _error(tree, values, now)
    feedback.calibrate(tree, leaf, values, given, now)
    if not state.textbook:
        if len(ids):
            feedback.learn_effects(tree, leaf, values, ids, now)
        feedback.learn_momentum(tree, sheet, values, given, now)
    keep_row(tree, leaf, sheet.row, weight, error)
    if not state.textbook:
        drift.watch(state, tree.nodes, leaf, error)


@lean_kernel
def advance(
    tree: Tree,
    sheet: Sheet,
    features: Rows,
    targets: Rows,
    weights: Array,
    start: int,
    stop: int,
    tickets: Array,
    first: int,
    learns: bool,
) -> tuple[int, int, int]:
    """Answer rows `start` to `stop` and, if it `learns`, learn those that have a target.

    `tickets`, unless empty, has a row for each from `first` on. Answers are written there, unless
    it holds one given earlier, which is then the one scored. Returns why it stopped, at which row,
    and how many cells in the sheet's `new` need a name.
    """
    row, state = start, tree.state[0]
    while True:
        reason = _settle(tree, sheet)
        if reason != Stop.DONE or row == stop:
            return reason.value, row, 0
        present = 0
        if learns:
            present, unnamed = read_outputs(tree, sheet, targets, row)
            if unnamed:
                return Stop.NEW_TARGET.value, row, unnamed
        count, unnamed = read_inputs(tree, sheet, features, row)
        if unnamed and present:
            return Stop.NEW_INPUT.value, row, unnamed
        leaf, ids = find_leaf(tree.nodes, state.root, sheet.row), sheet.ids[:count]
        answer(tree, leaf, sheet.row, ids, sheet.ticket)
        given = sheet.ticket
        if len(tickets):
            given = tickets[row - first]
            if _is_blank(given):
                for output in range(len(given)):
                    given[output] = sheet.ticket[output]
        if present:
            tally(tree, sheet.row[len(tree.inputs) :], given)
        if present and weights[row] > 0:
            if feedback.note_inputs(tree, sheet.row):
                count_sightings(tree, sheet, features, row)
            _learn(tree, sheet, leaf, ids, weights[row], given)
        row += 1


@inlined
def _is_blank(ticket: Array) -> bool:
    blank = True
    for output in range(len(ticket)):
        blank &= np.isnan(ticket[output].score)
    return blank


@lean_kernel
def replay(tree: Tree, sheet: Sheet, root: int, serials: Array) -> float:
    """Hand rows of the window to another subtree. Returns its total error on them."""
    total = 0.0
    for serial in serials:
        row = tree.window[slot_of(tree.rows, serial)]
        leaf = find_leaf(tree.nodes, root, row)
        for output in range(len(tree.outputs)):
            sheet.ticket[output].base = leaf_score(tree, leaf, output, row)
            for input in range(tree.state[0].inputs):
                if tree.inputs[input].categorical and row[input] >= 0:
                    sheet.ticket[output].base += tree.effects[int(row[input]), output]
        total += _error(tree, row[len(tree.inputs) :], sheet.ticket)
        hand_to(tree, leaf, serial)
    return total
