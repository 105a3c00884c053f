"""One IF ... THEN rule for each place where a record can end."""

from collections.abc import Iterator

from stream_app.snapshots.conditions import merge
from stream_app.snapshots.format import Document, Output, limits
from stream_app.snapshots.outline import Line, Outline, count, printable, signed, spell_class


def to_rules(document: Document) -> str:
    outline = Outline(document)
    paragraphs = [
        list(rule(outline, line))
        for line in _children_first(outline.lines())
        if document.nodes[line.index].can_end()
    ]
    paragraphs += [
        [f"AFTER any rule, for {_name(output)}:", *steps]
        for index, output in enumerate(document.outputs)
        if (steps := list(_adjustments(document, index)))
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs) + "\n"


def _children_first(lines: list[Line]) -> Iterator[Line]:
    """So that the first rule that matches is the right one."""
    open_lines: list[Line] = []
    for line in lines:
        while len(open_lines) > line.depth:
            yield open_lines.pop()
        open_lines.append(line)
    yield from reversed(open_lines)


def rule(outline: Outline, line: Line, categories_shown: int | None = None) -> Iterator[str]:
    document = outline.document
    node = document.nodes[line.index]
    conditions = [condition.words(categories_shown) for condition in merge(line.path())]
    first, *rest = conditions or ["any record"]
    yield f"{'OTHERWISE IF' if line.below and node.can_end() else 'IF'} {first}"
    yield from (f"  AND {condition}" for condition in rest)
    records = count(round(node.records), "record")
    if not node.can_end():
        yield f"THEN it depends on {node.feature}  [{records}]"
        return
    if (document.answers_are_constant() and not node.mean) or not document.outputs:
        subject = f"{document.targets[0]} = " if len(document.targets) == 1 else ""
        yield f"THEN {subject}{outline.answer(line.index)}  [{records}]"
        return
    yield f"THEN  [{records}]"
    for index, output in enumerate(document.outputs):
        held = f", from {node.low[index]:.6g}" if node.low else ""
        held += f", up to {node.high[index]:.6g}" if node.high else ""
        yield f"  {_name(output)} = {outline.formula(line.index, index)}{held}"


def _adjustments(document: Document, index: int) -> Iterator[str]:
    for source in document.inputs:
        for label, effect in (source.effects or {}).items():
            if effect[index]:
                yield f'  {signed(effect[index])} if {source.name} is "{label}"'
    output = document.outputs[index]
    if output.offset:
        yield f"  {signed(output.offset)}"
    if output.low is not None or output.high is not None:
        yield "  held between {:.6g} and {:.6g}".format(*limits(output))


def _name(output: Output) -> str:
    if output.label is None:
        return output.target
    return f"score({output.target} = {spell_class(output.label)})"
