"""Trees of every kind, and real databases to run them in."""

import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest

from tests.snapshots.grown import GROWN, grown_snapshot
from tests.snapshots.made_up import (
    KINDS_OF_BOOSTED,
    KINDS_OF_TREE,
    random_boosted,
    random_records,
    random_snapshot,
)


@pytest.fixture(params=[*KINDS_OF_TREE, *KINDS_OF_BOOSTED, *GROWN])
def case(request):
    """A snapshot of each kind, and records to ask it about."""
    records = random_records(2, 150)
    if request.param in GROWN:
        return grown_snapshot(*GROWN[request.param]), records
    if request.param in KINDS_OF_BOOSTED:
        return random_boosted(1, nodes=20, **KINDS_OF_BOOSTED[request.param]), records
    return random_snapshot(1, nodes=40, **KINDS_OF_TREE[request.param]), records


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self._connection = dialect, connection

    def predict(self, snapshot, records, types, table="records", **options):
        """The exported query's column names and rows, for a table of these records."""
        names = ", ".join(f"{_quote(name)} {kind}" for name, kind in types.items())
        self._connection.execute(f"DROP TABLE IF EXISTS {_quote(table)}")
        self._connection.execute(f"CREATE TABLE {_quote(table)} (place INTEGER, {names})")
        rows = [[place, *map(record.get, types)] for place, record in enumerate(records)]
        marks = ", ".join(["%s" if self.dialect == "postgresql" else "?"] * len(rows[0]))
        self._connection.cursor().executemany(f"INSERT INTO {_quote(table)} VALUES ({marks})", rows)
        query = snapshot.export("sql", table=table, dialect=self.dialect, keep=["place"], **options)
        cursor = self._connection.execute(query)
        found = [column[0] for column in cursor.description]
        return found[1:], [row[1:] for row in sorted(cursor.fetchall(), key=lambda row: row[0])]


def _quote(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.outside)])
def database(request):
    if request.param == "postgresql":
        connection = psycopg.connect(request.getfixturevalue("postgresql"), autocommit=True)
    else:
        connection = {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
    with closing(connection):
        yield Database(request.param, connection)
