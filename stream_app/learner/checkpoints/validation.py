"""Everything that the kernels take for granted about a learner. They check no index themselves."""

import numpy as np

from stream_app.jit.component import NONE, Array
from stream_app.learner.boosting import bins, rings
from stream_app.learner.calibration import classes
from stream_app.learner.calibration.regression import Calibration
from stream_app.learner.components import Learner, sums_for
from stream_app.learner.features.columns import RARE
from stream_app.learner.features.window import MOST_WINDOW_ROWS
from stream_app.learner.metrics import AUC_BINS, BLOCK_ROWS, HISTORY, Metrics
from stream_app.learner.tree.observers.criterion import KEY, MEMBERS
from stream_app.learner.tree.structure import MOST_TERMS


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def _within(values: Array, least: float, most: float) -> bool:
    return bool(((values >= least) & (values <= most)).all())


def _is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def validate(learner: Learner) -> None:
    """Raises ValueError unless the learner is sound, and between two rows."""
    tree, metrics = learner.tree, learner.metrics
    busy = tree.queue_length or tree.growing_alternative or learner.next_check <= learner.window.end
    _require(not busy and learner.drift.suspect == NONE, "queue")
    _require(0 <= learner.window.end <= metrics.records < 2**62, "count of records")
    _require(tree.grace_period >= 1 and 1 <= tree.member_limit <= MEMBERS, "settings")
    _require(1 <= tree.terms.shape[1] <= 1 + MOST_TERMS, "sizes")
    _require(tree.observers.totals.shape[1] == sums_for(len(learner.columns.outputs)), "sizes")
    curves = learner.class_calibration
    widths = curves.shifts.shape[2], curves.weights.shape[3], metrics.ranks.shape[3]
    _require(
        widths
        == ((classes.SIZE, classes.BINS, AUC_BINS) if learner.loss.classifies else (0, 0, 0)),
        "sizes",
    )
    _check_scoring(metrics, learner.calibration)
    for check in (_check_columns, _check_sparse, _check_nodes, _check_leaves, _check_window):
        check(learner, learner.vocabulary.category_count)
    if learner.boosts:
        _check_booster(learner)


