"""Where SQLite, DuckDB and PostgreSQL differ. Methods take and give pieces of SQL."""

import math
from decimal import Decimal

from stream_app.errors import InputError
from stream_app.records.values import NUMBER

_DATE = (
    "([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])"
    "|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    "|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)"
)
_CLOCK = "([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?)?([.,][0-9]+)?"
_ZONE = "(Z| ?UTC| ?[+-]([01][0-9]|2[0-3])(:?[0-5][0-9])?)?"


class PostgreSQL:
    least, greatest, real = "LEAST", "GREATEST", "DOUBLE PRECISION"
    fence = "OFFSET 0"
    """Stops the planner from copying a step's expressions into every place that uses them."""
    allows_nul = False
    ignores_case = False
    most_columns: float = 1664
    item = "item"
    """In the expression that `map_items` takes."""

    def name(self, name: str) -> str:
        if "\0" in name:
            raise InputError(f"SQL cannot name {name!r}, which holds a NUL character.")
        return '"' + name.replace('"', '""') + '"'

    def text(self, text: str) -> str:
        quoted = "'" + text.replace("'", "''") + "'"
        # A plain literal's backslash depends on a setting of the server.
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def can_spell(self, text: str) -> bool:
        return self.allows_nul or "\0" not in text

    def number(self, number: float) -> str:
        spelled = repr(float(number))
        return spelled if "e" in spelled else f"{spelled}e0"  # DuckDB reads 0.1 as a decimal

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} ~ {self.text(f'^({pattern})$')}"

    def is_number(self, text: str) -> str:
        return self.matches(text, NUMBER)

    def to_number(self, column: str, text: str) -> str:
        """The number in a column of any type, or NULL."""
        # Past these exponents the cast would raise, as it would for the id "12e4567".
        in_range = self.matches(text, "[^eE]{1,40}([eE][+-]?0*([0-9]{1,2}|1[0-9]{2}))?")
        tiny = self.matches(text, ".*[eE]-.*")
        return (
            f"CASE WHEN pg_typeof({column}) = ANY('{{float8,int4,int8}}'::regtype[]) "
            f"THEN CAST({text} AS {self.real}) WHEN {self.is_number(text)} THEN "
            f"CASE WHEN {in_range} THEN CAST({text} AS {self.real}) WHEN {tiny} THEN 0 END END"
        )

    def is_timestamp(self, text: str) -> str:
        return f"{self.matches(text, _DATE + _CLOCK + _ZONE)} AND {text} NOT LIKE '0000%'"

    def days_since_1970(self, date: str) -> str:
        return f"(CAST({date} AS DATE) - DATE '1970-01-01')"

    def date_part(self, part: str, days: str) -> str:
        """The "day" or "month" of a number of days since 1970."""
        return f"EXTRACT({part} FROM DATE '1970-01-01' + {days})"

    def floor(self, number: str) -> str:
        return f"CAST(FLOOR({number}) AS BIGINT)"

    def contains(self, text: str, classes: str) -> str:
        """`classes` is a run of character classes in brackets, which GLOB reads too."""
        return f"({text} ~ {self.text(classes)})"

    def is_text(self, column: str) -> str:
        return f"pg_typeof({column}) = ANY('{{text,varchar,bpchar}}'::regtype[])"

    def as_list(self, column: str) -> str:
        """A column of lists in the form that the methods below take."""
        return f"NULLIF(to_jsonb({column}), 'null')"

    def item_at(self, items: str, place: int) -> str:
        return f"({items} ->> {place})"

    def map_items(self, items: str, expression: str) -> str:
        return f"ARRAY(SELECT {expression} FROM jsonb_array_elements_text({items}) AS items(item))"

    def has_item(self, mapped: str, text: str) -> str:
        return f"{text} = ANY({mapped})"


