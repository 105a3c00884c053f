"""Generations: checksummed copies of a model, or of a partition's cursor, in a table.

    part/<name>/<blocks offset>-<writer>/<part>/<chunk>    a piece of one part
    manifest/<name>/<blocks offset>-<writer>               written once its parts are in Kafka

No key is written twice, so a paused old owner can overwrite nothing. The highest manifest counts,
and only what sorts below it is ever deleted.
"""

import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote, unquote

import msgspec
from xxhash import xxh3_64_digest

from stream_app.errors import NewerFormatError
from stream_app.job.ports import DamageError, Entry, Table

FORMAT = 2
"""Raised with the format of any part, so that an older release stops before it reads one."""
CHUNK_BYTES = 900_000
CURSOR = ""
"""The name under which a partition's cursor is kept. No model's name is empty."""

Count = Annotated[int, msgspec.Meta(ge=0)]


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of a model without loading it."""

    version: Count = 0
    published: bool = True
    deleted: bool = False
    set_aside: str | None = None
    """What its learner raised."""
    logged: frozenset[int] = frozenset()
    """Hashes of the warnings in its last snapshot, which the log already has."""


class Manifest(msgspec.Struct):
    parts: dict[str, tuple[Count, bytes]]
    """Each part's size and checksum."""
    note: Note


def _new_writer() -> str:
    # The clock only settles ties between generations of one offset, and any of those is valid.
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


@dataclass(frozen=True)
class Generation:
    """Names one copy of a model, which holds every block below `offset`."""

    name: str
    offset: int
    note: Note = field(default_factory=Note)
    writer: str = field(default_factory=_new_writer)

    def key(self, kind: str) -> bytes:
        return _prefix(kind, self.name) + f"{self.offset:019d}-{self.writer}".encode()


def _prefix(kind: str, name: str) -> bytes:
    return f"{kind}/{quote(name, safe='')}/".encode()


def _chunk_keys(prefix: bytes, part: str, size: int) -> Iterable[tuple[bytes, int]]:
    for number, start in enumerate(range(0, size, CHUNK_BYTES)):
        yield prefix + f"/{part}/{number}".encode(), start


class Checkpoints:
    def __init__(self, table: Table) -> None:
        self.table = table

    def latest(self) -> dict[str, Generation]:
        """The highest generation under each name."""
        keys = {key.rpartition(b"/")[0]: key for key in self.table.keys(b"manifest/")}
        generations = {}
        for key in keys.values():
            note = self._manifest(key).note  # its checksum vouches for the key as well
            _, name, stamp = key.decode().split("/")
            offset, writer = stamp.split("-")
            generations[unquote(name)] = Generation(unquote(name), int(offset), note, writer)
        return generations

    def read(self, generation: Generation) -> dict[str, bytes]:
        parts, prefix = {}, generation.key("part")
        for part, (size, checksum) in self._manifest(generation.key("manifest")).parts.items():
            chunks = [self._entry(key) for key, _ in _chunk_keys(prefix, part, size)]
            parts[part] = b"".join(chunks)
            if xxh3_64_digest(parts[part]) != checksum:
                raise DamageError(f"{prefix.decode()}/{part} fails its checksum.")
        return parts

    async def write(self, generations: Iterable[tuple[Generation, Mapping[str, bytes]]]) -> None:
        chunks: list[Entry] = []
        manifests: list[Entry] = []
        for generation, parts in generations:
            prefix = generation.key("part")
            for part, data in parts.items():
                for key, start in _chunk_keys(prefix, part, len(data)):
                    chunks.append((key, data[start : start + CHUNK_BYTES]))
            sums = {part: (len(data), xxh3_64_digest(data)) for part, data in parts.items()}
            key = generation.key("manifest")
            body = bytes([FORMAT]) + msgspec.msgpack.encode(Manifest(sums, generation.note))
            manifests.append((key, xxh3_64_digest(key + body) + body))
        await self.table.write(chunks)
        await self.table.write(manifests)

    async def prune(self, generations: Iterable[Generation]) -> None:
        """Deletes what is older than each of these, half-written generations included."""
        older: list[Entry] = []
        for generation in generations:
            for kind in ("manifest", "part"):
                kept = generation.key(kind)
                keys = self.table.keys(_prefix(kind, generation.name))
                older += [(key, None) for key in keys if key < kept]
        await self.table.write(older)

    def _entry(self, key: bytes) -> bytes:
        value = self.table.get(key)
        if value is None:
            raise DamageError(f"The checkpoint entry {key.decode(errors='replace')} is missing.")
        return value

    def _manifest(self, key: bytes) -> Manifest:
        value, label = self._entry(key), key.decode(errors="replace")
        checksum, body = value[:8], value[8:]
        if not body or xxh3_64_digest(key + body) != checksum:
            raise DamageError(f"The checkpoint entry {label} fails its checksum.")
        NewerFormatError.check("A checkpoint", body[0], FORMAT)
        try:
            return msgspec.msgpack.decode(body[1:], type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamageError(f"The checkpoint entry {label} is no manifest: {error}.") from error
