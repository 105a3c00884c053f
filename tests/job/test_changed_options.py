"""What stored models do when workers start with --accept-changes."""

import pytest

from stream_app.records.spec import RecordSpec
from tests.job.oracle import label, question, trips
from tests.job.rig import Rig


def restarted(rig, label_wait=None, **options):
    changed = Rig(label_wait, spec=RecordSpec(**options))
    changed.table, changed.input, changed.blocks = rig.table, rig.input, rig.blocks
    return changed


def features_of(snapshot):
    return {each["name"] for each in snapshot["inputs"]}


def test_a_quiet_model_drops_an_ignored_feature_and_is_published_once_more():
    rig = Rig()
    rig.produce(trips(2000))
    rig.settle()
    changed = restarted(rig, ignore=("km",))
    changed.settle()
    assert "km" in features_of(rig.latest()) - features_of(changed.latest())
    assert changed.latest()["version"] > rig.latest()["version"]

    changed.table.log.clear()
    assert changed.settle().handles["default"].state == "stored" and not changed.table.log


@pytest.mark.parametrize("label_wait", [None, 10_000])
def test_rows_that_were_read_under_the_old_options_do_not_bring_a_feature_back(label_wait):
    rig, late = Rig(label_wait), list(enumerate(trips(1000) if label_wait else []))
    rig.produce([*trips(1000), *(question(*each) for each in late)])
    rig.settle()
    rig.produce(trips(1000))
    changed = restarted(rig, label_wait, ignore=("km",))
    changed.produce([label(*each) for each in late])
    changed.settle()
    assert "km" not in features_of(changed.latest())
    assert changed.latest()["version"] > 2000 + len(late)


def test_a_quiet_model_takes_up_another_task():
    rig = Rig()
    rig.produce([{"features": {"x": n % 3}, "target": n % 3} for n in range(500)])
    rig.settle()
    changed = restarted(rig, task="classification")
    changed.settle()
    assert (rig.latest()["task"], changed.latest()["task"]) == ("regression", "classification")
