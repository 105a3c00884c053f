"""What release 0.3.0 stored. Never regenerate the fixture: users' topics hold the same."""

import lzma
from pathlib import Path

import msgspec

from tests.job.oracle import label, trips
from tests.job.rig import MemoryTable, Rig, message

STORED = Path(__file__).parent / "fixtures" / "partition-format-2.msgpack.xz"


def test_a_partition_goes_on_with_its_waiting_records_and_unread_blocks():
    """It has learned 100 records and answered 40. A deletion and 10 labels are still unread."""
    stored, rig = msgspec.msgpack.decode(lzma.decompress(STORED.read_bytes())), Rig("1h")
    rig.table = MemoryTable(stored["table"])
    rig.blocks = [message(*each) for each in enumerate(stored["blocks"])]
    rig.input = [message(offset, b"") for offset in range(stored["input"])]
    rig.produce([label(id_, record) for id_, record in enumerate(trips(140)[100:])][10:])
    rig.command("save")
    shard = rig.settle()

    assert (rig.latest()["records"], rig.latest()["version"]) == (140, 140)
    assert rig.latest()["metrics"]["mae"] < 0.6 * rig.latest()["metrics"]["baseline"]
    assert shard.handles["gone"].deleted and not rig.dead_letters()
    assert [point.records for point in rig.history().points] == [140]
