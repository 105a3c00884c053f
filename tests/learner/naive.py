"""The E-BST and the textbook tree, as slow and obvious as they can be."""

import math
from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean, variance


def reduction(left, right, least=5):
    """The fall in sample variance from splitting the targets into these two lists."""
    if min(len(left), len(right)) < least:
        return 0.0
    everything = left + right
    after = sum(len(side) * variance(side) for side in (left, right))
    return variance(everything) - after / len(everything)


def brute_force(values, targets):
    """The merit of every cut."""
    pairs = list(zip(values, targets, strict=True))
    return {
        cut: reduction([y for x, y in pairs if x <= cut], [y for x, y in pairs if x > cut])
        for cut in sorted(set(values))
    }


@dataclass
class Node:
    key: float
    at_or_below: list = field(default_factory=list)
    """The targets that stopped here or went left."""
    left: "Node | None" = None
    right: "Node | None" = None


class PointerEBST:
    def __init__(self):
        self.root, self.targets = None, []

    def update(self, value, target):
        self.targets.append(target)
        self.root = self._insert(self.root, value, target)

    def _insert(self, node, value, target):
        node = node or Node(value)
        if value <= node.key:
            node.at_or_below.append(target)
        if value < node.key:
            node.left = self._insert(node.left, value, target)
        elif value > node.key:
            node.right = self._insert(node.right, value, target)
        return node

    def cuts(self):
        """Each key with the targets on its left, in order."""

        def walk(node, passed):
            if node:
                yield from walk(node.left, passed)
                yield node.key, passed + node.at_or_below
                yield from walk(node.right, passed + node.at_or_below)

        return list(walk(self.root, []))

    def merits(self):
        return {key: reduction(left, without(self.targets, left)) for key, left in self.cuts()}

    def prune(self, bar):
        """Drop the bad nodes that have only bad ones below, once the tree is balanced."""
        merits, cuts = self.merits(), self.cuts()

        def good_keys(node):
            below = good_keys(node.left) + good_keys(node.right) if node else []
            return [*below, node.key] if below or (node and merits[node.key] >= bar) else []

        kept = {*good_keys(balanced(cuts)), max(merits)}  # the largest key closes the range
        self.root = balanced([cut for cut in cuts if cut[0] in kept])


def balanced(cuts, passed=()):
    if not cuts:
        return None
    middle = len(cuts) // 2
    key, left = cuts[middle]
    below = balanced(cuts[:middle], passed), balanced(cuts[middle + 1 :], left)
    return Node(key, without(left, passed), *below)


def without(targets, some):
    return list((Counter(targets) - Counter(some)).elements())


class TextbookTree:
    """FIMT-DD's growth, with mean leaves."""

    def __init__(self, grace, delta, tie, seen=()):
        self.settings, self.seen = (grace, delta, tie), list(seen)
        self.observers, self.count, self.split = {}, 0, None

    def predict(self, x):
        if self.split:
            return self._child(x).predict(x)
        return fmean(y for _, y in self.seen) if self.seen else 0.0

    def learn(self, x, y):
        if self.split:
            return self._child(x).learn(x, y)
        self.seen.append((x, y))
        self.count += 1
        for name, value in x.items():
            self.observers.setdefault(name, PointerEBST()).update(value, y)
        if self.count % self.settings[0] == 0:
            self._attempt()

    def splits(self):
        if not self.split:
            return []
        name, cut, left, right = self.split
        return [(name, cut), *left.splits(), *right.splits()]

    def _child(self, x):
        name, cut, left, right = self.split
        return left if x[name] <= cut else right

    def _attempt(self):
        _, delta, tie = self.settings
        best = []
        for name, observer in self.observers.items():
            cut, merit = max(observer.merits().items(), key=lambda pair: pair[1])
            best.append((max(merit, 0.0), name, cut))
        (first, name, cut), (second, *_) = sorted(best, reverse=True)[:2]
        if first == 0:
            return
        ratio, bound = second / first, math.sqrt(math.log(1 / delta) / (2 * self.count))
        if ratio < 1 - bound or bound < tie:
            sides = [
                [row for row in self.seen if (row[0][name] <= cut) == to] for to in (True, False)
            ]
            self.split = (name, cut, *(TextbookTree(*self.settings, rows) for rows in sides))
        else:
            for observer in self.observers.values():
                observer.prune(first * (ratio - 2 * bound))
