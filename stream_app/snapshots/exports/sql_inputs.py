"""How a record's values are read, in SQL, so that a column may have any type."""

from functools import reduce
from itertools import zip_longest

from stream_app.errors import InputError
from stream_app.records.conventions import GROUP_MARKS, SYMBOLS, sentinels
from stream_app.records.feature_names import split_list_feature
from stream_app.records.flags import Flag
from stream_app.records.limits import LARGEST_NUMBER
from stream_app.records.raw_table import EXACT
from stream_app.records.spec import AS_WRITTEN, Convention, FeatureSpec
from stream_app.records.times import CALENDAR, LIKELY_EPOCHS, TIME_KINDS
from stream_app.records.values import NOT_FINITE
from stream_app.snapshots.exports import sql_times
from stream_app.snapshots.exports.dialects import Dialect
from stream_app.snapshots.format import Document
from stream_app.snapshots.reading import flags_of, reading_of

Step = dict[str, str]
"""Expressions by the name of their column."""


def typing_steps(document: Document, used: list[int], sql: Dialect) -> dict[str, Step]:
    """From the table `source` to a column `x<n>` for each input used, NULL where it is missing."""
    spec, flags = reading_of(document), flags_of(document)
    kinds: dict[str, dict[str, int]] = {}
    for index in used:
        kinds.setdefault(document.inputs[index].name, {})[document.inputs[index].kind] = index
    columns, lists = _sources(list(kinds), spec, sql)
    features = []
    inputs: Step = {}
    for place, (name, own) in enumerate(kinds.items()):
        feature = _Feature(f"f{place}", columns[name], sql)
        typed = feature.read(name, set(own), spec, flags.get(name))
        inputs |= {f"x{index}": typed[kind] for kind, index in own.items()}
        features.append(feature)
    steps = {"lists": lists}
    carried: Step = {}
    for count, row in enumerate(zip_longest(*(each.steps for each in features), fillvalue={})):
        step = carried | {name: value for own in row for name, value in own.items()}
        steps[f"fields_{count}" if count else "fields"] = step
        carried = {name: name for name in step}
    return steps | {"inputs": inputs}


def _sources(names: list[str], spec: FeatureSpec, sql: Dialect) -> tuple[dict[str, str], Step]:
    """Each feature's value, and with lists a first step that prepares each of those once."""
    parts: dict[str, tuple[str, str | int | None]] = {}
    for name in names:
        listed = split_list_feature(name)
        parts[name] = listed if listed and listed[0] in spec.lists else (name, None)
    sources = {own: f"source.{sql.name(own)}" for own, _ in parts.values()}
    if sql.ignores_case:
        _refuse_twins(list(sources))
    if all(part is None for _, part in parts.values()):
        return sources, {}
    prepared: dict[str, str] = {}
    columns = {}

    def column(expression: str) -> str:
        return prepared.setdefault(expression, f"c{len(prepared)}")

    item = _category(
        f"CAST({sql.item} AS TEXT)", sql.to_number(sql.item, f"CAST({sql.item} AS TEXT)"), True, sql
    )
    for name, (own, part) in parts.items():
        if part is None:
            columns[name] = column(sources[own])
        elif isinstance(part, int):
            columns[name] = sql.item_at(column(sql.as_list(sources[own])), part)
        else:
            members = column(sql.map_items(sql.as_list(sources[own]), item))
            test = sql.has_item(members, sql.text(part)) if sql.can_spell(part) else "1 = 0"
            columns[name] = f"CASE WHEN {test} THEN 'true' END"
    return columns, {name: expression for expression, name in prepared.items()}


