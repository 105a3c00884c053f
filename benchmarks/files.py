"""The file commands, each timed as a whole process: `learn`, `predict` and starting up."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from benchmarks.figures import Figure, friedman, main, seconds

TREEWIRE = ["-m", "stream_app"]
RIVER = """
import sys
from river import metrics, stream, tree

model, error = tree.HoeffdingTreeRegressor(), metrics.MAE()
floats = {name: float for name in [*(f"x{n}" for n in range(10)), "y"]}
for x, y in stream.iter_csv(sys.argv[1], target="y", converters=floats):
    error.update(y, model.predict_one(x))
    model.learn_one(x, y)
"""
# A child's peak memory starts at its parent's, so a small process stands between them.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Run(NamedTuple):
    seconds: float
    output: str
    errors: str


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    rows = 10_000 if quick else 1_000_000
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from _starting(friedman_csv(folder, 100), folder / "kernels", quick)
        file = friedman_csv(folder, rows)
        ours, river = run_python(*_learn(file)).seconds, run_python("-c", RIVER, file).seconds
        detail = f"{ours:.1f} s against {river:.1f} s"
        yield Figure(
            f"`learn` on a CSV of {rows:,} rows", river / ours, "× river", 10, None, detail
        )
        yield from _other_commands(file, rows)
        large = friedman_csv(folder, 10 * rows)
        run = run_python("-c", PEAK, sys.executable, *_learn(large))
        megabytes = int(run.output) / (2**20 if sys.platform == "darwin" else 2**10)
        what = f"memory of `learn` on {10 * rows:,} rows"
        yield Figure(what, megabytes, "MB", at_most=1000, detail=f"in {run.seconds:.1f} s")


def _starting(tiny: Path, empty_cache: Path, quick: bool) -> Iterator[Figure]:
    yield Figure("`--help`", seconds(lambda: run_python(*TREEWIRE, "--help"), 5), "s", at_most=0.3)
    run_python(*_learn(tiny))
    yield Figure(
        "`learn` on a tiny file", seconds(lambda: run_python(*_learn(tiny)), 5), "s", at_most=1.5
    )
    if not quick:
        cold = run_python(*_learn(tiny), NUMBA_CACHE_DIR=str(empty_cache))
        said = "says" if "Compiling" in cold.errors else "does not say"
        detail = f"it {said} that it is compiling"
        yield Figure(
            "the first `learn` after install", cold.seconds, "s", at_most=30, detail=detail
        )


def _other_commands(file: Path, rows: int) -> Iterator[Figure]:
    snapshot = file.with_suffix(".json")
    snapshot.write_text(run_python(*_learn(file), "--json").output)
    for what, command in {
        "`learn --label-delay 1000`": [*_learn(file), "--label-delay", 1000],
        "`predict`": [*TREEWIRE, "predict", snapshot, file],
    }.items():
        yield Figure(
            f"{what} on that CSV", rows / seconds(partial(run_python, *command), 3), "rows/s"
        )


def _learn(file: Path) -> list[object]:
    return [*TREEWIRE, "learn", file, "--target", "y"]


def run_python(*arguments: object, **variables: str) -> Run:
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Run(time.perf_counter() - start, done.stdout, done.stderr)


def friedman_csv(folder: Path, rows: int) -> Path:
    path, names = folder / f"friedman-{rows}.csv", [*(f"x{n}" for n in range(10)), "y"]
    with pyarrow.csv.CSVWriter(path, pa.schema(dict.fromkeys(names, pa.float64()))) as writer:
        for start in range(0, rows, 100_000):
            x, y = friedman(min(rows - start, 100_000), seed=start)
            writer.write(pa.table([*x.T.round(6), y.round(6)], names=names))
    return path


if __name__ == "__main__":
    main(measure)
