"""The models of one partition of the blocks topic: feeding, publishing and checkpointing them.

A model is a function of the order of its rows in that partition, and of nothing else. So any
whole generation is valid, and replaying blocks from the cursor gives the same model again.
"""

import asyncio
import logging
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np

from stream_app.errors import InputError, TreewireError
from stream_app.job import metrics
from stream_app.job.outputs import Outputs
from stream_app.job.ports import DamageError, Fetch, Table
from stream_app.job.shards.checkpoints import CURSOR, Checkpoints, Generation
from stream_app.job.shards.marks import Marks
from stream_app.job.shards.model_cache import ModelCache
from stream_app.job.shards.slots import ModelFactory, Slot
from stream_app.job.sourced_rows import SourcedRows
from stream_app.records.blocks import Deletion, decode_block

SEND_BYTES = 16 * 2**20
"""Checkpoints and snapshots of many models go out about this much at a time."""
THREAD_ROWS = 10_000
"""Kernels free the GIL, so ingest goes on beside a long call. Short ones would only wait for it."""

_Lesson = tuple[Slot, range, range]
"""A model, its rows of a parcel, and the offsets of the blocks that they came in."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rules:
    model_memory: int = sys.maxsize
    """For the loaded models of all shards."""
    max_models: int = 100_000
    """In one partition."""
    retry_set_aside: bool = False
    skip_lost: bool = False
    publish_before_saving: bool = True
    """Spares loading a model again only to publish it. Not for snapshots that are dear."""


class Shard:
    def __init__(
        self,
        table: Table,
        factory: ModelFactory,
        outputs: Outputs,
        cache: ModelCache,
        claim: Callable[[int], Awaitable[bool]],
        rules: Rules,
    ) -> None:
        """`claim` says whether this worker may publish what it learned up to an offset."""
        self._checkpoints, self._factory, self._outputs = Checkpoints(table), factory, outputs
        self._cache, self._claim, self._rules = cache, claim, rules
        generations = self._checkpoints.latest()
        cursor = generations.pop(CURSOR, None)
        saved = self._checkpoints.read(cursor) if cursor else {}
        self._saved_marks = saved.get("marks")
        self._marks = Marks(self._saved_marks)
        if (lost := int(saved.get("models", 0)) - len(generations)) > 0 and not rules.skip_lost:
            raise DamageError(
                f"The checkpoints of {lost:,} models are gone, as when a changelog's "
                "cleanup.policy is not compact alone. --skip-lost goes on without them."
            )
        self.position = self._saved_position = self._claimed = cursor.offset if cursor else 0
        self._rewound_from = 0
        """Blocks below this are read again only for the models that were set aside."""
        self._behind: set[Slot] = set()
        self.unsaved_since: float | None = None
        self.slots = {
            name: Slot(name, factory, self._checkpoints, generation)
            for name, generation in generations.items()
        }
        self._living = sum(not slot.deleted for slot in self.slots.values())
        for slot in self.slots.values():
            if slot.set_aside and rules.retry_set_aside:
                slot.revive()
        # Only these can have anything to publish or to save.
        self._touched = {name: slot for name, slot in self.slots.items() if slot.is_pending}

    async def learn(self, fetch: Fetch) -> None:
        self.unsaved_since = self.unsaved_since or time.monotonic()
        run: list[tuple[int, SourcedRows]] = []
        deleted: list[Slot] = []
        for message in fetch.messages:
            try:
                block = decode_block(message.value or b"")
            except InputError as error:
                self._pass_over(f"Offset {message.offset} of {fetch.partition}", error)
                continue
            if isinstance(block, Deletion):
                await self._learn_run(run, message.offset)
                deleted += self._delete(block.model, message.offset)
                run = []
            elif len(block := self._marks.admit(block)):
                run.append((message.offset, SourcedRows.of(block)))
        await self._learn_run(run, fetch.stop)
        await self._outputs.flush()
        self.position = fetch.stop
        self._rewind_if_behind()
        if deleted:  # a late tombstone could remove the ID3 tree of a model born again
            await self.publish(deleted)

    async def publish(self, slots: Collection[Slot] | None = None) -> bool:
        """Sends the snapshots of changed models. False if that has to wait."""
        waiting = [slot for slot in slots or self._touched.values() if not slot.published]
        reached = max(self.position, self._rewound_from)
        if waiting or self._claimed != reached:
            if not await self._claim(reached):
                return False
            self._claimed = reached
        sent = 0
        for slot in waiting:
            sent += slot.publish(self._outputs)
            if slots is None:
                await self._settle(slot)
                await asyncio.sleep(0)  # many snapshots take a while, and other agents wait
            if sent > SEND_BYTES:
                await self._outputs.flush()
                sent = 0
        await self._outputs.flush()
        return True

    async def checkpoint(self) -> None:
        changed = [slot for slot in self._touched.values() if slot.changed]
        if changed or self.position != self._saved_position:
            # 1. What the models said goes out, since a replay skips the blocks that they hold.
            await self._outputs.flush()
            # 2. Each changed model's parts, 3. its manifest, and 4. its older generations go.
            await self._write(changed)
            # 5. The cursor comes last, once every block below it is held by a generation.
            self._rewind_if_behind()
            cursor = Generation(CURSOR, self.position)
            parts = {"marks": self._marks.save(), "models": b"%d" % len(self.slots)}
            await self._checkpoints.write([(cursor, parts)])
            self._saved_position, self._saved_marks = cursor.offset, parts["marks"]
            # 6. Older cursors go.
            await self._checkpoints.prune([cursor])
            metrics.CHECKPOINTS.inc()
        self.unsaved_since = None
        self._touched = {name: slot for name, slot in self._touched.items() if slot.is_pending}

    async def unload(self, slots: Collection[Slot]) -> None:
        """Moves models out of memory, into the table."""
        if self._rules.publish_before_saving:
            await self.publish(slots)
        await self._outputs.flush()
        await self._write([slot for slot in slots if slot.changed])
        for slot in slots:
            slot.unload()

    def close(self) -> None:
        for slot in self.slots.values():
            self._cache.forget(slot)

    async def _learn_run(self, run: list[tuple[int, SourcedRows]], stop: int) -> None:
        """Gives each model all its rows of these blocks in one call, however they interleave."""
        if not run:
            return
        sourced = SourcedRows.concatenate([part for _, part in run])
        offsets = np.repeat([offset for offset, _ in run], [len(part) for _, part in run])
        order = np.argsort(sourced.rows.model_codes, kind="stable")
        if (order[1:] < order[:-1]).any():
            sourced, offsets = sourced.take(order), offsets[order]
        lessons: deque[_Lesson] = deque()
        # By first arrival, so that the same models get in under the limit on every replay.
        for name, start, end in sorted(sourced.rows.spans(), key=lambda span: order[span[1]]):
            slot = self.slots.get(name)
            held = slot.offset if slot else 0
            if not (slot and slot.set_aside):
                held = max(held, self._rewound_from)
            if held > run[0][0]:
                start += int(np.searchsorted(offsets[start:end], held))
            if start == end:
                continue
            if slot is None or slot.deleted:
                if self._living >= self._rules.max_models:
                    reason = f"Its partition holds the most models allowed, {self._living:,}."
                    self._outputs.refuse(sourced, range(start, end), "too_many_models", reason)
                    continue
                self._living += 1
                slot = self.slots.setdefault(name, Slot(name, self._factory, self._checkpoints))
            lessons.append((slot, range(start, end), range(offsets[start], stop)))
            if not slot.managed:  # loading it may need room
                await self._teach(sourced, lessons)
        await self._teach(sourced, lessons)

    async def _teach(self, sourced: SourcedRows, lessons: deque[_Lesson]) -> None:
        def teach(room: int) -> list[Slot]:
            """Until the models have outgrown the room that is left in memory."""
            taught: list[Slot] = []
            while lessons and (room >= 0 or not taught):
                slot, rows, blocks = lessons.popleft()
                before = slot.memory
                slot.learn(sourced, rows, blocks, self._outputs)
                taught.append(slot)
                room -= slot.memory - before
            return taught

        while lessons:
            room = self._cache.limit - self._cache.size
            is_long = sum(len(rows) for _, rows, _ in lessons) >= THREAD_ROWS
            for slot in await asyncio.to_thread(teach, room) if is_long else teach(room):
                await self._settle(slot)

    def _delete(self, name: str, offset: int) -> list[Slot]:
        slot = self.slots.get(name)
        if slot is None or slot.offset > offset:
            return []
        self._living -= not slot.deleted
        slot.delete(offset + 1)
        self._touched[name] = slot
        self._cache.forget(slot)
        log.info("Deleted the model %r.", name)
        return [slot]

    async def _settle(self, slot: Slot) -> None:
        self._touched[slot.name] = slot
        if slot.behind:
            self._behind.add(slot)
        if self._cache.note_use(slot, self):
            await self._cache.make_room()

    async def _write(self, slots: list[Slot]) -> None:
        for saved in _in_portions(slots):
            await self._checkpoints.write(saved.values())
            for slot, (generation, _) in saved.items():
                slot.note_saved(generation)
                if slot.behind:
                    self._behind.add(slot)
            await self._checkpoints.prune(generation for generation, _ in saved.values())

    def _rewind_if_behind(self) -> None:
        """Goes back to the cursor, so that the rows that a failed model lost become dead letters.

        A model that is set aside learns nothing, so it cannot fall behind a second time.
        """
        if self._behind:
            self._rewound_from = max(self._rewound_from, self.position)
            self.position, self._marks = self._saved_position, Marks(self._saved_marks)
        while self._behind:
            self._behind.pop().behind = False

    def _pass_over(self, where: str, error: InputError) -> None:
        if not self._rules.skip_lost:
            raise TreewireError(
                f"{where} cannot be read. {error} Start once with --skip-lost to go on without it."
            ) from error
        log.warning("%s is passed over: %s", where, error)


def _in_portions(slots: list[Slot]) -> Iterator[dict[Slot, tuple[Generation, dict[str, bytes]]]]:
    portion, size = {}, 0
    for slot in slots:
        portion[slot] = _, parts = slot.save()
        size += sum(map(len, parts.values()))
        if size > SEND_BYTES or slot is slots[-1]:
            yield portion
            portion, size = {}, 0
