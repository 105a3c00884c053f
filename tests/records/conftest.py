import pytest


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
