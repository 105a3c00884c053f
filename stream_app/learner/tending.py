"""What a leaf does with the rows that have come to it: fit, observe, and split or prune."""

from stream_app.jit.hints import prefetch
from stream_app.jit.kernels import inlined, step
from stream_app.learner import growth, linear, observers, splits, terms, tuning
from stream_app.learner.layout import NONE, Record, Sheet, Tree
from stream_app.learner.window import is_overdue, lay_out


@step
def tend(tree: Tree, sheet: Sheet, index: int) -> None:
    state, leaf = tree.state[0], tree.leaves[index]
    attempts = leaf.waited >= leaf.attempt_at
    observes = attempts or is_overdue(state, leaf)
    wanted = max(leaf.unfitted, leaf.unobserved if observes else 0)
    if leaf.rows < 64 and not state.textbook:
        wanted = leaf.rows
    prefetch(tree.gram, index, index + 1)
    count = lay_out(tree, sheet, leaf.newest, wanted)
    for input in range(state.inputs if observes else 0):
        run = tree.runs[index, input]
        prefetch(tree.pool, run.start, run.start + run.size)
    terms.recenter(tree, sheet, index, count)
    linear.prepare(tree, sheet, index, count)
    linear.find_residuals(tree, sheet, index, count)
    if not state.textbook:
        terms.choose_terms(tree, sheet, index, count)
    if min(leaf.unfitted, count) > 0:
        linear.refit(tree, sheet, index, min(leaf.unfitted, count))
    leaf.unfitted, leaf.fit_at = 0, state.grace_period
    if state.textbook or leaf.rows < tuning.YOUNG_ROWS:
        leaf.fit_at = 1 if state.textbook else _wait(state, leaf, tuning.REFIT_GROWTH)
    if observes:
        linear.find_residuals(tree, sheet, index, count)
        observers.fill_sums(tree, sheet, index, count)
        observers.observe(tree, sheet, index, min(leaf.unobserved, count), NONE)
        leaf.unobserved = 0
    if attempts and leaf.observed_rows > 0:
        leaf.waited = 0
        leaf.attempt_at = (
            state.grace_period if state.textbook else _wait(state, leaf, tuning.ATTEMPT_GROWTH)
        )
        _attempt(tree, sheet, index, count)


@inlined
def _wait(state: Record, leaf: Record, growth: float) -> int:
    """A young leaf learns fast, so it waits only until it has grown by this share."""
    return min(max(int(leaf.rows * growth), 1), state.grace_period)


@inlined
def _attempt(tree: Tree, sheet: Sheet, index: int, count: int) -> None:
    state, leaf = tree.state[0], tree.leaves[index]
    rows = leaf.observed_rows
    verdict = splits.survey(tree, sheet, index)
    cut, splits_now = sheet.cuts[0, max(verdict.best, 0)], verdict.clear
    if not state.textbook and verdict.best != NONE:
        thorough = leaf.rows >= leaf.trial_at
        if thorough or cut.merit > tuning.PROMISING * verdict.needed:
            if count < min(leaf.rows, tuning.TRIAL_ROWS):
                count = lay_out(tree, sheet, leaf.newest, tuning.TRIAL_ROWS)
                linear.prepare(tree, sheet, index, count)
                linear.find_residuals(tree, sheet, index, count)
                observers.fill_sums(tree, sheet, index, count)
            cut = sheet.cuts[2, 0]
            splits_now = splits.try_out(tree, sheet, index, count, verdict, thorough)
            cut.merit /= rows
        if thorough:
            leaf.trial_at = 2 * leaf.rows
    if splits_now and growth.may_split(tree, index, cut.merit):
        growth.split(tree, index, cut)
    elif splits_now and not state.textbook:
        observers.forget(tree, index)
        leaf.attempt_at = state.grace_period
    else:
        observers.prune(tree, sheet, index, verdict.bar)
