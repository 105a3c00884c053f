"""After a drift alarm: grow a subtree from the rows since the change, and keep the better one."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_app.learner import room
from stream_app.learner.growth import start_subtree
from stream_app.learner.layout import NONE, Array, Tree
from stream_app.learner.stream import replay
from stream_app.learner.walks import subtree

if TYPE_CHECKING:
    from stream_app.learner.grower import Grower

LEAST_ROWS = 32
MOST_ROWS = 8192
MARGIN = 0.9
"""An alternative must beat this share of the old error, or chance would swap too."""


class Swap(NamedTuple):
    records: int
    path: list[tuple[np.void, bool]]
    """Each node above the subtree, root first, and whether the way went left."""
    error_before: float
    error_after: float


def review(grower: "Grower") -> list[Swap]:
    """Try an alternative to the suspect on the newest third of its rows, which it has not seen.

    The suspect's errors on them were made while it learned, so it has had the better chance.
    """
    state, index = grower.state, int(grower.state["suspect"])
    state["suspect"] = NONE
    old = subtree(grower.tree, index)
    serials = _rows_of(grower.tree, old, min(grower.tree.nodes["excess_rows"][index], MOST_ROWS))
    if len(serials) < LEAST_ROWS:
        _wait(grower.tree.nodes[index], False)
        return []
    slots, known = serials % len(grower.tree.rows), 2 * len(serials) // 3
    links = grower.tree.rows[slots]
    before = float(links["error"][known:].sum(dtype=np.float64))

    grower.reserve_nodes()
    limit = int(state["leaf_limit"])
    state["on_trial"], state["leaf_limit"] = True, limit + (len(old) + 1) // 2
    new = start_subtree(
        grower.address, int(links["leaf"][-1]), int(grower.tree.nodes["parent"][index])
    )
    replay(grower.address, grower.sheet.address, new, serials[:known])
    grower.settle()
    after = replay(grower.address, grower.sheet.address, new, serials[known:])
    state["on_trial"], state["leaf_limit"] = False, limit

    tree = grower.tree
    if not after < MARGIN * before:
        state["due"] = 0
        _free(tree, subtree(tree, new))
        tree.rows[slots] = links
        room.measure_gaps(tree)
        _wait(tree.nodes[index], len(serials) < MOST_ROWS)
        return []
    path = _path(tree, index)
    tree.rows["leaf"][_rows_of(tree, old, len(tree.rows)) % len(tree.rows)] = NONE
    # The new leaves share out all the records that ever came this way, as they do the latest.
    leaves = [nodes[tree.nodes["left"][nodes] == NONE] for nodes in (old, subtree(tree, new))]
    weights = tree.leaves["weight"]
    weights[leaves[1]] *= weights[leaves[0]].sum() / weights[leaves[1]].sum()
    _free(tree, old)
    above = tree.nodes["parent"][index]
    if path:
        tree.nodes["left" if path[-1][1] else "right"][above] = new
    else:
        state["root"] = new
    while above != NONE:  # their alarms were about this subtree too
        _wait(tree.nodes[above], False)
        above = tree.nodes["parent"][above]
    # Errors are kept as shares of each output's range; report them in the targets' own units.
    unit = (tree.outputs["high"] - tree.outputs["low"]).mean() / len(tree.outputs)
    unit /= len(serials) - known
    return [Swap(int(state["records"]), path, before * unit, after * unit)]


def _rows_of(tree: Tree, nodes: Array, most: int) -> Array:
    """The serials of the latest rows that reached these nodes, oldest first."""
    end, size, span = int(tree.state["serial"][0]), len(tree.rows), most
    wanted = np.zeros(len(tree.nodes) + 1, bool)  # the extra one is NONE
    wanted[nodes] = True
    while True:
        serials = np.arange(end - min(span, size, end), end)
        found = serials[wanted[tree.rows["leaf"][serials & (size - 1)]]]
        if len(found) >= most or span >= min(size, end):
            return found[-most:]
        span *= 8


def _wait(node: np.void, again: bool) -> None:
    """Review once more at twice the rows if the error is still high, or else call the alarm off."""
    if again and node["excess_error"] > 0:
        node["review_at"] = 2 * node["excess_rows"]
    else:
        node["review_at"] = node["excess_rows"] = node["excess_error"] = 0


def _free(tree: Tree, nodes: Array) -> None:
    leaves = nodes[tree.nodes["left"][nodes] == NONE]
    room.clear_observers(tree, leaves)
    tree.state["leaves"] -= len(leaves)
    tree.nodes["live"][nodes] = tree.leaves["queued"][nodes] = False


def _path(tree: Tree, index: int) -> list[tuple[np.void, bool]]:
    path = []
    while (parent := tree.nodes["parent"][index]) != NONE:
        path.append((tree.nodes[parent].copy(), bool(tree.nodes["left"][parent] == index)))
        index = parent
    return path[::-1]
