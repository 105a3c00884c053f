"""A bad deploy shows in a snapshot's health, and a clean stream raises no alarm."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from stream_app.demo.flights import DELAY, read_flights
from stream_app.errors import InputError
from stream_app.learner.settings import LearnerSettings
from stream_app.models.feature_profile import MOST_SHOWN
from stream_app.models.stream import StreamModel
from stream_app.records.frames import table_batch, to_batch
from stream_app.snapshots.health import WORSE
from stream_app.snapshots.snapshot import Snapshot


def trips(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"km": rng.uniform(1, 30, rows), "wind": rng.normal(size=rows)})
    x["city"], x["tip"] = rng.choice(["Oslo", "Bodø"], rows), x.wind.where(x.km > 20)
    return x, (2 * x.km + rng.normal(size=rows)).rename(None)


def learned(x, y, **settings):
    model = StreamModel("trips", LearnerSettings(**settings))
    model.learn(to_batch(x, y))
    return model


def health_of(model):
    return Snapshot.from_json(model.snapshot().to_json()).health


def alarms(model):
    health = health_of(model)
    found = {f"{x.name} vanished" for x in health.features if x.has_vanished}
    found |= {f"{x.name} shifted" for x in health.features if x.has_shifted}
    flags = {
        "suddenly worse": health.is_suddenly_worse,
        "worse than baseline": health.against_baseline > WORSE,
        "stuck": health.stuck,
    }
    return found | {name for name, is_raised in flags.items() if is_raised}


def test_a_clean_stream_has_its_true_figures_and_no_alarm():
    model = learned(*trips(10_000))
    health = health_of(model)
    assert alarms(model) == set()
    assert (health.loss, health.usual_loss) == pytest.approx((1, 1), abs=0.1)
    assert health.baseline == pytest.approx(58 / 12**0.5, rel=0.05)
    assert (health.bias, health.coverage) == pytest.approx((0, 0.9), abs=0.06)
    missing = {x.name: x.usual_missing for x in health.features}
    assert missing == pytest.approx({"km": 0, "wind": 0, "city": 0, "tip": 19 / 29}, abs=0.1)
    middles = np.linspace(7.8, 54.2, 5)
    assert [x.observed for x in health.calibration] == pytest.approx(middles, abs=2)
    assert max(abs(x.predicted - x.observed) for x in health.calibration) < 0.3


def test_the_hard_days_of_real_flights_raise_no_alarm():
    batch = table_batch(read_flights(20_000), [DELAY])
    model = StreamModel("flights", LearnerSettings())
    for start in range(0, len(batch) - 999, 1000):
        model.learn(batch, start, start + 1000)
        assert {each for each in alarms(model) if "shifted" not in each} == set()


DEPLOYS = {
    "dropped": (lambda x, y: (x.drop(columns="km"), y), {"km vanished", "suddenly worse"}),
    "category dropped": (lambda x, y: (x.drop(columns="city"), y), {"city vanished"}),
    "now text": (lambda x, y: (x.assign(wind="calm"), y), {"wind vanished"}),
    "larger unit": (lambda x, y: (x.assign(km=x.km / 1000), y), {"km shifted"}),
    "smaller unit, mean 0": (lambda x, y: (x.assign(wind=x.wind * 100), y), {"wind shifted"}),
    "labels of other rows": (lambda x, y: (x, y.to_numpy()[::-1]), {"suddenly worse"}),
    "labels in seconds": (lambda x, y: (x, y * 60), {"suddenly worse"}),
    "labels all 0": (lambda x, y: (x, y * 0), {"stuck"}),
}


@pytest.mark.parametrize("deploy", DEPLOYS)
def test_a_bad_deploy_shows_soon_and_stays(deploy):
    spoil, expected = DEPLOYS[deploy]
    model = learned(*trips(20_000))
    for rows in (600, 6000):
        x, y = spoil(*trips(rows, seed=rows))
        model.learn(to_batch(x, np.asarray(y)))
        assert alarms(model) >= expected


def test_a_burst_is_an_event_and_passes():
    model, (x, y) = learned(*trips(10_000)), trips(500, seed=1)
    model.learn(to_batch(x, y + 40))
    model.learn(to_batch(*trips(20_000, seed=2)))
    (burst,) = [event for event in model.snapshot().events if event.kind == "burst"]
    assert 10_000 < burst.records < 11_500
    assert alarms(model) == set()


def test_a_restart_is_an_event():
    x, y = trips(4000)
    events = learned(x, y.where(y.index >= 1000, 1.7e12)).snapshot().events
    assert "restart" in [event.kind for event in events]
    assert [event.records for event in events] == sorted(event.records for event in events)


def test_a_vanished_feature_shows_after_it_is_dropped_until_it_is_ignored():
    x = pd.DataFrame(np.random.default_rng(0).random((12_000, 70))).add_prefix("x")
    x.iloc[2000:, 40:] = np.nan
    model = StreamModel.load(learned(x, x.x0).save())
    vanished = [each.name for each in health_of(model).features if each.has_vanished]
    assert len(vanished) == MOST_SHOWN
    assert not set(vanished) & set(model.features)
    assert model.follow(None, set(x.columns[40:]).__contains__)
    assert not any(each.has_vanished for each in health_of(model).features)


def test_health_is_the_same_however_rows_are_batched_and_saved():
    batch, model = to_batch(*trips(5000)), StreamModel("trips", LearnerSettings())
    for start in range(0, 5000, 625):
        model.learn(batch, start, start + 625)
        model = StreamModel.load(model.save())
    assert health_of(model) == health_of(learned(*trips(5000)))


def test_a_damaged_profile_is_refused():
    parts = learned(*trips(300)).save()
    stored = msgspec.msgpack.decode(parts["tree"])
    stored["header"]["profile"]["moments"] = bytes(len(stored["header"]["profile"]["moments"]))
    with pytest.raises(InputError, match="profile"):
        StreamModel.load(parts | {"tree": msgspec.msgpack.encode(stored)})


def test_a_quantile_is_judged_by_its_own_loss():
    x, _ = trips(8000)
    health = health_of(learned(x, np.random.default_rng(1).normal(size=8000), quantile=0.9))
    assert health.measure == "pinball"
    assert (health.loss, health.baseline) == pytest.approx((0.1755, 0.1755), rel=0.08)
    assert health.severity < 1


def test_the_target_that_broke_is_the_one_shown():
    x, y = trips(8000)
    targets = pd.DataFrame(
        {"fare": 100 * y, "minutes": y.where(y.index < 7000, y.to_numpy()[::-1])}
    )
    health = health_of(learned(x, targets))
    assert (health.target, health.is_suddenly_worse) == ("minutes", True)


@pytest.mark.parametrize("boost", [False, True])
def test_probabilities_are_compared_with_what_happened(boost):
    x, _ = trips(6000)
    late = np.random.default_rng(1).random(6000) < np.where(x.km > 20, 0.6, 0.05)
    model = learned(x, late, boost=boost)
    health = health_of(model)
    assert (health.measure, health.label) == ("log_loss", "true")
    assert health.loss == pytest.approx(model.snapshot().metrics.recent.log_loss)
    low, high = sorted(
        sorted(health.calibration, key=lambda x: -x.records)[:2], key=lambda x: x.observed
    )
    figures = low.predicted, low.observed, high.predicted, high.observed
    assert figures == pytest.approx((0.05, 0.05, 0.6, 0.6), abs=0.05)


def test_a_rare_event_is_not_suddenly_worse_each_time_it_comes():
    x, _ = trips(8000)
    batch = to_batch(x, np.random.default_rng(1).random(8000) < 0.002)
    model = learned(x[:2], [True, False])
    for start in range(0, 8000, 500):
        model.learn(batch, start, start + 500)
        assert not (health_of(model).is_suddenly_worse or health_of(model).stuck)


@pytest.mark.filterwarnings("error")
def test_a_model_that_started_again_from_no_rows_has_a_sound_snapshot():
    x, y = trips(600)
    model = learned(x, np.where(y > 30, "long", "short"))
    model.follow("regression", lambda name: False)
    assert health_of(model) is None
