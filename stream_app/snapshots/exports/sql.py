"""The format's rules as one SELECT. It joins nothing, so every row gives exactly one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from stream_app.errors import InputError
from stream_app.snapshots.columns import Column, in_order
from stream_app.snapshots.conditions import Condition, branches
from stream_app.snapshots.exports.dialects import DIALECTS, Dialect
from stream_app.snapshots.exports.sql_arithmetic import calibrated, clip, greatest, in_groups, total
from stream_app.snapshots.exports.sql_boosting import BoostingWriter
from stream_app.snapshots.exports.sql_inputs import Step, typing_steps
from stream_app.snapshots.exports.sql_probabilities import probability_steps
from stream_app.snapshots.format import Class, Document, limits
from stream_app.snapshots.outline import Outline, spell_class


def to_sql(
    document: Document, table: str, dialect: str, keep: Sequence[str], probabilities: bool
) -> str:
    if dialect not in DIALECTS:
        raise InputError(f"The dialects are {', '.join(DIALECTS)}, not {dialect!r}.")
    if probabilities and document.task == "regression":
        raise InputError("A regression has no probabilities.")
    sql = DIALECTS[dialect]
    writer = _Writer(document, sql)
    used, steps = writer.inputs_used(), {}
    if document.answers_are_constant() and not probabilities:
        answers = writer.constant_answers()
    else:
        steps = {
            "nodes": writer.nodes_step(),
            "scores": writer.scores_step(),
            "calibrated": writer.calibration_step(),
        }
        answers = writer.answers_from_scores()
    if document.boosting:
        boosting = BoostingWriter(document, document.boosting, sql)
        used, steps = sorted(boosting.inputs_used().union(used)), boosting.steps(used, steps)
    steps = typing_steps(document, used, sql) | steps
    if not answers:
        raise InputError("This model has learned nothing yet, so there is no query to write.")
    results = {Column.of(name): answers.get(name, "NULL") for name in document.targets}
    if probabilities:
        softmax, shares = probability_steps(document, answers, sql)
        steps, results = steps | softmax, results | shares

    source = f"{'.'.join(map(sql.name, table.split('.')))} AS source"
    kept = [f"source.{sql.name(name)}" for name in keep]
    clauses = []
    for name, columns in steps.items():
        if len(columns) + len(keep) > sql.most_columns:
            raise InputError(
                f"The query would need {len(columns) + len(keep):,} columns, and {dialect} allows "
                f"{sql.most_columns:,}; duckdb has no such limit."
            )
        if columns:
            carried = {f"k{place}": column for place, column in enumerate(kept)}
            query = _select((carried | columns).items(), f"{source} {sql.fence}".strip())
            clauses.append(f"treewire_{name} AS (\n{query}\n)")
            source, kept = f"treewire_{name}", list(carried)
    ordered = [(column.name, results[column]) for column in in_order(results)]
    named = [(sql.name(name), x) for name, x in [*zip(keep, kept, strict=True), *ordered]]
    head = "WITH " + ",\n".join(clauses) + "\n" if clauses else ""
    return f"{head}{_select(named, source)}\n"


def _select(columns: Iterable[tuple[str, str]], source: str) -> str:
    listed = (name if name == value else f"{value} AS {name}" for name, value in columns)
    return "SELECT\n  " + ",\n  ".join(listed) + f"\nFROM {source}"


class _Writer:
    """Input n is the column `x<n>`, and the score of output n is `s<n>`."""

    def __init__(self, document: Document, sql: Dialect) -> None:
        self._document, self._sql = document, sql
        self._sizes = Outline(document).sizes
        self._terms = sorted({term for node in document.nodes for term in node.terms or []})
        self._effects = [i for i, source in enumerate(document.inputs) if source.effects]
        self._sloped = {i: source for i, source in enumerate(document.inputs) if source.slopes}

    def inputs_used(self) -> list[int]:
        splits = {node.input for node in self._document.nodes if node.input is not None}
        return sorted(splits.union(self._terms, self._effects, self._sloped))

    def constant_answers(self) -> Step:
        by_target = self._document.outputs_by_target()
        return {target: self._constant_answer(outputs) for target, outputs in by_target.items()}

    def nodes_step(self) -> Step:
        columns = {"node": self._descend(0, str, "  ")}
        for term in self._terms:
            clipped = clip(f"x{term}", *limits(self._document.inputs[term]), self._sql)
            columns[f"x{term}"] = f"CASE WHEN x{term} IS NOT NULL THEN {clipped} END"
        for output in range(len(self._document.outputs) if self._sloped else 0):
            columns[f"sparse{output}"] = total(list(self._slopes_on(output)), "\n  ")
        return columns | {f"x{index}": f"x{index}" for index in self._effects}

    def scores_step(self) -> Step:
        columns = {}
        for index, output in enumerate(self._document.outputs):
            parts = [
                f"CAST({self._linear_models(index)} AS {self._sql.real})",
                *self._effects_on(index),
                *[f"sparse{index}"] * bool(self._sloped),
                self._sql.number(output.offset),
            ]
            columns[f"s{index}"] = clip(total(parts, "\n  "), *limits(output), self._sql)
        return columns

    def calibration_step(self) -> Step:
        outputs = self._document.outputs
        if not any(output.calibration for output in outputs):
            return {}
        return {f"s{i}": calibrated(f"s{i}", output, self._sql) for i, output in enumerate(outputs)}

    def answers_from_scores(self) -> Step:
        answers = {}
        for target, outputs in self._document.outputs_by_target().items():
            scores = [f"s{output}" for output in outputs]
            best = greatest(scores, self._sql)
            choices = [f"WHEN s{o} THEN {label}" for o, label in self._classes(outputs).items()]
            answers[target] = f"CASE {best} {' '.join(choices)} END" if choices else best
        return answers

    def _constant_answer(self, outputs: list[int]) -> str:
        classes = self._classes(outputs)

        def answer(index: int) -> str:
            value = self._document.nodes[index].value
            best = max(outputs, key=value.__getitem__)
            return classes[best] if classes else self._sql.number(value[best])

        tree = self._descend(0, answer, "  ")
        return tree if classes else f"CAST({tree} AS {self._sql.real})"

    def _descend(self, index: int, answer: Callable[[int], str], margin: str) -> str:
        # The largest child carries on in the same CASE, so nesting grows with the logarithm of
        # the tree's size, not with its depth. SQLite's parser stops at about 15 levels.
        rows = []
        while below := branches(self._document, node := self._document.nodes[index]):
            column, largest = f"x{node.input}", max(below, key=self._sizes.__getitem__)
            if node.missing is None:
                rows.append(f"WHEN {column} IS NULL THEN {answer(index)}")
            if node.groups is not None and node.other is None:
                rows.append(f"WHEN {self._none_of(column, node.routes())} THEN {answer(index)}")
            for child, condition in below.items():
                if child != largest:
                    subtree = self._descend(child, answer, f"{margin}  ")
                    rows.append(f"WHEN {self._test(column, condition)} THEN {subtree}")
            index = largest
        if not rows:
            return answer(index)
        return f"\n{margin}  ".join(["CASE", *rows, f"ELSE {answer(index)}"]) + f"\n{margin}END"

    def _test(self, column: str, condition: Condition) -> str:
        if condition.except_for is not None:
            tests = [self._none_of(column, condition.except_for)]
        elif categories := self._categories(condition.among or ()):
            tests = [f"{column} IN ({categories})"]
        else:
            bounds = [(">", condition.above), ("<=", condition.up_to)]
            tests = [
                f"{column} {sign} {self._sql.number(cut)}"
                if math.isfinite(cut)
                else f"{column} IS NOT NULL"
                for sign, cut in bounds
                if cut is not None
            ]
        present = [" AND ".join(tests)] if tests else []
        return " OR ".join(present + [f"{column} IS NULL"] * condition.missing) or "1 = 0"

    def _none_of(self, column: str, categories: Iterable[str]) -> str:
        listed = self._categories(categories)
        return f"{column} NOT IN ({listed})" if listed else f"{column} IS NOT NULL"

    def _categories(self, categories: Iterable[str]) -> str:
        return ", ".join(
            self._sql.text(category) for category in categories if self._sql.can_spell(category)
        )

    def _linear_models(self, output: int) -> str:
        """Found in two steps, since a CASE tries its branches one by one."""
        ends = [index for index, node in enumerate(self._document.nodes) if node.can_end()]
        rows = ["CASE"]
        for group in in_groups(ends):
            rows.append(f"  WHEN node <= {group[-1]} THEN CASE node")
            rows += [f"    WHEN {end} THEN {self._linear_model(end, output)}" for end in group]
            rows.append("  END")
        return "\n  ".join([*rows, "END"])

    def _linear_model(self, index: int, output: int) -> str:
        node, number = self._document.nodes[index], self._sql.number
        parts = [number(node.value[output])] + [
            f"{number(slope)} * COALESCE(x{term} - {number(center)}, 0)"
            for term, slope, center in node.linear_terms(output)
            if slope
        ]
        return clip(total(parts), *node.limits(output), self._sql)

    def _effects_on(self, output: int) -> Iterator[str]:
        for index in self._effects:
            rows = [
                f"\n    WHEN {self._sql.text(category)} THEN {self._sql.number(effect[output])}"
                for category, effect in (self._document.inputs[index].effects or {}).items()
                if effect[output] and self._sql.can_spell(category)
            ]
            if rows:
                yield f"CASE x{index}{''.join(rows)}\n    ELSE 0\n  END"

    def _slopes_on(self, output: int) -> Iterator[str]:
        for index, source in self._sloped.items():
            assert source.slopes and source.limit is not None
            value = clip(f"COALESCE(x{index}, 0)", -source.limit, source.limit, self._sql)
            yield f"{self._sql.number(source.slopes[output])} * {value}"

    def _classes(self, outputs: list[int]) -> dict[int, str]:
        """A column has one type, so classes of mixed types all become text."""
        labels: dict[int, Class] = {
            output: label
            for output in outputs
            if (label := self._document.outputs[output].label) is not None
        }
        types = set(map(type, labels.values()))
        if types in ({bool}, {int}):
            return {output: str(label).upper() for output, label in labels.items()}
        if types <= {int, float}:
            return {
                output: f"CAST({self._sql.number(float(label))} AS {self._sql.real})"
                for output, label in labels.items()
            }
        return {output: self._sql.text(spell_class(label)) for output, label in labels.items()}
