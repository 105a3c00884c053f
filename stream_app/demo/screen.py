"""Showing the tree as it grows: redrawn in place on a terminal, a line per snapshot elsewhere."""

from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.text import draw_tree, measures, summarize, weigh_features

BARS = "▁▂▃▄▅▆▇█"
LINES_AROUND_TREE = 12


class Screen:
    def __init__(self, total: int, footer: str) -> None:
        self._total, self._footer = total, footer
        self._console = Console()
        self._live = Live(console=self._console, auto_refresh=False)
        self._trees: dict[str, Snapshot] = {}
        self._errors: list[float] = []

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        else:
            print(self._footer, flush=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_interactive:
            self._live.stop()
        elif tree := self._trees.get("stream"):
            print(draw_tree(tree, max_lines=25), weigh_features(tree), sep="\n", flush=True)

    @property
    def is_complete(self) -> bool:
        return len(self._trees) == 2 and self._trees["stream"].records == self._total

    def show(self, snapshot: Snapshot) -> None:
        self._trees[snapshot.learner] = snapshot
        error = snapshot.metrics.mae if snapshot.metrics.rmse is None else snapshot.metrics.rmse
        if snapshot.learner == "stream" and error is not None:
            self._errors.append(error)
        if not self._console.is_interactive:
            print(summarize(snapshot), flush=True)
        elif self._errors:
            self._live.update(self._frame(), refresh=True)

    def _frame(self) -> Group:
        tree, id3 = self._trees["stream"], self._trees.get("id3")
        width, height = self._console.size
        drawing = draw_tree(tree, max_lines=max(height - LINES_AROUND_TREE, 5))
        return Group(
            _line(
                f"Learned {tree.records:,} of {self._total:,} flights: {len(tree.nodes)} nodes",
                "bold",
            ),
            ProgressBar(self._total, tree.records, width=min(width, 60)),
            _line(""),
            _line(f"In minutes: {', '.join(measures(tree.metrics))}"),
            _line(sparkline(self._errors[-width:]), "green"),
            _line(f"\n{drawing}\n"),
            _line(summarize(id3) if id3 else "", "dim"),
            _line(self._footer, "cyan"),
        )


def sparkline(values: list[float]) -> str:
    low, spread = min(values), max(values) - min(values) or 1
    return "".join(BARS[round((value - low) / spread * (len(BARS) - 1))] for value in values)


def _line(text: str, style: str = "") -> Text:
    return Text(text, style, no_wrap=True, overflow="ellipsis")
