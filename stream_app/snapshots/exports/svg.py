"""The tree as a picture that needs no other program: the root at the left, a row per leaf."""

from html import escape

from stream_app.snapshots.format import Document
from stream_app.snapshots.outline import Line, Outline, boosting_note, printable

_MARGIN, _ROW, _BOX_HEIGHT, _GAP, _PADDING = 16, 52, 42, 40, 10
_LETTER_WIDTH = 7.3
"""Of a monospaced font at 12 px: the only kind whose width is known without a renderer."""
_LETTERS_SHOWN = 60
_INK, _FAINT_INK, _LINE, _INNER, _LEAF = "#17212b", "#51606e", "#a9b8c4", "#f5f7f9", "#e3f3ee"


def to_svg(document: Document, max_nodes: int | None = None) -> str:
    outline = Outline(document)
    lines = outline.lines(max_nodes)
    texts = {line.index: _texts(outline, line) for line in lines}
    widths = _column_widths(lines, texts)
    lefts = [_MARGIN + sum(widths[:depth]) + _GAP * depth for depth in range(len(widths))]
    middles = _row_middles(lines)
    shapes = []
    for line in lines:
        node, left, middle = document.nodes[line.index], lefts[line.depth], middles[line.index]
        if line.parent is not None:
            share = node.records / max(document.nodes[0].records, node.records, 1)
            shapes.append(_edge(left, middles[line.parent.index], middle, share))
        fill = _LEAF if node.feature is None else _INNER
        shapes.append(_box(left, middle, widths[line.depth], fill, *texts[line.index]))
    width, height = lefts[-1] + widths[-1] + _MARGIN, max(middles.values()) + _ROW / 2 + _MARGIN
    if note := boosting_note(document):
        shapes.append(f'<text x="{_MARGIN}" y="{height:.0f}" fill="{_FAINT_INK}">{note}</text>')
        width, height = max(width, round(len(note) * _LETTER_WIDTH) + 2 * _MARGIN), height + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height:.0f}" '
            f'viewBox="0 0 {width} {height:.0f}" font-family="monospace" font-size="12">',
            f"<title>{escape(printable(document.model))}</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _texts(outline: Outline, line: Line) -> tuple[str, str]:
    heading = str(line.condition or ", ".join(outline.document.targets) or "all records")
    return printable(heading), printable(f"{outline.answer(line.index)} · {outline.details(line)}")


def _column_widths(lines: list[Line], texts: dict[int, tuple[str, str]]) -> list[int]:
    letters = [0] * (max(line.depth for line in lines) + 1)
    for line in lines:
        letters[line.depth] = max(letters[line.depth], *map(len, texts[line.index]))
    return [round(min(most, _LETTERS_SHOWN) * _LETTER_WIDTH) + 2 * _PADDING for most in letters]


def _row_middles(lines: list[Line]) -> dict[int, float]:
    ends = [line for line in lines if not line.below]
    middles = {line.index: _MARGIN + (row + 0.5) * _ROW for row, line in enumerate(ends)}
    for line in reversed(lines):
        if line.below:
            middles[line.index] = (middles[line.below[0].index] + middles[line.below[-1].index]) / 2
    return middles


def _edge(right: float, start: float, end: float, share: float) -> str:
    left, bend = right - _GAP, right - _GAP / 2
    return (
        f'<path d="M{left} {start:.1f}C{bend} {start:.1f} {bend} {end:.1f} {right} {end:.1f}" '
        f'fill="none" stroke="{_LINE}" stroke-width="{1 + 9 * share:.1f}"/>'
    )


def _box(left: float, middle: float, width: float, fill: str, heading: str, note: str) -> str:
    return (
        f'<g transform="translate({left} {middle - _BOX_HEIGHT / 2:.1f})">'
        f"<title>{escape(heading)}: {escape(note)}</title>"
        f'<rect width="{width}" height="{_BOX_HEIGHT}" rx="6" fill="{fill}" stroke="{_LINE}"/>'
        f'<text x="{_PADDING}" y="17" fill="{_INK}" font-weight="bold">{_shorten(heading)}</text>'
        f'<text x="{_PADDING}" y="33" fill="{_FAINT_INK}">{_shorten(note)}</text></g>'
    )


def _shorten(text: str) -> str:
    return escape(text if len(text) <= _LETTERS_SHOWN else text[: _LETTERS_SHOWN - 1] + "…")
