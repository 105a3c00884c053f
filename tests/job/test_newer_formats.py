"""What a later release stored stops the process, and is all there after the upgrade."""

import pytest

from stream_app.errors import NewerFormatError
from stream_app.id3 import window
from stream_app.job.labels.policy import LabelPolicy
from stream_app.job.rebuild.managed import Windows
from stream_app.job.shards.shard import Rules
from stream_app.models import storage
from stream_app.records import block_encoding
from tests.job.oracle import trips
from tests.job.rig import Rig


@pytest.mark.parametrize(
    "module", [block_encoding, storage, window], ids=["block", "model", "window"]
)
def test_a_newer_format_is_neither_skipped_nor_set_aside(module, monkeypatch):
    rig = Rig(rules=Rules(skip_lost=True))
    if module is window:
        rig.factory = Windows(1000, 3, (), None, LabelPolicy()).factory
    with monkeypatch.context() as later_release:
        later_release.setattr(module, "FORMAT", module.FORMAT + 1)
        rig.produce(trips(100))
        rig.settle()
        rig.produce(trips(50))
    stored = dict(rig.table.entries)

    with pytest.raises(NewerFormatError, match="upgrade"):
        rig.settle()
    assert rig.table.entries == stored and not rig.dead_letters()

    monkeypatch.setattr(module, "FORMAT", module.FORMAT + 1)
    assert rig.settle().handles["default"].version == 150
