"""Steps 1 to 3 of the format's rules for one record, in plain Python. `kernel` takes many."""

from bisect import bisect_left
from itertools import compress, count
from typing import Any

from stream_app.snapshots.format import Document, Node, limits
from stream_app.snapshots.record_reader import Inputs as Inputs

_FEW_EFFECTS = 64


class Walker:
    """Reads the document in place and prepares a node on first use, so it is quick to create."""

    def __init__(self, document: Document) -> None:
        self._nodes = document.nodes
        self._routes: dict[int, dict[str, int]] = {}
        self._models: dict[int, list[_LinearModel]] = {}
        self._outputs = [(output.offset, *limits(output)) for output in document.outputs]
        self._ranges = [limits(source) for source in document.inputs]
        self._effects = [(i, x.effects) for i, x in enumerate(document.inputs) if x.effects]
        self._sources = document.inputs
        has_slopes = any(source.slopes for source in document.inputs)
        self._is_sparse = has_slopes or len(self._effects) > _FEW_EFFECTS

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
        scores, all_effects = [], self._effects
        sloped: list[tuple[list[float], float]] = []
        if self._is_sparse:
            all_effects, sloped = self._present(inputs)
        for output, score, terms, least, most in models:
            # Conditional expressions, since min() and max() would double the time.
            for term, slope, center, low, high in terms:
                if (x := inputs[term]) is not None:
                    score += slope * ((low if x < low else high if x > high else x) - center)
            score = least if score < least else most if score > most else score
            for source, effects in all_effects:
                if (effect := effects.get(inputs[source])) is not None:
                    score += effect[output]
            for slopes, x in sloped:
                score += slopes[output] * x
            offset, least, most = self._outputs[output]
            score += offset
            scores.append(least if score < least else most if score > most else score)
        return scores

    def _present(self, inputs: Inputs) -> tuple[list[Any], list[tuple[list[float], float]]]:
        """The effects and the slopes of just those inputs that a sparse record has."""
        present = [(slot, self._sources[slot]) for slot in compress(count(), inputs)]
        effects = [(slot, x.effects) for slot, x in present if x.effects]
        return effects, [(x.slopes, x.limited(inputs[slot])) for slot, x in present if x.slopes]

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
