"""A grown tree as a snapshot's nodes and inputs, whole or with only its strongest splits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.garbage import uncollected
from stream_app.id3.attributes import MISSING, Attribute, Bins
from stream_app.id3.growing import LEAF, GrownTree
from stream_app.id3.splits import NO_CUT
from stream_app.records.batch import starts_of
from stream_app.records.raw_table import factorize
from stream_app.snapshots.format import Input, Node

FEW_VALUES = 20
"""An attribute with more values than this shows no branch for those that a node never saw."""


def splits_by_strength(tree: GrownTree) -> NDArray[np.intp]:
    """The inner nodes, by the best gain at or below each, so that no child precedes its parent."""
    inner = np.flatnonzero(tree.attributes != LEAF)
    strengths, parents = tree.gains.tolist(), tree.parents.tolist()
    for node in inner[::-1].tolist():
        strengths[parents[node]] = max(strengths[parents[node]], strengths[node])
    return inner[np.argsort(-np.array(strengths)[inner], kind="stable")]


@uncollected()
def describe(
    tree: GrownTree, attributes: list[Attribute], splits: NDArray[np.intp]
) -> tuple[list[Node], list[Input]]:
    """The tree in which only the nodes in `splits` are split, and the inputs that those read."""
    splits = np.sort(splits)
    used, inputs = np.unique(tree.attributes[splits], return_inverse=True)
    read = [attributes[index] for index in used.tolist()]
    layout = _lay_out(tree, attributes, splits)
    nodes = _leaves(tree, layout)

    # Nodes share these lists, as they do equal leaves, which saves memory in a large tree.
    groups = [
        [] if isinstance(each.values, Bins) else [[text] for text in each.values] for each in read
    ]
    parents = layout.places[splits].tolist()
    spans = layout.starts[:-1].tolist(), layout.widths.tolist(), layout.starts[1:].tolist()
    for split, place, input_, start, width, stop in zip(
        splits.tolist(), parents, inputs.tolist(), *spans, strict=True
    ):
        leaf, (field, _, size, values) = nodes[place], read[input_]
        node = nodes[place] = Node(leaf.records, leaf.value, leaf.margin, field.name, input_)
        node.children = list(range(start, start + width))
        node.missing = stop - 1 if stop > start + width else None
        if isinstance(values, Bins):
            node.cuts = [values.cut_after(cut) for cut in tree.cuts[split, : width - 1].tolist()]
        elif width == size:
            node.groups = groups[input_]
        else:
            codes = tree.branches[layout.sources[start : start + width]].tolist()
            node.groups = [groups[input_][code - 1] for code in codes]

    gains = np.bincount(inputs, tree.gains[splits], len(used))
    shares = gains / gains.sum() if gains.any() else np.ones(len(used)) / max(len(used), 1)
    return nodes, [
        Input(each.field.name, each.field.kind, importance=share)
        for each, share in zip(read, shares.tolist(), strict=True)
    ]


class _Layout(NamedTuple):
    """The snapshot's list of nodes: the root, then each split's children side by side."""

    starts: NDArray[np.int64]
    """Where each split's children start."""
    widths: NDArray[np.intp]
    """How many each has, without the one for missing values, which comes last."""
    places: NDArray[np.intp]
    """By node of the tree, its place in the list."""
    sources: NDArray[np.intp]
    """By place, the node that gives its value: for an empty branch, the parent."""


def _lay_out(tree: GrownTree, attributes: list[Attribute], splits: NDArray[np.intp]) -> _Layout:
    below = np.flatnonzero(np.isin(tree.parents[1:], splits)) + 1
    below = below[np.argsort(tree.parents[below], kind="stable")]
    owners, branches = np.searchsorted(splits, tree.parents[below]), tree.branches[below]
    is_missing = branches == MISSING
    gaps = np.bincount(owners[is_missing], minlength=len(splits))
    reached = np.bincount(owners, minlength=len(splits))

    sizes = np.array([each.size for each in attributes], np.intp)[tree.attributes[splits]]
    ordered = np.array([each.ordered for each in attributes], bool)[tree.attributes[splits]]
    shows_all = ordered | (sizes <= FEW_VALUES)
    intervals = np.count_nonzero(tree.cuts[splits] != NO_CUT, axis=1) + 1
    widths = np.where(ordered, intervals, np.where(shows_all, sizes, reached - gaps))
    starts = starts_of(widths + gaps) + 1

    ranks = np.arange(len(below)) - (starts_of(reached)[:-1] + gaps)[owners]
    offsets = np.where(shows_all[owners], branches.astype(np.intp) - 1, ranks)
    places = np.zeros(len(tree.parents), np.intp)
    places[below] = starts[owners] + np.where(is_missing, widths[owners], offsets)
    sources = np.append(0, np.repeat(splits, widths + gaps))
    sources[places[below]] = below
    return _Layout(starts, widths, places, sources)


def _leaves(tree: GrownTree, layout: _Layout) -> list[Node]:
    """A leaf for every place. Equal ones are one object."""
    sources, width = layout.sources, tree.values.shape[1]
    is_empty = layout.places[sources] != np.arange(len(sources))
    values, margins = tree.values[sources], tree.margins[sources]
    if not margins.size:
        # So that classes of equal weight tie, however their weights were added up.
        values = values.round(12)
    rows = np.column_stack([np.where(is_empty, 0, tree.weights[sources]), values, margins])
    rows = np.ascontiguousarray(rows)
    picks, distinct = factorize(rows.view(f"V{rows[0].nbytes}").ravel().tolist(), len(rows))
    leaves = [
        Node(row[0], row[1 : 1 + width], row[1 + width :] or None)
        for row in np.frombuffer(b"".join(distinct)).reshape(len(distinct), -1).tolist()
    ]
    return [leaves[pick] for pick in picks.tolist()]
