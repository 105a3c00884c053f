"""Everything that prediction and the exports take for granted about a snapshot."""

from collections.abc import Mapping, Sized
from itertools import chain, pairwise
from typing import Any

import msgspec
import numpy as np

from stream_app.errors import InputError, NewerFormatError
from stream_app.snapshots.boosted.trees import BoostedTrees
from stream_app.snapshots.format import (
    FORMAT,
    OTHER_BIN,
    Boosting,
    Column,
    Document,
    Input,
    Node,
    Output,
)


class _Versioned(msgspec.Struct):
    format: int


def decode(value: bytes | str | Mapping[str, Any]) -> Document:
    """The checked document in a snapshot's JSON."""
    try:
        if isinstance(value, Mapping):
            value = msgspec.json.encode(value)
        # Read apart, since a later format may not fit today's structure at all.
        version = msgspec.json.decode(value, type=_Versioned).format
        NewerFormatError.check("The snapshot", version, FORMAT)
        document = msgspec.json.decode(value, type=Document)
    except (msgspec.DecodeError, TypeError, UnicodeError, RecursionError) as error:
        raise InputError(f"This is not a snapshot: {error}.") from None
    _require(1 <= version == document.format, f"format {version} does not have its fields")
    check(document)
    return document


def check(document: Document) -> None:
    """Raises InputError unless every index and length in the document is sound."""
    _check_outputs(document)
    width = len(document.outputs)
    fields = {(source.name, source.kind) for source in document.inputs}
    _require(len(fields) == len(document.inputs), "an input is listed twice")
    for source in document.inputs:
        _check_input(source, width)
    _require(bool(document.nodes), "it has no nodes")
    parented = []
    for index, node in enumerate(document.nodes):
        _check_scores(document, node, f"node {index}")
        _check_split(document, node, f"node {index}")
        below = node.below()
        if not all(index < child < len(document.nodes) for child in below):
            raise _damage(f"node {index} leads to a node that does not come after it")
        parented += below
    one_each = len(set(parented)) == len(parented) == len(document.nodes) - 1
    _require(one_each, "its nodes do not form one tree")
    if document.boosting:
        _check_boosting(document, document.boosting)


def _check_outputs(document: Document) -> None:
    targets, outputs = set(document.targets), document.outputs
    _require(len(targets) == len(document.targets), "a target is listed twice")
    _require(all(output.target in targets for output in outputs), "an output has no target")
    labelled = document.task == "classification"
    _require(
        all((output.label is not None) == labelled for output in outputs),
        "its outputs do not suit its task",
    )
    distinct = {(output.target, isinstance(output.label, bool), output.label) for output in outputs}
    _require(len(distinct) == len(outputs), "an output is listed twice")
    _require(all(_ordered(o.low, o.high) for o in outputs), "an output's low is above its high")
    _require(document.sharpness is None or document.sharpness >= 0, "its sharpness is negative")
    for output in outputs:
        _check_calibration(output)


def _check_calibration(output: Output) -> None:
    if curves := output.calibration:
        name = f"the calibration of {output.target!r}"
        _require(bool(curves.knots) and _rises(curves.knots), f"{name} lacks rising knots")
        sized = _all_sized(len(curves.knots), curves.shifts, curves.below, curves.above)
        _require(sized, f"{name} lacks a number per knot")


def _check_input(source: Input, width: int) -> None:
    name = f"input {source.name!r}"
    _require(source.kind != "boolean", f"{name} has a kind that only targets have")
    _require(_ordered(source.low, source.high), f"{name} has its low above its high")
    _require(_all_sized(width, source.margin), f"{name} lacks a margin per output")
    if source.effects:
        _require(source.kind == "category", f"{name} has effects but no categories")
        _require(_all_sized(width, *source.effects.values()), f"{name} lacks an effect per output")
    if source.slopes:
        _require(source.kind != "category", f"{name} has slopes but is no number")
        _require(_all_sized(width, source.slopes), f"{name} lacks a slope per output")
        _require(source.limit is not None and source.limit >= 0, f"{name} lacks a limit")


