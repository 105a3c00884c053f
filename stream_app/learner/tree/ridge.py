"""Solves a leaf's moments by ridge regression, with its slopes shrunk toward its parent's.

Penalties are in rows: each adds so many rows' worth of its term's variance.
"""

from stream_app.jit.component import Array, Changed, Record
from stream_app.jit.kernels import inlined, step
from stream_app.learner.features.columns import Columns
from stream_app.learner.least_squares import eliminate, solve, square
from stream_app.learner.tree.structure import Tree

RIDGE = 5.0
CHILD_RIDGE = 18.0
"""Stronger below the root, where the prior is the parent's model and not zero."""
SLOW_RIDGE = 0.01
LEAST_AUTOCORRELATION = 0.1
HALF_SLOPE_SIGNAL = 1.5
"""The signal-to-noise ratio at which a slowly changing input keeps half of its slope."""


@step
def set_system(
    system: Changed[Array], terms: Array, gram: Array, cross: Array, rows: float, ridge: float
) -> None:
    for term in range(len(terms)):
        for other in range(term + 1):
            system[other, term] = gram[term, other]
        for output in range(len(cross)):
            system[term, len(terms) + output] = cross[output, term]
        if term > 0:
            system[term, term] += (ridge + terms[term].slow_ridge) * _scatter(gram, term) / rows


@inlined
def _scatter(gram: Array, term: int) -> float:
    """A term's weighted sum of squares around its mean."""
    return gram[term, term] - gram[term, 0] * (gram[term, 0] / gram[0, 0])


@inlined
def _slow_ridge(input: Record, autocorrelation: float) -> float:
    """A further penalty, toward zero, for an input that changes slowly, such as a date.

    Its rows are not independent evidence, and its next value may be one that no row has had.
    """
    steps_to_cross = (input.high - input.low) * input.seen / (input.total_variation + 1e-300)
    return SLOW_RIDGE * (autocorrelation + LEAST_AUTOCORRELATION) * square(steps_to_cross)


@inlined
def _signal_to_noise(tree: Tree, leaf: int, term: int) -> float:
    """What a term explains, both alone and beside the others, over what they all leave."""
    gram, best = tree.gram[leaf], 0.0
    scatter = _scatter(gram, term)
    for output in range(tree.cross.shape[1]):
        cross, slopes = tree.cross[leaf, output], tree.slopes[leaf, output]
        unexplained = tree.leaf_outputs[leaf, output].squares
        for other in range(tree.leaves[leaf].terms):
            unexplained -= slopes[other] * cross[other]
        alone = (cross[term] - cross[0] * (gram[term, 0] / gram[0, 0])) / scatter
        ratio = min(square(alone), square(slopes[term])) * scatter / abs(unexplained)
        best = ratio if ratio > best else best
    return best


@inlined
def _ridge(tree: Tree, leaf: int) -> float:
    """The penalty is less where the noise is small beside the signal."""
    noisiest, weight = 0.01, tree.gram[leaf, 0, 0]
    for output in range(tree.cross.shape[1]):
        model, total = tree.leaf_outputs[leaf, output], tree.cross[leaf, output, 0]
        share = 30 * (square(model.scale) * weight) / (model.squares - total * (total / weight))
        noisiest = max(noisiest, share) if 0 < share < 1 else 1.0
    return noisiest * (RIDGE if leaf == tree.root else CHILD_RIDGE)


@step
def solve_leaf(
    tree: Changed[Tree],
    columns: Columns,
    autocorrelation: float,
    index: int,
    system: Changed[Array],
) -> None:
    """A slow input keeps its slope if it explains nearly everything, as on sorted rows."""
    leaf, terms, ridge, again = (
        tree.leaves[index],
        tree.terms[index],
        _ridge(tree, index),
        False,
    )
    for term in range(1, leaf.terms):
        terms[term].slow_ridge = 0.0
    _solve(tree, index, ridge, system)
    for term in range(1, leaf.terms):
        penalty = _slow_ridge(columns.inputs[terms[term].input], autocorrelation)
        if penalty > ridge:
            signal = _signal_to_noise(tree, index, term) / HALF_SLOPE_SIGNAL
            terms[term].slow_ridge = min(penalty, leaf.fit_rows / square(square(signal)))
            again = True
    if again:
        _solve(tree, index, ridge, system)


@step
def _solve(tree: Changed[Tree], index: int, ridge: float, system: Changed[Array]) -> None:
    leaf, gram, cross = tree.leaves[index], tree.gram[index], tree.cross[index]
    set_system(system, tree.terms[index, : leaf.terms], gram, cross, leaf.fit_rows, ridge)
    for term in range(1, leaf.terms):
        penalty = ridge * _scatter(gram, term) / leaf.fit_rows
        for output in range(len(cross)):
            system[term, leaf.terms + output] += penalty * tree.priors[index, output, term]
    eliminate(system, leaf.terms, len(cross))
    for output in range(len(cross)):
        solve(system, leaf.terms, output, tree.slopes[index, output])
