"""One partition of a Faust table, written to Kafka first and to RocksDB second.

Faust's own `table[key] = value` goes the other way round and only logs a failed send, and its
recovery swallows errors. So entries reach its store through `apply_changelog_batch` alone.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import quote

import faust

from stream_app.cluster.topics import Topic
from stream_app.errors import TreewireError
from stream_app.job.ports import DamageError, Entry, Partition
from stream_app.job.runtime.reader import Reader
from stream_app.job.runtime.retries import persist
from stream_app.job.runtime.writer import Writer

ROCKSDB_OPTIONS = {
    # For each partition. Faust's defaults come to over 2 GB.
    "block_cache_size": 4 * 2**20,
    "write_buffer_size": 8 * 2**20,
    "max_write_buffer_number": 2,
    "target_file_size_base": 16 * 2**20,
    "max_open_files": 128,
}


class _Change(NamedTuple):
    """Stands in for a changelog event and its message, with the fields that Faust reads."""

    tp: Partition
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None

    @property
    def message(self) -> "_Change":
        return self


def open_table(app: faust.App, changelog: Topic) -> Any:
    # The topic's id keeps a data directory from being taken for that of another cluster's app.
    name = f"{changelog.name.rpartition('.')[2]}-{quote(changelog.id, safe='')}"
    topic = app.topic(changelog.name, acks=False)
    return app.Table(name, changelog_topic=topic, options=dict(ROCKSDB_OPTIONS))


class TablePartition:
    def __init__(self, table: Any, number: int, writer: Writer) -> None:
        self._table, self._store, self._writer = table, table.data, writer
        self._changelog = Partition(table.changelog_topic_name, number)
        self._path = self._store.partition_path(number)
        self._position = 0
        """The local copy holds every entry of the changelog below this offset."""
        self.damage_seen: set[str] = set()

    async def restore(self, reader: Reader) -> None:
        """Brings the local copy up to the changelog's end."""
        with self._reading():
            last = self._store.persisted_offset(self._changelog)
        self._position = 0 if last is None else last + 1
        async for fetch in reader.scan(self._changelog, self._position):
            self._apply(((each.key, each.value) for each in fetch.messages), fetch.stop)
        if last is not None and self._position == last + 1:
            await self._check_not_ahead(reader)

    def get(self, key: bytes) -> bytes | None:
        with self._reading():
            return self._database.get(key)

    def keys(self, prefix: bytes) -> list[bytes]:
        with self._reading():
            cursor = self._database.iter()
            cursor.seek(prefix)
            keys = list(takewhile(lambda key: key.startswith(prefix), _walk(cursor)))
            cursor.status()  # a damaged file would otherwise look like the end of the keys
            return keys

    async def write(self, entries: Sequence[Entry]) -> None:
        if entries:
            messages = [(key, value, ()) for key, value in entries]
            stop = (await self._writer.append(self._changelog, messages)).stop
            # Entries of an old owner may lie in between. Then the next recovery starts before them.
            self._apply(entries, stop if stop - len(entries) == self._position else self._position)

    def close(self) -> None:
        self._store._dbs.pop(self._changelog.partition, None)

    def discard(self) -> None:
        """Throws the local copy away."""
        self.close()
        shutil.rmtree(self._path, ignore_errors=True)

    @property
    def _database(self) -> Any:
        return self._store._db_for_partition(self._changelog.partition)

    async def _check_not_ahead(self, reader: Reader) -> None:
        _, end = await persist(partial(reader.bounds, self._changelog), "read the changelog")
        if self._position > end:
            raise DamageError(f"{self._path} holds more than {self._changelog} does.")

    def _apply(self, entries: Iterable[tuple[bytes | None, bytes | None]], position: int) -> None:
        changelog, number = self._changelog, self._changelog.partition
        changes = [_Change(changelog, number, position - 1, *entry) for entry in entries]
        try:
            self._table.apply_changelog_batch([change for change in changes if change.key])
        except Exception as error:  # RocksDB's errors have no class of their own
            if "Corruption" in str(error):
                raise DamageError(f"{self._path} is corrupt: {error}") from error
            raise TreewireError(
                f"The table in {self._path} cannot be written ({error}). Nothing is lost: free "
                "some space or give another --data-dir, and start the worker again."
            ) from error
        self._position = position

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise DamageError(f"The table in {self._path} cannot be read: {error}") from error


def _walk(cursor: Any) -> Iterator[bytes]:
    while cursor.valid():
        yield cursor.key()
        cursor.next()
