"""A leaf's latest rows as columns, newest first: what one update of the leaf works on."""

from typing import NamedTuple

import numpy as np

from stream_app.jit.component import Array, Changed, Component, Record, array
from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, step
from stream_app.jit.simd import before, simd_slices, slice_at, where
from stream_app.learner import losses
from stream_app.learner.effects import Effects
from stream_app.learner.features.columns import Columns, clip
from stream_app.learner.features.window import Window, oldest_serial, slot_of
from stream_app.learner.levels import Levels
from stream_app.learner.losses import Loss
from stream_app.learner.tree.observers.pool import BATCH_ROWS, PADDED_ROWS
from stream_app.learner.tree.structure import Tree


class TrainingData(NamedTuple):
    """All that a tree learns from. It changes none of it, so several trees can share it."""

    columns: Columns
    window: Window
    loss: Loss
    effects: Effects
    levels: Levels


class LeafBatch(Component):
    count: int = 0
    older: int = 0
    """The serial of the leaf's next older row."""
    slots: Array = array("i4", PADDED_ROWS)
    """In the window."""
    weights: Array = array("f8", PADDED_ROWS)
    inputs: Array = array("f8", "inputs", PADDED_ROWS)
    outputs: Array = array("f8", "outputs", PADDED_ROWS)
    design: Array = array("f8", "terms", PADDED_ROWS)
    """Ones, then each term's centered values."""
    responses: Array = array("f8", "outputs", PADDED_ROWS)
    """What the leaf's model should say: the outputs less its origin and the score's other parts."""
    fitted: Array = array("f8", "outputs", PADDED_ROWS)
    """What it says."""
    residuals: Array = array("f8", "outputs", PADDED_ROWS)


@step
def load_rows(
    batch: Changed[LeafBatch], tree: Tree, window: Window, serial: int, most: int
) -> None:
    """Gather a leaf's rows, from this one back. Missing values pad the last vector."""
    slots, count = batch.slots, 0
    oldest = oldest_serial(window)
    while serial >= oldest and count < min(most, BATCH_ROWS):
        slot = slots[count] = slot_of(window, serial)
        prefetch(window.inputs, slot, slot + 1)
        prefetch(window.outputs, slot, slot + 1)
        prefetch(window.weights, slot, slot + 1)
        serial, count = serial - tree.links[slot], count + 1
    slots[slice_at(count)], batch.count, batch.older = 0.0, count, serial
    for some in simd_slices(count):
        places, real = slots[some], before(some, count)
        batch.weights[some] = where(real, window.weights[places], 0.0)
        for input in range(len(batch.inputs)):
            batch.inputs[input][some] = where(real, window.inputs[:, input][places], np.nan)
        for output in range(len(batch.outputs)):
            batch.outputs[output][some] = where(real, window.outputs[:, output][places], np.nan)


@inlined
def center_values(
    centered: Changed[Array], values: Array, count: int, center: float, input: Record
) -> None:
    """A missing value stands at the center."""
    for rows in simd_slices(count):
        centered[rows] = where(np.isnan(values[rows]), 0.0, clip(values[rows], input) - center)


@step
def fill_design(batch: Changed[LeafBatch], tree: Tree, data: TrainingData, leaf: int) -> None:
    """Also the responses and the residuals."""
    columns, count = data.columns, batch.count
    for rows in simd_slices(count):
        batch.design[0][rows] = 1.0
    for index in range(1, tree.leaves[leaf].terms):
        term = tree.terms[leaf, index]
        input = columns.inputs[term.input]
        center_values(batch.design[index], batch.inputs[term.input], count, term.center, input)
    for output in range(len(batch.outputs)):
        responses = batch.responses[output]
        for rows in simd_slices(count):
            responses[rows] = batch.outputs[output][rows] - tree.leaf_outputs[leaf, output].origin
            responses[rows] -= tree.offsets[:, output][batch.slots[rows]]
        for row in range(count * data.window.sparse_scores.shape[2]):
            responses[row] -= data.window.sparse_scores[batch.slots[row], output, 0]
        for input in range(columns.input_count):
            if columns.inputs[input].categorical:
                categories = batch.inputs[input]
                for row in range(count):
                    if categories[row] >= 0:
                        responses[row] -= data.effects.values[int(categories[row]), output]
    fill_residuals(batch, tree, data, leaf)


@step
def fill_residuals(batch: Changed[LeafBatch], tree: Tree, data: TrainingData, leaf: int) -> None:
    """A missing target has a residual of 0."""
    for output in range(len(batch.outputs)):
        slopes, column = tree.slopes[leaf, output], data.columns.outputs[output]
        for rows in simd_slices(batch.count):
            fit = slopes[0]
            for term in range(1, tree.leaves[leaf].terms):
                fit += slopes[term] * batch.design[term][rows]
            residual = batch.responses[output][rows] - fit
            if column.low < column.high:
                residual = losses.residual(data.loss, batch.outputs[output][rows], residual, column)
            batch.fitted[output][rows] = fit
            batch.residuals[output][rows] = where(np.isnan(residual), 0.0, residual)
