"""A boosted model's steps in SQL, around those of its stream tree."""

import math

from stream_app.snapshots.boosted.trees import BoostedTrees
from stream_app.snapshots.exports.dialects import Dialect
from stream_app.snapshots.exports.sql_arithmetic import calibrated, clip, exp, greatest, total
from stream_app.snapshots.exports.sql_inputs import Step
from stream_app.snapshots.format import (
    LEAST_PROBABILITY,
    MISSING_BIN,
    OTHER_BIN,
    Boosting,
    Document,
    limits,
)


class BoostingWriter:
    """The bin of column n is `b<n>`, and the trees' sum of value n is `t<n>`."""

    def __init__(self, document: Document, boosting: Boosting, sql: Dialect) -> None:
        self._document, self._boosting, self._sql = document, boosting, sql
        self._trees = trees = BoostedTrees(boosting)
        self._sizes = [1] * len(trees.left)
        self._columns: set[int] = set()
        for nodes, _ in reversed(list(trees.levels())):
            for node in nodes[trees.is_inner[nodes]].tolist():
                self._sizes[node] += (
                    self._sizes[trees.left[node]] + self._sizes[trees.left[node] + 1]
                )
                self._columns.add(int(trees.column[node]))

    def inputs_used(self) -> set[int]:
        return {self._boosting.columns[column].input for column in self._columns}

    def steps(self, stream_inputs: list[int], stream_steps: dict[str, Step]) -> dict[str, Step]:
        """From the typed inputs to the final scores, by way of the stream tree's steps."""
        inputs = {f"x{index}": f"x{index}" for index in stream_inputs}
        places = sorted({mix.values for mix in self._boosting.mixes if mix.values is not None})
        sums = {f"t{place}": f"t{place}" for place in places}
        outputs = self._document.final_outputs()
        later = stream_steps | self._log_probability_steps()
        return {
            "bins": inputs | {f"b{column}": self._bin(column) for column in sorted(self._columns)},
            "trees": inputs | {f"t{place}": self._sum(place) for place in places},
            **{name: step | sums for name, step in later.items() if step},
            "mixed": {f"s{index}": self._mixed(index) for index in range(len(outputs))},
            "final": {f"s{i}": calibrated(f"s{i}", x, self._sql) for i, x in enumerate(outputs)},
        }

    def _bin(self, index: int) -> str:
        column, sql = self._boosting.columns[index], self._sql
        x, cuts = f"x{column.input}", column.cuts or []
        rows = [f"WHEN {x} IS NULL THEN {MISSING_BIN}"]
        rows += [f"WHEN {x} <= {sql.number(cut)} THEN {n}" for n, cut in enumerate(cuts, 1)]
        rows += [
            f"WHEN {x} = {sql.text(category)} THEN {n}"
            for n, category in enumerate(column.categories or [], 1)
            if sql.can_spell(category)
        ]
        is_category = self._document.inputs[column.input].kind == "category"
        return f"CASE {' '.join(rows)} ELSE {OTHER_BIN if is_category else len(cuts) + 1} END"

    def _sum(self, place: int) -> str:
        trees = [self._tree(root, place) for root in self._boosting.roots]
        summed = total(trees or ["0"], "\n    ")
        return f"CAST({summed} AS {self._sql.real})"

    def _tree(self, node: int, place: int) -> str:
        # As in the stream tree, the larger child carries on in the same CASE, to limit nesting.
        trees, rows = self._trees, []
        while trees.is_inner[node]:
            mask, left = int(trees.mask[node]), int(trees.left[node])
            side = int(self._sizes[left + 1] < self._sizes[left])
            # Inverting a mask that has its sign bit set keeps the literal positive.
            bit = f"(CAST({max(mask, ~mask)} AS BIGINT) >> b{trees.column[node]}) & 1"
            rows.append(f"WHEN ({bit}) = {side ^ (mask < 0)} THEN {self._tree(left + side, place)}")
            node = left + 1 - side
        value = self._sql.number(trees.values[node, place])
        return f"CASE {' '.join(rows)} ELSE {value} END" if rows else value

    def _log_probability_steps(self) -> dict[str, Step]:
        """Class scores less their highest, and then less the logarithm of the softmax's divisor."""
        if self._document.task == "regression":
            return {}
        sql, least = self._sql, math.log(LEAST_PROBABILITY)
        steps: dict[str, Step] = {"highest": {}, "divisors": {}, "logs": {}}
        for target, outputs in enumerate(self._document.outputs_by_target().values()):
            scores, top = [f"s{output}" for output in outputs], f"m{target}"
            powers = [exp(f"{s} - {top}", sql) for s in scores]
            steps["highest"] |= {s: s for s in scores} | {top: greatest(scores, sql)}
            steps["divisors"] |= {s: f"{s} - {top}" for s in scores} | {top: f"LN({total(powers)})"}
            steps["logs"] |= {s: clip(f"{s} - {top}", least, math.inf, sql) for s in scores}
        return steps

    def _mixed(self, index: int) -> str:
        mix, number = self._boosting.mixes[index], self._sql.number
        added = "" if mix.values is None else f" + {number(mix.scale)} * t{mix.values}"
        mixed = f"{number(mix.weight)} * s{index} + {number(mix.bias)}{added}"
        return clip(mixed, *limits(self._document.outputs[index]), self._sql)
