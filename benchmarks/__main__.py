"""Every speed figure in one run, as a table and as a chart in docs/."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks import (
    boosting,
    files,
    formats,
    id3,
    job,
    learner,
    one_record,
    sending,
    serving,
    sparse,
)
from benchmarks.figures import Figure, main


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    figures = []
    for benchmark in (
        learner,
        one_record,
        sparse,
        serving,
        id3,
        files,
        sending,
        formats,
        job,
        boosting,
    ):
        for figure in benchmark.measure(data, quick):
            figures.append(figure)
            yield figure
    if not quick:
        draw([figure for figure in figures if figure.target and figure.unit != "bits"])


def draw(figures: list[Figure]) -> None:
    chart, axes = plt.subplots(figsize=(11, 0.26 * len(figures) + 1), layout="constrained")
    margins = [f.value / f.at_least if f.at_least else f.at_most / f.value for f in figures]
    labels = [f"{f.what.replace('`', '')} ({f.unit})" for f in figures]
    colours = ["#17498f" if figure.met else "#b4472f" for figure in figures]
    axes.barh(
        range(len(figures)),
        [margin - 1 for margin in margins],
        left=1,
        color=colours,
        tick_label=labels,
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="times better than the target", ylim=(len(figures), -1))
    axes.set_xticks([0.25, 0.5, 1, 2, 4], ["¼", "½", "1", "2", "4"])
    axes.minorticks_off()
    axes.tick_params(labelsize=8)
    chart.savefig(Path(__file__).parents[1] / "docs" / "speed.png", dpi=90)


if __name__ == "__main__":
    main(measure)