def _check_scores(document: Document, node: Node, name: str) -> None:
    width, terms = len(document.outputs), node.terms or []
    _require(node.records >= 0, f"{name} has a negative number of records")
    _require(
        _all_sized(width, node.value, node.mean, node.margin, node.low, node.high),
        f"{name} lacks a number per output",
    )
    if node.low and node.high:
        _require(all(map(_ordered, node.low, node.high)), f"{name} has its low above its high")
    if terms:
        inputs = document.inputs
        _require(
            all(0 <= term < len(inputs) and inputs[term].kind != "category" for term in terms),
            f"{name} has a term that is no numeric input",
        )
        _require(len(node.slopes or []) == width, f"{name} lacks slopes for an output")
    _require(
        _all_sized(len(terms), node.centers or [], *node.slopes or []),
        f"{name} lacks a center and slopes for each term",
    )


def _check_split(document: Document, node: Node, name: str) -> None:
    if node.feature is None:
        is_leaf = node.input is None and not (node.below() or node.cuts or node.groups)
        _require(is_leaf, f"{name} has branches but no feature")
        return
    if node.input is None or not 0 <= node.input < len(document.inputs):
        raise _damage(f"{name} names no input")
    source, children = document.inputs[node.input], node.children or []
    _require(source.name == node.feature, f"{name} and its input name different features")
    _require(len(set(children)) == len(children), f"{name} has a child twice")
    if source.kind == "category":
        fits = node.groups is not None and len(node.groups) == len(children) and not node.cuts
        _require(fits, f"{name} lacks a group per child")
        categories = list(chain.from_iterable(node.groups or []))
        _require(len(set(categories)) == len(categories), f"{name} has a category in two groups")
    else:
        cuts = node.cuts or []
        fits = len(children) == len(cuts) + 1 and node.groups is None and node.other is None
        _require(fits, f"{name} lacks a cut between each two children")
        _require(_rises(cuts), f"{name} has cuts that do not rise")


def _check_boosting(document: Document, boosting: Boosting) -> None:
    _require(len(boosting.mixes) == len(document.outputs), "it lacks a mix per output")
    places = [mix.values for mix in boosting.mixes if mix.values is not None]
    _require(all(0 <= place < boosting.width for place in places), "a mix names no value")
    for output in document.final_outputs():
        _check_calibration(output)
    if document.task == "classification" and document.outputs:
        _require(document.sharpness == 1, "it is boosted, but its sharpness is not 1")
    for column in boosting.columns:
        _check_column(column, document.inputs)
    size, arrays = (
        len(boosting.left) // 2,
        [boosting.column, boosting.left, boosting.mask, boosting.values],
    )
    fits = [*map(len, arrays)] == [size * each for each in (2, 2, 8, 4 * boosting.width)]
    _require(fits and 0 <= boosting.width < 2**16, "its boosted nodes' arrays differ in length")
    _require(all(0 <= root < size for root in boosting.roots), "a boosted tree has no root")
    _check_boosted_trees(BoostedTrees(boosting), len(boosting.columns))


def _check_column(column: Column, inputs: list[Input]) -> None:
    _require(0 <= column.input < len(inputs), "a column names no input")
    name, is_category = (
        f"a column of {inputs[column.input].name!r}",
        inputs[column.input].kind == "category",
    )
    cuts, categories = column.cuts or [], column.categories or []
    _require(not (cuts if is_category else categories), f"{name} does not suit its kind")
    _require(len(cuts) + len(categories) < OTHER_BIN, f"{name} has too many bins")
    _require(
        _rises(cuts) and len(set(categories)) == len(categories),
        f"{name} has bins out of order or twice",
    )


def _check_boosted_trees(trees: BoostedTrees, columns: int) -> None:
    _require(bool(np.isfinite(trees.values).all()), "a boosted node's value is not finite")
    size = len(trees.left)
    visits = np.zeros(size, int)
    for nodes, _ in trees.levels():
        np.add.at(visits, nodes, 1)
        _require(visits[nodes].max() == 1, "its boosted nodes do not form trees")
        left, inner = trees.left[nodes], trees.is_inner[nodes]
        splits = (nodes < left) & (left + 1 < size) & (trees.column[nodes] < columns)
        sound = np.where(inner, splits, trees.mask[nodes] == 0)
        _require(bool(sound.all()), "a boosted node is neither a leaf nor a split")


def _all_sized(length: int, *lists: Sized | None) -> bool:
    return all(entries is None or len(entries) == length for entries in lists)


def _rises(numbers: list[float]) -> bool:
    return all(a < b for a, b in pairwise(numbers))


def _ordered(low: float | None, high: float | None) -> bool:
    return low is None or high is None or low <= high


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise _damage(fault)


def _damage(fault: str) -> InputError:
    return InputError(f"The snapshot is damaged: {fault}.")
