"""ID3 beside scikit-learn's entropy tree, and the known answer on the mushroom set."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.figures import Figure, in_turns, main
from stream_app import build_tree

FEATURES = 20
DEPTHS = (3, 5, 8, None)
ODOR_GAIN = 0.906075


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    if data:
        yield _mushroom(data / "mushroom.csv.gz")

    frame = _categories(20_000 if quick else 1_000_000)
    # Coding the rows is not counted against scikit-learn; reading the frame is counted against us.
    coded = np.column_stack([frame[name].cat.codes for name in frame]).astype(np.float32)
    x, y = np.asfortranarray(coded[:, :-1]), coded[:, -1]
    for depth in DEPTHS:
        peer = DecisionTreeClassifier(criterion="entropy", max_depth=depth)
        ours, theirs = in_turns(partial(build_tree, frame, "y", depth), partial(peer.fit, x, y))
        what = f"ID3, {len(frame):,} rows, {FEATURES} categorical features, depth {depth or 'any'}"
        detail = f"{ours:.2f} s; scikit-learn {theirs:.2f} s"
        yield Figure(what, theirs / ours, "× scikit-learn", at_least=5, detail=detail)

        tracemalloc.start()
        nodes = len(build_tree(frame, "y", depth).nodes)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        detail = f"{peak / 1e6:.0f} MB with {nodes:,} nodes; the rows {coded.nbytes / 1e6:.0f} MB"
        yield Figure("its peak memory", peak / coded.nbytes, "× the coded rows", None, 3, detail)


def _categories(rows: int) -> pd.DataFrame:
    """Features of 2 to 8 values. Four of them set one of three classes, but for 10% noise."""
    random = np.random.default_rng(0)
    sizes = [2 + feature % 7 for feature in range(FEATURES)]
    codes = [random.integers(0, size, rows, np.int8) for size in sizes]
    rule = random.integers(0, 3, sizes[:4])
    classes = np.where(random.random(rows) < 0.1, random.integers(0, 3, rows), rule[*codes[:4]])
    columns = {
        f"f{feature}": pd.Categorical.from_codes(codes[feature], [*"abcdefgh"[:size]])
        for feature, size in enumerate(sizes)
    }
    return pd.DataFrame(columns | {"y": pd.Categorical.from_codes(classes, [*"ABC"])})


def _mushroom(path: Path) -> Figure:
    root, *leaves = build_tree(pd.read_csv(path), "class", max_depth=1).nodes

    def bits(shares: list[float]) -> float:
        return -sum(share * np.log2(share) for share in shares if share)

    gain = bits(root.value) - sum(leaf.records * bits(leaf.value) for leaf in leaves) / root.records
    detail = f"{root.feature} gains {gain:.6f} bits; odor is known to gain {ODOR_GAIN}"
    what = "ID3 on mushroom: the root's gain, off the known answer by"
    return Figure(what, abs(gain - ODOR_GAIN), "bits", at_most=1e-6, detail=detail)


if __name__ == "__main__":
    main(measure)
