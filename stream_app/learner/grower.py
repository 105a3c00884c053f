"""A growing tree: runs the compiled loop, and does the rare chores that need to allocate."""

import math
from collections.abc import Callable
from threading import get_ident
from typing import NamedTuple

import numpy as np

from stream_app.jit.cache import is_cached
from stream_app.jit.reference import Reference
from stream_app.learner import room
from stream_app.learner.alternatives import Swap, review
from stream_app.learner.first_look import look_back
from stream_app.learner.growth import shrink_to_limit, start_subtree
from stream_app.learner.importance import summarize
from stream_app.learner.layout import (
    MEMBERS,
    MOST_TERMS,
    NAME,
    NONE,
    RARE,
    ROWS_AXES,
    TICKET,
    Array,
    Rows,
    Tree,
)
from stream_app.learner.names import SIGHTINGS
from stream_app.learner.pool import compacted, nodes_of
from stream_app.learner.settings import LearnerSettings
from stream_app.learner.stream import Stop, advance, replay
from stream_app.learner.walks import live_leaves, subtree

NO_NAMES = np.empty(0, NAME)
NO_ROWS = Rows(*(np.zeros(1, dtype) for dtype, _ in ROWS_AXES.values()))


class Examples(NamedTuple):
    features: Reference
    """To `Rows`, as `targets` is."""
    targets: Reference
    weights: Array


class Book(NamedTuple):
    tickets: Array
    places: Array
    """Each row's ticket. Rows that share one are a question and, later, its label."""


NO_BOOK = Book(np.empty((0, 0), TICKET), np.empty(0, np.int64))
NO_EXAMPLES = Examples(Reference(NO_ROWS), Reference(NO_ROWS), np.empty(0))


def seedling(settings: LearnerSettings) -> Tree:
    """One leaf that has seen nothing."""
    sizes = dict.fromkeys(("inputs", "outputs", "targets", "pool", "categories", "sightings"), 0)
    tree = room.allocate(sizes | {"nodes": 8, "terms": 1, "window": 256, "names": 4})
    state, root, leaf = tree.state[0], tree.nodes[0], tree.leaves[0]
    state["grace_period"], state["max_depth"] = settings.grace_period, settings.max_depth
    state["surprise"], state["tie_threshold"] = -math.log(settings.delta), settings.tie_threshold
    state["textbook"], state["suspect"] = settings.textbook, NONE
    state["leaves"], state["sharpness"], state["history_stride"] = 1, 4.0, 16
    root["live"] = True
    root["left"] = root["right"] = root["parent"] = NONE
    leaf["newest"], leaf["terms"], leaf["fit_at"] = NONE, 1, 1
    leaf["attempt_at"] = settings.grace_period
    return tree


