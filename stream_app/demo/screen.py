"""The models as they learn: redrawn in place on a terminal, a line per snapshot elsewhere."""

from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from stream_app.snapshots.format import LEARNERS
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.text import draw_tree, summarize, weigh_features

LINES_AROUND_TREE = 20
_NAMES = {"boosted": "The boosted model", "stream": "The readable tree"}


class Screen:
    def __init__(self, total: int, footer: str) -> None:
        self._total, self._footer = total, footer
        self._console = Console()
        self._live = Live(console=self._console, auto_refresh=False)
        self._trees: dict[str, Snapshot] = {}

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        else:
            print(self._footer, flush=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_interactive:
            self._live.stop()
        elif "stream" in self._trees:
            print("", *self._scores(), *self._tree(25), sep="\n", flush=True)

    @property
    def is_complete(self) -> bool:
        trees = self._trees
        return len(trees) == len(LEARNERS) and all(trees[x].records == self._total for x in _NAMES)

    def show(self, snapshot: Snapshot) -> None:
        self._trees[snapshot.learner] = snapshot
        if not self._console.is_interactive:
            print(summarize(snapshot), flush=True)
        elif "stream" in self._trees:
            self._live.update(self._frame(), refresh=True)

    def _frame(self) -> Group:
        learned, (width, height) = self._trees["stream"].records, self._console.size
        return Group(
            _line(f"{learned:,} of {self._total:,} flights have landed", "bold"),
            ProgressBar(self._total, learned, width=min(width, 60)),
            _line(""),
            *map(_line, [*self._scores(), *self._tree(max(height - LINES_AROUND_TREE, 5))]),
            _line(""),
            _line(self._footer, "cyan"),
        )

    def _scores(self) -> list[str]:
        """Of the answers that were given at departure, before the label was known."""
        rows = []
        for learner, name in _NAMES.items():
            if (tree := self._trees.get(learner)) and (score := tree.metrics).log_loss is not None:
                rows.append(_row(name, score.error_rate, score.log_loss, score.auc))
                naive = _row("Knowing no feature", score.baseline, score.log_loss_baseline, 0.5)
        heading = f"{'Answers at departure':22}{'right':>7}{'log-loss':>10}{'AUC':>6}"
        return [heading, *rows, naive, ""] if rows else []

    def _tree(self, lines: int) -> list[str]:
        tree = self._trees["stream"]
        return [draw_tree(tree, max_lines=lines), weigh_features(self._trees.get("boosted", tree))]


def _row(name: str, wrong: float | None, log_loss: float | None, auc: float | None) -> str:
    return f"{name:22}{1 - (wrong or 0):7.1%}{log_loss or 0:10.3f}{auc or 0.5:6.2f}"


def _line(text: str, style: str = "") -> Text:
    return Text(text, style, no_wrap=True, overflow="ellipsis")
