"""The names behind a tree's codes, and the room that they leave for its leaves.

A snapshot's size is bounded here, by a formula: every number counts at its longest.
"""

import msgspec
import numpy as np

from stream_app.jit.component import Array
from stream_app.learner import budget, reshaping
from stream_app.learner.boosting import budget as boosting_budget
from stream_app.learner.boosting import driver as boosting
from stream_app.learner.boosting.rebinning import rebin
from stream_app.learner.components import Learner
from stream_app.learner.features.encoding import NUMBER_BYTES
from stream_app.learner.features.vocabulary import SIGHTINGS, SIGHTINGS_TO_ENTER
from stream_app.learner.metrics import HISTORY
from stream_app.learner.tree.observers.criterion import MEMBERS
from stream_app.models.hashing import field_key
from stream_app.models.sparse_names import SparseName, SparseNames
from stream_app.records import limits
from stream_app.records.batch import Field, SparseTable
from stream_app.records.limits import RecordError, json_size
from stream_app.records.task import RowTargets, class_of
from stream_app.snapshots.format import SIZE_LIMIT, Class

MOST_INPUTS = 4_000
INPUT_BYTES = 520_000
CATEGORY_BYTES = 200_000
"""Shares of the snapshot."""
NOTES_BYTES = 56_000 + 340 * HISTORY
"""Metrics, health, warnings and events."""
MEMBER_BYTES = 512
"""The categories that one split names, unless it names only one."""
OUTPUT_MEMORY = 16_384
CURVE_BYTES = 1500
"""An output's calibration and metrics in a snapshot."""
MIX_BYTES = 150
OBJECT_BYTES = 100
"""What Python spends on a name besides its text."""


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
    sparse: list[SparseName] = []


