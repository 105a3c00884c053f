from dataclasses import replace

import msgspec
import pytest

from stream_app.errors import TreewireError
from stream_app.job.identity import Identity
from stream_app.learner.settings import LearnerSettings
from stream_app.records.spec import RecordSpec
from tests.job.rig import topic

BLOCKS, CHANGELOG = topic("blocks"), topic("changelog")


def identity(blocks=BLOCKS, **spec):
    return Identity.of(blocks, CHANGELOG, RecordSpec(**spec), LearnerSettings(), None)


def test_the_order_of_repeated_options_does_not_matter():
    assert identity(ignore=("a", "b")) == identity(ignore=("b", "a")) != identity(ignore=("a",))


def test_changes_that_would_lose_models_are_refused_with_a_way_on():
    with pytest.raises(TreewireError, match=r"blocks has 2 partitions.*spread over 1.*--app-id"):
        identity().check_topics(replace(BLOCKS, partitions=2))
    with pytest.raises(TreewireError, match=r"changelog was deleted and made again.*--app-id"):
        identity().check_topics(BLOCKS, replace(CHANGELOG, id="another"))
    with pytest.raises(TreewireError, match=r"routes models by crc32.*--app-id"):
        msgspec.structs.replace(identity(), routing="crc32").check_topics(BLOCKS)
    with pytest.raises(TreewireError, match="changelog has 1 partitions and blocks has 2"):
        identity(replace(BLOCKS, partitions=2))
