"""When things happened to a model, which a learner cannot know, and which past it has."""

from collections.abc import Sequence
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from stream_app.learner.metrics import BLOCK_ROWS, HISTORY
from stream_app.records.blocks import NO_TIME, Times
from stream_app.snapshots.health import MOST_EVENTS, ModelEvent, spell_time

MOST_BRANCHES = 1000


class Timeline(msgspec.Struct, omit_defaults=True):
    time: int = NO_TIME
    """Of the last record learned."""
    times: dict[int, int] = {}
    """Of the model's own events, by its records then."""
    stretches: list[tuple[int, str]] = []
    """The records and the time at which each stretch of the metrics' history ends."""
    commands: list[ModelEvent] = []
    branches: list[tuple[int, int]] = []
    """Its past: the version and the records at which it began, and at each rollback since."""

    @classmethod
    def load(cls, saved: bytes | None) -> "Timeline":
        try:
            return msgspec.json.decode(saved or b"{}", type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return cls()  # no answer depends on it, so a model is not given up for it

    def save(self) -> bytes:
        return msgspec.json.encode(self)

    def note_learned(self, before: int, times: Times, events: Sequence[int]) -> None:
        """`times` are of the records that followed `before`. `events` are counts of records."""
        self.time = int(times[-1])
        self._note_stretches(before, times)
        if new := [count for count in events if before < count <= before + len(times)]:
            self.times = {count: time for count, time in self.times.items() if count in events}
            self.times |= {count: int(times[count - before - 1]) for count in new}

    def _note_stretches(self, before: int, times: Times) -> None:
        after = before + len(times)
        stride = max(BLOCK_ROWS, 1 << (after // (HISTORY + 1)).bit_length())
        if ends := range((before // stride + 1) * stride, after + 1, stride):
            new = [(end, _spelled(int(times[end - before - 1]))) for end in ends]
            self.stretches = [(n, at) for n, at in self.stretches + new if at and n % stride == 0]

    def note_command(self, kind: str, records: int, text: str, time: int) -> None:
        self.commands.append(ModelEvent(kind, records, text, _spelled(time)))
        del self.commands[:-MOST_EVENTS]

    def branch(self, version: int, records: int) -> None:
        self.branches = [*self.branches[: MOST_BRANCHES - 1], (version, records)]

    def shared_records(self, records: int, other: "Timeline", others: int) -> int:
        """How many records two states of a model, with so many each, have in common."""
        pairs = zip(self.branches, other.branches, strict=False)
        common = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        ends = [start for each in (self, other) for _, start in each.branches[common : common + 1]]
        return min(records, others, *ends)

    @property
    def spelled_time(self) -> str | None:
        return _spelled(self.time)

    def events(self, own: Sequence[ModelEvent]) -> list[ModelEvent]:
        """The model's own events with their times, among the commands."""
        timed = [replace(e, time=_spelled(self.times.get(e.records, NO_TIME))) for e in own]
        return sorted([*timed, *self.commands], key=lambda event: event.time or "")[-MOST_EVENTS:]


def _spelled(time: int) -> str | None:
    return None if time == NO_TIME else spell_time(time)