class _Feature:
    """The steps that read one feature. Each may use the columns of those before it."""

    def __init__(self, prefix: str, column: str, sql: Dialect) -> None:
        self._prefix, self._column, self._sql = prefix, column, sql
        self.text, self.number, self.local = (f"{prefix}_{x}" for x in ("text", "number", "local"))
        self.steps: list[Step] = []

    def read(self, name: str, kinds: set[str], spec: FeatureSpec, flag: Flag | None) -> Step:
        """The expression of each kind of input, over the columns of the last step."""
        sql, rule, text, number = self._sql, spec.rule(name), self.text, self.number
        written = f"CAST({self._column} AS TEXT)"
        first = {text: written, number: sql.to_number(self._column, written)}
        if (
            (listed := split_list_feature(name))
            and listed[0] in spec.lists
            and type(listed[1]) is str
        ):
            self.steps.append({text: written})
            return dict.fromkeys(kinds, "NULL") | {"category": text}
        if not (any(rule) or flag) and kinds == {"number"}:
            del first[text]  # a step may have only so many columns
        self.steps.append(first)
        if markers := ", ".join(map(sql.text, filter(sql.can_spell, rule.missing))):
            self._drop_where(f"{text} IN ({markers})")
        if rule.convention in GROUP_MARKS:
            self._respell_number(rule.convention)
        elif rule.convention:
            self._respell_date(rule.convention)
        if gaps := sentinels(rule.missing):
            self._drop_where(f"{number} IN ({', '.join(map(sql.number, gaps))})")

        forced = number if rule.is_categorical else None
        typed = {
            "number": _if_usable(number, number, sql),
            "category": _category(text, forced, spec.exact_ids, sql),
        }
        if flag:
            return {kind: _flag(text, number, flag, typed[kind], sql) for kind in kinds}
        span = CALENDAR if rule.is_timestamp else LIKELY_EPOCHS if rule.may_be_epoch else None
        if span or kinds.intersection(TIME_KINDS):
            clock = self._clock(span, spec.time_zone)
            typed["number"] = f"CASE WHEN {clock} IS NULL THEN {typed['number']} END"
            typed |= {kind: sql_times.calendar_part(clock, kind, sql) for kind in TIME_KINDS}
        return typed

    def _drop_where(self, test: str) -> None:
        self.steps.append({x: _either(test, "NULL", x) for x in (self.text, self.number)})

    def _respell_number(self, convention: Convention) -> None:
        sql, text, local, mark = self._sql, self.text, self.local, GROUP_MARKS[convention]
        bare = reduce(
            lambda x, c: f"REPLACE({x}, {sql.text(c)}, '')",
            SYMBOLS + mark,
            f"CAST({self._column} AS TEXT)",
        )
        self.steps[0][local] = (
            f"CASE WHEN {sql.is_text(self._column)} THEN REPLACE({bare}, ',', '.') END"
        )
        not_groups = ["[^0-9]", "[0-9][^0-9]", "[0-9][0-9][^0-9]", "[0-9][0-9][0-9][0-9]"]
        misplaced = " OR ".join(
            sql.contains(f"({text} || ' ')", f"[{mark}]{x}") for x in not_groups
        )
        fits = f"{sql.is_number(local)} AND NOT ({misplaced})"
        read = {text: local, self.number: sql.to_number(local, local)}
        self.steps.append({name: _either(fits, value, name) for name, value in read.items()})

    def _respell_date(self, convention: Convention) -> None:
        """Pads the day and the month to two digits, and then puts the parts in ISO's order."""
        text, local = self.text, self.local

        def part(start: int, length: int) -> str:
            return f"SUBSTR({local}, {start}, {length})"

        def rest(start: int) -> str:
            return f"SUBSTR({local}, {start})"

        def is_mark(place: int) -> str:
            return f"{part(place, 1)} IN ('-', '/', '.')"

        day, month = (part(1, 2), part(4, 2))[:: 1 if convention == "day-first" else -1]
        is_date = f"{is_mark(3)} AND {is_mark(6)} AND {part(11, 1)} IN ('', ' ')"
        time = _either(f"{part(13, 1)} = ':'", f"' 0' || {rest(12)}", rest(11))
        self.steps[-1][local] = self.steps[-1].get(text, text)
        self.steps += [
            {local: _either(is_mark(2), f"'0' || {local}", local)},
            {local: _either(is_mark(5), f"{part(1, 3)} || '0' || {rest(4)}", local)},
            {local: _either(is_date, f"{part(7, 4)} || '-' || {month} || '-' || {day} || {time}")},
            {text: _either(self._sql.is_timestamp(local), local, text)},
        ]

    def _clock(self, epochs: tuple[int, int] | None, time_zone: str) -> str:
        """The column of the seconds on the zone's clock, NULL if the value is no time."""
        sql = self._sql
        clock, zone, instant = (f"{self._prefix}_{x}" for x in ("clock", "zone", "instant"))
        self.steps.append({clock: sql_times.filled_timestamp(self.text, sql)})
        self.steps.append({clock: sql_times.written_seconds(clock, sql)})
        instants = [sql_times.epoch_instant(self.number, epochs, sql)] if epochs else []
        if time_zone != AS_WRITTEN:
            self.steps[-1][zone] = sql_times.written_zone(self.text)
            instants.append(sql_times.instant(clock, zone))
        if instants:
            self.steps.append({instant: f"COALESCE({', '.join(instants)}, NULL)"})
            self.steps.append(
                {clock: f"COALESCE({sql_times.on_clock(instant, time_zone, sql)}, {clock})"}
            )
        return clock


def _refuse_twins(names: list[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (twin := seen.setdefault(name.encode().lower(), name)) != name:
            raise InputError(f"This database cannot tell the features {twin!r} and {name!r} apart.")


def _either(test: str, result: str, otherwise: str = "NULL") -> str:
    return f"CASE WHEN {test} THEN {result} ELSE {otherwise} END"


def _if_usable(number: str, result: str, sql: Dialect) -> str:
    return f"CASE WHEN ABS({number}) <= {sql.number(LARGEST_NUMBER)} THEN {result} END"


def _flag(text: str, number: str, flag: Flag, otherwise: str, sql: Dialect) -> str:
    false, true = (sql.text(x) if isinstance(x, str) else sql.number(x) for x in flag)
    return (
        f"CASE WHEN {number} = 1 OR LOWER({text}) = 'true' THEN {true} "
        f"WHEN {number} = 0 OR LOWER({text}) = 'false' THEN {false} ELSE {otherwise} END"
    )


def _category(text: str, number: str | None, exact_ids: bool, sql: Dialect) -> str:
    """With a `number`, the feature is categorical."""
    gaps = ", ".join(sql.text(gap) for gap in ["", *sorted(NOT_FINITE)])
    if number:
        is_id = f"ABS({number}) >= {EXACT} AND NOT {sql.contains(text, '[^0-9-]')}"
        category = (
            f"CASE {f'WHEN {is_id} THEN {text} ' if exact_ids else ''}"
            f"WHEN ABS({number}) < 9e18 THEN CASE WHEN {number} = CAST({number} AS BIGINT) "
            f"THEN CAST(CAST({number} AS BIGINT) AS TEXT) ELSE CAST({number} AS TEXT) END "
            f"ELSE {text} END"
        )
        others = f"WHEN {sql.is_number(text)} THEN {_if_usable(number, category, sql)}"
    else:
        others = f"WHEN {sql.is_number(text)} OR {sql.is_timestamp(text)} THEN NULL"
    return (
        f"CASE WHEN {text} IN ({gaps}) THEN NULL {others} "
        f"WHEN LOWER({text}) IN ('true', 'false') THEN LOWER({text}) ELSE {text} END"
    )
