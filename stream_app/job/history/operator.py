"""Carries out one partition's commands, and keeps its models' restore points."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress

from stream_app.cluster.history import Outcome
from stream_app.errors import InputError
from stream_app.job.history.archive import Archive, Copy
from stream_app.job.outputs import Outputs
from stream_app.job.ports import ReadBack
from stream_app.job.shards.checkpoints import SEND_BYTES
from stream_app.job.shards.handles import ModelHandle, RefusedError
from stream_app.models.model_file import choose_model, decode_models
from stream_app.records.block_encoding import decode_block
from stream_app.records.commands import Command, Piece, Upload

log = logging.getLogger(__name__)


class Operator:
    def __init__(self, archive: Archive | None, read_back: ReadBack) -> None:
        """`read_back` is of the blocks topic. The rebuild worker has no `archive`."""
        self._archive, self._read_back = archive, read_back

    async def keep_due(
        self, handles: Mapping[str, ModelHandle], seconds: float
    ) -> list[ModelHandle]:
        """Returns the models that it used. The others that are due come next time."""
        if not self._archive:
            return []
        await self._archive.catch_up()
        await self._archive.expire(lambda name: name in handles and not handles[name].deleted)
        changed = {
            name: each.version
            for name, each in handles.items()
            if each.version > each.copied and not (each.deleted or each.set_aside)
        }
        deadline, size, used = time.monotonic() + seconds, 0, []
        copies: list[Copy] = []
        for name in self._archive.due(changed):
            used.append(handles[name])
            if copy := handles[name].copy():
                copies.append(copy)
                size += len(copy.data)
            if size > SEND_BYTES or time.monotonic() > deadline:
                break
        await self._archive.keep(copies)
        return used

    async def keep_before(self, command: Command, handle: ModelHandle) -> int | None:
        """Makes the restore point that undoes a command, and returns its version."""
        if command.action == "pause" or not handle.offset:
            return None
        return await self._keep(handle, f"before {command.action}")

    async def obey(
        self, command: Command, offset: int, handle: ModelHandle, kept: int | None, outputs: Outputs
    ) -> Outcome:
        try:
            text, done = await self._carry_out(command, offset, handle, kept, outputs), True
        except RefusedError as error:
            text, done = str(error), False
        if self._archive:
            log.info("%s of %r, by %r: %s", command.action.title(), handle.name, command.by, text)
        return Outcome(
            model=handle.name,
            offset=offset,
            action=command.action,
            by=command.by,
            time=command.time,
            done=done,
            text=text,
            version=handle.version,
            kept=kept,
        )

    async def record(self, outcome: Outcome) -> None:
        if self._archive:
            await self._archive.record(outcome)

    async def _keep(self, handle: ModelHandle, occasion: str) -> int | None:
        if self._archive and (copy := handle.copy()):
            await self._archive.catch_up()
            await self._archive.keep([copy], occasion)
            return copy.version
        return None

    async def _carry_out(
        self, command: Command, offset: int, handle: ModelHandle, kept: int | None, outputs: Outputs
    ) -> str:
        if command.upload:
            model = await self._download(command.upload, offset)
            text = await asyncio.to_thread(handle.obey, command, model, offset, outputs)
            await self._keep(handle, f"after {command.action}")
            return text
        if handle.deleted or not handle.offset:
            raise RefusedError("There is no such model.")
        if command.action == "delete":
            handle.delete(offset + 1)
            return "It is deleted. Its next record starts it afresh."
        if command.action != "save":
            return await asyncio.to_thread(handle.obey, command, {}, offset, outputs)
        if kept is None:
            raise RefusedError("It has learned nothing yet.")
        return f"Version {kept} was saved."

    async def _download(self, upload: Upload, stop: int) -> dict[str, bytes]:
        """Pieces are read again when their command comes, so no checkpoint has to hold them."""
        pieces = {}
        async with aclosing(self._read_back(upload.offset)) as messages:
            async for message in messages:
                if message.offset >= stop:
                    break
                with suppress(InputError):  # the shard has dealt with a damaged block
                    piece = decode_block(message.value or b"")
                    if isinstance(piece, Piece) and piece.upload == upload.id:
                        pieces[piece.number] = piece.data
        try:
            data = b"".join(pieces[number] for number in sorted(pieces))
            return choose_model(decode_models(data, "What the blocks topic holds of it"), None)
        except InputError as error:
            raise RefusedError(str(error)) from None
