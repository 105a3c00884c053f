"""What every benchmark shares: its figures, its command line and its synthetic data."""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    """Such as "× river" or "records/s"."""
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""
    """The raw measurements behind a ratio."""

    @property
    def target(self) -> str:
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        return " and ".join(f"{sign} {bound:,g}" for sign, bound in bounds if bound is not None)

    @property
    def met(self) -> bool:
        enough = self.at_least is None or self.value >= self.at_least
        return enough and (self.at_most is None or self.value <= self.at_most)

    def __str__(self) -> str:
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        target = self.target + ("" if self.met else " **missed**")
        return f"| {self.what} | {value} {self.unit} | {target} | {self.detail} |"


Measure = Callable[[Path | None, bool], Iterator[Figure]]


def print_table(figures: Iterable[Figure]) -> list[Figure]:
    print("| What | Measured | Target | Detail |\n|---|---|---|---|")
    printed = []
    for figure in figures:
        print(figure, flush=True)
        printed.append(figure)
    return printed


def main(measure: Measure) -> list[Figure]:
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, help="the folder of real data sets")
    parser.add_argument("--quick", action="store_true", help="small inputs, to try the script")
    arguments = parser.parse_args()
    return print_table(measure(arguments.data, arguments.quick))


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def in_turns(
    ours: Callable[[], object], theirs: Callable[[], object], rounds: int = 1
) -> tuple[float, float]:
    """Median seconds of each, with ours before and after each of theirs, as speed drifts."""
    ours()  # loads the kernels
    own, peers = [seconds(ours) for _ in range(3)], []
    for _ in range(rounds):
        peers.append(seconds(theirs))
        own += [seconds(ours) for _ in range(3)]
    return float(np.median(own)), float(np.median(peers))


def friedman(rows: int, features: int = 10, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Friedman #1 with noise 1: five features matter and the others do not."""
    random = np.random.default_rng(seed)
    x = random.random((rows, features))
    wave = 10 * np.sin(np.pi * x[:, 0] * x[:, 1])
    signal = wave + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return x, signal + random.normal(size=rows)
