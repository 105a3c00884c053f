"""The names behind a tree's codes, and the room that they leave for its leaves.

A snapshot's size is bounded here, by a formula: every number counts at its longest.
"""

import msgspec
import numpy as np

from stream_app.learner.grower import Grower
from stream_app.learner.layout import HISTORY, MEMBERS, NUMBER_BYTES, Array
from stream_app.learner.names import turn_away
from stream_app.models.hashing import field_key
from stream_app.records import limits
from stream_app.records.batch import Field, SparseTable
from stream_app.records.limits import RecordError, json_size
from stream_app.records.task import RowTargets, class_of
from stream_app.snapshots.format import SIZE_LIMIT, Class

MOST_INPUTS = 4_000
INPUT_BYTES = 450_000
CATEGORY_BYTES = 200_000
"""Shares of the snapshot."""
NOTES_BYTES = 40_000 + 200 * HISTORY
"""Metrics, warnings and drift events."""
MEMBER_BYTES = 512
"""The categories that one split names, unless it names only one."""


def _rounded_up(size: int) -> int:
    """Categories take their room in steps, so that most new ones leave the limits as they are."""
    return -(-size // 4096) * 4096


class Names(msgspec.Struct):
    """Each list is indexed by the tree's codes."""

    inputs: list[Field] = []
    targets: list[str] = []
    classes: list[Class | None] = []
    """By output; None in a regression."""
    categories: list[str] = []


class Vocabulary:
    def __init__(self, grower: Grower, names: Names) -> None:
        self.grower, self.names = grower, names
        self._longest_name = 0
        self._count_bytes()

    @property
    def memory(self) -> int:
        state = self.grower.state
        return self._text + int(state["category_bytes"] - state["categories"] * self._effect_bytes)

    def note_categories(self, labels: list[str]) -> None:
        """Look up the categories that the tree has just named, in the labels of its rows."""
        known, count = self.names.categories, self.grower.categories
        if len(known) < count:
            codes = self.grower.tree.categories["label"][len(known) : count]
            known += [labels[code] for code in codes.tolist()]

    def add_inputs(self, cells: SparseTable, new: Array) -> None:
        """Name a row's new fields, or else make room for the first of its new categories."""
        named = [(key, cells.fields[cells.columns[cell]], cell) for key, cell in new.tolist()]
        if unknown := sorted(field for key, field, _ in named if field_key(field) == key):
            self._add_fields(unknown)
            return
        (key, _, cell), state = min(named), self.grower.state
        label = json_size(cells.categories[int(cells.values[cell])])
        size = label + self._effect_bytes
        if state["category_bytes"] + size > self._category_room >= 2 * size:
            self._forget_rarest()
        if state["category_bytes"] + size > self._category_room:
            turn_away(self.grower.tree.sightings, key)
            return
        self.grower.reserve_category()
        state["longest_label"] = max(state["longest_label"], label)
        self._set_limits(coming=size)

    def add_outputs(self, cells: SparseTable, row: RowTargets, new: Array) -> None:
        """Name a row's new targets or classes."""
        names, classifies = self.names, self.grower.state["classifies"]
        fields = [cells.fields[column] for column in cells.columns[new["code"]].tolist()]
        most = min(limits.OUTPUTS, self.grower.budget // 16_384)
        size = sum(2 * json_size(field.name) + json_size(row[field]) + 200 for field in fields)
        too_long = self._output_bytes + size > min(limits.OUTPUT_BYTES, self.grower.budget // 8)
        if len(names.classes) + len(fields) > most or too_long:
            what = "classes" if classifies else "targets"
            numeric = classifies and all(field.kind == "number" for field in fields)
            advice = " If its target is a quantity, give --task regression." if numeric else ""
            raise RecordError(
                f"The model has {len(names.classes)} {what} and no room for more.{advice}",
                f"too_many_{what}",
            )
        if len({field.name for field in fields}.union(names.targets)) > limits.TARGETS:
            raise RecordError(f"A model has at most {limits.TARGETS} targets.", "too_many_targets")
        # A record's own order of targets is lost by now, so it must not count.
        for field, key in sorted(zip(fields, new["key"].tolist(), strict=True)):
            if field.name not in names.targets:
                names.targets.append(field.name)
            origin = 0.0 if classifies else float(row[field])
            self.grower.add_output(key, names.targets.index(field.name), origin)
            names.classes.append(class_of(field, row[field]) if classifies else None)
        self._count_bytes()
        if self.grower.state["category_bytes"] > self._category_room:
            self._forget_rarest()

    def _add_fields(self, fields: list[Field]) -> None:
        inputs, budget = self.names.inputs, self.grower.budget
        sizes = [json_size(field.name) for field in fields]
        crowded = len(inputs) + len(fields) > min(MOST_INPUTS, budget // 512)
        too_long = self._text + sum(sizes) > budget // 4
        if crowded or too_long or self._input_bytes + sum(sizes) + 140 * len(sizes) > INPUT_BYTES:
            raise RecordError(
                f"The model has {len(inputs):,} features and no room for {len(fields):,} more, "
                f"such as {limits.shown(fields[0].name)}.",
                "too_many_features",
            )
        keys = np.array([field_key(field) for field in fields], np.uint64)
        self.grower.add_inputs(keys, np.array([field.kind == "category" for field in fields]))
        inputs += fields
        self._text += sum(sizes)
        self._input_bytes += sum(sizes) + 140 * len(sizes)
        self._longest_name = max(self._longest_name, *sizes)
        self._set_limits()

    def _forget_rarest(self) -> None:
        """Free half of the categories' room. Those that a split names stay."""
        counts = self.grower.tree.categories["count"][: self.grower.categories].copy()
        counts[self.grower.named_in_splits()] = np.inf
        order = np.argsort(-counts, kind="stable")
        sizes = np.array([json_size(label) for label in self.names.categories]) + self._effect_bytes
        fits = np.cumsum(sizes[order]) <= self._category_room // 2
        kept = np.sort(order[fits | np.isinf(counts[order])])
        self.grower.keep_categories(kept)
        self.names.categories = [self.names.categories[code] for code in kept.tolist()]
        self._count_bytes()

    @property
    def _effect_bytes(self) -> int:
        return NUMBER_BYTES * len(self.names.classes) + 3

    @property
    def _category_room(self) -> int:
        return min(CATEGORY_BYTES, self.grower.budget // 24)

    def _count_bytes(self) -> None:
        names = self.names
        inputs = [json_size(field.name) for field in names.inputs]
        labels = [json_size(label) for label in names.categories]
        owners = [names.targets[target] for target in self.grower.tree.outputs["target"].tolist()]
        targets = [json_size(target) for target in owners]
        self.outputs = list(zip(owners, names.classes, strict=True))
        self._text = sum(inputs) + json_size(names.targets) + json_size(names.classes)
        self._input_bytes = sum(inputs) + 140 * len(inputs)
        self._output_bytes = 2 * sum(targets) + json_size(names.classes) + 200 * len(targets)
        state = self.grower.state
        state["category_bytes"] = sum(labels) + len(labels) * self._effect_bytes
        self._longest_name, state["longest_label"] = max(inputs, default=0), max(labels, default=0)
        self._set_limits()

    def _set_limits(self, coming: int = 0) -> None:
        """With room for the `coming` bytes of a category."""
        state = self.grower.state
        longest = int(state["longest_label"])
        outputs, terms = len(self.names.classes), self.grower.tree.terms.shape[1] - 1
        members = min(max(MEMBER_BYTES // max(longest, 1), 1), MEMBERS)
        groups = min(MEMBERS * longest, max(MEMBER_BYTES, longest))
        numbers = 1 + 5 * outputs + terms * (1 + outputs)
        leaf = 100 + 3 * outputs + 5 * terms + NUMBER_BYTES * numbers
        branch = 120 + NUMBER_BYTES * (2 + 2 * outputs) + self._longest_name + groups
        categories = _rounded_up(int(state["category_bytes"]) + coming)
        state["category_limit"] = min(categories, self._category_room)
        taken = NOTES_BYTES + self._input_bytes + self._output_bytes + categories
        # No label is shorter than four bytes, which bounds how many fit in theirs.
        memory = self._text + categories * self.grower.costs.category // (self._effect_bytes + 4)
        self.grower.set_limits(
            memory + categories, (SIZE_LIMIT - taken) // (leaf + branch), members
        )
