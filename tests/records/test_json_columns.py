import json
import math
import random
from decimal import Decimal

import pytest

from stream_app.records.formats.json_columns import UniformJson
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec
from tests.records.test_messages import SPECS, random_record

SPEC = RecordSpec(targets=("y",), id_field="i")


def assert_read_as_by_the_general_path(values, spec, listed):
    """Gives how many messages were left to it."""
    general = MessageReader(spec, True)
    general._schemaless[False].decode_many = lambda *_: ([], range(len(values)))
    (rows, refusals), (slow_rows, slow_refusals) = (
        reader.read(values) for reader in (MessageReader(spec, True), general)
    )
    assert (listed(rows), refusals) == (listed(slow_rows), slow_refusals)
    return len(UniformJson().decode_many(values, spec, labels=False)[1])


def test_every_number_is_the_nearest_float():
    rng, texts = random.Random(0), []
    for _ in range(5000):
        number = rng.random() * 10 ** rng.randrange(-6, 16)
        halfway = (Decimal(number) + Decimal(math.nextafter(number, math.inf))) / 2
        texts += [
            repr(-number),
            f"{number:.6f}",
            f"{halfway:f}"[: rng.randrange(18, 22)].rstrip("."),
        ]
    texts += [f"{2**52 + n}.5" for n in range(9)]  # ties go to the even neighbour
    values = [b'{"y":%b}' % text.encode() for text in texts]
    [batch], left = UniformJson().decode_many(values, SPEC, labels=False)
    assert (batch.targets.values.numbers.tolist(), left) == (list(map(float, texts)), [])


@pytest.mark.parametrize(
    "odd",
    [
        *["null", "true", "-0", "1e3", "1E-400", "1e999", str(2**53 + 1), str(10**30 + 1)],
        *["01", "1.", ".5", "-", "+1", "1.2.3", "nul", "nullx", "NaN", "[1]", "[ 1]", "1]", "1}"],
        *['{"a":1}', '1,"z":2', '"a', '"a"b"', 'a"b"', "", " 1", "1 ", "1\0"],
        *['""', r'"\""', r'"\\"', r'"\u00e9,}"', r'"\ud800"', '"\n"', '"7"'],
    ],
)
def test_any_text_in_place_of_a_value_is_read_as_by_the_general_path(odd, listed):
    values = [b'{"x":%d,"i":%d,"y":2}' % (n, n) for n in range(256)]
    for place, form in enumerate(
        ['{"x":%s,"i":1,"y":2}', '{"x":1,"i":%s,"y":2}', '{"x":1,"i":1,"y":%s}']
    ):
        values[place * 128 - (place == 2)] = (form % odd).encode()
    assert_read_as_by_the_general_path(values, SPEC, listed)


@pytest.mark.parametrize("seed", range(15))
def test_records_that_are_alike_are_read_as_by_the_general_path(seed, listed):
    rng, spec = random.Random(seed), SPECS[seed % 5]
    enveloped = rng.choice([False, "named"] if spec.targets else ["bare", "named"])
    records = [random_record(rng, enveloped, 0.002 * (n != 150)) for n in range(300)]
    values = [json.dumps(record, indent=seed % 2 or None).encode() for record in records]
    assert assert_read_as_by_the_general_path(values, spec, listed) < 30
    for place in rng.sample(range(300), 6):
        value = bytearray(values[place])
        value[rng.randrange(len(value))] = rng.choice(b'0-.,"\\ }')
        values[place] = bytes(value[: rng.choice([None, -1, -2])])
    assert_read_as_by_the_general_path(values, spec, listed)
