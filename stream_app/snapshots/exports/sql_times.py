"""The rules of `records.times` in SQL. A time is a whole number of seconds since 1970."""

from stream_app.records.times import CALENDAR, DAY, EPOCH_UNITS, zone_offsets
from stream_app.snapshots.exports.dialects import Dialect
from stream_app.snapshots.exports.sql_arithmetic import in_groups


def filled_timestamp(text: str, sql: Dialect) -> str:
    """Its date and clock as written, filled out to the seconds."""
    return (
        f"CASE WHEN {sql.is_timestamp(text)} THEN CASE "
        f"WHEN NOT ({_has_clock(text)}) THEN SUBSTR({text}, 1, 10) || 'T00:00:00' "
        f"WHEN SUBSTR({text}, 17, 1) = ':' THEN SUBSTR({text}, 1, 19) "
        f"ELSE SUBSTR({text}, 1, 16) || ':00' END END"
    )


def written_zone(text: str) -> str:
    """Of a timestamp, such as Z00, +0530 or -0600. 00 or NULL if it has none."""
    zone = f"REPLACE(LTRIM(SUBSTR({text}, 17), ':.,0123456789 '), ':', '')"
    return f"CASE WHEN {_has_clock(text)} THEN {zone} || '00' END"


def written_seconds(filled: str, sql: Dialect) -> str:
    days = sql.days_since_1970(f"SUBSTR({filled}, 1, 10)")
    hours, minutes, seconds = (_two_digits(filled, start) for start in (12, 15, 18))
    return f"CAST({days} AS BIGINT) * {DAY} + {hours} * 3600 + {minutes} * 60 + {seconds}"


def instant(written: str, zone: str) -> str:
    """NULL for a timestamp without a zone."""
    offset = f"({_two_digits(zone, 2)} * 3600 + {_two_digits(zone, 4)} * 60)"
    return (
        f"CASE WHEN {written} IS NOT NULL THEN CASE SUBSTR({zone}, 1, 1) "
        f"WHEN 'Z' THEN {written} WHEN 'U' THEN {written} "
        f"WHEN '+' THEN {written} - {offset} WHEN '-' THEN {written} + {offset} END END"
    )


def epoch_instant(number: str, span: tuple[int, int], sql: Dialect) -> str:
    units = (f"WHEN ABS({number}) < {size:g} THEN {number} / {n:g}" for size, n in EPOCH_UNITS)
    seconds = f"CASE {' '.join(units)} END"
    is_within = f"{seconds} >= {span[0]} AND {seconds} < {span[1] + 1}"
    return f"CASE WHEN {is_within} THEN {sql.floor(seconds)} END"


def on_clock(instant: str, zone: str, sql: Dialect) -> str:
    """The zone's offsets are spelled out, since not every database knows time zones."""
    changes, offsets = zone_offsets(zone)
    offset = str(offsets[-1])
    if changes:
        rows = [
            f"WHEN {instant} < {changes[group[-1]]} THEN CASE "
            + "".join(f"WHEN {instant} < {changes[n]} THEN {offsets[n]} " for n in group)
            + "END"
            for group in in_groups(list(range(len(changes))))
        ]
        offset = "\n    ".join(["CASE", *rows, f"ELSE {offset} END"])
    clipped = f"{sql.least}({sql.greatest}({instant} + {offset}, {CALENDAR[0]}), {CALENDAR[1]})"
    return f"CASE WHEN {instant} IS NOT NULL THEN {clipped} END"


def calendar_part(clock: str, kind: str, sql: Dialect) -> str:
    time = f"(({clock} % {DAY} + {DAY}) % {DAY})"
    days = f"CAST(({clock} - {time}) / {DAY} AS INTEGER)"
    if kind == "hour":
        # Hours, minutes and seconds are divided apart, so that they round as in Python.
        parts = f"{time} - {time} % 3600", f"{time} % 3600 - {time} % 60", f"{time} % 60"
        return " + ".join(f"CAST({part} AS {sql.real}) / 3600" for part in parts)
    plain = {"weekday": f"({days} % 7 + 10) % 7", "date": days}
    return f"CAST({plain.get(kind) or sql.date_part(kind, days)} AS {sql.real})"


def _has_clock(text: str) -> str:
    return f"SUBSTR({text}, 11, 1) IN ('T', ' ') AND SUBSTR({text}, 14, 1) = ':'"


def _two_digits(text: str, start: int) -> str:
    return f"CAST(SUBSTR({text}, {start}, 2) AS INTEGER)"
