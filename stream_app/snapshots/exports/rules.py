"""One IF ... THEN rule for each place where a record can end, and the tables that rules use."""

import math
from collections.abc import Iterable, Iterator

from stream_app.snapshots.conditions import CATEGORIES_SHOWN, input_name, merge
from stream_app.snapshots.format import Document, Node, Output, limits
from stream_app.snapshots.outline import Line, Outline, boosting_note, count, printable, spell_class

_UNITS = {"hour": "hours since midnight", "weekday": "Monday is 0", "date": "days since 1970-01-01"}


def to_rules(document: Document) -> str:
    outline = Outline(document)
    ends = [x for x in _children_first(outline.lines()) if document.nodes[x.index].can_end()]
    heading = [[boosting_note(document)]] if document.boosting else []
    rules = (_rule(outline, line) for line in ends)
    return _text([*heading, *rules, *_tables(document, document.nodes)])


def node_rule(outline: Outline, line: Line) -> str:
    """One node's rule, with all that is needed to work out its prediction."""
    node = outline.document.nodes[line.index]
    tables = _tables(outline.document, [node]) if node.can_end() else ()
    return _text([_rule(outline, line, CATEGORIES_SHOWN), *tables])


def _text(paragraphs: Iterable[Iterable[str]]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs) + "\n"


def _children_first(lines: list[Line]) -> Iterator[Line]:
    """So that the first rule that matches is the right one."""
    open_lines: list[Line] = []
    for line in lines:
        while len(open_lines) > line.depth:
            yield open_lines.pop()
        open_lines.append(line)
    yield from reversed(open_lines)


def _rule(outline: Outline, line: Line, categories_shown: int | None = None) -> Iterator[str]:
    document = outline.document
    node = document.nodes[line.index]
    conditions = [condition.words(categories_shown) for condition in merge(line.path())]
    first, *rest = conditions or ["any record"]
    yield f"{'OTHERWISE IF' if line.below and node.can_end() else 'IF'} {first}"
    yield from (f"  AND {condition}" for condition in rest)
    records = count(round(node.records), "record")
    if not node.can_end():
        yield f"THEN it depends on {node.feature}  [{records}]"
    elif (document.answers_are_constant() and not node.mean) or not document.outputs:
        subject = f"{document.targets[0]} = " if len(document.targets) == 1 else ""
        yield f"THEN {subject}{outline.answer(line.index)}  [{records}]"
    else:
        yield f"THEN  [{records}]"
        for index in range(len(document.outputs)):
            yield from _arithmetic(document, node, index)


def _arithmetic(document: Document, node: Node, index: int) -> Iterator[str]:
    """The steps from a node's value to one output's final score."""
    output, formula = document.outputs[index], f"{node.value[index]:.6g}"
    for term, slope, center in node.linear_terms(index):
        if slope:
            name = input_name(document.inputs[term].name, document.inputs[term].kind)
            formula += f" {_signed(slope)} × ({name} {_signed(-center, digits=12)})"
    yield f"  {_name(output)} = {formula}{_clipped(*node.limits(index))}"
    added = [_signed(output.offset)] if output.offset else []
    if any(_effects(document, index)):
        added.append("+ effects")
    clipped = _clipped(*limits(output))
    if added or clipped:
        yield f"    then {' '.join(added)}{clipped}".replace("then , ", "then ")
    if output.calibration:
        yield f"    then + shift{clipped}"


def _tables(document: Document, nodes: list[Node]) -> Iterator[list[str]]:
    """A paragraph for each thing that these nodes' rules refer to."""
    if terms := sorted({term for node in nodes for term in node.terms or []}):
        rows = ["WHERE a term is 0 if its input is missing, and reads"]
        for source in (document.inputs[term] for term in terms):
            unit = f" [{_UNITS[source.kind]}]" if source.kind in _UNITS else ""
            clipped = _clipped(*limits(source), digits=12)
            rows.append(f"  {input_name(source.name, source.kind)}{unit}{clipped}")
        yield rows
    for index, output in enumerate(document.outputs):
        if effects := list(_effects(document, index)):
            yield [f"WHERE the effects on {_name(output)} are", *effects]
        if curves := output.calibration:
            points = zip(curves.shifts, curves.knots, strict=True)
            yield [
                f"WHERE the shift of {_name(output)} is read off at the sum so far,",
                "on straight lines between these points and flat beyond them",
                *(f"  {_signed(shift)} at {knot:.6g}" for shift, knot in points),
            ]
    if document.task == "classification" and document.sharpness is not None and document.outputs:
        factor = "" if document.sharpness == 1 else f"{document.sharpness:.6g} × "
        yield [
            "WHERE the class with the highest score is predicted, and a class's probability is",
            f"  exp({factor}score), divided by the sum of that over the target's classes",
        ]


def _effects(document: Document, index: int) -> Iterator[str]:
    for source in document.inputs:
        for category, effect in (source.effects or {}).items():
            if effect[index]:
                yield f'  {_signed(effect[index])} if {source.name} is "{category}"'
        if source.slopes and source.slopes[index] and source.limit:
            name, clipped = (
                input_name(source.name, source.kind),
                _clipped(-source.limit, source.limit),
            )
            yield f"  {_signed(source.slopes[index])} × {name} if it is present{clipped}"


def _clipped(low: float, high: float, digits: int = 6) -> str:
    is_bounded = math.isfinite(low) or math.isfinite(high)
    return f", clipped to [{low:.{digits}g}, {high:.{digits}g}]" if is_bounded else ""


def _signed(number: float, digits: int = 6) -> str:
    return f"{'-' if number < 0 else '+'} {abs(number):.{digits}g}"


def _name(output: Output) -> str:
    if output.label is None:
        return output.target
    return f"score({output.target} = {spell_class(output.label)})"
