"""Timestamps and epoch times, and the calendar parts that they have on a time zone's clock."""

import re
from bisect import bisect_left, bisect_right
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from stream_app.records.batch import Kind
from stream_app.records.spec import AS_WRITTEN, UTC

DAY = 86_400
CALENDAR = (-719_162 * DAY, 2_932_897 * DAY - 1)
"""The first and last second of the years 1 to 9999, counted from 1970 like all seconds here."""
LIKELY_EPOCHS = (315_532_800, 4_102_444_799)
"""The years 1980 to 2099."""
ZONE_RULES = (-2_208_988_800, 4_102_444_800)
"""Before 1900 and after 2100, a zone keeps the offset that it has then."""
EPOCH_UNITS = ((1e11, 1.0), (1e14, 1e3), (1e17, 1e6), (1e20, 1e9))
"""An epoch time below each size has that many ticks in a second."""

_ZONE = r"(Z| ?UTC| ?[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?"
_TIMESTAMP = re.compile(
    rf"(\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?|\d{{8}}T\d{{4}}(?:\d\d)?)(?:[.,]\d+)?{_ZONE}",
    re.ASCII,
)
_EPOCH = date(1970, 1, 1).toordinal()
_SECOND = timedelta(seconds=1)


class Moment(NamedTuple):
    """The parts of a time. `batch.Kind` defines each."""

    hour: float
    weekday: float
    day: float
    month: float
    date: float


TIME_KINDS: tuple[Kind, ...] = ("hour", "weekday", "day", "month", "date")


def parse_timestamp(text: str) -> datetime | None:
    """Aware if it has both a time of day and a zone."""
    if not (match := _TIMESTAMP.fullmatch(text)):
        return None
    clock, zone = match.groups()
    if zone and len(clock) > len("2024-02-13"):
        clock += zone.strip().replace("UTC", "Z")
    try:
        return datetime.fromisoformat(clock)
    except ValueError:
        return None


def clock_seconds(at: datetime, zone: str) -> int:
    """What the zone's clock shows at that time. A naive time is taken to be on that clock."""
    written = (at.toordinal() - _EPOCH) * DAY + at.hour * 3600 + at.minute * 60 + at.second
    if zone == AS_WRITTEN or (offset := at.utcoffset()) is None:
        return written
    return _on_clock(written - offset // _SECOND, zone)


def epoch_clock_seconds(number: float, span: tuple[int, int], zone: str) -> int | None:
    """What the zone's clock shows at an epoch time. None if that is not within `span`."""
    for size, ticks in EPOCH_UNITS:
        if abs(number) < size:
            seconds = int(number / ticks // 1)
            return _on_clock(seconds, zone) if span[0] <= seconds <= span[1] else None
    return None


def epochs_clock_seconds(
    numbers: NDArray[np.float64], span: tuple[int, int], zone: str
) -> NDArray[np.float64]:
    """As `epoch_clock_seconds` for each, with NaN for None."""
    sizes, ticks = zip(*EPOCH_UNITS, strict=True)
    units = np.searchsorted(sizes, np.abs(numbers), side="right")
    seconds = np.floor(numbers / np.array([*ticks, np.nan])[units])
    seconds[(seconds < span[0]) | (seconds > span[1])] = np.nan
    changes, offsets = zone_offsets(zone)
    return np.clip(
        seconds + np.take(offsets, np.searchsorted(changes, seconds, "right")), *CALENDAR
    )


def _on_clock(seconds: int, zone: str) -> int:
    changes, offsets = zone_offsets(zone)
    return min(max(seconds + offsets[bisect_right(changes, seconds)], CALENDAR[0]), CALENDAR[1])


@cache
def zone_offsets(zone: str) -> tuple[list[int], list[int]]:
    """The seconds at which a zone's offset changes, and its offsets before, between and after.

    `zoneinfo` does not list its transitions, which arrays and SQL need, so they are searched for.
    """
    if zone in (UTC, AS_WRITTEN):
        return [], [0]
    rules = ZoneInfo(zone)
    start = datetime(1970, 1, 1, tzinfo=rules)

    def offset(second: int) -> int:
        at = start + second * _SECOND
        return (rules.fromutc(at) - at) // _SECOND

    changes, offsets, step = [], [offset(ZONE_RULES[0])], 3 * DAY
    for end in range(ZONE_RULES[0] + step, ZONE_RULES[1], step):
        if offset(end) != offsets[-1]:
            seconds = range(end - step, end + 1)
            changes.append(seconds[bisect_left(seconds, 1, key=lambda s: offset(s) != offsets[-1])])
            offsets.append(offset(end))
    return changes, offsets


def moment(seconds: int) -> Moment:
    """The parts of what a clock shows."""
    day = date.fromordinal(seconds // DAY + _EPOCH)
    return _parts(seconds, day.day, day.month)


def moments(seconds: NDArray[np.int64]) -> NDArray[np.float64]:
    """A row for each one's moment."""
    days = (seconds // DAY).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    day, month = (days - months).astype(np.int64) + 1, months.astype(np.int64) % 12 + 1
    return np.column_stack(_parts(seconds, day, month))


def _parts(seconds: Any, day: Any, month: Any) -> Moment:
    days, time = divmod(seconds, DAY)
    hour = time // 3600 + time // 60 % 60 / 60 + time % 60 / 3600
    return Moment(hour, (days + 3) % 7, day, month, days)
