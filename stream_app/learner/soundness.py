"""Everything that the kernels take for granted about a tree. They check no index themselves."""

import math

import numpy as np

from stream_app.learner import room
from stream_app.learner.layout import (
    AXES,
    HISTORY,
    KEY,
    MEMBERS,
    MOST_TERMS,
    MOST_WINDOW_ROWS,
    NONE,
    RARE,
    Array,
    Tree,
)
from stream_app.learner.pool import nodes_of
from stream_app.learner.walks import live_leaves

MOST_SLACK = 64
"""How many times its budget a tree's arrays can take, with their spare room."""


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def _within(values: Array, least: float, most: float) -> bool:
    return bool(((values >= least) & (values <= most)).all())


def _is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def check_sizes(sizes: room.Sizes, budget: int) -> None:
    """Before anything is allocated."""
    _require(min(sizes.values()) >= 0 and sizes["nodes"] > 0 and sizes["pool"] == 0, "sizes")
    _require(_is_power_of_two(sizes["window"]) and 1 <= sizes["terms"] <= 1 + MOST_TERMS, "sizes")
    _require(sizes["window"] <= MOST_WINDOW_ROWS, "sizes")
    cells = sum(map(math.prod, room.shapes(AXES, sizes).values()))
    _require(8 * cells <= MOST_SLACK * budget, "sizes")


def check_tree(tree: Tree) -> None:
    """Raises ValueError unless the tree is sound and at rest."""
    state, categories = tree.state[0], int(tree.state["categories"][0])
    _require(state["due"] == 0 and state["suspect"] == NONE and not state["on_trial"], "queue")
    _require(not state["look_due"], "queue")
    _require(0 <= state["serial"] <= state["records"] < 2**62, "count of records")
    _require(state["grace_period"] >= 1 and 1 <= state["member_limit"] <= MEMBERS, "settings")
    stride = int(state["history_stride"])
    _require(_is_power_of_two(stride) and state["records"] < (HISTORY + 1) * stride, "history")
    _check_names(tree, categories)
    _check_nodes(tree, categories)
    _check_leaves(tree, categories)
    _check_window(tree, categories)


def _check_names(tree: Tree, categories: int) -> None:
    state, kinds = tree.state[0], tree.inputs["categorical"]
    _require(0 <= state["inputs"] <= len(tree.inputs), "count of inputs")
    _require(state["numeric_inputs"] == state["inputs"] - kinds.sum(), "count of inputs")
    _require(_is_power_of_two(len(tree.sightings) // 2) or not kinds.any(), "sightings")
    _require(0 <= categories <= len(tree.categories), "count of categories")
    owners = tree.categories["input"][:categories]
    _require(_within(owners, 0, state["inputs"] - 1) and kinds[owners].all(), "categories")
    targets = np.arange(tree.tallies.shape[1])
    owners = np.unique(tree.outputs["target"]) if state["classifies"] else tree.outputs["target"]
    _require(np.array_equal(owners, targets), "targets")
    _require(_within(tree.outputs["seen"], 0, state["serial"]), "targets")


def _check_nodes(tree: Tree, categories: int) -> None:
    state, nodes = tree.state[0], tree.nodes
    level, count = np.array([state["root"]]), 0
    above = np.array([NONE])
    while len(level):
        count += len(level)
        _require(_within(level, 0, len(nodes) - 1) and count <= len(nodes), "links")
        _require(nodes["live"][level].all() and (nodes["parent"][level] == above).all(), "links")
        branches = level[nodes["left"][level] != NONE]
        _require((nodes["left"][branches] != nodes["right"][branches]).all(), "links")
        level = np.concatenate([nodes["left"][branches], nodes["right"][branches]])
        above = np.tile(branches, 2)
    _require(count == nodes["live"].sum() == 2 * int(state["leaves"]) - 1, "count of nodes")
    splits = nodes[nodes["live"] & (nodes["left"] != NONE)]
    _require(_within(splits["input"], 0, state["inputs"] - 1), "splits")
    _require((splits["categorical"] == tree.inputs["categorical"][splits["input"]]).all(), "splits")
    _require(_within(splits["members"][splits["categorical"]], NONE, categories - 1), "splits")


def _check_leaves(tree: Tree, categories: int) -> None:
    state, live = tree.state[0], live_leaves(tree)
    leaves = tree.leaves[live]
    _require(
        not leaves["queued"].any() and _within(leaves["newest"], NONE, state["serial"] - 1),
        "leaves",
    )
    for count in ("rows", "unfitted", "unobserved", "observed_rows", "waited", "visits"):
        _require(_within(leaves[count], 0, 2**62), "leaves")
    _require(_within(leaves["terms"], 1, tree.terms.shape[1]), "leaf models")
    places = np.arange(tree.terms.shape[1])
    terms = tree.terms["input"][live][(places > 0) & (places < leaves["terms"][:, None])]
    _require(_within(terms, 0, state["inputs"] - 1), "leaf models")
    runs = tree.runs[live]
    _require(not np.isnan(tree.pool[:, KEY]).any(), "observers")
    keys = nodes_of(tree.pool, runs[:, tree.inputs["categorical"]])[:, KEY]
    _require(_within(keys, RARE, categories - 1), "observers")


def _check_window(tree: Tree, categories: int) -> None:
    state, size = tree.state[0], len(tree.rows)
    _require(state["serial"] < size or size == state["window_limit"], "window")
    serials = np.arange(max(state["serial"] - size, 0), state["serial"])
    rows = tree.rows[serials % size]
    held = rows["leaf"] != NONE
    _require(np.isin(rows["leaf"][held], live_leaves(tree)).all(), "rows")
    # Following links from a leaf must meet only its own rows, and ever older ones.
    live = live_leaves(tree)
    links = np.concatenate([rows["previous"][held], tree.leaves["newest"][live]])
    owners = np.concatenate([rows["leaf"][held], live])
    inside = links >= max(state["serial"] - size, 0)
    _require((rows["previous"][held] < serials[held]).all(), "rows")
    _require((tree.rows["leaf"][links[inside] % size] == owners[inside]).all(), "rows")
    values = tree.window[: len(serials), np.flatnonzero(tree.inputs["categorical"])]
    _require(_within(values[~np.isnan(values)], RARE, categories - 1), "rows")
