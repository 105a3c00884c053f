import numpy as np
import pytest

from stream_app import TreeRegressor
from tests.learner.naive import TextbookTree


def splits(nodes, index=0):
    node = nodes[index]
    if node.feature is None:
        return []
    return [
        (node.feature, node.cuts[0]),
        *(s for child in node.children for s in splits(nodes, child)),
    ]


@pytest.mark.parametrize(("seed", "delta", "tie"), [(0, 1e-2, 0.05), (1, 1e-4, 0.2), (2, 0.1, 0.0)])
def test_it_grows_and_predicts_as_the_naive_tree_does(seed, delta, tie):
    random = np.random.default_rng(seed)
    values = random.random((600, 3)).round(1)
    targets = values @ [3, 2.6, 0] + random.normal(0, 0.3, len(values))
    ours = TreeRegressor(grace_period=40, delta=delta, tie_threshold=tie, textbook=True)
    naive = TextbookTree(40, delta, tie)
    for row, y in zip(values.tolist(), targets.tolist(), strict=True):
        x = dict(zip("abc", row, strict=True))
        assert ours.predict_one(x) == pytest.approx(naive.predict(x), abs=1e-9)
        ours.learn_one(x, y)
        naive.learn(x, y)
    assert len(naive.splits()) >= 3
    assert splits(ours.snapshot().nodes) == naive.splits()


def test_a_leaf_is_the_weighted_mean():
    tree = TreeRegressor(textbook=True)
    tree.partial_fit([{"a": 1}, {"a": 2}, {"a": 3}], [1.0, 4.0, 100.0], sample_weight=[1, 2, 0])
    assert tree.predict_one({"a": 9}) == pytest.approx(3.0)
