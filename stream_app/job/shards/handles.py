"""A shard's handle on one model, whether it is loaded, in the table, deleted or set aside."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import msgspec
from xxhash import xxh3_64_intdigest

from stream_app.errors import NewerFormatError
from stream_app.job.history.archive import Copy
from stream_app.job.outputs import Outputs
from stream_app.job.ports import DamageError
from stream_app.job.shards.checkpoints import Checkpoints, Generation, Note, Parts
from stream_app.records.blocks import Block
from stream_app.records.commands import Command
from stream_app.records.limits import shown
from stream_app.snapshots.format import Document
from stream_app.snapshots.snapshot import Snapshot

log = logging.getLogger(__name__)


class RefusedError(Exception):
    """A command cannot be carried out, and has changed nothing."""


class ManagedModel(Protocol):
    """What lives under a model's name: a stream tree, or the window of an ID3 tree."""

    version: int
    """The handle sets it after creating or loading. `learn` raises it with every change."""

    @property
    def memory(self) -> int: ...

    @property
    def due(self) -> int | None:
        """The watermark at which it has something to do, even without new rows."""

    def learn(self, block: Block, rows: range, now: int, outputs: Outputs) -> None:
        """Learns these rows, and then goes on to the watermark `now`."""

    def snapshots(self) -> list[Document]:
        """What to publish now, by one learner or more. The handle sets their version."""

    def obey(self, command: Command, model: Mapping[str, bytes], outputs: Outputs) -> str:
        """Pauses, resumes, or puts `model` in its place. Returns a sentence on what that did."""

    def copy(self) -> Copy | None:
        """For a restore point, if it has learned anything."""

    def save(self) -> Parts: ...

    def note_saved(self, shared: Callable[[], Parts]) -> None:
        """The table holds what `save` gave. `shared` gives the shared parts from there."""


@dataclass(frozen=True)
class ModelFactory:
    create: Callable[[str], ManagedModel]
    load: Callable[[Parts], ManagedModel]
    learners: tuple[str, ...]
    """The first is the usual one. A deletion removes the snapshots of all."""
    options: int = 0
    """A hash of the options that models take up when they next learn, even if it is no rows."""