class Grower:
    def __init__(self, tree: Tree, budget: int) -> None:
        self.tree = tree
        self.budget = budget
        self.swaps: list[Swap] = []
        """Subtrees replaced after drift, for the owner to take."""
        self.state = tree.state[0]
        self._measure()
        self._reference = Reference(())

    @property
    def categories(self) -> int:
        return int(self.state["categories"])

    @property
    def address(self) -> int:
        """For kernels; good until `tree` is replaced."""
        return self._current_reference().address

    @property
    def allocated(self) -> int:
        """Bytes, with the arrays' spare room."""
        return self._current_reference().size

    def _current_reference(self) -> Reference:
        if self._reference.arrays is not self.tree:
            self._reference = Reference(self.tree, self._reference)
        return self._reference

    @property
    def sheet(self) -> Reference:
        return room.sheet_for(self._sheet_shape, get_ident())

    @property
    def memory(self) -> int:
        state, costs = self.state, self.costs
        rows = min(state["serial"], state["window_limit"])
        held = costs.fixed + self.categories * costs.category + state["leaves"] * costs.leaf
        return int(held + rows * costs.window_row + state["observed"] * costs.observer_node)

    def advance(
        self, examples: Examples, start: int, stop: int, book: Book, learns: bool
    ) -> tuple[int, int, Array]:
        """As the kernel, but stops only when done, or for cells that need a name."""
        features, targets, weights = examples[0].address, examples[1].address, examples[2]
        while True:
            sheet = self.sheet
            reason, start, needed = advance(
                self.address, sheet.address, features, targets, weights, start, stop, *book, learns
            )
            if not reason:
                return reason, start, NO_NAMES
            if reason == Stop.NEEDS_POOL:
                self.tree = compacted(self.tree, needed)
            elif reason == Stop.NEEDS_NODES:
                self.reserve_nodes()
            elif reason == Stop.NEEDS_WINDOW:
                rows = min(max(4 * len(self.tree.rows), 256), int(self.state["window_limit"]))
                self.tree = room.resized(self.tree, window=rows)
            elif reason == Stop.OVER_BUDGET:
                self._shrink()
            elif reason == Stop.FIRST_LOOK:
                look_back(self.tree)
            elif reason == Stop.DRIFT:
                self.swaps += review(self)
            else:
                return reason, start, sheet.arrays.new[:needed]

    def settle(self) -> None:
        """Tend the leaves that are due."""
        self.advance(NO_EXAMPLES, 0, 0, NO_BOOK, False)

    def reserve_nodes(self) -> None:
        """Have room for one more split."""
        if 2 * self.state["leaves"] + 2 > (size := len(self.tree.nodes)):
            self.tree = room.resized(self.tree, nodes=size + max(size // 2, 16))

    def _shrink(self) -> None:
        if self.state["leaves"] > self.state["leaf_limit"]:
            shrink_to_limit(self.address)
        if self.state["observed"] > self.state["observed_limit"]:
            room.shed_observers(self.tree)

    def set_limits(self, name_bytes: int, most_leaves: int, most_members: int = MEMBERS) -> None:
        """Share out the budget: a third of what rows and names leave to leaves, then observers."""
        state, costs = self.state, self.costs
        state["window_limit"] = rows = costs.window_rows(self.budget)
        if len(self.tree.rows) > rows:
            self.tree = room.resized(self.tree, window=rows)
        taken = name_bytes + costs.fixed
        left = self.budget - taken - rows * costs.window_row
        state["leaf_limit"] = leaves = max(min(most_leaves, left // 3 // costs.leaf), 1)
        state["observed_limit"] = max(left - leaves * costs.leaf, 0) // costs.observer_node
        state["member_limit"] = most_members

    def _reshape(self, **sizes: int) -> None:
        outputs = sizes.get("outputs", len(self.tree.outputs))
        # With many outputs, slopes would crowd leaves out of the snapshot.
        most = min(MOST_TERMS, max(512 // max(outputs, 1), 4), self.state["numeric_inputs"])
        terms = 1 if self.state["textbook"] else 1 + int(most)
        self.tree = room.resized(self.tree, terms=terms, **sizes)
        self.tree.leaves["terms"] = np.minimum(self.tree.leaves["terms"], terms)
        self._measure()

    def _measure(self) -> None:
        self.costs = room.Costs(self.tree)
        self._sheet_shape = len(self.tree.inputs), len(self.tree.outputs), self.tree.terms.shape[1]

    def add_inputs(self, keys: Array, categorical: Array) -> None:
        state, width = self.state, len(self.tree.inputs)
        first, count = int(state["inputs"]), int(state["inputs"]) + len(keys)
        state["inputs"] = count
        state["numeric_inputs"] += len(keys) - categorical.sum()
        sightings = min(SIGHTINGS, 1 << (self.budget // 256).bit_length() - 1)
        self._reshape(
            # Spare columns, so that features which arrive one by one do not each move the window.
            inputs=width if count <= width else max(count, first + first // 4),
            sightings=sightings if count > state["numeric_inputs"] else 0,
        )
        inputs = self.tree.inputs[first:count]
        inputs["key"], inputs["categorical"] = keys, categorical
        self.tree = room.indexed(self.tree)

    def add_output(self, key: int, target: int, origin: float) -> None:
        """Start to fit another target from `origin`, or another class."""
        index, targets = len(self.tree.outputs), max(self.tree.tallies.shape[1], target + 1)
        kin = np.flatnonzero(self.tree.outputs["target"] == target)
        room.clear_observers(self.tree, live_leaves(self.tree))
        self._reshape(outputs=index + 1, targets=targets)
        tree, output = self.tree, self.tree.outputs[index]
        output["key"], output["target"], output["margin"] = key, target, 2.0
        for field in ("origin", "low", "high"):
            tree.leaf_outputs[field][:, index] = origin
        if len(kin):  # earlier rows of this target were not of this class
            tree.leaf_outputs["weight"][:, index] = tree.leaf_outputs["weight"][:, kin[0]]
            tree.window[:, -1] = 0 * tree.window[:, len(tree.inputs) + kin[0]]
        self.tree = room.indexed(tree)

    def reserve_category(self) -> None:
        if self.categories == len(self.tree.categories):
            self.tree = room.resized(self.tree, categories=max(4 * self.categories, 64))
        if 2 * self.categories >= self.tree.names.shape[1]:
            self.tree = room.indexed(self.tree)

    def named_in_splits(self) -> Array:
        """The categories that the tree cannot do without."""
        nodes = self.tree.nodes
        members = nodes["members"][nodes["live"] & (nodes["left"] != NONE) & nodes["categorical"]]
        return np.unique(members[members != NONE])

    def keep_categories(self, kept: Array) -> None:
        """Forget the other categories, and number these anew. Old counts fade by half."""
        tree, count = self.tree, len(kept)
        renamed = np.full(self.categories + 1, NONE)  # the extra one takes NONE and RARE
        renamed[kept] = np.arange(count)
        tree.categories[:count], tree.effects[:count] = tree.categories[kept], tree.effects[kept]
        tree.categories["count"] /= 2
        tree.effects[count:] = 0
        splits = tree.nodes["live"] & (tree.nodes["left"] != NONE) & tree.nodes["categorical"]
        tree.nodes["members"][splits] = renamed[tree.nodes["members"][splits]]
        for input in np.flatnonzero(tree.inputs["categorical"]):
            values = tree.window[:, input]
            named = values > RARE
            values[named] = renamed[values[named].astype(np.int64)]
        room.clear_observers(tree, live_leaves(tree))
        self.state["categories"] = count
        self.tree = room.indexed(tree)


def warm_up(on_compile: Callable[[], object] | None) -> None:
    """Load the main kernel or, on the first run, build them all."""
    cold = not is_cached(shrink_to_limit)  # the last to be built
    if cold and on_compile is not None:
        on_compile()
    grower = Grower(seedling(LearnerSettings()), LearnerSettings.memory_budget)
    grower.set_limits(0, 2)
    grower.settle()
    if cold:
        grower.add_inputs(np.ones(1, np.uint64), np.ones(1, bool))
        other = start_subtree(grower.address, 0, NONE)
        replay(grower.address, grower.sheet.address, other, np.empty(0, np.int64))
        summarize(grower.tree, grower.address, subtree(grower.tree, 0))
        nodes_of(grower.tree.pool, grower.tree.runs)
        shrink_to_limit(grower.address)
