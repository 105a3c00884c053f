"""Steps 1 to 3 of the format's rules for one record, in plain Python. `kernel` takes many."""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any

from stream_app.records.limits import LARGEST_NUMBER, RecordError
from stream_app.records.values import as_dict, category_text, flatten, moment, type_value, unusable
from stream_app.snapshots.format import Document, Node, limits

_NUMBERS = frozenset({float, int})
_EXACT = 2.0**53
"""Up to this size an integer equals its float."""

Inputs = Sequence[Any]
"""A record as the tree sees it: per input a number, a category, or None if it is missing."""


class Walker:
    """Reads the document in place and prepares a node on first use, so it is quick to create."""

    def __init__(self, document: Document, categorical: Collection[str]) -> None:
        self._nodes, self._categorical = document.nodes, categorical
        self._slots: dict[str, dict[str, int]] = {}
        for index, source in enumerate(document.inputs):
            self._slots.setdefault(source.name, {})[source.kind] = index
        self._number_slots = {
            name: slots["number"]
            for name, slots in self._slots.items()
            if "number" in slots and name not in categorical
        }
        all_numbers = len(self._number_slots) == len(document.inputs) > 1
        self._pick_numbers = itemgetter(*self._number_slots) if all_numbers else None
        self._routes: dict[int, dict[str, int]] = {}
        self._models: dict[int, list[_LinearModel]] = {}
        self._outputs = [(output.offset, *limits(output)) for output in document.outputs]
        self._ranges = [limits(source) for source in document.inputs]
        self._effects = [(i, x.effects) for i, x in enumerate(document.inputs) if x.effects]

    def read(self, record: Mapping[Any, Any]) -> Inputs:
        """Types the fields that the tree reads. Others may hold anything."""
        if self._pick_numbers and type(record) is dict:
            try:  # the common case of a number for every input needs no loop
                numbers = self._pick_numbers(record)
                if _NUMBERS.issuperset(map(type, numbers)) and math.hypot(*numbers) <= _EXACT:
                    return numbers
            except (KeyError, OverflowError):
                pass
        inputs: list[Any] = [None] * len(self._ranges)
        number_slot, least, most = self._number_slots.get, -LARGEST_NUMBER, LARGEST_NUMBER
        for name, value in (record if type(record) is dict else as_dict(record)).items():
            slot = number_slot(name)
            if slot is not None and (type(value) is float or type(value) is int):
                if value >= least and value <= most:
                    inputs[slot] = value + 0.0
            elif isinstance(value, dict) or type(name) is not str:
                for dotted, inner in flatten({name: value}).items():
                    if dotted in self._slots:
                        self._read_field(dotted, inner, inputs)
            elif name in self._slots:
                self._read_field(name, value, inputs)
        return inputs

    def _read_field(self, name: str, value: Any, inputs: list[Any]) -> None:
        try:
            typed = category_text(value) if name in self._categorical else type_value(value)
        except RecordError as error:
            raise unusable(name, error) from None
        slots = self._slots[name]
        if type(typed) is datetime:
            parts = moment(typed)
            for kind, slot in slots.items():
                inputs[slot] = getattr(parts, kind, None)
        elif (kind := "category" if type(typed) is str else "number") in slots:
            inputs[slots[kind]] = typed

    def descend(self, inputs: Inputs) -> int:
        """The node at which the record ends."""
        nodes: list[Any] = self._nodes
        index, node = 0, nodes[0]
        while (slot := node.input) is not None:
            value = inputs[slot]
            if value is None:
                child = node.missing
            elif cuts := node.cuts:
                child = node.children[0 if value <= cuts[0] else bisect_left(cuts, value)]
            elif node.groups is None:
                child = node.children[0]
            else:
                if index not in self._routes:
                    self._routes[index] = node.routes()
                child = self._routes[index].get(value, node.other)
            if child is None:
                break
            index, node = child, nodes[child]
        return index

    def score(self, inputs: Inputs, index: int) -> list[float]:
        """Each output's score before calibration, for a record that ends at this node."""
        models = self._models.get(index)
        if models is None:
            models = self._models[index] = self._linear_models(self._nodes[index])
        scores = []
        for output, score, terms, least, most in models:
            # Conditional expressions, since min() and max() would double the time.
            for term, slope, center, low, high in terms:
                if (x := inputs[term]) is not None:
                    score += slope * ((low if x < low else high if x > high else x) - center)
            score = least if score < least else most if score > most else score
            for source, effects in self._effects:
                if (effect := effects.get(inputs[source])) is not None:
                    score += effect[output]
            offset, least, most = self._outputs[output]
            score += offset
            scores.append(least if score < least else most if score > most else score)
        return scores

    def _linear_models(self, node: Node) -> list["_LinearModel"]:
        models = []
        for output, value in enumerate(node.value):
            terms = [
                (t, slope, center, *self._ranges[t])
                for t, slope, center in node.linear_terms(output)
            ]
            models.append((output, value, terms, *node.limits(output)))
        return models


_LinearModel = tuple[int, float, list[tuple[int, float, float, float, float]], float, float]
"""The output, its value, the terms (input, slope, center, low, high), and their sum's limits."""
