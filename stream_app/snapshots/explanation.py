"""Why a record gets its prediction."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from stream_app.snapshots.answers import Answerer, log_probabilities, probabilities
from stream_app.snapshots.boosted.walk import BoostedWalker
from stream_app.snapshots.conditions import Condition, branches, merge
from stream_app.snapshots.format import Document, Node, limits
from stream_app.snapshots.outline import printable, spell_class
from stream_app.snapshots.walk import Inputs, Walker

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


def explain(document: Document, walker: Walker, answerer: Answerer, inputs: Inputs) -> Explanation:
    end = walker.descend(inputs)
    path, scores = _path_to(document.nodes, end), walker.score(inputs, end)
    parts = [_split_score(document, inputs, path, output) for output in range(len(scores))]
    if isinstance(walker, BoostedWalker):
        _boost(document, walker, inputs, walker.stream_score(inputs, end), parts)
    final = _calibrate(scores, parts, answerer.calibrators)
    sharpness = document.sharpness if document.task == "classification" else None
    accounts = {
        target: _account([final[o] for o in outputs], [parts[o] for o in outputs], sharpness)
        for target, outputs in answerer.outputs.items()
    }
    return Explanation(
        prediction=answerer.prediction(final),
        conditions=_conditions(document, inputs, path),
        path=path,
        base=answerer.by_target(lambda target: accounts[target][0]),
        contributions=answerer.by_target(lambda target: accounts[target][1]) or {},
    )


def _path_to(nodes: list[Node], end: int) -> list[int]:
    path = [end]
    for index in reversed(range(end)):
        if path[0] in nodes[index].below():
            path.insert(0, index)
    return path


def _conditions(document: Document, inputs: Inputs, path: list[int]) -> list[str]:
    met: list[Condition] = []
    for index, child in zip(path, [*path[1:], None], strict=True):
        node = document.nodes[index]
        if node.input is None:
            break
        source, value = document.inputs[node.input], inputs[node.input]
        if value is None:
            met.append(Condition(source.name, source.kind, missing=True))
        elif isinstance(value, str):
            met.append(Condition(source.name, source.kind, among=(value,)))
        elif child is not None:
            branch = branches(document, node)[child]
            met.append(Condition(source.name, source.kind, branch.above, branch.up_to))
    return [str(condition) for condition in merge(met)]


def _account(
    final: list[float], parts: list[Parts], sharpness: float | None
) -> tuple[float, Parts]:
    """One target's base and contributions, from its outputs' final scores and their parts."""
    best = final.index(max(final))
    own = (
        parts[best]
        if sharpness is None
        else _in_turn(final, parts, lambda x: probabilities(x, sharpness))[best]
    )
    base = probabilities(final, sharpness)[best] - sum(own.values())
    return base, dict(sorted(own.items(), key=lambda item: -abs(item[1])))


def _in_turn(
    final: list[float], parts: list[Parts], link: Callable[[list[float]], list[float]]
) -> list[Parts]:
    """The parts of `link(final)`. It is not a sum, so each feature gets its change in its turn."""
    scores = [score - sum(own.values()) for score, own in zip(final, parts, strict=True)]
    before = link(scores)
    changes: list[Parts] = [defaultdict(float) for _ in parts]
    for name in dict.fromkeys(name for own in parts for name in own):
        scores = [score + own.get(name, 0) for score, own in zip(scores, parts, strict=True)]
        after = link(scores)
        for own, new, old in zip(changes, after, before, strict=True):
            own[name] = new - old
        before = after
    return changes


def _boost(
    document: Document,
    walker: BoostedWalker,
    inputs: Inputs,
    scores: list[float],
    parts: list[Parts],
) -> None:
    """Turns the parts of the stream tree's `scores` into those of the mixed scores."""
    stream = _calibrate(scores, parts, walker.stream_calibrators)
    for outputs in walker.class_outputs:
        final = [stream[output] for output in outputs]
        changes = _in_turn(final, [parts[output] for output in outputs], _logs)
        for output, log, own in zip(outputs, _logs(final), changes, strict=True):
            stream[output], parts[output] = log, own
    credits, start = walker.credits(inputs)
    names = [document.inputs[column.input].name for column in walker.boosting.columns]
    for index, (mix, own) in enumerate(zip(walker.boosting.mixes, parts, strict=True)):
        base = mix.weight * (stream[index] - sum(own.values())) + mix.bias
        for name in own:
            own[name] *= mix.weight
        if mix.values is not None:
            base += mix.scale * start[mix.values]
            for name, credit in zip(names, credits[:, mix.values].tolist(), strict=True):
                if credit:
                    own[name] += mix.scale * credit
        _clip(base, own, *limits(document.outputs[index]))


def _logs(scores: list[float]) -> list[float]:
    return log_probabilities(np.array(scores)).tolist()


def _split_score(document: Document, inputs: Inputs, path: list[int], output: int) -> Parts:
    """How far each feature moves an output's uncalibrated score from the root's."""
    parts: Parts = defaultdict(float)
    node = document.nodes[0]
    for child in (document.nodes[index] for index in path[1:]):
        parts[str(node.feature)] += child.value[output] - node.value[output]
        node = child
    linear: Parts = defaultdict(float)
    for term, slope, center in node.linear_terms(output):
        if inputs[term] is not None:
            low, high = limits(source := document.inputs[term])
            linear[source.name] += slope * (min(max(inputs[term], low), high) - center)
    _clip(node.value[output], linear, *node.limits(output))
    for name, part in linear.items():
        parts[name] += part
    for source, value in zip(document.inputs, inputs, strict=True):
        if source.effects and value in source.effects:
            parts[source.name] += source.effects[value][output]
        elif source.slopes and value:
            parts[source.name] += source.slopes[output] * source.limited(value)
    start = document.nodes[0].value[output] + document.outputs[output].offset
    _clip(start, parts, *limits(document.outputs[output]))
    return parts


def _clip(start: float, parts: Parts, low: float, high: float) -> None:
    """Takes whatever passes a limit out of the parts that push towards it, in proportion."""
    total = start + sum(parts.values())
    excess = total - min(max(total, low), high)
    pushing = [name for name, part in parts.items() if part * excess > 0]
    push = sum(parts[name] for name in pushing)
    for name in pushing:
        parts[name] *= max(0.0, 1 - excess / push)


def _calibrate(
    scores: list[float], parts: list[Parts], calibrators: list[Callable[[float], float]]
) -> list[float]:
    """The final scores. Each one's parts are scaled by the curve's mean slope from its base."""
    final = []
    for score, own, calibrate in zip(scores, parts, calibrators, strict=True):
        final.append(calibrate(score))
        base = score - sum(own.values())
        if not math.isclose(base, score):  # or else the slope would be rounding error
            slope = (final[-1] - calibrate(base)) / (score - base)
            for name in own:
                own[name] *= slope
    return final
