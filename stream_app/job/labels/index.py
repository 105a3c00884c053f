"""The join itself: finds each row's other half by the hash of its id, and ends waits in order.

It knows rows by their serial numbers alone. The rows' contents are in the `JoinBuffer`.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.records.blocks import EXAMPLE, LABEL, QUESTION
from stream_app.records.rows import LATER_CHANGE, NO_CHANGE

NONE = -1
IS_OPEN, IS_LABEL, IS_HIDDEN = 1, 2, 4
"""An entry's flags. Its id no longer finds a hidden one, since a later row has taken that over."""
MOST_EVENTS = 65_536
"""In one step, so that millions of waits that end at once are not gathered at once."""
SHARE_MEMORY = 2_000
"""The share of expired questions is a mean over this many, plus as many as are waiting."""
LABEL_MEMORY = 200
"""The share of unmatched labels is a mean over this many, since labels may be rare."""
LABELS_TO_JUDGE = 20

COUNTS = np.dtype(
    [
        ("used", "i8"),  # entries, open or not
        ("head", "i8"),  # the first entry that the horizon has not passed
        ("open", "i8"),
        ("ended", "i8"),  # questions that were paired or expired
        ("expired_share", "f8"),
        ("labels", "i8"),  # that were paired or unmatched
        ("unmatched", "i8"),
        ("unmatched_share", "f8"),
        # That share when a question last ended, since only that gives a snapshot a new version.
        ("shown_unmatched_share", "f8"),
    ]
)


class Event(IntEnum):
    """What happens to a question, a label or both. An event is (Event, question, label)."""

    ASKED = 0
    LEARNED = 1
    """A pair, or a complete record, which is its own label."""
    DEFAULTED = 2
    EXPIRED = 3
    UNMATCHED = 4
    CORRECTED = 5
    """A waiting row that a later one replaces."""
    STRAY = 6
    """A complete record with the id of a waiting question, which may be meant as its label."""


class Entries(NamedTuple):
    """A column each, for the rows that have waited, in the order of their serials."""

    serials: NDArray[np.int64]
    hashes: NDArray[np.int64]
    flags: NDArray[np.uint8]
    partners: NDArray[np.int32]
    """The entry of the other half, for a pair that is held until its wait ends. Else NONE."""

    @classmethod
    def empty(cls) -> "Entries":
        serials, hashes = np.empty(0, np.int64), np.empty(0, np.int64)
        return cls(serials, hashes, np.empty(0, np.uint8), np.empty(0, np.int32))


