"""A growing tree, written down as a snapshot's document."""

from typing import Any

import numpy as np

from stream_app.jit.component import NONE, Array, Record
from stream_app.learner import importance
from stream_app.learner.calibration import classes, regression
from stream_app.learner.components import Learner
from stream_app.learner.predictions import LASTING
from stream_app.learner.tree.alternatives import Swap
from stream_app.learner.tree.summary import summarize
from stream_app.models.events import describe_events
from stream_app.models.health import describe_health
from stream_app.models.names import Names
from stream_app.models.scores import describe_metrics
from stream_app.models.sparse_names import DIGITS
from stream_app.models.storage import Header
from stream_app.models.warnings import warnings_of
from stream_app.snapshots.conditions import Condition, in_words
from stream_app.snapshots.format import Calibration, Document, Drift, Input, Metrics, Node, Output

MOST_DRIFTS = 20
WHERE_LENGTH = 200
MOST_IMPORTANCE_ROWS = 512
"""They are most of the cost of a snapshot."""


def shown(learner: Learner, names: Names) -> tuple[Array, dict[int, str]]:
    """The outputs that a snapshot has, and its targets by index."""
    outputs = learner.columns.outputs
    targets = sorted(set(outputs["target"][~outputs["hidden"]].tolist()))
    seen = np.flatnonzero((outputs["seen"] > 0) & ~outputs["hidden"])
    return seen, {target: names.targets[target] for target in targets}


def describe(header: Header, learner: Learner) -> Document:
    """Without its metrics and health, which `scored` adds."""
    tree, names = learner.tree, header.names
    seen, targets = shown(learner, names)
    order, records = tree.subtree(tree.root), learner.metrics.records
    weights, values, means, _ = summarize(tree, order)
    nodes = _nodes(learner, names, order, seen, weights, values)
    for node, mean in zip(nodes, means[order][:, seen].tolist(), strict=True):
        node.mean = mean
    return Document(
        model=header.name,
        learner="stream",
        task=header.task or "regression",
        targets=list(targets.values()),
        version=header.first_version + records,
        records=records,
        metrics=Metrics(),
        warnings=[*header.events.values(), *warnings_of(learner, names)],
        drifts=list(header.drifts),
        events=describe_events(header),
        quantile=header.settings.quantile,
        sharpness=1.0 if learner.loss.classifies else None,
        inputs=_inputs(learner, names, seen),
        outputs=[_output(learner, names, index) for index in seen.tolist()],
        nodes=nodes,
    )


def scored(documents: list[Document], header: Header, learner: Learner) -> list[Document]:
    """These documents of one model, each with its own learner's metrics and health."""
    (_, targets), names = shown(learner, header.names), header.names
    features = header.profile.describe(learner, names.inputs)
    for document in documents:
        sums = learner.booster.metrics if document.boosting else learner.metrics
        document.metrics = describe_metrics(learner, sums, targets)
        document.health = describe_health(learner, sums, names, targets, features)
    return documents


def _output(learner: Learner, names: Names, index: int) -> Output:
    output, level = learner.columns.outputs[index], learner.levels.outputs[index]
    described = Output(
        names.targets[output["target"]], names.classes[index], level["lasting"].item()
    )
    if learner.loss.classifies:
        described.calibration = describe_class_curve(learner.class_calibration, index)
    else:
        described.low, described.high = output[["low", "high"]].item()
        described.calibration = describe_curves(learner.calibration, index)
    return described


def describe_class_curve(calibration: classes.ClassCalibration, index: int) -> Calibration:
    return Calibration(classes.KNOTS.tolist(), calibration.shifts[index, LASTING].tolist())


def describe_curves(calibration: regression.Calibration, index: int) -> Calibration:
    count = len(regression.KNOT_RANKS) if calibration.inverse_gaps[index, 1] else 1
    curves = calibration.curves[index, LASTING, : regression.ABOVE + 1, :count].tolist()
    return Calibration(calibration.knots[index, 1 : 1 + count].tolist(), *curves)


