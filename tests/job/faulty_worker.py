"""`treewire worker` with a fault put in, as the FAULT variable says."""

import asyncio
import os
import time

from stream_app.cli.main import main
from stream_app.cluster import inspection
from stream_app.job.runtime import topic_ids
from stream_app.job.runtime.table import TablePartition
from stream_app.job.shards.shard import Shard
from stream_app.models.stream import StreamModel

fault, _, detail = os.environ["FAULT"].partition(":")
sound_write, sound_learn = TablePartition.write, StreamModel.learn


def step_of(entries):
    key, value = entries[0]
    owner = "cursor" if key.split(b"/")[1] == b"" else "model"
    return f"{owner}-{'pruning' if value is None else key.split(b'/')[0].decode()}"


async def write_and_die(table, entries):
    """Dies with half of a checkpoint step in Kafka, and none of it in RocksDB."""
    if entries and step_of(entries) == detail:
        table._apply = lambda *_: os._exit(9)
        entries = entries[: len(entries) // 2 + 1]
    await sound_write(table, entries)


def learn_badly(model, *arguments, **options):
    if fault == "slow":
        time.sleep(float(detail))
    elif model.name == detail and model.records >= 150:
        raise ZeroDivisionError("a fault in the learner")
    return sound_learn(model, *arguments, **options)


if fault == "die":
    TablePartition.write = write_and_die
elif fault == "no-ids":  # as release 0.2.0 ran
    inspection.require_ids = topic_ids.require_ids = lambda _: None
elif fault == "hang":
    Shard.learn = lambda *_: asyncio.Event().wait()
else:
    StreamModel.learn = learn_badly
main()
