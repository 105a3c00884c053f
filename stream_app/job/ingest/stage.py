"""The agent that reads the input topics: blocks and dead letters first, then the offset."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from stream_app.job import metrics
from stream_app.job.ingest.convert import Ingest
from stream_app.job.ingest.timestamp_merge import POLL_SECONDS, Order, TimestampMerge
from stream_app.job.lost_offsets import input_position_after
from stream_app.job.pace import Pace
from stream_app.job.ports import Fetch, Partition
from stream_app.job.runtime.agents import Stage
from stream_app.job.runtime.group import Group
from stream_app.job.runtime.progress import note_done
from stream_app.job.runtime.reader import OutOfRange, Truncated
from stream_app.job.runtime.retries import note_wait
from stream_app.records.blocks import Source
from stream_app.records.formats.registry import RegistryUnavailableError

GATHER_BYTES = 2**20
COMMIT_SECONDS = 0.5
ID_CHECK_SECONDS = 5.0
"""How often idle topics are checked for having been made again."""
NOTE_PREFIX = "treewire"
NOTE_WITHOUT_IDS = f"{NOTE_PREFIX}  "
"""What release 0.2.0 committed on a broker that gave topics no ids."""
CLOCK_MARK = " clock="
"""In a commit's note, before the state of the event clock at that offset."""

log = logging.getLogger(__name__)


@dataclass
class _Progress:
    source: Source
    position: int = 0
    """Kafka holds the blocks and dead letters of every message below this offset."""
    is_new: bool = True
    """A partition that was never read starts at its earliest offset, wherever that is."""
    committed: int | None = None


