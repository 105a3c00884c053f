"""The models of one partition of the blocks topic: feeding, publishing and checkpointing them.

A model is a function of the order of its rows in that partition, and of nothing else. So any
whole generation is valid, and replaying blocks from the cursor gives the same model again.
"""

import asyncio
import heapq
import logging
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from stream_app.errors import InputError, TreewireError
from stream_app.job import metrics
from stream_app.job.history.operator import Operator
from stream_app.job.outputs import Outputs
from stream_app.job.ports import DamageError, Fetch, Table
from stream_app.job.shards.admission import FEW_RECORDS, Admission
from stream_app.job.shards.checkpoints import (
    CURSOR,
    SEND_BYTES,
    Checkpoints,
    Generation,
    Parts,
    content,
)
from stream_app.job.shards.cursor import Cursor
from stream_app.job.shards.handles import ModelFactory, ModelHandle
from stream_app.job.shards.model_cache import ModelCache
from stream_app.records.block_encoding import decode_block
from stream_app.records.blocks import Block, Tick
from stream_app.records.commands import Command

THREAD_ROWS = 10_000
"""So many rows are learned in a thread, beside ingest. For fewer, the hand-over costs more."""
QUIET_AT_ONCE = 1000
"""So many models without new rows are updated at a time, so that the others need not wait long."""

_Work = tuple[ModelHandle, range, range]
"""A model, its range of the fetched rows, and the offsets of the blocks that they came in."""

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
    """Avoids loading a model again only to publish it. Off where snapshots are slow to make."""


