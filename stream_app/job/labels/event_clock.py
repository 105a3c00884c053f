"""Event time: one clock for the app, read from its messages' timestamps, of which some are wrong.

The watermark is how far the clock has got. It follows the median of the last few timestamps and
never goes back, so it is a function of the order of the messages alone.
"""

from dataclasses import replace

import msgspec
import numpy as np

from stream_app.jit.kernels import inlined, lean_kernel
from stream_app.records.blocks import LABEL, NO_TIME, QUESTION, Block

RECENT = 7
"""The watermark is the median of this many timestamps."""
SMALL_STEP = 0.01
"""As a share of the wait. A longer step is a jump, which must be confirmed."""
LABEL_LEAD = 0.1
"""A label that is further ahead moves nothing, since labels often come from another system."""
LATE_QUESTIONS = 100
"""After so many in a row, and spanning a whole wait, it is the watermark that is wrong."""

_STATE = np.dtype(
    [
        ("messages", "i8"),
        ("watermark", "i8"),
        ("shift", "i8"),  # added to timestamps, once they have gone back for good
        ("votes", "i8"),
        ("recent", "i8", RECENT),
        ("traffic", "f8"),  # about how many messages came during the last wait
        ("streak", "i8"),  # messages in a row that have called for a jump
        ("late", "i8"),  # questions in a row that were far behind the watermark
        ("late_since", "i8"),
    ]
)


class EventClock:
    def __init__(self, wait: int) -> None:
        """`wait` is in milliseconds."""
        self._wait = wait
        self.reset()

    @property
    def watermark(self) -> int:
        return int(self._state["watermark"][0])

    def reset(self) -> None:
        self._state = np.zeros(1, _STATE)
        self._state["watermark"] = NO_TIME

    def stamp(self, block: Block) -> Block:
        """Moves on over the next rows, and gives them their event times and watermarks."""
        assert block.timestamps is not None
        opens_message = np.ones(len(block), bool)
        opens_message[1:] = np.diff([block.offsets, block.source_codes, block.timestamps]).any(0)
        times, watermarks = np.empty((2, len(block)), np.int64)
        _run(
            self._state, self._wait, block.timestamps, block.kinds, opens_message, times, watermarks
        )
        return replace(block, event_times=times, watermarks=watermarks)

    def save(self) -> str:
        fields = {name: self._state[name][0].tolist() for name in _STATE.names or ()}
        return msgspec.json.encode(fields).decode()

    def restore(self, saved: str) -> None:
        """Takes a saved state, if that has seen more messages."""
        fields = msgspec.json.decode(saved)
        if fields["messages"] > self._state["messages"][0]:
            for name, value in fields.items():
                self._state[name] = value


@lean_kernel
def _run(
    states: np.ndarray,
    wait: int,
    timestamps: np.ndarray,
    kinds: np.ndarray,
    opens_message: np.ndarray,
    times: np.ndarray,
    watermarks: np.ndarray,
) -> None:
    clock, time = states[0], NO_TIME
    for row in range(len(timestamps)):
        if opens_message[row]:
            time = _read(clock, wait, timestamps[row], kinds[row])
        times[row], watermarks[row] = time, clock.watermark


@inlined
def _read(clock: np.record, wait: int, timestamp: int, kind: int) -> int:
    """Takes in one message. Returns its time, or NO_TIME if it is far behind the watermark."""
    clock.messages += 1
    if timestamp <= 0:
        return NO_TIME
    time, is_set = timestamp + clock.shift, clock.watermark != NO_TIME
    if is_set and time < clock.watermark - SMALL_STEP * wait:
        if kind == QUESTION:
            _note_late_question(clock, wait, time)
        return NO_TIME
    if not (kind == LABEL and is_set and time > clock.watermark + LABEL_LEAD * wait):
        clock.recent[clock.votes % RECENT] = time
        clock.votes, clock.traffic, clock.late = clock.votes + 1, clock.traffic + 1, 0
        if clock.votes >= RECENT:
            _move_to(clock, wait, _median(clock.recent))
    # Until the clock is set, nothing shows which time is wrong, and the latest ends no wait early.
    for vote in range(0 if is_set else RECENT):
        time = max(time, clock.recent[vote])
    return time


@inlined
def _move_to(clock: np.record, wait: int, time: int) -> None:
    if clock.watermark == NO_TIME:
        clock.watermark = time
    step = time - clock.watermark
    # The more waits a jump would end, the more messages must call for it.
    clock.streak = clock.streak + 1 if step > SMALL_STEP * wait else 0
    if step > 0 and (clock.streak == 0 or clock.streak**2 >= clock.traffic):
        clock.watermark = time
        clock.traffic *= wait / (wait + step)


@inlined
def _note_late_question(clock: np.record, wait: int, time: int) -> None:
    if clock.late == 0:
        clock.late_since = time
    clock.late += 1
    if clock.late >= LATE_QUESTIONS and time - clock.late_since > wait:
        clock.shift, clock.late = clock.shift + clock.watermark - time, 0


@inlined
def _median(values: np.ndarray) -> int:
    """The highest value that at most half are below."""
    median = 0
    for candidate in range(RECENT):
        below = 0
        for other in range(RECENT):
            below += values[other] < values[candidate]
        median = max(median, values[candidate] if below <= RECENT // 2 else 0)
    return median
