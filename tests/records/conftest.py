import pytest

from stream_app.records.messages import MessageReader
from tests.job.schema_server import SchemaServer


@pytest.fixture(scope="session")
def listed():
    """Rows as plain values, so that two readings can be compared whatever their layout."""

    def named(table, row):
        return {(name, kind): value for (name, kind), value in table.row(row).items()}

    def listed(rows):
        return [
            {
                "at": (int(rows.positions[row]), int(rows.elements[row])),
                "model": rows.models[rows.model_codes[row]],
                "id": rows.ids[row] if rows.ids else None,
                "weight": float(rows.batch.weights[row]),
                "features": named(rows.batch.features, row),
                "targets": named(rows.batch.targets, row),
            }
            for row in range(len(rows))
        ]

    return listed


@pytest.fixture
def server():
    with SchemaServer() as server:
        yield server


@pytest.fixture(scope="session")
def read_both_ways(listed):
    """Checks the fast path against the general one, and gives how many messages it left."""

    def read(registry, spec, values):
        fast, general = (MessageReader(spec, True, registry) for _ in range(2))
        general._framed.decode_many = lambda *_: ([], range(len(values)))
        (rows, refusals), (slow_rows, slow_refusals) = fast.read(values), general.read(values)
        assert (listed(rows), refusals) == (listed(slow_rows), slow_refusals)
        return len(fast._framed.decode_many(values, spec, labels=False)[1])

    return read
