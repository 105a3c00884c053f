"""What a feature's name says: that it may hold times, or that it is part of a list."""

import re

_LIST_FEATURE = re.compile(r'(.*?)\[(?:"(.*)"|#([0-9]{1,4}))\]', re.DOTALL)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TIME_WORDS = frozenset(
    {"ts", "time", "timestamp", "tstamp", "date", "datetime", "dt", "epoch", "unixtime", "at"}
    | {"created", "updated", "modified", "eventtime", "ctime", "mtime"}
)
_UNIT_WORDS = frozenset(
    {"s", "sec", "secs", "seconds", "ms", "millis", "milliseconds", "us", "micros"}
    | {"microseconds", "ns", "nanos", "nanoseconds", "nano", "unix", "utc", "on", "stamp"}
)
_DURATION_WORDS = frozenset(
    {"duration", "elapsed", "latency", "response", "cpu", "gc", "wait", "idle", "total", "delta"}
)


def is_named_like_time(name: str) -> bool:
    """As are `ts`, `eventTime`, `created_at_ms` and `date_of_sale`, but not `response_time`."""
    words = [word.lower() for word in _WORDS.findall(name)]
    while words and words[-1] in _UNIT_WORDS:
        words.pop()
    first = [word for word in words[:1] if word in ("ts", "timestamp", "date", "datetime")]
    return not _TIME_WORDS.isdisjoint(first + words[-1:]) and _DURATION_WORDS.isdisjoint(words[-2:])


def member_name(name: str, member: str) -> str:
    return f'{name}["{member}"]'


def place_name(name: str, place: int) -> str:
    return f"{name}[#{place}]"


def split_list_feature(feature: str) -> tuple[str, str | int] | None:
    """The list's name and the member or place, if the feature is named as one of a list's."""
    if not (match := feature.endswith("]") and _LIST_FEATURE.fullmatch(feature)):
        return None
    return match[1], int(match[3]) if match[3] else match[2]
