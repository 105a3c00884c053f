"""Generations: checksummed copies of a model, or of a partition's cursor, in a table.

    part/<name>/<blocks offset>-<writer>/<part>/<chunk>    a piece of one part
    manifest/<name>/<blocks offset>-<writer>               written once its parts are in Kafka
    shared/<name>/<part>/<blocks offset>-<writer>/<chunk>  a piece of a shared part
    marker/<name>/<part>/<blocks offset>-<writer>          lists that, without reading it

No key is written twice, so a paused old owner can overwrite nothing. The highest manifest counts,
and only what sorts below it is ever deleted.

A *shared* part is written once, and later generations refer to it for as long as they have a part
of its name. That name must stand for its content, must depend on the order of the blocks alone,
and must never return once it is gone. Then no higher generation can need what a lower one deletes.
"""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, NamedTuple
from urllib.parse import quote, unquote

import msgspec
from xxhash import xxh3_64_digest

from stream_app.errors import NewerFormatError
from stream_app.job import metrics
from stream_app.job.ports import DamageError, Entry, Table

FORMAT = 3
"""Raised with the format of any part, so that an older release stops before it reads one."""
CHUNK_BYTES = 900_000
SEND_BYTES = 16 * 2**20
"""Checkpoints and snapshots go out about this much at a time."""
SHARED = "shared-parts"
"""The part that says where a generation's shared parts are."""
CURSOR = ""
"""The name under which a partition's cursor is kept. No model's name is empty."""

Count = Annotated[int, msgspec.Meta(ge=0)]
Parts = dict[str, bytes | Callable[[], bytes]]
"""A function stands for a shared part, and gives its content if that is needed."""


def content(part: bytes | Callable[[], bytes]) -> bytes:
    return part() if callable(part) else part


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of a model without loading it."""

    version: Count = 0
    published: bool = True
    deleted: bool = False
    set_aside: str | None = None
    """What its learner raised."""
    due: int | None = None
    """The watermark at which one of its records stops waiting."""
    logged: frozenset[int] = frozenset()
    """Hashes of the warnings in its last snapshot, which the log already has."""
    options: int = 0
    """A hash of the options that it last learned under."""
    others: tuple[str, ...] = ()
    """The learners, besides the usual one, that it last published a snapshot of."""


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

    @property
    def stamp(self) -> str:
        return f"{self.offset:019d}-{self.writer}"

    def key(self, kind: str) -> bytes:
        return _prefix(kind, self.name) + self.stamp.encode()


class _Place(NamedTuple):
    """Which generation wrote a shared part, and its size and checksum."""

    stamp: str
    size: Count
    checksum: bytes


@dataclass(frozen=True)
class _StoredPart:
    """A shared part that is in the table."""

    place: _Place
    read: Callable[[], bytes]

    def __call__(self) -> bytes:
        return self.read()


def _prefix(kind: str, *names: str) -> bytes:
    return "".join(f"{quote(name, safe='')}/" for name in (kind, *names)).encode()


def _chunk_keys(prefix: bytes, size: int) -> Iterable[tuple[bytes, int]]:
    for number, start in enumerate(range(0, size, CHUNK_BYTES)):
        yield prefix + b"/%d" % number, start


def _chunks(prefix: bytes, data: bytes) -> Iterator[Entry]:
    return (
        (key, data[start : start + CHUNK_BYTES]) for key, start in _chunk_keys(prefix, len(data))
    )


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

    def read(self, generation: Generation) -> Parts:
        sums, prefix = self._manifest(generation.key("manifest")).parts, generation.key("part")
        parts: Parts = {
            part: self._read_part(prefix + f"/{part}".encode(), *sums[part])
            for part in sums
            if part != SHARED
        }
        return parts | self.shared_parts(generation) if SHARED in sums else parts

    def shared_parts(self, generation: Generation) -> Parts:
        """Each is read when it is called. A later generation that holds it does not write it."""
        sums = self._manifest(generation.key("manifest")).parts
        if SHARED not in sums:
            return {}
        listed = self._read_part(generation.key("part") + f"/{SHARED}".encode(), *sums[SHARED])
        parts: Parts = {}
        for part, place in msgspec.msgpack.decode(listed, type=dict[str, _Place]).items():
            prefix = _prefix("shared", generation.name, part) + place.stamp.encode()
            parts[part] = _StoredPart(place, partial(self._read_part, prefix, *place[1:]))
        return parts

    async def write(self, generations: Iterable[tuple[Generation, Parts]]) -> None:
        chunks: list[Entry] = []
        manifests: list[Entry] = []
        size = 0
        for generation, parts in generations:
            sums: dict[str, tuple[int, bytes]] = {}
            for entry in _entries(generation, parts, sums):
                chunks.append(entry)
                metrics.CHECKPOINT_BYTES.inc(len(entry[1] or b""))
                if (size := size + len(entry[1] or b"")) > SEND_BYTES:
                    await self.table.write(chunks)
                    chunks, size = [], 0
            key = generation.key("manifest")
            body = bytes([FORMAT]) + msgspec.msgpack.encode(Manifest(sums, generation.note))
            manifests.append((key, xxh3_64_digest(key + body) + body))
        await self.table.write(chunks)
        await self.table.write(manifests)

    async def prune(self, generations: Iterable[Generation]) -> None:
        """Deletes what is older than each of these, half-written generations included."""
        older: list[bytes] = []
        for generation in generations:
            for kind in ("manifest", "part"):
                kept = generation.key(kind)
                older += [
                    key for key in self.table.keys(_prefix(kind, generation.name)) if key < kept
                ]
            older += self._unused_shared(generation)
        await self.table.write([(key, None) for key in older])

    def _unused_shared(self, generation: Generation) -> Iterator[bytes]:
        markers = self.table.keys(_prefix("marker", generation.name))
        used = self.shared_parts(generation) if markers else {}
        for marker in markers:
            *_, part, stamp = marker.decode(errors="replace").split("/")
            if unquote(part) not in used and stamp < generation.stamp:
                yield from self.table.keys(b"shared" + marker.removeprefix(b"marker") + b"/")
                yield marker

    def _read_part(self, prefix: bytes, size: int, checksum: bytes) -> bytes:
        data = b"".join(self._entry(key) for key, _ in _chunk_keys(prefix, size))
        if xxh3_64_digest(data) != checksum:
            raise DamageError(f"{prefix.decode()} fails its checksum.")
        return data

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


def _entries(
    generation: Generation, parts: Parts, sums: dict[str, tuple[int, bytes]]
) -> Iterator[Entry]:
    """The table's entries for these parts. `sums` gains what the manifest is to say of them."""
    own, places, stamp = {}, {}, generation.stamp
    for name, part in parts.items():
        if isinstance(part, _StoredPart):
            places[name] = part.place
        elif callable(part):
            data = part()
            places[name] = _Place(stamp, len(data), xxh3_64_digest(data))
            yield _prefix("marker", generation.name, name) + stamp.encode(), b"."
            yield from _chunks(_prefix("shared", generation.name, name) + stamp.encode(), data)
        else:
            own[name] = part
    if places:
        own[SHARED] = msgspec.msgpack.encode(places)
    for name, data in own.items():
        sums[name] = len(data), xxh3_64_digest(data)
        yield from _chunks(generation.key("part") + f"/{name}".encode(), data)