class IngestStage(Stage):
    def __init__(
        self,
        group: Group,
        topics: Sequence[str],
        ingest: Ingest,
        merge: TimestampMerge | None,
        pace: Pace,
        skip_lost: bool,
    ) -> None:
        super().__init__(group, "ingest", topics)
        self._ingest, self._merge, self._pace, self._skip_lost = ingest, merge, pace, skip_lost
        self._progress: dict[Partition, _Progress] = {}
        self._checked_at = self._committed_at = 0.0
        self._is_behind = False
        if merge:
            group.gathered = topics

    async def take_over(self, partition: Partition) -> None:
        self.reader.forget()  # an earlier request may be to an earlier topic of this name
        ids = await self.group.topic_ids.current([partition.topic])
        progress = _Progress(Source(partition.topic, ids.get(partition.topic, ""), partition[1]))
        if committed := await self.read_commit(partition):
            # An offset without a note of ours was set by an operator, and stands.
            offset, (note, _, clock) = committed[0], committed[1].partition(CLOCK_MARK)
            if not note.startswith(NOTE_PREFIX) or note in (self._note(progress), NOTE_WITHOUT_IDS):
                progress.position, progress.is_new = offset, False
                if clock and self._ingest.clock:
                    self._ingest.clock.restore(clock)
            else:
                self.reader.track(partition)
        self._progress[partition] = progress
        metrics.INPUT_LAG.labels(*partition)

    def release(self, partition: Partition) -> None:
        del self._progress[partition]
        self._rewind([partition])
        if self._ingest.clock and not self._progress:
            self._ingest.clock.reset()
        metrics.INPUT_LAG.remove(*partition)

    async def fetch(self) -> list[Fetch | OutOfRange]:
        wait = self._pace.wait
        if self._merge and self._merge.patience is not None:
            wait = self._merge.patience
        elif self._merge and len(set(map(self.reader.leader_of, self._progress))) > 1:
            wait = min(wait, POLL_SECONDS)
        eager = self._pace.prompt or self._is_behind
        return await self.reader.fetch(self._next_offsets(), wait, 1 if eager else GATHER_BYTES)

    async def handle(self, answers: list[Fetch | OutOfRange]) -> None:
        fetches = []
        for answer in await self._from_known_topics(answers):
            progress = self._progress[answer.partition]
            if isinstance(answer, Fetch):
                fetches.append(answer)
                metrics.INPUT_LAG.labels(*answer.partition).set(max(0, answer.end - answer.start))
            elif progress.is_new:
                progress.position = answer.first
            elif (resume := input_position_after(answer, self._skip_lost)) > answer.position:
                fetches.append(Fetch(answer.partition, answer.position, resume, [], answer.end))
            else:  # the merge may hold messages below the position that was fetched
                progress.position = min(progress.position, resume)
            if isinstance(answer, Truncated):
                self.reader.track(answer.partition, answer.kept)
                self._rewind([answer.partition])
            progress.is_new = False
        self._is_behind = any(fetch.stop < fetch.end for fetch in fetches)
        fetches, order = self._merged(fetches)
        if self._is_behind:  # the next fetch travels while this is decoded
            self.reader.ask(self._next_offsets(fetches), wait=0)
        await self._pass_on(fetches, order)
        if time.monotonic() - self._committed_at >= COMMIT_SECONDS:
            await self.finish()

    async def finish(self) -> None:
        await self.group.writer.send(self._ingest.ticks())
        clock = CLOCK_MARK + self._ingest.clock.save() if self._ingest.clock else ""
        moved = {
            partition: (progress.position, self._note(progress) + clock)
            for partition, progress in self._progress.items()
            if not progress.is_new and progress.position != progress.committed
        }
        if moved and await self.commit(moved):
            self._committed_at = time.monotonic()
            for partition, (position, _) in moved.items():
                self._progress[partition].committed = position

    async def _from_known_topics(
        self, answers: list[Fetch | OutOfRange]
    ) -> list[Fetch | OutOfRange]:
        """A fetch names no topic id. If the id is the same after it, it came from that topic."""
        news = any(isinstance(each, OutOfRange) or each.stop > each.start for each in answers)
        if not news and time.monotonic() - self._checked_at < ID_CHECK_SECONDS:
            return answers
        ids = await self.group.topic_ids.current(self.topics)
        self._checked_at, doubtful = time.monotonic(), set()
        for partition, progress in self._progress.items():
            if (current := ids.get(partition.topic)) != progress.source.topic_id:
                doubtful.add(partition)
                if current is not None:
                    log.warning("%s was made again: reading it from its start.", partition)
                    self.reader.track(partition)
                    self._progress[partition] = _Progress(
                        progress.source._replace(topic_id=current)
                    )
        if doubtful:
            self.reader.forget()
            self._rewind(list(doubtful))
        return [answer for answer in answers if answer.partition not in doubtful]

    def _next_offsets(self, passing: Sequence[Fetch] = ()) -> dict[Partition, int]:
        """Where to fetch, once these fetches are passed on."""
        offsets = {partition: each.position for partition, each in self._progress.items()}
        offsets |= {fetch.partition: fetch.stop for fetch in passing}
        return self._merge.next_offsets(offsets) if self._merge else offsets

    def _merged(self, fetches: list[Fetch]) -> tuple[list[Fetch], Order | None]:
        if not self._merge:
            return fetches, None
        for fetch in fetches:
            self._merge.add(fetch)
        labels = self._ingest.spec.label_topics
        return self._merge.release(sorted(self._progress, key=lambda p: (p.topic in labels, p)))

    async def _pass_on(self, fetches: list[Fetch], order: Order | None) -> None:
        sourced = [(self._progress[fetch.partition].source, fetch) for fetch in fetches]
        try:
            if self._ingest.registry:  # it may be slow to answer
                outgoing = await asyncio.to_thread(self._ingest.convert, sourced, order)
            else:
                outgoing = self._ingest.convert(sourced, order)
        except RegistryUnavailableError as error:
            note_wait("registry", f"Holding the input back. {error}")
            self._rewind([fetch.partition for fetch in fetches])
            await asyncio.sleep(1)
            return
        note_done("registry")
        await self.group.writer.send(outgoing)
        for fetch in fetches:
            self._progress[fetch.partition].position = fetch.stop
            metrics.INPUT_LAG.labels(*fetch.partition).set(max(0, fetch.end - fetch.stop))

    def _rewind(self, partitions: list[Partition]) -> None:
        """Drops what was fetched and not passed on, so that it is fetched again."""
        if self._merge:
            for partition in partitions:
                self._merge.forget(partition)

    def _note(self, progress: _Progress) -> str:
        """An offset means nothing once either of these topics has been made again."""
        return f"{NOTE_PREFIX} {progress.source.topic_id} {self._ingest.blocks.id}"
