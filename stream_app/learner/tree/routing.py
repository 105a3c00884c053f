"""Routes a row to its leaf, and scores it there."""

import numpy as np

from stream_app.jit.component import NONE, Array, Record
from stream_app.jit.hints import either
from stream_app.jit.kernels import inlined
from stream_app.learner.features.columns import Columns, clip
from stream_app.learner.tree.observers.criterion import MEMBERS
from stream_app.learner.tree.structure import Tree


@inlined
def goes_left(test: Record, value: float) -> bool:
    if np.isnan(value):
        return test.missing_left
    if not test.categorical:
        return value <= test.threshold
    found = False
    for member in range(MEMBERS):
        found |= test.members[member] == value
    return found and value >= 0


@inlined
def find_leaf(nodes: Array, root: int, inputs: Array) -> int:
    index = root
    while nodes[index].left != NONE:
        node = nodes[index]
        index = either(goes_left(node, inputs[node.input]), node.left, node.right)
    return index


@inlined
def leaf_score(tree: Tree, columns: Columns, leaf: int, output: int, inputs: Array) -> float:
    slopes, model = tree.slopes[leaf, output], tree.leaf_outputs[leaf, output]
    score = model.origin + slopes[0]
    for index in range(1, tree.leaves[leaf].terms):
        term = tree.terms[leaf, index]
        value = inputs[term.input]
        if not np.isnan(value):
            score += slopes[index] * (clip(value, columns.inputs[term.input]) - term.center)
    return clip(score, model)
