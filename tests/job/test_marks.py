import msgspec
import numpy as np

from stream_app.job.shards.marks import Marks
from stream_app.records.block_encoding import decode_block, encode_blocks
from stream_app.records.blocks import Block, Source
from stream_app.records.messages import MessageReader
from stream_app.records.spec import RecordSpec


def admitted(marks, offsets, epoch, topic_id="id"):
    rows, _ = MessageReader(RecordSpec(targets=("y",))).read([b'{"x": 1, "y": 2}'] * len(offsets))
    block = Block.from_fetch(Source("trips", topic_id, 0), rows, np.array(offsets), epoch=epoch)
    ((_, sent),) = encode_blocks(block, 1)
    return marks.admit(decode_block(sent)).offsets.tolist()


def test_rows_that_replace_truncated_ones_are_admitted_once():
    marks = Marks()
    assert admitted(marks, [0, 1, 2, 3], epoch=1) == [0, 1, 2, 3]
    assert admitted(marks, [2], epoch=2) == [2]

    marks = Marks(marks.save())
    assert admitted(marks, [0, 1, 2, 3], epoch=1) == []  # from a worker that was paused
    assert admitted(marks, [2, 3], epoch=2) == [3]


def test_a_mark_from_a_broker_without_topic_ids_passes_to_the_first_id_only():
    marks = Marks(msgspec.msgpack.encode([("trips", "", 0, (1, 0))]))
    assert admitted(marks, [0, 1, 2], epoch=4) == [2]
    assert admitted(marks, [0, 1], epoch=0, topic_id="made again") == [0, 1]