class JoinIndex:
    def __init__(self) -> None:
        self._entries = Entries.empty()
        self._table = np.full(1, NONE, np.int32)
        """Open addressing, from an id's hash to its latest entry. Cleared only by compacting."""
        self._counts = np.zeros(1, COUNTS)
        self.counts = self._counts[0]

    @property
    def memory(self) -> int:
        return sum(column.nbytes for column in self._entries) + self._table.nbytes

    @property
    def entries(self) -> Entries:
        """Views, which are good until the next change."""
        return Entries._make(column[: self.counts["used"]] for column in self._entries)

    def join(
        self,
        first: int,
        kinds: NDArray[np.int8],
        hashes: NDArray[np.int64],
        horizons: NDArray[np.int64],
        holds_pairs: bool,
        changes: NDArray[np.int8],
    ) -> Iterator[tuple[int, NDArray[np.int64]]]:
        """Takes in the rows from the serial `first`. Gives, in steps, rows done and their events.

        `horizons` has the horizon before each row, and one for after the last. With `holds_pairs`
        every question is learned when its wait ends, with its last label or with the default.
        """
        row, is_done = 0, False
        while not is_done:
            left = len(kinds) - row
            events = np.empty((min(3 * left + self.counts["open"] + 3, MOST_EVENTS), 3), np.int64)
            self._reserve(int(np.count_nonzero(hashes[row : row + MOST_EVENTS])))
            row, count, is_done = _join(
                self._entries,
                self._table,
                self._counts,
                first,
                row,
                kinds,
                changes,
                hashes,
                horizons,
                holds_pairs,
                events,
            )
            yield row, events[:count]

    def open_from(self, serial: int) -> NDArray[np.int64]:
        serials, _, flags, _ = self.entries
        start = np.searchsorted(serials, serial)
        return serials[start:][flags[start:] & IS_OPEN > 0]

    def restore(self, entries: Entries) -> None:
        """Takes over columns of open entries."""
        self._entries = entries
        self.counts["used"] = self.counts["open"] = len(entries.serials)
        self._compact(0)

    def _reserve(self, more: int) -> None:
        needed, capacity = self.counts["open"] + more, len(self._entries.serials)
        if self.counts["used"] + more > capacity or capacity > 8 * needed + 4 * MOST_EVENTS:
            self._compact(more)

    def _compact(self, more: int) -> None:
        """Drops the closed entries, and leaves room for a quarter more than is needed."""
        _drop_closed(self._entries, self._counts)
        capacity = (self.counts["used"] + more) * 5 // 4
        del self._table
        for column in self._entries:
            column.resize(capacity, refcheck=False)  # in place, since these can be very large
        self._table = np.full(capacity * 3 // 2 + 1, NONE, np.int32)
        _fill_table(self._entries, self.counts["used"], self._table)


@inlined
def _place(entries: Entries, table: np.ndarray, hash_: int) -> int:
    """Where the table has this hash, or else the empty place for it."""
    place = (hash_ & 0xFFFF_FFFF) * len(table) >> 32
    while table[place] != NONE and entries.hashes[table[place]] != hash_:
        place = place + 1 if place + 1 < len(table) else 0
    return place


@inlined
def _emit(events: np.ndarray, count: int, event: Event, question: int, label: int) -> int:
    events[count, 0], events[count, 1], events[count, 2] = event.value, question, label
    return count + 1


@inlined
def _close(entries: Entries, counts: np.record, entry: int) -> int:
    """Returns the entry's serial."""
    entries.flags[entry] = 0
    counts.open -= 1
    return entries.serials[entry]


@inlined
def _note_end(counts: np.record, expired: float) -> None:
    counts.ended += 1
    memory = min(counts.ended, SHARE_MEMORY + counts.open)
    counts.expired_share += (expired - counts.expired_share) / memory
    if counts.labels >= LABELS_TO_JUDGE:
        counts.shown_unmatched_share = counts.unmatched_share


@inlined
def _note_label(counts: np.record, unmatched: int) -> None:
    counts.labels += 1
    counts.unmatched += unmatched
    memory = min(counts.labels, LABEL_MEMORY)
    counts.unmatched_share += (unmatched - counts.unmatched_share) / memory


@inlined
def _end_wait(
    entries: Entries, counts: np.record, holds_pairs: bool, events: np.ndarray, count: int
) -> int:
    """Moves the head past one entry."""
    entry = counts.head
    counts.head += 1
    flags, partner = entries.flags[entry], entries.partners[entry]
    # A label that came before its question waits for as long as that does.
    if not flags & IS_OPEN or (flags & IS_LABEL and partner != NONE):
        return count
    serial = _close(entries, counts, entry)
    if flags & IS_LABEL or partner != NONE:
        _note_label(counts, 1 if partner == NONE else 0)
    if flags & IS_LABEL:
        return _emit(events, count, Event.UNMATCHED, NONE, serial)
    _note_end(counts, 1.0 if partner == NONE and not holds_pairs else 0.0)
    if partner != NONE:
        return _emit(events, count, Event.LEARNED, serial, _close(entries, counts, partner))
    return _emit(events, count, Event.DEFAULTED if holds_pairs else Event.EXPIRED, serial, NONE)


@inlined
def _take_half(
    entries: Entries,
    table: np.ndarray,
    counts: np.record,
    serial: int,
    hash_: int,
    is_label: bool,
    holds_pairs: bool,
    events: np.ndarray,
    count: int,
) -> int:
    """Takes in a question or a label that has an id."""
    place = _place(entries, table, hash_)
    found = table[place]
    is_found = found != NONE and entries.flags[found] != 0
    is_match = is_found and (entries.flags[found] & IS_LABEL != 0) != is_label
    # A pair that is held stays so, even if the default label has been taken away since.
    if is_match and not holds_pairs and entries.partners[found] == NONE:
        other = _close(entries, counts, found)
        _note_label(counts, 0)
        _note_end(counts, 0.0)
        question, label = (other, serial) if is_label else (serial, other)
        return _emit(events, count, Event.LEARNED, question, label)

    entry = counts.used
    counts.used, counts.open = entry + 1, counts.open + 1
    entries.serials[entry], entries.hashes[entry], entries.partners[entry] = serial, hash_, NONE
    entries.flags[entry] = IS_OPEN | (IS_LABEL if is_label else 0)
    corrected, hidden = NONE, found if is_found else NONE
    if is_match:
        corrected = entries.partners[found]
        entries.partners[found], entries.partners[entry] = entry, found
        hidden = entry if is_label else found  # so that the id goes on finding the question
    elif is_found and is_label and holds_pairs:
        corrected = found
    if hidden != NONE:
        entries.flags[hidden] |= IS_HIDDEN
    if hidden != entry:
        table[place] = entry
    if corrected != NONE:
        count = _emit(events, count, Event.CORRECTED, NONE, _close(entries, counts, corrected))
    return count


@inlined
def _complete(
    entries: Entries, counts: np.record, serial: int, question: int, events: np.ndarray, count: int
) -> int:
    """A table's row comes again, with its target, and is learned in place of its question."""
    if entries.partners[question] != NONE:  # that has a label, and is learned when its wait ends
        return count
    _note_end(counts, 0.0)
    count = _emit(events, count, Event.CORRECTED, NONE, _close(entries, counts, question))
    return _emit(events, count, Event.LEARNED, serial, serial)


@lean_kernel
def _join(
    entries: Entries,
    table: np.ndarray,
    all_counts: np.ndarray,
    first: int,
    start: int,
    kinds: np.ndarray,
    changes: np.ndarray,
    hashes: np.ndarray,
    horizons: np.ndarray,
    holds_pairs: bool,
    events: np.ndarray,
) -> tuple[int, int, bool]:
    """Returns the next row, the number of events, and whether it is done."""
    counts, row, count = all_counts[0], start, 0
    while count + 2 <= len(events) and row - start < MOST_EVENTS:
        if counts.head < counts.used and entries.serials[counts.head] < horizons[row]:
            count = _end_wait(entries, counts, holds_pairs, events, count)
            continue
        if row == len(kinds):
            return row, count, True
        serial, kind, hash_ = first + row, kinds[row], hashes[row]
        if kind == QUESTION:
            count = _emit(events, count, Event.ASKED, serial, NONE)
        is_checked = hash_ != 0 and (kind == EXAMPLE or changes[row] == LATER_CHANGE)
        found = table[_place(entries, table, hash_)] if is_checked else NONE
        is_awaited = found != NONE and entries.flags[found] == IS_OPEN
        if changes[row] == LATER_CHANGE and not is_awaited:
            pass
        elif kind == EXAMPLE and is_awaited and changes[row] != NO_CHANGE:
            count = _complete(entries, counts, serial, found, events, count)
        elif kind == EXAMPLE:
            count = _emit(events, count, Event.LEARNED, serial, serial)
            if is_awaited:
                count = _emit(events, count, Event.STRAY, NONE, NONE)
        elif hash_:
            count = _take_half(
                entries, table, counts, serial, hash_, kind == LABEL, holds_pairs, events, count
            )
        row += 1
    return row, count, False


@lean_kernel
def _drop_closed(entries: Entries, all_counts: np.ndarray) -> None:
    counts, size = all_counts[0], 0
    for entry in range(counts.used):
        partner = entries.partners[entry]
        if entries.flags[entry]:
            entries.serials[size] = entries.serials[entry]
            entries.hashes[size], entries.flags[size] = entries.hashes[entry], entries.flags[entry]
            entries.partners[size] = partner
            # The earlier half of a pair tells the later one where it has gone, and is told back.
            if partner != NONE:
                entries.partners[partner] = size
            size += 1
    counts.used, counts.head = size, 0


@lean_kernel
def _fill_table(entries: Entries, size: int, table: np.ndarray) -> None:
    for entry in range(size):
        if not entries.flags[entry] & IS_HIDDEN:
            table[_place(entries, table, entries.hashes[entry])] = entry
