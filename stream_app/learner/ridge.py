"""Solves a leaf's moments for its slopes, pulled toward its parent's as far as the data is weak."""

from stream_app.jit.kernels import inlined, step
from stream_app.learner import tuning
from stream_app.learner.algebra import eliminate, solve, square
from stream_app.learner.layout import Array, Record, Tree


@step
def set_system(
    tree: Tree, leaf: int, gram: Array, cross: Array, rows: float, ridge: float, system: Array
) -> None:
    """Write moments as a system, with `ridge` rows' worth of each term's variance added."""
    size = tree.leaves[leaf].terms
    for term in range(size):
        for other in range(term + 1):
            system[other, term] = gram[term, other]
        for output in range(len(tree.outputs)):
            system[term, size + output] = cross[output, term]
        if term > 0:
            pull = ridge + tree.terms[leaf, term].slow_ridge
            system[term, term] += pull * _scatter(gram, term) / rows


@inlined
def _scatter(gram: Array, term: int) -> float:
    return gram[term, term] - gram[term, 0] * (gram[term, 0] / gram[0, 0])


@inlined
def _goal_scatter(tree: Tree, leaf: int, output: int) -> float:
    total = tree.cross[leaf, output, 0]
    return tree.leaf_outputs[leaf, output].squares - total * (total / tree.gram[leaf, 0, 0])


@inlined
def _slow_ridge(state: Record, input: Record) -> float:
    """More rows' worth of ridge, toward zero, for an input that changes slowly along the stream.

    Its rows are not separate evidence, and its next value may be one that the leaf has never seen.
    """
    steps_to_cross = (input.high - input.low) * input.seen / (input.travel + 1e-300)
    return tuning.SLOW_RIDGE * (state.echo + tuning.LEAST_ECHO) * square(steps_to_cross)


@inlined
def _signal_to_noise(tree: Tree, leaf: int, term: int) -> float:
    """What a term explains, both alone and beside the others, over what they all leave."""
    gram, best = tree.gram[leaf], 0.0
    scatter = _scatter(gram, term)
    for output in range(len(tree.outputs)):
        cross, slopes = tree.cross[leaf, output], tree.slopes[leaf, output]
        left = tree.leaf_outputs[leaf, output].squares
        for other in range(tree.leaves[leaf].terms):
            left -= slopes[other] * cross[other]
        alone = (cross[term] - cross[0] * (gram[term, 0] / gram[0, 0])) / scatter
        ratio = min(square(alone), square(slopes[term])) * scatter / abs(left)
        best = ratio if ratio > best else best
    return best


@inlined
def _ridge(tree: Tree, leaf: int) -> float:
    """Rows' worth of pull toward the prior; less as the noise vanishes beside the signal."""
    noisiest = 0.01
    for output in range(len(tree.outputs)):
        noise = square(tree.leaf_outputs[leaf, output].spread) * tree.gram[leaf, 0, 0]
        share = 30 * noise / _goal_scatter(tree, leaf, output)
        noisiest = max(noisiest, share) if 0 < share < 1 else 1.0
    return noisiest * (tuning.RIDGE if leaf == tree.state[0].root else tuning.CHILD_RIDGE)


@step
def solve_leaf(tree: Tree, index: int, system: Array) -> None:
    """A slow input is believed if it explains nearly everything, so sorted rows can be learned."""
    leaf, terms, ridge, doubted = tree.leaves[index], tree.terms[index], _ridge(tree, index), False
    for term in range(1, leaf.terms):
        terms[term].slow_ridge = 0.0
    _solve(tree, index, ridge, system)
    for term in range(1, leaf.terms):
        doubt = _slow_ridge(tree.state[0], tree.inputs[terms[term].input])
        if doubt > ridge:
            belief = _signal_to_noise(tree, index, term) / tuning.BELIEVED
            terms[term].slow_ridge = min(doubt, leaf.fit_rows / square(square(belief)))
            doubted = True
    if doubted:
        _solve(tree, index, ridge, system)


@step
def _solve(tree: Tree, index: int, ridge: float, system: Array) -> None:
    leaf, gram, outputs = tree.leaves[index], tree.gram[index], len(tree.outputs)
    set_system(tree, index, gram, tree.cross[index], leaf.fit_rows, ridge, system)
    for term in range(1, leaf.terms):
        pull = ridge * _scatter(gram, term) / leaf.fit_rows
        for output in range(outputs):
            system[term, leaf.terms + output] += pull * tree.priors[index, output, term]
    eliminate(system, leaf.terms, outputs)
    for output in range(outputs):
        solve(system, leaf.terms, output, tree.slopes[index, output])
