"""Category effects: what each category adds to every answer, wherever in the tree a row goes."""

import numpy as np

from stream_app.jit.kernels import step
from stream_app.learner import tuning
from stream_app.learner.feedback import miss
from stream_app.learner.layout import Array, Tree
from stream_app.learner.linear import reach_of


@step
def learn_effects(
    tree: Tree, leaf: int, values: Array, weight: float, ids: Array, ticket: Array
) -> None:
    """A Kalman step that treats the effects of the row's categories, `ids`, as independent."""
    state, doubt, missed = tree.state[0], 1 / weight, False
    for place in range(len(ids)):
        category = tree.categories[ids[place]]
        if category.count == 0:
            category.variance = (
                tuning.CLASS_EFFECT_VARIANCE if state.classifies else tuning.EFFECT_VARIANCE
            )
        category.count += 1
        doubt += category.variance
    for index in range(len(tree.outputs)):
        output = tree.outputs[index]
        score = ticket[index].base + tuning.OFFSET_SHARE * output.offset
        residual = miss(values[index], score, output)
        if np.isnan(residual) or residual == 0:
            continue
        reach, missed = reach_of(state, tree.leaf_outputs[leaf, index], tuning.OUTLIER), True
        residual = min(max(residual, -reach), reach)
        # What all rows share is for the leaves to learn, or the two would drift apart.
        output.bias += min(weight * tuning.BIAS_RATE, 1.0) * (residual - output.bias)
        step = (residual - output.bias) / doubt
        for place in range(len(ids)):
            tree.effects[ids[place], index] += tree.categories[ids[place]].variance * step
    for place in range(len(ids) if missed else 0):
        category = tree.categories[ids[place]]
        surer = category.variance * (1 - category.variance / doubt)
        category.variance = max(surer, tuning.LEAST_EFFECT_VARIANCE)