class DuckDB(PostgreSQL):
    fence = ""
    allows_nul = True
    ignores_case = True
    most_columns = math.inf
    nul = "chr(0)"

    def text(self, text: str) -> str:
        return "'" + text.replace("'", "''").replace("\0", f"' || {self.nul} || '") + "'"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_full_match({text}, {self.text(pattern)})"

    def to_number(self, column: str, text: str) -> str:
        return f"CASE WHEN {self.is_number(text)} THEN TRY_CAST({text} AS DOUBLE) END"

    def contains(self, text: str, classes: str) -> str:
        return f"regexp_matches({text}, {self.text(classes)})"

    def is_text(self, column: str) -> str:
        return f"UPPER(typeof({column})) IN ('VARCHAR', 'TEXT')"

    def as_list(self, column: str) -> str:
        return f"CAST({column} AS TEXT[])"

    def item_at(self, items: str, place: int) -> str:
        return f"{items}[{place + 1}]"

    def map_items(self, items: str, expression: str) -> str:
        return f"[{expression} FOR item IN {items}]"

    def has_item(self, mapped: str, text: str) -> str:
        return f"list_contains({mapped}, {text})"


class SQLite(DuckDB):
    least, greatest, real = "MIN", "MAX", "REAL"
    fence = "LIMIT -1 OFFSET 0"
    nul = "char(0)"
    most_columns = 2000
    item = "CASE WHEN type IN ('true', 'false') THEN type ELSE value END"

    def number(self, number: float) -> str:
        # SQLite can misread the shortest spelling by one bit, which matters to a value on a cut.
        spelled = repr(float(number))
        return spelled if Decimal(spelled) == Decimal(number) else f"{number:.18g}"

    def is_number(self, text: str) -> str:
        # Comparing with a number converts the text, but only if all of it spells one.
        return (
            f"(CAST({text} AS NUMERIC) = {text} AND {text} NOT GLOB '*[^0-9eE.+-]*' "
            f"AND LTRIM({text}, '+-') NOT GLOB '0[0-9]*')"
        )

    def to_number(self, column: str, text: str) -> str:
        return f"CASE WHEN {self.is_number(text)} THEN CAST({column} AS REAL) END"

    def is_timestamp(self, text: str) -> str:
        date, clock = f"SUBSTR({text}, 1, 10)", f"SUBSTR({text}, 11)"
        has_clock = f"{clock} GLOB '[T ][0-2][0-9]:[0-5][0-9]*' AND SUBSTR({text}, 12, 2) < '24'"
        after = f"CASE WHEN {has_clock} THEN LTRIM(SUBSTR({text}, 17), ':.,0123456789') "
        zone = f"REPLACE(LTRIM({after}ELSE {clock} END), ':', '')"
        return (
            f"DATE({date}, '+0 days') = {date} AND {text} NOT LIKE '0000%' AND "
            f"({zone} IN ('', 'Z', 'UTC') OR SUBSTR({zone}, 2, 2) < '24' AND "
            f"SUBSTR({zone} || '00', 1, 5) GLOB '[+-][0-2][0-9][0-5][0-9]' AND LENGTH({zone}) < 6)"
        )

    def days_since_1970(self, date: str) -> str:
        return f"CAST(JULIANDAY({date}) - 2440587.5 AS INTEGER)"

    def date_part(self, part: str, days: str) -> str:
        return f"STRFTIME('%{part[0]}', {days} * 86400, 'unixepoch')"

    def floor(self, number: str) -> str:
        return f"CAST({number} AS INTEGER) - ({number} < CAST({number} AS INTEGER))"

    def contains(self, text: str, classes: str) -> str:
        return f"({text} GLOB {self.text(f'*{classes}*')})"

    def as_list(self, column: str) -> str:
        return column

    def item_at(self, items: str, place: int) -> str:
        return f"json_extract({items}, '$[{place}]')"

    def map_items(self, items: str, expression: str) -> str:
        return f"(SELECT json_group_array({expression}) FROM json_each({items}))"

    def has_item(self, mapped: str, text: str) -> str:
        return f"{text} IN (SELECT value FROM json_each({mapped}))"


Dialect = PostgreSQL
DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}
