"""A growing tree, written down as a snapshot's document."""

from typing import Any

import numpy as np

from stream_app.jit.component import NONE, Array, Record
from stream_app.learner.components import Learner
from stream_app.learner.metrics import SUMS
from stream_app.learner.tree.alternatives import Swap
from stream_app.learner.tree.importance import summarize
from stream_app.models.names import Names
from stream_app.models.storage import Header
from stream_app.records.limits import shown
from stream_app.snapshots.conditions import Condition, in_words
from stream_app.snapshots.format import Document, Drift, Input, Metrics, Node, Output, Score

MOST_DRIFTS = 20
WHERE_LENGTH = 200
MOST_NAMED = 10
ROWS_TO_JUDGE = 200
MOST_NUMBERS_AS_CLASSES = 30
_TALLY_FIELDS = np.dtype((np.float64, SUMS.itemsize // 8))


def describe(header: Header, learner: Learner) -> Document:
    tree, names = learner.tree, header.names
    seen = np.flatnonzero(learner.columns.outputs["seen"])
    order = tree.subtree(tree.root)
    weights, values, means, shares = summarize(learner, order)
    classifies = header.task == "classification"
    nodes = _nodes(learner, names, order, seen, weights, values)
    for node, mean in zip(nodes, means[order][:, seen].tolist(), strict=True):
        node.mean = mean
    return Document(
        model=header.name,
        learner="stream",
        task=header.task or "regression",
        targets=list(names.targets),
        version=header.first_version + learner.metrics.records,
        records=learner.metrics.records,
        metrics=_metrics(learner, classifies),
        warnings=_warnings(header, learner),
        drifts=list(header.drifts),
        sharpness=learner.calibration.inverse_temperature if classifies else None,
        inputs=_inputs(learner, names, seen, shares),
        outputs=[_output(learner, names, index) for index in seen.tolist()],
        nodes=nodes,
    )


def _output(learner: Learner, names: Names, index: int) -> Output:
    output, level = learner.columns.outputs[index], learner.levels.outputs[index]
    described = Output(names.targets[output["target"]], names.classes[index], level["level"].item())
    if described.label is None:
        described.low, described.high = output[["low", "high"]].item()
    return described


def _inputs(learner: Learner, names: Names, seen: Array, shares: Array) -> list[Input]:
    inputs = []
    ranges = learner.columns.inputs[["low", "high"]].tolist()
    for field, (low, high), share in zip(names.inputs, ranges, shares.tolist(), strict=False):
        inputs.append(Input(*field, importance=share))
        if field.kind == "category":
            inputs[-1].effects = {}
        else:
            inputs[-1].low, inputs[-1].high = low, high
    count = len(names.categories)
    owners, effects = (
        learner.vocabulary.categories["input"][:count].tolist(),
        learner.effects.values[:count, seen].tolist(),
    )
    for label, owner, effect in zip(names.categories, owners, effects, strict=True):
        inputs[owner].effects[label] = effect
    return inputs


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
    margins = fitted["scale"] * learner.calibration.margins[seen]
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


def _metrics(learner: Learner, classifies: bool) -> Metrics:
    records, stride = learner.metrics.records, learner.metrics.stride
    points = records // stride
    sums: Array = np.vstack(
        [learner.metrics.overall, learner.metrics.recent, learner.metrics.history]
    ).view(_TALLY_FIELDS)
    sums = sums[: 2 + points]
    sums[3:] -= sums[2:-1]
    scored = sums[..., :1]
    means = np.divide(sums, scored, out=np.zeros_like(sums), where=scored > 0).sum(axis=1)
    means /= np.maximum((scored > 0).sum(axis=1), 1)
    counts = [*scored[:2].max(axis=(1, 2), initial=0).tolist(), *range(stride, records + 1, stride)]
    scores = [Score(round(count)) for count in counts]
    scores[0] = metrics = Metrics(scores[0].records, recent=scores[1], history=scores[2:])
    for score, (any_scored, error, mean, last, coverage) in zip(
        scores, means.tolist(), strict=True
    ):
        if any_scored:
            score.baseline, score.last_value_baseline = mean, last
            if classifies:
                score.error_rate = error
            else:
                score.mae, score.coverage = error, coverage
    return metrics


def _warnings(header: Header, learner: Learner) -> list[str]:
    names, tree, inputs, outputs = (
        header.names,
        learner.tree,
        learner.columns.inputs,
        learner.columns.outputs,
    )
    like_ids = (inputs["seen"] >= ROWS_TO_JUDGE) & (inputs["novel"] > 0.9 * inputs["seen"])
    fields = [names.inputs[index] for index in np.flatnonzero(like_ids)]
    warnings = [
        f"{shown(field.name)} looks like a row id: nearly every record has a new value. "
        "Leave it out with --ignore."
        for field in fields
        if field.kind in ("number", "category")
    ][:MOST_NAMED]
    few = (outputs["seen"] >= ROWS_TO_JUDGE) & (outputs["high"] - outputs["low"] < 10)
    like_classes = few & outputs["whole"] & (outputs["high"] > outputs["low"])
    warnings += [
        f"The target {shown(names.targets[index])} takes only a few whole numbers. "
        "If they are classes, use --task classification."
        for index in np.flatnonzero(like_classes & (not learner.loss.classifies))[:MOST_NAMED]
    ]
    words = [label for label in names.classes if isinstance(label, str)]
    if words and len(names.classes) - len(words) > max(MOST_NUMBERS_AS_CLASSES, len(words)):
        warnings.append(
            f"Most classes are numbers, but text such as {shown(words[0])} made this a classifier. "
            "For a regression, give --task regression and delete the model."
        )
    if tree.dropped_leaves:
        warnings.append(
            f"The tree has reached a limit of memory, size or depth: {tree.dropped_leaves:,} weak "
            "leaves have given way to better ones."
        )
    elif 1 < tree.leaf_limit <= tree.leaf_count or tree.leaf_limit == 1:
        warnings.append("The tree has reached its limit of memory or size: it grows no larger.")
    return warnings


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
