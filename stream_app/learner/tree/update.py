"""What a leaf does with its new rows: fit them, observe them, and attempt a split."""

from stream_app.jit.component import Changed
from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, step
from stream_app.learner.tree.batch import TrainingData, fill_design, fill_residuals, load_rows
from stream_app.learner.tree.leaf_models import fit_leaf, start_scales
from stream_app.learner.tree.observers.update import observe
from stream_app.learner.tree.rows import must_observe
from stream_app.learner.tree.splitting import attempt_split, fill_row_sums
from stream_app.learner.tree.structure import Tree
from stream_app.learner.tree.terms import recenter, select_terms
from stream_app.learner.tree.workspace import TreeWorkspace

MEMORY_ROWS = 20_000.0
"""A leaf's moments fade over this many of its rows."""
REFIT_GROWTH = 0.15
ATTEMPT_GROWTH = 0.3
"""A young leaf learns fast, so it refits, or attempts a split, when it has grown by this share."""
YOUNG_ROWS = 200
"""An older leaf refits only with its attempts."""


@step
def update_leaf(
    tree: Changed[Tree], data: TrainingData, index: int, work: Changed[TreeWorkspace]
) -> None:
    leaf, observers, batch, columns = tree.leaves[index], tree.observers, work.batch, data.columns
    attempts = leaf.waited >= leaf.attempt_at
    observes = attempts or must_observe(leaf, data.window)
    wanted = leaf.rows if leaf.rows < 64 else max(leaf.unfitted, leaf.unobserved * observes)
    prefetch(tree.gram, index, index + 1)
    load_rows(batch, tree, data.window, leaf.newest, wanted)
    for input in range(columns.input_count * observes):
        span = observers.spans[index, input]
        prefetch(observers.pool, span.start, span.start + span.size)

    recenter(tree, columns, batch, index)
    fill_design(batch, tree, data, index)
    select_terms(tree, columns, batch, index, work.fit)
    is_new = leaf.fit_rows == 0
    fit_leaf(tree, data, batch, index, MEMORY_ROWS, work.fit)
    if leaf.unfitted > 0:  # a new leaf has inherited more rows than one batch holds
        while leaf.unfitted > 0 and batch.count > 0:
            load_rows(batch, tree, data.window, batch.older, leaf.unfitted)
            fill_design(batch, tree, data, index)
            fit_leaf(tree, data, batch, index, MEMORY_ROWS, work.fit)
        load_rows(batch, tree, data.window, leaf.newest, wanted)
        fill_design(batch, tree, data, index)
    leaf.unfitted = 0
    leaf.fit_at = _refit_wait(tree, index)

    if observes or is_new:
        fill_residuals(batch, tree, data, index)
    if is_new:
        start_scales(tree, batch, index)
    if observes:
        fill_row_sums(work.row_sums, batch, tree, data, index)
        sums, leaf.unobserved = work.row_sums[: min(leaf.unobserved, batch.count)], 0
        inputs = 0, columns.input_count
        observe(observers, columns, index, batch.inputs, sums, inputs, False, work.keys)

    if attempts and observers.rows[index] > 0:
        leaf.waited, leaf.attempt_at = 0, _wait(tree, leaf.rows, ATTEMPT_GROWTH)
        attempt_split(tree, data, index, work)


@inlined
def _wait(tree: Tree, rows: float, growth: float) -> int:
    return min(max(int(rows * growth), 1), tree.grace_period)


@inlined
def _refit_wait(tree: Tree, index: int) -> int:
    """A leaf is young as long as it has few rows of any one target."""
    leaf, rows = tree.leaves[index], float(tree.leaves[index].rows)
    for model in tree.leaf_outputs[index]:
        if model.weight < 0.5 * leaf.weight:
            rows = min(rows, max(leaf.rows * model.weight / leaf.weight, YOUNG_ROWS / 4))
    return _wait(tree, rows, REFIT_GROWTH) if rows < YOUNG_ROWS else tree.grace_period
