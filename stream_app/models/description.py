"""A growing tree, written down as a snapshot's document."""

from typing import Any

import numpy as np

from stream_app.learner.alternatives import Swap
from stream_app.learner.grower import Grower
from stream_app.learner.importance import summarize
from stream_app.learner.layout import NONE, TALLY, Array, Record, Tree
from stream_app.learner.walks import subtree
from stream_app.models.storage import Header
from stream_app.models.vocabulary import Names
from stream_app.records.limits import shown
from stream_app.snapshots.conditions import Condition, in_words
from stream_app.snapshots.format import Document, Drift, Input, Metrics, Node, Output, Score

MOST_DRIFTS = 20
WHERE_LENGTH = 200
MOST_NAMED = 10
ROWS_TO_JUDGE = 200
MOST_NUMBERS_AS_CLASSES = 30
_TALLY_FIELDS = np.dtype((np.float64, TALLY.itemsize // 8))


def describe(header: Header, grower: Grower) -> Document:
    tree, names = grower.tree, header.names
    seen = np.flatnonzero(tree.outputs["seen"])
    order = subtree(tree, int(grower.state["root"]))
    weights, values, means, shares = summarize(tree, grower.address, order)
    classifies = header.task == "classification"
    nodes = _nodes(tree, names, order, seen, weights, values)
    for node, mean in zip(nodes, means[order][:, seen].tolist(), strict=True):
        node.mean = mean
    return Document(
        model=header.name,
        learner="stream",
        task=header.task or "regression",
        targets=list(names.targets),
        version=header.first_version + int(grower.state["records"]),
        records=int(grower.state["records"]),
        metrics=_metrics(tree, classifies),
        warnings=_warnings(header, tree),
        drifts=list(header.drifts),
        sharpness=float(grower.state["sharpness"]) if classifies else None,
        inputs=_inputs(tree, names, seen, shares),
        outputs=[_output(tree.outputs[index], names, index) for index in seen.tolist()],
        nodes=nodes,
    )


def _output(output: Record, names: Names, index: int) -> Output:
    described = Output(
        names.targets[output["target"]], names.classes[index], output["offset"].item()
    )
    if described.label is None:
        described.low, described.high = output[["low", "high"]].item()
    return described


def _inputs(tree: Tree, names: Names, seen: Array, shares: Array) -> list[Input]:
    inputs = []
    ranges = tree.inputs[["low", "high"]].tolist()
    for field, (low, high), share in zip(names.inputs, ranges, shares.tolist(), strict=False):
        inputs.append(Input(*field, importance=share))
        if field.kind == "category":
            inputs[-1].effects = {}
        else:
            inputs[-1].low, inputs[-1].high = low, high
    count = len(names.categories)
    owners, effects = tree.categories["input"][:count].tolist(), tree.effects[:count, seen].tolist()
    for label, owner, effect in zip(names.categories, owners, effects, strict=True):
        inputs[owner].effects[label] = effect
    return inputs


def _nodes(
    tree: Tree, names: Names, order: Array, seen: Array, weights: Array, values: Array
) -> list[Node]:
    nodes = list(map(Node, weights[order].tolist(), values[order][:, seen].tolist()))
    place = dict(zip(order.tolist(), range(len(order)), strict=True))
    is_leaf = tree.nodes["left"][order] == NONE
    branches, leaves = order[~is_leaf], order[is_leaf]
    fields = ["left", "right", "input", "missing_left", "categorical", "threshold", "members"]
    tests = zip(*(tree.nodes[field][branches].tolist() for field in fields), strict=True)
    for index, test in zip(branches.tolist(), tests, strict=True):
        _add_split(nodes[place[index]], names, place[test[0]], place[test[1]], *test[2:])
    if len(seen):
        _add_models([nodes[place[leaf]] for leaf in leaves.tolist()], tree, leaves, seen)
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


def _add_models(nodes: list[Node], tree: Tree, leaves: Array, seen: Array) -> None:
    fitted, terms = tree.leaf_outputs.take(leaves, 0).take(seen, 1), tree.terms.take(leaves, 0)
    margins = fitted["spread"] * tree.outputs["margin"][seen]
    columns = (tree.leaves["terms"][leaves] - 1, margins, fitted["low"], fitted["high"])
    models = (terms["input"][:, 1:], terms["center"][:, 1:], tree.slopes[leaves][:, seen, 1:])
    regresses = not tree.state["classifies"][0]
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


def _metrics(tree: Tree, classifies: bool) -> Metrics:
    records, stride = tree.state[["records", "history_stride"]][0].item()
    points = records // stride
    sums = np.concatenate([tree.tallies.view(_TALLY_FIELDS), tree.history.view(_TALLY_FIELDS)])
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


def _warnings(header: Header, tree: Tree) -> list[str]:
    names, state, inputs, outputs = header.names, tree.state[0], tree.inputs, tree.outputs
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
        for index in np.flatnonzero(like_classes & ~state["classifies"])[:MOST_NAMED]
    ]
    words = [label for label in names.classes if isinstance(label, str)]
    if words and len(names.classes) - len(words) > max(MOST_NUMBERS_AS_CLASSES, len(words)):
        warnings.append(
            f"Most classes are numbers, but text such as {shown(words[0])} made this a classifier. "
            "For a regression, give --task regression and delete the model."
        )
    if state["gave_way"]:
        warnings.append(
            f"The tree has reached a limit of memory, size or depth: {state['gave_way']:,} weak "
            "leaves have given way to better ones."
        )
    elif 1 < state["leaf_limit"] <= state["leaves"] or state["leaf_limit"] == 1:
        warnings.append("The tree has reached its limit of memory or size: it grows no larger.")
    return warnings


def describe_swap(swap: Swap, names: Names) -> Drift:
    where = in_words(_condition(node, went_left, names) for node, went_left in swap.path)
    if len(where) > WHERE_LENGTH:
        where = where[: WHERE_LENGTH - 1] + "…"
    return Drift(swap.records, where, float(swap.error_before), float(swap.error_after))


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
