"""The tree as people read it: which nodes to show, and what to say about each."""

import heapq
from dataclasses import dataclass, field
from functools import cached_property

from stream_app.snapshots.answers import typical
from stream_app.snapshots.conditions import Condition, branches
from stream_app.snapshots.format import Class, Document

_JOINERS = "\u200c\u200d"
"""Part of the spelling of Persian words and of emoji."""


@dataclass(eq=False)
class Line:
    """One node of an outline."""

    index: int
    depth: int
    parent: "Line | None"
    condition: Condition | None
    below: list["Line"] = field(default_factory=list)
    """Empty for a leaf, and for a node whose subtree is left out."""

    def path(self) -> list[Condition]:
        conditions, line = [], self
        while line.parent is not None and line.condition is not None:
            conditions.append(line.condition)
            line = line.parent
        return conditions[::-1]


class Outline:
    def __init__(self, document: Document) -> None:
        self.document = document

    def lines(self, limit: int | None = None) -> list[Line]:
        """At most `limit` nodes, depth first. Those that most records reach are opened first."""
        nodes = self.document.nodes
        root = Line(0, 0, None, None)
        spare = len(nodes) if limit is None else limit - 1
        waiting = [(0.0, 0, root)]
        while waiting and spare > 0:
            line = heapq.heappop(waiting)[-1]
            below = branches(self.document, nodes[line.index])
            if len(below) > spare and line is not root:
                continue
            shown = set(heapq.nlargest(spare, below, key=lambda index: nodes[index].records))
            line.below = [Line(i, line.depth + 1, line, c) for i, c in below.items() if i in shown]
            spare -= len(shown)
            for child in line.below:
                heapq.heappush(waiting, (-nodes[child.index].records, child.index, child))
        ordered, stack = [], [root]
        while stack:
            ordered.append(stack.pop())
            stack += reversed(ordered[-1].below)
        return ordered

    @cached_property
    def sizes(self) -> list[int]:
        """The number of nodes in each node's subtree, itself included."""
        nodes = self.document.nodes
        sizes = [1] * len(nodes)
        for index in reversed(range(len(nodes))):
            sizes[index] += sum(sizes[child] for child in nodes[index].below())
        return sizes

    def hidden(self, line: Line) -> int:
        """The number of nodes left out directly below this line."""
        return self.sizes[line.index] - 1 - sum(self.sizes[child.index] for child in line.below)

    def answer(self, index: int) -> str:
        """The mean target of a node's records, or their commonest class."""
        by_target = self.document.outputs_by_target()
        answers = {target: self.target_answer(index, by_target[target]) for target in by_target}
        if len(self.document.targets) > 1:
            return ", ".join(f"{target} {answer}" for target, answer in answers.items())
        return next(iter(answers.values()), "nothing learned yet")

    def target_answer(self, index: int, outputs: list[int]) -> str:
        """The same for the one target that has these outputs."""
        means = typical(self.document, index, outputs)
        most = max(means)
        label = self.document.outputs[outputs[means.index(most)]].label
        return (
            spell_number(most) if label is None else f"{spell_class(label)} ({spell_share(most)})"
        )

    def details(self, line: Line) -> str:
        node = self.document.nodes[line.index]
        notes = [count(round(node.records), "record")]
        if node.terms:
            notes.append(f"linear in {count(len(node.terms), 'input')}")
        if hidden := self.hidden(line):
            notes.append(count(hidden, "more node"))
        return ", ".join(notes)


def boosting_note(document: Document) -> str:
    """For what shows only the stream tree of a boosted model. Empty for any other model."""
    if document.boosting is None:
        return ""
    trees = count(len(document.boosting.roots), "boosted tree")
    return f"This is the stream tree alone. The model adjusts its answers with {trees}."


def spell_share(share: float) -> str:
    """Near 100% the decimals are what tells a rare class's rate."""
    return f"{share:.{2 if 0.99 < share < 1 else 1 if 0.9 < share < 1 else 0}%}"


def spell_number(number: float) -> str:
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:.4g}"


def spell_class(label: Class) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """With escapes for what would steer a terminal, start a line or break an XML document."""
    return "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)
