import numpy as np
import pytest
from river import stats
from river.tree.split_criterion import VarianceReductionSplitCriterion
from river.tree.splitter import EBSTSplitter as RiverSplitter

from stream_app import EBSTSplitter, TreewireError
from stream_app.learner.tree.observers import standalone
from stream_app.learner.tree.observers.criterion import KEY, WEIGHT
from tests.learner.naive import PointerEBST, brute_force


def sample(seed, rows=80):
    random = np.random.default_rng(seed)
    values = random.normal(size=rows).round(int(random.integers(0, 3)))
    return values.tolist(), (np.sin(3 * values) + random.normal(size=rows)).tolist()


def fed(observer, values, targets, *weight):
    for value, target in zip(values, targets, strict=True):
        observer.update(value, target, *weight)
    return observer


def best(splitter):
    return splitter.best_evaluated_split_suggestion(None, None, "a")


def merits(splitter):
    nodes = splitter._flushed()
    return dict(zip(nodes[:, KEY].tolist(), standalone.merits(nodes, 5.0).tolist(), strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_every_cut_has_the_merit_that_brute_force_and_pointers_give(seed):
    values, targets = sample(seed)
    found = merits(fed(EBSTSplitter(), values, targets))
    assert found == pytest.approx(brute_force(values, targets), abs=1e-12)
    assert found == pytest.approx(fed(PointerEBST(), values, targets).merits(), abs=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_the_best_cut_is_that_of_rivers_unpruned_observer(seed):
    values, targets = sample(seed, 3000)
    weights = np.random.default_rng(seed).integers(1, 4, len(values)).astype(float).tolist()
    ours, theirs, total = EBSTSplitter(), RiverSplitter(), stats.Var()
    for row in zip(values, targets, weights, strict=True):
        ours.update(*row)
        theirs.update(*row)
        total.update(*row[1:])
    arguments = VarianceReductionSplitCriterion(), total, "a"
    found, expected = (o.best_evaluated_split_suggestion(*arguments) for o in (ours, theirs))
    assert (found.feature, found.split_info) == ("a", expected.split_info)
    assert found.merit == pytest.approx(expected.merit, rel=1e-9)
    for side, other in zip(found.children_stats, expected.children_stats, strict=True):
        assert side == pytest.approx((other.mean.n, other.mean.get()))


@pytest.mark.parametrize("seed", range(6))
def test_pruning_removes_what_the_pointer_tree_removes_and_learning_goes_on_alike(seed):
    values, targets = sample(seed)
    ours, naive = fed(EBSTSplitter(), values, targets), fed(PointerEBST(), values, targets)
    top = best(ours).merit
    ours.remove_bad_splits(None, last_check_ratio=0.9, last_check_vr=top, last_check_e=0.1)
    naive.prune(top * 0.7)
    assert merits(ours) == pytest.approx(naive.merits(), abs=1e-12)
    assert best(ours).merit == pytest.approx(top)
    later = sample(seed + 100)
    assert merits(fed(ours, *later)) == pytest.approx(fed(naive, *later).merits(), abs=1e-12)


def test_counts_on_both_sides_stay_exact_when_the_target_shifts_after_pruning():
    values = np.random.default_rng(0).random(1000).round(2)
    splitter = fed(EBSTSplitter(), values, 10.0 * (values > 0.5))
    before = len(splitter)
    splitter.remove_bad_splits(None, 1.0, best(splitter).merit, 0.05, None)
    kept = splitter._flushed()[:, KEY].copy()
    assert len(kept) < before / 2
    nodes = fed(splitter, values, 50.0 * (values > 0.2))._flushed()
    left = dict(zip(nodes[:, KEY], np.cumsum(nodes[:, WEIGHT]), strict=True))
    assert [left[key] for key in kept] == [2 * (values <= key).sum() for key in kept]


def test_sorted_values_with_large_targets_give_the_right_cut():
    values = np.arange(50_000.0)
    assert best(fed(EBSTSplitter(), values, 1e9 + (values > 31_000))).split_info == 31_000


def test_several_targets_are_averaged():
    values, targets = sample(1)
    both = fed(EBSTSplitter(), values, [{"p": y, "q": 3 * y} for y in targets])
    assert best(both).merit == pytest.approx(5 * best(fed(EBSTSplitter(), values, targets)).merit)


def test_it_is_a_numeric_regression_observer_that_refuses_what_it_cannot_use():
    splitter = EBSTSplitter()
    assert splitter.is_numeric and not splitter.is_target_class
    splitter.update(att_val=None, target_val=1.0, sample_weight=1.0)
    assert len(splitter) == 0 and best(splitter).split_info is None
    with pytest.raises(NotImplementedError):
        splitter.cond_proba(att_val=1.0, target_val=1.0)
    with pytest.raises(TreewireError, match="finite"):
        splitter.update(1.0, float("nan"))