def _check_scoring(metrics: Metrics, calibration: Calibration) -> None:
    stride = metrics.stride
    _require(_is_power_of_two(stride // BLOCK_ROWS) and _is_power_of_two(stride), "history")
    _require(0 <= metrics.records < (HISTORY + 1) * stride, "history")
    _require(_within(calibration.rows, 0, 2**62), "calibration")


def _check_booster(learner: Learner) -> None:
    booster, rows, nodes = learner.booster, learner.booster.rows, learner.booster.rings.nodes
    _check_scoring(booster.metrics, booster.calibration)
    size, cuts = len(rows.weights), booster.rings.bins.cuts
    _require(_is_power_of_two(size) and _is_power_of_two(rows.limit), "boosted rows")
    _require(rings.LEAST_ROWS <= size <= rows.limit <= rings.MOST_ROWS, "boosted rows")
    _require(rows.end >= 0 and _within(rows.bins, 0, bins.OTHER), "boosted rows")
    _require(cuts.shape[2] in (8, 16, 32, 64) and (cuts[..., -2:] == np.inf).all(), "bins")
    _require(_within(booster.rings.bins.of_categories, 1, bins.OTHER), "bins")
    _require(booster.rings.turn >= 0 and 1 <= nodes.shape[2] < 2 * rings.MOST_LEAVES, "rings")
    _require(_within(booster.rings.node_counts, 1, nodes.shape[2]), "rings")
    _require(_within(booster.rings.depths, 0, rings.MOST_DEPTH), "rings")
    held = np.arange(nodes.shape[2]) < booster.rings.node_counts[..., None]
    rights = nodes["left"].astype(np.int64) + (nodes["mask"] != 0)
    _require(
        ((nodes["left"] >= 0) & (rights < booster.rings.node_counts[..., None]))[held].all(),
        "rings",
    )
    _require(_within(nodes["input"][held], 0, max(learner.columns.input_count - 1, 0)), "rings")
    _require(learner.columns.input_count or not booster.rings.depths.any(), "rings")


def _check_columns(learner: Learner, categories: int) -> None:
    columns, vocabulary = learner.columns, learner.vocabulary
    kinds, count = columns.inputs["categorical"], columns.input_count
    _require(0 <= count <= len(kinds) and columns.numeric_count == count - kinds.sum(), "inputs")
    keys = vocabulary.input_keys
    _require(keys[:count].all() and not keys[count:].any() and (keys % 2 == kinds).all(), "inputs")
    counts = kinds.any() or vocabulary.field_sightings > 1 or learner.sparse.takes_new_fields
    _require(_is_power_of_two(len(vocabulary.sightings) // 2) or not counts, "sightings")
    _require(0 <= categories <= len(vocabulary.categories), "count of categories")
    owners = vocabulary.categories["input"][:categories]
    _require(_within(owners, 0, count - 1) and kinds[owners].all(), "categories")
    owners = columns.outputs["target"]
    owners = np.unique(owners) if learner.loss.classifies else owners
    _require(np.array_equal(owners, np.arange(len(learner.metrics.overall))), "targets")
    _require(_within(columns.outputs["seen"], 0, learner.window.end), "targets")


def _check_sparse(learner: Learner, _categories: int) -> None:
    sparse, kinds = learner.sparse, learner.window.sparse_scores.shape[2]
    _require(0 <= sparse.count <= len(sparse.features), "sparse features")
    _require(sparse.in_use["key"].all() and bool(sparse.count) <= kinds <= 1, "sparse features")


def _check_nodes(learner: Learner, categories: int) -> None:
    tree, nodes, columns = learner.tree, learner.tree.nodes, learner.columns
    level, above, count = np.array([tree.root]), np.array([NONE]), 0
    while len(level):
        count += len(level)
        _require(_within(level, 0, len(nodes) - 1) and count <= len(nodes), "links")
        _require(nodes["live"][level].all() and (nodes["parent"][level] == above).all(), "links")
        inner = level[nodes["left"][level] != NONE]
        _require((nodes["left"][inner] != nodes["right"][inner]).all(), "links")
        level = np.concatenate([nodes["left"][inner], nodes["right"][inner]])
        above = np.tile(inner, 2)
    _require(count == nodes["live"].sum() == 2 * tree.leaf_count - 1, "count of nodes")
    splits = nodes[tree.live_splits()]
    _require(_within(splits["input"], 0, columns.input_count - 1), "splits")
    _require(
        (splits["categorical"] == columns.inputs["categorical"][splits["input"]]).all(), "splits"
    )
    _require(_within(splits["members"][splits["categorical"]], NONE, categories - 1), "splits")


def _check_leaves(learner: Learner, categories: int) -> None:
    tree, observers, live = learner.tree, learner.tree.observers, learner.tree.live_leaves()
    leaves, places = tree.leaves[live], np.arange(tree.terms.shape[1])
    _require(_within(leaves["newest"], NONE, learner.window.end - 1), "leaves")
    counts = [leaves[name] for name in ("rows", "unfitted", "unobserved", "waited", "visits")]
    counts.append(observers.rows[live])
    _require(_within(np.array(counts), 0, 2**62) and not leaves["queued"].any(), "leaves")
    _require(_within(leaves["terms"], 1, len(places)), "leaf models")
    terms = tree.terms["input"][live][(places > 0) & (places < leaves["terms"][:, None])]
    _require(_within(terms, 0, learner.columns.input_count - 1), "leaf models")
    keys = observers.nodes_of(observers.spans[live][:, learner.columns.inputs["categorical"]])
    _require(not np.isnan(observers.pool[:, KEY]).any(), "observers")
    _require(_within(keys[:, KEY], RARE, categories - 1), "observers")


def _check_window(learner: Learner, categories: int) -> None:
    tree, window, live = learner.tree, learner.window, learner.tree.live_leaves()
    size, oldest = len(window.weights), max(window.end - len(window.weights), window.start)
    _require(_is_power_of_two(size) and _is_power_of_two(window.limit), "window")
    _require(size <= window.limit <= MOST_WINDOW_ROWS, "window")
    _require(
        0 <= window.start <= window.end and (window.end - oldest < size or size == window.limit),
        "window",
    )
    serials = np.arange(oldest, window.end)
    serials = serials[tree.rows["leaf"][serials % size] != NONE]
    owners, links = tree.rows["leaf"][serials % size], tree.links[serials % size]
    _require(np.isin(owners, live).all() and links.all(), "rows")
    # Following links from a leaf must meet only its own rows.
    linked = np.concatenate([serials - links, tree.leaves["newest"][live]])
    owners = np.concatenate([owners, live])[linked >= oldest]
    _require((tree.rows["leaf"][linked[linked >= oldest] % size] == owners).all(), "rows")
    classes = window.outputs[: window.end * learner.loss.classifies]
    _require(_within(classes[~np.isnan(classes)], 0, 1), "rows")
    values = window.inputs[: window.end, learner.columns.inputs["categorical"]]
    _require(_within(values[~np.isnan(values)], RARE, categories - 1), "rows")
