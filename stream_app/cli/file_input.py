"""Files as the commands read them: with a progress bar, and an account of every row left out."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self

import click

from stream_app.records.files.layout import FileLayout
from stream_app.records.files.reader import Chunk, FileReader
from stream_app.records.rows import Refusal, Rows, in_order
from stream_app.records.spec import RecordSpec

NAMED = 5
"""How many of the rows left out for each cause are named."""
SECONDS_BEFORE_BAR = 1


class FileInput(ExitStack):
    """Iterates over `Rows`. Notes and refusals go to standard error when it is closed."""

    def __init__(
        self, paths: Sequence[str], spec: RecordSpec, layout: FileLayout, **options: bool
    ) -> None:
        super().__init__()
        self.reader = FileReader(paths, spec, layout, **options)
        self.skipped: Counter[str] = Counter()
        self.examples: list[Refusal] = []
        self.fate = "left out"

    def __enter__(self) -> Self:
        self.callback(self._report)
        return self

    def __iter__(self) -> Iterator[Rows]:
        return (chunk.rows for chunk in self.chunks() if len(chunk.rows))

    def chunks(self) -> Iterator[Chunk]:
        started, bar = time.monotonic(), None
        has_pipe = any(part.size is None for part in self.reader.parts)
        for chunk in self.reader if has_pipe else self._read_ahead():
            self._count(chunk.refusals)
            yield chunk
            if bar is None and time.monotonic() - started > SECONDS_BEFORE_BAR:
                bar = self._start_bar()
            if bar:
                bar.update(bar.task_ids[0], completed=self.reader.bytes_read())

    def skip(self, positions: Any, refused: Iterable[Refusal]) -> None:
        """Adds a model's refusals of some of the rows that stand at these positions."""
        self._count(
            Refusal(int(positions[each.position]), each.cause, each.message) for each in refused
        )

    def excuse(self, cause: str) -> None:
        """Leaves a cause out of the report."""
        del self.skipped[cause]
        self.examples = [each for each in self.examples if each.cause != cause]

    def _read_ahead(self) -> Iterator[Chunk]:
        """Parses the next chunk meanwhile. Not for a pipe, whose reader could not be stopped."""
        chunks = iter(self.reader)
        pool = self.enter_context(ThreadPoolExecutor(1))
        coming = pool.submit(next, chunks, None)
        while chunk := coming.result():
            coming = pool.submit(next, chunks, None)
            yield chunk

    def _start_bar(self) -> Any:
        if not sys.stderr.isatty():
            return False
        from rich.console import Console
        from rich.progress import Progress

        bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        bar.add_task("Reading", total=self.reader.size or None)
        return self.enter_context(bar)

    def _count(self, refusals: Iterable[Refusal]) -> None:
        for refusal in refusals:
            self.skipped[refusal.cause] += 1
            if self.skipped[refusal.cause] <= NAMED:
                self.examples.append(refusal)

    def _report(self) -> None:
        lines = self.reader.notes[: 2 * NAMED]
        if total := self.skipped.total():
            lines.append(f"{total:,} {'row was' if total == 1 else 'rows were'} {self.fate}:")
            for refusal in in_order(self.examples):
                lines.append(f"  {self.reader.place(refusal.position)}: {refusal.message}")
            if total > len(self.examples):
                lines.append(f"  and {total - len(self.examples):,} more like these")
        for line in lines:
            click.echo(line, err=True)
