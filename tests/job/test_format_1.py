"""What the first release stored. Never regenerate the fixtures: users' topics hold the same."""

import base64
import json
from pathlib import Path

import msgspec
import pytest

from stream_app.job.identity import Identity, describe_changes
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.labels.storage import load_pairing
from stream_app.job.shards.checkpoints import CURSOR, Checkpoints
from stream_app.job.shards.marks import Marks
from stream_app.learner.settings import LearnerSettings
from stream_app.records.batch import Field
from stream_app.records.block_encoding import decode_block
from stream_app.records.spec import RecordSpec
from tests.job.rig import MemoryTable, Rig, topic

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def table():
    entries = json.loads((FIXTURES / "table-format-1.json").read_text())
    return MemoryTable((key.encode(), base64.b64decode(value)) for key, value in entries.items())


def block_of(records):
    rig = Rig(label_wait=10)
    rig.produce(records)
    return decode_block(rig.blocks[0].value)


def test_a_table_opens_with_its_cursor_and_models(table):
    shard, checkpoints = Rig().open(table), Checkpoints(table)
    found = {
        name: (handle.state, handle.version, handle.published)
        for name, handle in shard.handles.items()
    }
    assert shard.cursor.position == 1 and found == {
        "taxi/oslo": ("stored", 40, False),
        "gone": ("deleted", 9, True),
        "faulty": ("set_aside", 5, True),
    }
    marks = Marks(checkpoints.read(checkpoints.latest()[CURSOR])["marks"])
    assert marks.admit(block_of([{"features": {"km": 1}}] * 3)).offsets.tolist() == [2]


def test_waiting_records_still_find_their_other_halves(table):
    checkpoints = Checkpoints(table)
    parts = checkpoints.read(checkpoints.latest()["taxi/oslo"])
    assert parts["observers/0/km"] == b"opaque"
    halves = block_of([{"id": "t-1", "target": 9}, {"id": 2, "features": {"km": 1}}])
    pairing = load_pairing("taxi/oslo", LabelPolicy(10), parts)
    (step,) = pairing.steps(halves, range(2), now=0)
    features = {Field("km", "number"): 3.5, Field("city", "category"): "Oslo"}
    assert step.batch.features.row(0) == features
    assert list(step.batch.targets.row(2).values()) == [14.5]


def test_an_identity_still_fits_the_options_that_it_was_recorded_with():
    old = msgspec.json.decode((FIXTURES / "identity-format-1.json").read_bytes(), type=Identity)
    topics = topic("blocks"), topic("changelog")
    new = Identity.of(*topics, RecordSpec(targets=("minutes",)), LearnerSettings(), None)
    old.check_topics(*topics)
    assert old.spec["targets"] == ["minutes"] and not describe_changes(old.spec, new.spec)