def _inputs(learner: Learner, names: Names, seen: Array) -> list[Input]:
    rows = min(64 + learner.window.end // 32, MOST_IMPORTANCE_ROWS)
    changes = importance.squared_changes(learner, rows)[: len(names.inputs)]
    if names.sparse:
        changes = np.vstack([changes, learner.sparse.squared_changes(learner.window.end)])
    shares = importance.shares(changes[:, seen], pooled=learner.loss.classifies).tolist()
    ranges, margins = (
        learner.columns.inputs[["low", "high"]].tolist(),
        learner.missing_margins[:, seen].tolist(),
    )
    inputs = []
    for field, (low, high), share, margin in zip(
        names.inputs, ranges, shares, margins, strict=False
    ):
        inputs.append(Input(*field, importance=share, margin=margin if any(margin) else None))
        if field.kind == "category":
            inputs[-1].effects = {}
        else:
            inputs[-1].low, inputs[-1].high = low, high
    count = len(names.categories)
    owners = learner.vocabulary.categories["input"][:count].tolist()
    effects = learner.effects.values[:count, seen].tolist()
    for category, owner, effect in zip(names.categories, owners, effects, strict=True):
        inputs[owner].effects[category] = effect
    return _with_sparse(inputs, learner, names, seen, shares) if names.sparse else inputs


def _with_sparse(
    inputs: list[Input], learner: Learner, names: Names, seen: Array, shares: list[float]
) -> list[Input]:
    """A category's slopes are effects. A feature that has a column too is listed once."""
    by_field, sparse = dict(zip(names.inputs, inputs, strict=True)), learner.sparse
    numbers = sparse.slopes[: sparse.count, seen].tolist(), sparse.in_use["limit"].tolist()
    for (field, category), share, slopes, limit in zip(
        names.sparse, shares[len(inputs) :], *numbers, strict=True
    ):
        input = by_field.setdefault(field, Input(*field))
        input.importance += share
        if category is None:
            input.slopes, input.limit = list(map(_rounded, slopes)), _rounded(limit)
        else:
            effects = input.effects = input.effects or {}
            if category in effects:
                effects[category] = np.add(effects[category], slopes).tolist()
            else:
                effects[category] = list(map(_rounded, slopes))
    return list(by_field.values())


def _rounded(number: float) -> float:
    return float(f"{number:.{DIGITS}g}")


def _nodes(
    learner: Learner, names: Names, order: Array, seen: Array, weights: Array, values: Array
) -> list[Node]:
    tree = learner.tree
    nodes = list(map(Node, weights[order].tolist(), values[order][:, seen].tolist()))
    place = dict(zip(order.tolist(), range(len(order)), strict=True))
    is_leaf = tree.nodes["left"][order] == NONE
    branches, leaves = order[~is_leaf], order[is_leaf]
    fields = ["left", "right", "input", "missing_left", "categorical", "threshold", "members"]
    tests = zip(*(tree.nodes[field][branches].tolist() for field in fields), strict=True)
    for index, test in zip(branches.tolist(), tests, strict=True):
        _add_split(nodes[place[index]], names, place[test[0]], place[test[1]], *test[2:])
    if len(seen):
        _add_models([nodes[place[leaf]] for leaf in leaves.tolist()], learner, leaves, seen)
    return nodes


def _add_split(node: Node, names: Names, left: int, right: int, *test: Any) -> None:
    node.input, missing_left, categorical, threshold, members = test
    node.feature = names.inputs[test[0]].name
    node.missing = left if missing_left else right
    if categorical:
        group = [names.categories[member] for member in members if member != NONE]
        node.groups, node.children = ([group], [left]) if group else ([], [])
        node.other = right
    elif threshold == np.inf:
        node.cuts, node.children = [], [left]
    else:
        node.cuts, node.children = [threshold], [left, right]


def _add_models(nodes: list[Node], learner: Learner, leaves: Array, seen: Array) -> None:
    tree = learner.tree
    fitted, terms = tree.leaf_outputs.take(leaves, 0).take(seen, 1), tree.terms.take(leaves, 0)
    margins = fitted["scale"]
    columns = (tree.leaves["terms"][leaves] - 1, margins, fitted["low"], fitted["high"])
    models = (terms["input"][:, 1:], terms["center"][:, 1:], tree.slopes[leaves][:, seen, 1:])
    regresses = not learner.loss.classifies
    for node, count, margin, low, high, inputs, centers, slopes in zip(
        nodes, *(column.tolist() for column in columns + models), strict=True
    ):
        node.margin = margin if regresses else None
        if count:
            node.low, node.high = low, high
            node.terms, node.centers = inputs[:count], centers[:count]
            node.slopes = [output[:count] for output in slopes]
        else:
            node.value = list(map(min, map(max, node.value, low), high))


def describe_swap(records: int, swap: Swap, names: Names) -> Drift:
    where = in_words(_condition(node, went_left, names) for node, went_left in swap.path)
    if len(where) > WHERE_LENGTH:
        where = where[: WHERE_LENGTH - 1] + "…"
    return Drift(records, where, float(swap.error_before), float(swap.error_after))


def _condition(node: Record, went_left: bool, names: Names) -> Condition:
    name, kind = names.inputs[node["input"]]
    threshold = float(node["threshold"])
    if node["categorical"]:
        group = tuple(names.categories[member] for member in node["members"] if member != NONE)
        bound: dict[str, Any] = {"among" if went_left else "except_for": group}
    elif threshold == np.inf:
        bound = {"above": -np.inf} if went_left else {}
    else:
        bound = {"up_to" if went_left else "above": threshold}
    return Condition(name, kind, missing=bool(node["missing_left"] == went_left), **bound)