class ModelHandle:
    def __init__(
        self,
        name: str,
        factory: ModelFactory,
        checkpoints: Checkpoints,
        saved: Generation | None = None,
    ) -> None:
        self.name, self._factory, self._checkpoints = name, factory, checkpoints
        note = saved.note if saved else Note()
        self.offset = saved.offset if saved else 0
        """The model holds every block below this."""
        self.version, self.published = note.version, note.published
        self.deleted, self.set_aside = note.deleted, note.set_aside
        self._due, self._logged, self._options = note.due, note.logged, note.options
        self._others = note.others
        self.changed = False
        self.behind = False
        """It failed and lost its unsaved rows. It takes no more until the shard has rewound."""
        self.managed: ManagedModel | None = None
        self._memory = 0
        self.used_at = time.monotonic()
        self.gap = 0.0
        """Seconds between the last two times that it learned."""
        self.copied = 0
        """The version that was last offered for a restore point."""
        self._unsaved_from: int | None = None
        self._saved = None if self.deleted else saved
        self._owes_tombstones = self.deleted and not self.published

    @property
    def state(self) -> str:
        if self.deleted or self.set_aside:
            return "deleted" if self.deleted else "set_aside"
        return "loaded" if self.managed else "stored"

    @property
    def keys(self) -> list[str]:
        """In the snapshots topic."""
        return [f"{learner}/{self.name}" for learner in (self._factory.learners[0], *self._others)]

    @property
    def memory(self) -> int:
        """As it was when the model last learned, since adding it up takes a while."""
        if self.managed and not self._memory:
            self._memory = self.managed.memory
        return self._memory if self.managed else 0

    @property
    def is_pending(self) -> bool:
        return self.changed or not self.published

    def is_due(self, now: int) -> bool:
        """Whether it has work even without new rows: waits to end, or options to take up."""
        has_waits = self._due is not None and self._due <= now
        is_active = not (self.deleted or self.set_aside)
        return is_active and (has_waits or self._options != self._factory.options)

    def learn(self, block: Block, rows: range, offsets: range, now: int, outputs: Outputs) -> None:
        """Learns `rows`, which are all that the blocks at `offsets` have for this model."""
        self.deleted, before, clock = False, self.version, time.monotonic()
        self.used_at, self.gap = clock, clock - self.used_at
        if not self.set_aside:
            if self._unsaved_from is None:
                self._unsaved_from = offsets.start
            with self._guard():
                managed = self._load()
                managed.learn(block, rows, now, outputs)
                self.version, self._due = managed.version, managed.due
                self._options, self._memory = self._factory.options, 0
        if self.behind:
            return
        if self.set_aside:
            reason = f"The model {shown(self.name)} is set aside: {self.set_aside}"
            outputs.refuse(block, rows, "set_aside", reason)
        self.offset, self.changed = offsets.stop, True
        self.published &= self.version == before

    def obey(
        self, command: Command, model: Mapping[str, bytes], offset: int, outputs: Outputs
    ) -> str:
        """Carries out the command at `offset`. A `model` also mends one that was set aside."""
        if self.set_aside and not model:
            raise RefusedError(f"It is set aside: {self.set_aside}")
        if self.set_aside and not self.managed:
            with self._guard():
                self._load()  # for the records that wait, if they can be had
        with self._guard():
            managed = (self.managed or self._create()) if self.set_aside else self._load()
            managed.version = self.version
            text = managed.obey(command, model, outputs)
            self.managed, self.version, self._due = managed, managed.version, managed.due
            self.offset, self._options, self.set_aside = offset + 1, self._factory.options, None
            self.changed, self.published, self.deleted, self._memory = True, False, False, 0
            return text
        raise RefusedError(f"It failed, and is set aside: {self.set_aside}")

    def copy(self) -> Copy | None:
        self.copied = self.version
        with self._guard():
            if not self.deleted and (copy := self._load().copy()):
                return copy._replace(version=self.version)
        return None

    def delete(self, offset: int) -> None:
        """Leaves only the version, so that a new model of this name gets higher ones."""
        self.managed = self._saved = self._unsaved_from = self.set_aside = self._due = None
        self.offset, self.version = offset, self.version + 1
        self.deleted = self._owes_tombstones = self.changed = True
        self.published = self.behind = False
        self._logged = frozenset()

    def retry(self) -> None:
        """Lets a model that was set aside go on from its last checkpoint."""
        self.set_aside, self.version = None, self.version + 1
        self.changed, self.published = True, False

    def mark_unpublished(self) -> None:
        self.published = False
        self._owes_tombstones |= self.deleted

    def publish(self, outputs: Outputs) -> int:
        """Hands the snapshots to `outputs`, and returns their size."""
        if self.published:
            return 0
        for learner in (*self._factory.learners, *self._others) if self._owes_tombstones else ():
            outputs.publish(f"{learner}/{self.name}", None)
        self.changed = self.published = True
        self._owes_tombstones, values = False, {}
        if not self.deleted:
            with self._guard():
                if documents := self._load().snapshots():
                    self._log_new(documents[0].warnings)
                    stopped = dict.fromkeys(self._others)  # each gets a tombstone
                    values = stopped | {each.learner: self._stamp(each) for each in documents}
                    self._others = tuple(each.learner for each in documents[1:])
        for learner, value in values.items():
            outputs.publish(f"{learner}/{self.name}", value)
        return sum(len(value or b"") for value in values.values())

    def save(self) -> tuple[Generation, Parts]:
        parts: Parts = {}
        with self._guard():
            if self.managed and not self.set_aside:
                stored = self._checkpoints.shared_parts(self._saved) if self._saved else {}
                parts = {name: stored.get(name, part) for name, part in self.managed.save().items()}
        if not parts and self._saved:
            with self._guard():
                parts = self._checkpoints.read(self._saved)
        state = self.version, self.published, self.deleted, self.set_aside
        note = Note(*state, self._due, self._logged, self._options, self._others)
        return Generation(self.name, self.offset, note), parts

    def note_saved(self, generation: Generation) -> None:
        self._saved, self.changed = None if self.deleted else generation, False
        self._unsaved_from = None
        if self.managed:
            self.managed.note_saved(partial(self._checkpoints.shared_parts, generation))

    def unload(self) -> None:
        self.managed = None

    def _load(self) -> ManagedModel:
        if self.managed is None:
            parts = self._checkpoints.read(self._saved) if self._saved else {}
            self.managed = self._factory.load(parts) if parts else self._create()
            self.managed.version, self._memory = self.version, 0
        return self.managed

    def _create(self) -> ManagedModel:
        return self._factory.create(self.name)

    def _log_new(self, warnings: list[str]) -> None:
        hashed = {xxh3_64_intdigest(warning.encode()): warning for warning in warnings}
        for key, warning in hashed.items():
            if key not in self._logged:
                log.warning("The model %r: %s", self.name, warning)
        self._logged = frozenset(hashed)

    def _stamp(self, document: Document) -> bytes:
        warnings = document.warnings
        if self.set_aside:
            warnings = [f"This model is set aside and learns no more: {self.set_aside}", *warnings]
        stamped = msgspec.structs.replace(document, version=self.version, warnings=warnings)
        return Snapshot(stamped).to_json()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Sets the model aside if its learner raises, so that its neighbours go on."""
        try:
            yield
        except (MemoryError, NewerFormatError, RefusedError):
            raise
        except Exception as error:
            seen = self._checkpoints.table.damage_seen
            if isinstance(error, DamageError) and str(error) not in seen:
                raise  # the changelog may hold a sound copy
            self.managed = None  # half-changed; its last checkpoint stays
            if self._unsaved_from is not None:
                self.offset, self._unsaved_from, self.behind = self._unsaved_from, None, True
            if not self.set_aside:
                self.set_aside = f"{type(error).__name__}: {error}"[:300]
                self.version, self.changed, self.published = self.version + 1, True, False
                log.exception(
                    "The model %r is set aside, and its records since its last checkpoint become "
                    "dead letters. Delete it with `treewire models delete`, or start the worker "
                    "with --retry-set-aside.",
                    self.name,
                )