class Shard:
    def __init__(
        self,
        table: Table,
        factory: ModelFactory,
        outputs: Outputs,
        cache: ModelCache,
        claim: Callable[[int], Awaitable[bool]],
        rules: Rules,
        operator: Operator,
    ) -> None:
        """`claim` says whether this worker may publish what it learned up to an offset."""
        self._checkpoints, self._factory, self._outputs = Checkpoints(table), factory, outputs
        self._cache, self._claim, self._rules, self._operator = cache, claim, rules, operator
        generations = self._checkpoints.latest()
        cursor = generations.pop(CURSOR, None)
        parts = self._checkpoints.read(cursor) if cursor else {}
        saved = {name: content(part) for name, part in parts.items()}
        if (lost := int(saved.get("models", 0)) - len(generations)) > 0 and not rules.skip_lost:
            raise DamageError(
                f"The checkpoints of {lost:,} models are gone, as when a changelog's "
                "cleanup.policy is not compact alone. --skip-lost goes on without them."
            )
        self._claimed = cursor.offset if cursor else 0
        self._rewound_from = 0
        """Blocks below this are read again only for the models that were set aside."""
        self._behind: set[ModelHandle] = set()
        self.unsaved_since: float | None = None
        self.handles = {
            name: ModelHandle(name, factory, self._checkpoints, generation)
            for name, generation in generations.items()
        }
        if "admission" not in saved:
            living = {n: (h.version, h.offset) for n, h in self.handles.items() if not h.deleted}
            saved["admission"] = Admission.first_state(living if cursor else {})
        self.cursor = Cursor(self._claimed, saved, rules.max_models)
        for handle in self.handles.values():
            if handle.set_aside and rules.retry_set_aside:
                handle.retry()
        # Only these can have anything to publish or to save.
        self._touched = {name: handle for name, handle in self.handles.items() if handle.is_pending}

    async def learn(self, fetch: Fetch) -> None:
        self.unsaved_since = self.unsaved_since or time.monotonic()
        run: list[tuple[int, Block]] = []
        deleted: list[ModelHandle] = []
        stop = fetch.stop
        for message in fetch.messages:
            try:
                decoded = decode_block(message.value or b"")
            except InputError as error:
                self._pass_over(f"Offset {message.offset} of {fetch.partition}", error)
                continue
            if isinstance(decoded, Tick):
                self.cursor.now = max(self.cursor.now, decoded.watermark)
            elif isinstance(decoded, Command):
                await self._learn_run(run, message.offset)
                if not await self._obey(decoded, message.offset):
                    stop = message.offset
                    break
            elif isinstance(decoded, Block):
                block, leaving = self._admit(decoded, message.offset)
                if leaving:
                    await self._learn_run(run, message.offset)
                for name, why in leaving.items():
                    deleted += self._delete(name, message.offset, why)
                if block:
                    run.append((message.offset, self.cursor.keep_time(block)))
        await self._learn_run(run, stop)
        await self._outputs.flush()
        self.cursor.position = stop
        self._rewind_if_behind()
        if deleted:  # a late tombstone could remove the ID3 tree of a new model of that name
            await self.publish(deleted)

    async def publish(self, handles: Collection[ModelHandle] | None = None) -> bool:
        """Sends the snapshots of changed models. False if that has to wait."""
        if handles is None:
            await self._update_quiet_models()
        waiting = [handle for handle in handles or self._touched.values() if not handle.published]
        reached = max(self.cursor.position, self._rewound_from)
        if waiting or self._claimed != reached:
            if not await self._claim(reached):
                return False
            self._claimed = reached
        sent = 0
        for handle in waiting:
            sent += handle.publish(self._outputs)
            if handles is None:
                await self._note_use(handle)
                await asyncio.sleep(0)  # many snapshots take a while, and other agents wait
            if sent > SEND_BYTES:
                await self._outputs.flush()
                sent = 0
        await self._outputs.flush()
        return True

    def publications(self) -> dict[str, int | None]:
        """What the snapshots topic should end with: a version under each key, or a tombstone."""
        published = (handle for handle in self.handles.values() if handle.published)
        return {
            key: None if each.deleted else each.version for each in published for key in each.keys
        }

    def publish_again(self, name: str) -> None:
        if handle := self.handles.get(name):
            handle.mark_unpublished()
            self._touched[name] = handle

    async def checkpoint(self) -> None:
        changed = [handle for handle in self._touched.values() if handle.changed]
        if changed or self.cursor.position != self.cursor.saved_position:
            # 1. Answers and dead letters go out, since a replay skips the blocks that they hold.
            await self._outputs.flush()
            # 2. Each changed model's parts, 3. its manifest, and 4. its older generations go.
            await self._write(changed)
            # 5. The cursor comes last, once every block below it is held by a generation.
            self._rewind_if_behind()
            saved = Generation(CURSOR, self.cursor.position)
            parts = self.cursor.save() | {"models": b"%d" % len(self.handles)}
            await self._checkpoints.write([(saved, {**parts})])
            self.cursor.note_saved(saved.offset, parts)
            # 6. Older cursors go.
            await self._checkpoints.prune([saved])
            metrics.CHECKPOINTS.inc()
        self.unsaved_since = None
        self._touched = {name: each for name, each in self._touched.items() if each.is_pending}

    async def keep_history(self, seconds: float) -> None:
        """Makes the restore points that are due, for about that long."""
        for handle in await self._operator.keep_due(self.handles, seconds):
            await self._note_use(handle)

    async def unload(self, handles: Collection[ModelHandle]) -> None:
        """Moves models out of memory, into the table."""
        if self._rules.publish_before_saving:
            await self.publish(handles)
        await self._outputs.flush()
        await self._write([handle for handle in handles if handle.changed])
        for handle in handles:
            handle.unload()

    def close(self) -> None:
        for handle in self.handles.values():
            self._cache.forget(handle)

    async def _obey(self, command: Command, offset: int) -> bool:
        """False if a model has failed, and the blocks before the command must be read again."""
        name, is_first_reading = command.model, offset >= self._rewound_from
        handle = self.handles.get(name) or ModelHandle(name, self._factory, self._checkpoints)
        if is_new := is_first_reading and handle.offset <= offset:
            self.cursor.position = offset
            if handle.offset and handle.is_due(self.cursor.now):
                await self._update([handle])
            kept = await self._operator.keep_before(command, handle)
            if handle.behind or self._behind:
                await self._note_use(handle)
                return False
        if command.action == "delete":
            self.cursor.admission.remove(name)
        elif command.upload:
            self.cursor.admission.establish(name)
        if is_new:
            self.cursor.position = offset + 1
            outcome = await self._operator.obey(command, offset, handle, kept, self._outputs)
            if handle.offset:
                self.handles[name] = handle
                await self.publish([handle])
            await self._outputs.flush()
            # Before the checkpoint, after which a replay passes over the command.
            await self._operator.record(outcome)
            if handle.offset:
                await self._write([handle])
                await self._note_use(handle)
        return True

    def _admit(self, block: Block, offset: int) -> tuple[Block, dict[str, str]]:
        """The rows to learn, and the models to delete first, each with a note for the log."""
        block = self.cursor.marks.admit(block)
        refused, replaced = self.cursor.admission.admit(block.rows, offset)
        if refused:
            is_refused = np.isin(block.rows.model_codes, refused)
            if offset >= self._rewound_from:
                reason = f"Its partition holds the most models allowed, {self._rules.max_models:,}."
                rows = np.flatnonzero(is_refused).tolist()
                self._outputs.refuse(block, rows, "too_many_models", reason)
            block = block.take(np.flatnonzero(~is_refused))
        why = f"which went quiet with under {FEW_RECORDS} records, to make room for"
        return block, {quiet: f"{why} {live!r}" for quiet, live in replaced.items()}

    async def _update_quiet_models(self) -> None:
        """They would do just the same before their next row, so this only does it sooner."""
        position, now = self.cursor.position, self.cursor.now
        if position < self._rewound_from:
            return
        due = [h for h in self.handles.values() if h.is_due(now) and h.offset <= position]
        await self._update(heapq.nsmallest(QUIET_AT_ONCE, due, key=attrgetter("offset")))

    async def _update(self, handles: Iterable[ModelHandle]) -> None:
        """Ends the waits that are over, and has the models take up the options."""
        nothing, here = Block.empty(), range(self.cursor.position, self.cursor.position)
        for handle in handles:
            await self._drain(nothing, deque([(handle, range(0), here)]))
        await self._outputs.flush()

    async def _learn_run(self, run: list[tuple[int, Block]], stop: int) -> None:
        """Gives each model all its rows of these blocks in one call, and empties `run`."""
        if not run:
            return
        block = Block.concatenate([part for _, part in run])
        offsets = np.repeat([offset for offset, _ in run], [len(part) for _, part in run])
        first = run[0][0]
        run.clear()
        order = np.argsort(block.rows.model_codes, kind="stable")
        if (order[1:] < order[:-1]).any():
            block, offsets = block.take(order), offsets[order]
        queue: deque[_Work] = deque()
        for name, start, end in block.rows.spans():
            handle = self.handles.get(name)
            held = handle.offset if handle else 0
            if not (handle and handle.set_aside):
                held = max(held, self._rewound_from)
            if held > first:
                start += int(np.searchsorted(offsets[start:end], held))
            if start == end:
                continue
            if handle is None:
                handle = self.handles[name] = ModelHandle(name, self._factory, self._checkpoints)
            queue.append((handle, range(start, end), range(offsets[start], stop)))
            if not handle.managed:  # loading it may need room
                await self._drain(block, queue)
        await self._drain(block, queue)

    async def _drain(self, block: Block, queue: deque[_Work]) -> None:
        def learn_some(room: int) -> list[ModelHandle]:
            """Works through the queue until the models have grown by `room` bytes."""
            done: list[ModelHandle] = []
            while queue and (room >= 0 or not done):
                handle, rows, blocks = queue.popleft()
                before = handle.memory
                handle.learn(block, rows, blocks, self.cursor.now, self._outputs)
                done.append(handle)
                room -= handle.memory - before
            return done

        while queue:
            room = self._cache.limit - self._cache.size
            is_long = sum(len(rows) for _, rows, _ in queue) >= THREAD_ROWS
            done = await asyncio.to_thread(learn_some, room) if is_long else learn_some(room)
            for handle in done:
                await self._note_use(handle)

    def _delete(self, name: str, offset: int, why: str) -> list[ModelHandle]:
        handle = self.handles.get(name)
        if handle is None or handle.offset > offset:
            return []
        handle.delete(offset + 1)
        self._touched[name] = handle
        self._cache.forget(handle)
        log.info("Deleted the model %r, %s.", name, why)
        return [handle]

    async def _note_use(self, handle: ModelHandle) -> None:
        self._touched[handle.name] = handle
        if handle.behind:
            self._behind.add(handle)
        if self._cache.note_use(handle, self):
            await self._cache.make_room()

    async def _write(self, handles: list[ModelHandle]) -> None:
        for saved in _in_portions(handles):
            await self._checkpoints.write(saved.values())
            for handle, (generation, _) in saved.items():
                handle.note_saved(generation)
                if handle.behind:
                    self._behind.add(handle)
            await self._checkpoints.prune(generation for generation, _ in saved.values())

    def _rewind_if_behind(self) -> None:
        """Goes back to the cursor, so that the rows that a failed model lost become dead letters.

        A model that is set aside learns nothing, so it cannot fall behind a second time.
        """
        if self._behind:
            self._rewound_from = max(self._rewound_from, self.cursor.position)
            self.cursor.rewind()
        while self._behind:
            self._behind.pop().behind = False

    def _pass_over(self, where: str, error: InputError) -> None:
        if not self._rules.skip_lost:
            raise TreewireError(
                f"{where} cannot be read. {error} Start once with --skip-lost to go on without it."
            ) from error
        log.warning("%s is passed over: %s", where, error)


def _in_portions(
    handles: list[ModelHandle],
) -> Iterator[dict[ModelHandle, tuple[Generation, Parts]]]:
    portion, size = {}, 0
    for handle in handles:
        portion[handle] = _, parts = handle.save()
        size += sum(len(part) for part in parts.values() if not callable(part))
        if size > SEND_BYTES or handle is handles[-1]:
            yield portion
            portion, size = {}, 0