class NameKeeper:
    """Keeps the names in step with the learner's vocabulary."""

    def __init__(self, learner: Learner, names: Names, memory_budget: int) -> None:
        self.learner, self.names, self._budget = learner, names, memory_budget
        self._vocabulary, self._longest_name = learner.vocabulary, 0
        self._sparse = SparseNames(learner, names.sparse, memory_budget)
        self._count_bytes()

    @property
    def memory(self) -> int:
        objects = len(self.names.inputs) + len(self.names.categories)
        text = self._text + self._vocabulary.category_bytes
        return text + OBJECT_BYTES * objects + self._sparse.memory

    @property
    def shown_targets(self) -> list[str]:
        outputs = self.learner.columns.outputs
        hidden = set(outputs["target"][outputs["hidden"]].tolist())
        return [name for index, name in enumerate(self.names.targets) if index not in hidden]

    def category_sizes(self) -> Array:
        return np.array([json_size(text) + 1 for text in self.names.categories], np.int64)

    def start_boosting(self) -> None:
        reshaping.add_booster(self.learner)
        self._set_limits()

    def note_categories(self, texts: list[str]) -> None:
        """Look up the categories that the kernel has just admitted, in the texts of its rows."""
        known, count = self.names.categories, self._vocabulary.category_count
        if len(known) < count:
            codes = self._vocabulary.categories["text"][len(known) : count]
            known += [texts[code] for code in codes.tolist()]

    def add_inputs(self, table: SparseTable, new: Array) -> list[str]:
        """Admit a row's new fields, or else make room for the first of its new categories.

        Returns the names of the fields that there is no room for.
        """
        named = [(key, table.fields[table.columns[cell]], cell) for key, cell in new.tolist()]
        if unknown := sorted(field for key, field, _ in named if field_key(field) == key):
            return self.add_fields(unknown)
        key, _, cell = min(named)
        text = json_size(table.categories[int(table.values[cell])])
        size = text + self._effect_bytes
        if self._vocabulary.category_bytes + size > self._category_room >= 2 * size:
            self._forget_rarest()
        if self._vocabulary.category_bytes + size > self._category_room:
            self._vocabulary.forget_sightings(key)
            return []
        reshaping.reserve_category(self.learner)
        self._vocabulary.longest_category = max(self._vocabulary.longest_category, text)
        self._set_limits(coming=size)
        return []

    def has_room(self, table: SparseTable, row: RowTargets, new: Array) -> bool:
        """For a row's new targets or classes."""
        fields = [table.fields[column] for column in table.columns[new["code"]].tolist()]
        size = sum(2 * json_size(field.name) + json_size(row[field]) + 200 for field in fields)
        too_long = self._output_bytes + size > min(limits.OUTPUT_BYTES, self._budget // 8)
        most = min(limits.OUTPUTS, self._budget // OUTPUT_MEMORY)
        return len(self.names.classes) + len(fields) <= most and not too_long

    def add_outputs(self, table: SparseTable, row: RowTargets, new: Array) -> None:
        names, classifies = self.names, self.learner.loss.classifies
        fields = [table.fields[column] for column in table.columns[new["code"]].tolist()]
        if not self.has_room(table, row, new):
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
            reshaping.add_output(self.learner, key, names.targets.index(field.name), origin)
            names.classes.append(class_of(field, row[field]) if classifies else None)
        self._count_bytes()
        if self._vocabulary.category_bytes > self._category_room:
            self._forget_rarest()

    def drop_inputs(self, dropped: Array) -> list[str]:
        """By a mask. Returns their names."""
        fields, count = self.names.inputs, len(self.names.categories)
        reshaping.drop_splits(self.learner.tree, np.flatnonzero(dropped))
        self._keep_categories(
            np.flatnonzero(~dropped[self._vocabulary.categories["input"][:count]])
        )
        reshaping.keep_inputs(self.learner, np.flatnonzero(~dropped))
        self.names.inputs = [field for field, gone in zip(fields, dropped, strict=True) if not gone]
        if self.learner.boosts:
            self.learner.booster.rings.clear()
        self._count_bytes()
        self._set_field_sightings()
        if self.learner.boosts:
            boosting.start(self.learner, self.category_sizes())
        return [field.name for field, gone in zip(fields, dropped, strict=True) if gone]

    def drop_outputs(self, dropped: Array) -> list[Class]:
        """By a mask. Returns their classes, or in a regression their targets."""
        names, kept = self.names, np.flatnonzero(~dropped)
        named = [target if label is None else label for target, label in self.outputs.values()]
        names.targets = [names.targets[i] for i in reshaping.keep_outputs(self.learner, kept)]
        names.classes = [names.classes[index] for index in kept]
        self._count_bytes()
        return [named[index] for index in np.flatnonzero(dropped)]

    def add_sparse(self, keys: list[int], names: list[SparseName]) -> bool:
        """Returns whether they were too many for their room."""
        reserved, is_full = self._sparse.reserved, self._sparse.add(keys, names)
        if self._sparse.reserved != reserved:
            self._set_limits()
        return is_full

    def drop_sparse(self, dropped: Array) -> list[str]:
        """By a mask. Returns their names."""
        names = self._sparse.drop(dropped)
        self._set_limits()
        return names

    def add_fields(self, fields: list[Field]) -> list[str]:
        """Give them columns. Returns the names of those that there is no room for."""
        inputs, memory = self.names.inputs, self._budget
        sizes = np.cumsum([json_size(field.name) for field in fields])
        counts = np.arange(1, len(fields) + 1)
        fits = (len(inputs) + counts <= min(MOST_INPUTS, memory // 512)) & (
            self._text + sizes <= memory // 4
        )
        fits &= self._input_bytes + sizes + self._bytes_per_input * counts <= INPUT_BYTES
        room = int(fits.sum())
        keys = np.array([field_key(field) for field in fields[:room]], np.uint64)
        sightings = min(SIGHTINGS, 1 << (memory // 256).bit_length() - 1)
        reshaping.add_inputs(self.learner, keys, keys % 2 == 1, sightings)
        if room:
            inputs += fields[:room]
            self._text += int(sizes[room - 1])
            self._input_bytes += int(sizes[room - 1]) + self._bytes_per_input * room
            self._longest_name = max(
                self._longest_name, *(json_size(f.name) for f in fields[:room])
            )
            self._set_limits()
        self._set_field_sightings(is_full=room < len(fields))
        return [field.name for field in fields[room:]]

    def _set_field_sightings(self, is_full: bool = False) -> None:
        is_open = len(self.names.inputs) < reshaping.OPEN_INPUTS
        is_closed = is_full or self.learner.sparse.takes_new_fields
        self._vocabulary.field_sightings = 0 if is_closed else 1 if is_open else SIGHTINGS_TO_ENTER

    def _forget_rarest(self) -> None:
        """Free half of the categories' room. Those that a split names stay."""
        counts = self.learner.effects.counts[: len(self.names.categories)].copy()
        counts[reshaping.categories_in_splits(self.learner)] = np.inf
        order = np.argsort(-counts, kind="stable")
        sizes = np.array([json_size(text) for text in self.names.categories]) + self._effect_bytes
        fits = np.cumsum(sizes[order]) <= self._category_room // 2
        self._keep_categories(np.sort(order[fits | np.isinf(counts[order])]))
        self.learner.effects.counts /= 2  # so that those which have gone quiet leave in time

    def _keep_categories(self, kept: Array) -> None:
        reshaping.keep_categories(self.learner, kept)
        self.names.categories = [self.names.categories[code] for code in kept.tolist()]
        self._count_bytes()
        if self.learner.boosts:
            rebin(self.learner, self.learner.columns.inputs["categorical"], self.category_sizes())

    @property
    def _bytes_per_input(self) -> int:
        return 150 + NUMBER_BYTES * len(self.names.classes) * (not self.learner.loss.classifies)

    @property
    def _effect_bytes(self) -> int:
        return NUMBER_BYTES * len(self.names.classes) + 3

    @property
    def _category_room(self) -> int:
        return min(CATEGORY_BYTES, self._budget // 24)

    def _count_bytes(self) -> None:
        names = self.names
        inputs = [json_size(field.name) for field in names.inputs]
        texts = [json_size(text) for text in names.categories]
        owners = [
            names.targets[target] for target in self.learner.columns.outputs["target"].tolist()
        ]
        targets = [json_size(target) for target in owners]
        ids = self.learner.columns.outputs["id"].tolist()
        self.outputs = dict(zip(ids, zip(owners, names.classes, strict=True), strict=True))
        self._text = sum(inputs) + json_size(names.targets) + json_size(names.classes)
        self._input_bytes = sum(inputs) + self._bytes_per_input * len(inputs)
        self._output_bytes = 2 * sum(targets) + json_size(names.classes) + 200 * len(targets)
        self._vocabulary.category_bytes = sum(texts) + len(texts) * self._effect_bytes
        self._longest_name, self._vocabulary.longest_category = (
            max(inputs, default=0),
            max(texts, default=0),
        )
        self._set_limits()

    def _set_limits(self, coming: int = 0) -> None:
        """With room for the `coming` bytes of a category."""
        longest = self._vocabulary.longest_category
        outputs, terms = len(self.names.classes), self.learner.tree.terms.shape[1] - 1
        members = min(max(MEMBER_BYTES // max(longest, 1), 1), MEMBERS)
        groups = min(MEMBERS * longest, max(MEMBER_BYTES, longest))
        numbers = 1 + 5 * outputs + terms * (1 + outputs)
        leaf = 100 + 3 * outputs + 5 * terms + NUMBER_BYTES * numbers
        branch = 120 + NUMBER_BYTES * (2 + 2 * outputs) + self._longest_name + groups
        categories = _rounded_up(self._vocabulary.category_bytes + coming)
        self._vocabulary.category_limit = min(categories, self._category_room)
        self._sparse.set_room(INPUT_BYTES - self._input_bytes)
        sparse_bytes, sparse_memory = self._sparse.reserved
        taken = (
            NOTES_BYTES
            + self._input_bytes
            + sparse_bytes
            + self._output_bytes
            + CURVE_BYTES * outputs
            + categories
        )
        # No text is shorter than four bytes, which bounds how many fit in theirs.
        entry = self.learner.entry_bytes("categories") + 32  # with its hash table's
        memory = self._text + sparse_memory + categories
        memory += categories * entry // (self._effect_bytes + 4)
        self.learner.tree.member_limit = members
        if self.learner.boosts:
            taken += (CURVE_BYTES + MIX_BYTES) * outputs
            # The rings' share does not follow the categories, whose bytes change all the time.
            free = SIZE_LIMIT - (taken - categories + self._category_room)
            shares = boosting_budget.shares(free, self._budget)
            taken, memory = taken + shares[0], memory + shares[1]
            if boosting_budget.share_out(self.learner, *shares):
                boosting.start(self.learner, self.category_sizes())
        budget.share_out(
            self.learner, self._budget, (SIZE_LIMIT - taken) // (leaf + branch), memory
        )
