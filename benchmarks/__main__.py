"""Every speed figure in one run. Each module also runs alone."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.figures import Figure, main

MODULES = (
    *("learner", "one_record", "sparse", "boosting", "id3", "files", "sending"),
    *("formats", "job", "answers", "serving", "dashboard"),
)


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    for name in MODULES:
        yield from import_module(f"benchmarks.{name}").measure(data, quick)


if __name__ == "__main__":
    main(measure)
