"""Why a record gets its prediction."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from stream_app.snapshots.conditions import Condition, branches, merge
from stream_app.snapshots.format import Document, limits
from stream_app.snapshots.outline import printable, spell_class
from stream_app.snapshots.walk import Inputs, Walker, probabilities

Parts = dict[str, float]


class Explanation(Struct, frozen=True):
    """`base` plus the `contributions` is the prediction, or the probability of its class.

    With several targets, those two and `prediction` are dicts by target.
    """

    prediction: Any
    conditions: list[str]
    """What the tree found on its way down, in words."""
    path: list[int]
    """The nodes on that way, from the root."""
    base: Any
    """What is expected of a record of which nothing is known."""
    contributions: dict[str, Any]
    """By feature, the largest first."""

    def __str__(self) -> str:
        lines = [f"{'  and' if i else 'since'} {text}" for i, text in enumerate(self.conditions)]
        if isinstance(self.base, dict):
            for target, base in self.base.items():
                heading = f"{target}: {_spell(self.prediction[target])}"
                lines += _table(heading, base, self.contributions[target])
        elif self.base is not None:
            heading = f"prediction: {_spell(self.prediction)}"
            lines += _table(heading, self.base, self.contributions)
        return "\n".join(map(printable, lines)) or "nothing learned yet"


def _spell(prediction: Any) -> str:
    return f"{prediction:.6g}" if isinstance(prediction, float) else spell_class(prediction)


def _table(heading: str, base: float, parts: Parts) -> list[str]:
    return [heading, f"{base:12.4g}  base", *(f"{x:+12.4g}  {name}" for name, x in parts.items())]


class Trace:
    """One record's way through a tree."""

    def __init__(self, document: Document, walker: Walker, inputs: Inputs) -> None:
        self._document, self._walker, self._inputs = document, walker, inputs
        end = walker.descend(inputs)
        self.scores = walker.score(inputs, end)
        self.path = [end]
        for index in reversed(range(end)):
            if self.path[0] in document.nodes[index].below():
                self.path.insert(0, index)

    def conditions(self) -> list[str]:
        nodes = self._document.nodes
        met: list[Condition] = []
        for index, child in zip(self.path, [*self.path[1:], None], strict=True):
            if (slot := nodes[index].input) is None:
                break
            source, value = self._document.inputs[slot], self._inputs[slot]
            if value is None:
                met.append(Condition(source.name, source.kind, missing=True))
            elif isinstance(value, str):
                met.append(Condition(source.name, source.kind, among=(value,)))
            elif child is not None:
                branch = branches(self._document, nodes[index])[child]
                met.append(Condition(source.name, source.kind, branch.above, branch.up_to))
        return [str(condition) for condition in merge(met)]

    def account(self, outputs: list[int]) -> tuple[float, Parts]:
        """The base and the contributions for the target that has these outputs."""
        bases, parts = zip(*map(self._split_score, outputs), strict=True)
        best = max(range(len(outputs)), key=lambda position: self.scores[outputs[position]])
        # Softmax is not a sum, so each feature gets the change that it makes in its turn.
        sharpness = self._document.sharpness if self._document.task == "classification" else None
        scores, contributions = list(bases), {}
        before = base = probabilities(scores, sharpness)[best]
        for name in parts[best]:
            scores = [score + part[name] for score, part in zip(scores, parts, strict=True)]
            after = probabilities(scores, sharpness)[best]
            contributions[name] = parts[best][name] if sharpness is None else after - before
            before = after
        return base, dict(sorted(contributions.items(), key=lambda item: -abs(item[1])))

    def _split_score(self, output: int) -> tuple[float, Parts]:
        document, inputs = self._document, self._inputs
        parts: Parts = defaultdict(float)
        node = document.nodes[0]
        for child in (document.nodes[index] for index in self.path[1:]):
            parts[str(node.feature)] += child.value[output] - node.value[output]
            node = child
        linear: Parts = defaultdict(float)
        for term, slope, center in node.line(output):
            if inputs[term] is not None:
                low, high = self._walker.ranges[term]
                held = min(max(inputs[term], low), high)
                linear[document.inputs[term].name] += slope * (held - center)
        _hold(node.value[output], linear, *node.limits(output))
        for name, part in linear.items():
            parts[name] += part
        for source, effects in self._walker.effects:
            if inputs[source] in effects:
                parts[document.inputs[source].name] += effects[inputs[source]][output]
        start = document.nodes[0].value[output] + document.outputs[output].offset
        _hold(start, parts, *limits(document.outputs[output]))
        return self.scores[output] - sum(parts.values()), parts


def _hold(start: float, parts: Parts, low: float, high: float) -> None:
    """Takes whatever passes a limit out of the parts that push towards it, in proportion."""
    total = start + sum(parts.values())
    excess = total - min(max(total, low), high)
    pushing = [name for name, part in parts.items() if part * excess > 0]
    push = sum(parts[name] for name in pushing)
    for name in pushing:
        parts[name] *= max(0.0, 1 - excess / push)
