"""The loop that answers rows and learns from them."""

from enum import IntEnum

import numpy as np

from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.learner import drift, feedback, observers, tuning
from stream_app.learner.answers import answer, find_leaf, leaf_score, with_effects
from stream_app.learner.effects import learn_effects
from stream_app.learner.layout import NONE, Array, Sheet, Tree, open_rows, open_sheet, open_tree
from stream_app.learner.names import (
    ROWS_AHEAD,
    count_sightings,
    name_category,
    read_ahead,
    read_inputs,
    read_outputs,
)
from stream_app.learner.offsets import learn_offsets
from stream_app.learner.tallies import tally
from stream_app.learner.tending import tend
from stream_app.learner.thresholds import refine_threshold
from stream_app.learner.window import hand_to, keep_row, slot_of


class Stop(IntEnum):
    """Why the loop came back to Python."""

    DONE = 0
    NEEDS_POOL = 1
    NEEDS_NODES = 2
    NEEDS_WINDOW = 3
    OVER_BUDGET = 4
    DRIFT = 5
    FIRST_LOOK = 6
    NEW_TARGET = 7
    NEW_INPUT = 8


@inlined
def _settle(tree: Tree, sheet: Sheet) -> Stop:
    """Do what the last row left to do, as far as there is room."""
    state = tree.state[0]
    while state.due > 0 and state.observed <= state.observed_limit:
        leaf = tree.queue[state.due - 1]
        if state.pool_end + observers.pool_needed(tree, leaf) > len(tree.pool):
            return Stop.NEEDS_POOL
        if 2 * state.leaves + 2 > len(tree.nodes):
            return Stop.NEEDS_NODES
        state.due -= 1
        tree.leaves[leaf].queued = False
        tend(tree, sheet, leaf)
    if state.observed > state.observed_limit or state.leaves > state.leaf_limit:
        return Stop.OVER_BUDGET
    if state.look_due:
        return Stop.FIRST_LOOK
    if state.serial == len(tree.rows) < state.window_limit:
        return Stop.NEEDS_WINDOW
    return Stop.DONE if state.suspect == NONE else Stop.DRIFT


@inlined
def _error(tree: Tree, values: Array, ticket: Array) -> float:
    """The error over all outputs, each by the width of its range."""
    error = 0.0
    for index in range(len(tree.outputs)):
        output = tree.outputs[index]
        missed = abs(feedback.miss(values[index], ticket[index].score, output))
        if missed > 0 and output.high > output.low:
            error += missed / (output.high - output.low)
    return error


@inlined
def _learn(tree: Tree, sheet: Sheet, leaf: int, ids: Array, weight: float, given: Array) -> None:
    state, now = tree.state[0], sheet.ticket
    values = sheet.row[len(tree.inputs) :]
    feedback.note_outputs(tree, values)
    error = _error(tree, values, now)
    outlier = feedback.calibrate(tree, leaf, values, given, now)
    if not state.textbook:
        leaf = refine_threshold(tree, leaf, sheet.row, now) if outlier else leaf
        feedback.widen_leaf(tree, leaf, values, ids)
    keep_row(tree, leaf, sheet.row, weight, error)
    if not state.textbook:
        state.mean_weight += (weight - state.mean_weight) / min(state.serial, tuning.TYPICAL_ROWS)
        if len(ids):
            learn_effects(tree, leaf, values, weight / state.mean_weight, ids, now)
        learn_offsets(tree, sheet, values, weight / state.mean_weight, given, now)
        drift.watch(state, tree.nodes, leaf, error)
        drift.watch_recovery(state, tree.nodes[state.root])


@lean_kernel
def advance(
    tree_address: int,
    sheet_address: int,
    features_address: int,
    targets_address: int,
    weights: Array,
    start: int,
    stop: int,
    tickets: Array,
    places: Array,
    learns: bool,
) -> tuple[int, int, int]:
    """Answer rows `start` to `stop` and, if it `learns`, learn those that have a target.

    `places`, unless empty, says where in `tickets` each row's answer goes, and ends with `stop`.
    A ticket that holds one given earlier is the one scored. Returns why it stopped, at which row,
    and how many rows of the pool it needs, or how many cells in the sheet's `new` need a name.
    """
    tree, sheet = open_tree(tree_address), open_sheet(sheet_address)
    features, targets = open_rows(features_address), open_rows(targets_address)
    row, state = start, tree.state[0]
    while True:
        reason = _settle(tree, sheet)
        if reason == Stop.NEEDS_POOL:
            return reason.value, row, observers.pool_needed(tree, tree.queue[state.due - 1])
        if reason != Stop.DONE or row == stop:
            return reason.value, row, 0
        present = 0
        read_ahead(features, row)
        if learns:
            read_ahead(targets, row)
            prefetch(weights, row + ROWS_AHEAD, row + ROWS_AHEAD + 1)
            present, unnamed = read_outputs(tree, sheet, targets, row)
            if unnamed:
                return Stop.NEW_TARGET.value, row, unnamed
        count, unnamed = read_inputs(tree, sheet, features, row)
        if unnamed and present:
            if name_category(tree, sheet, features, unnamed):
                continue
            return Stop.NEW_INPUT.value, row, unnamed
        leaf, ids = find_leaf(tree.nodes, state.root, sheet.row), sheet.ids[:count]
        answer(tree, leaf, sheet.row, ids, sheet.ticket)
        given = sheet.ticket
        if len(places):
            place = places[len(places) - (stop - row)]
            prefetch(tickets, place + 1, place + 2)
            given = tickets[place]
            if np.isnan(given[0].margin):
                given[0].margin = 0.0  # answered, even if by a tree with no outputs yet
                for output in range(len(tree.outputs)):
                    given[output] = sheet.ticket[output]
        if present:
            tally(tree, sheet.row[len(tree.inputs) :], given)
        if present and weights[row] > 0:
            if feedback.note_inputs(tree, sheet.row):
                count_sightings(tree, sheet, features, row)
            _learn(tree, sheet, leaf, ids, weights[row], given)
        row += 1


@lean_kernel
def replay(tree_address: int, sheet_address: int, root: int, serials: Array) -> float:
    """Hand rows of the window to another subtree. Returns its total error on them."""
    tree, sheet, total = open_tree(tree_address), open_sheet(sheet_address), 0.0
    for serial in serials:
        row = tree.window[slot_of(tree.rows, serial)]
        leaf, count = find_leaf(tree.nodes, root, row), 0
        for input in range(tree.state[0].inputs):
            if tree.inputs[input].categorical and row[input] >= 0:
                sheet.ids[count], count = int(row[input]), count + 1
        for output in range(len(tree.outputs)):
            score = leaf_score(tree, leaf, output, row)
            sheet.ticket[output].score = with_effects(tree, score, sheet.ids[:count], output)
        total += _error(tree, row[len(tree.inputs) :], sheet.ticket)
        hand_to(tree, leaf, serial)
    return total
