"""Damage that RocksDB finds only while walking its keys, which scrambling files seldom makes."""

import asyncio
from types import SimpleNamespace

import faust
import pytest

from stream_app.cluster.topics import Topic
from stream_app.job.ports import DamageError, Partition
from stream_app.job.runtime.table import TablePartition, open_table
from stream_app.job.shards.stage import BlockStage


def test_a_table_that_fails_halfway_through_its_keys_can_be_opened_afresh(tmp_path):
    async def reopen(_, table):
        found.append(table.keys(b""))

    async def run():
        app = faust.App("t", datadir=tmp_path, store="rocksdb://")
        app.conf.tabledir.mkdir(parents=True)
        changelog = Topic("t.changelog", "id", 1, 1, frozenset())
        table = TablePartition(open_table(app, changelog), 0, writer=None)
        table._apply([(b"key %05d" % n, b"%d" % n**9) for n in range(5000)], 5000)
        table._database.flush()
        table.close()
        (path,) = tmp_path.rglob("*.sst")
        with path.open("r+b") as file:
            file.seek(path.stat().st_size // 2)
            file.write(b"rot" * 10)

        with pytest.raises(DamageError, match="checksum") as damage:
            table.keys(b"key")
        stage = SimpleNamespace(_open=reopen)
        await BlockStage._rebuild(stage, Partition("t.blocks", 0), table, damage.value)

    found = []
    asyncio.run(run())
    assert found == [[]]
