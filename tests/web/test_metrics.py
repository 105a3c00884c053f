import time
from urllib.request import ProxyHandler, build_opener

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from stream_app.cluster.subscription import Deleted
from stream_app.snapshots.format import Metrics
from stream_app.snapshots.health import FeatureHealth, Health
from stream_app.web.metrics import MOST_MODELS, WORST
from tests.snapshots.made_up import boosted_trips, trips

WELL = Health("rmse", "minutes", 1, 4, 1.1, 2, bias=-0.2, coverage=0.9, expired_share=0.1)


def scrape(site):
    """By metric, then by its labels' values."""
    with build_opener(ProxyHandler({})).open(f"{site.url}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    return {
        family.name.removeprefix("treewire_"): {
            tuple(sample.labels.values()): sample.value for sample in family.samples
        }
        for family in families
    }


def test_a_model_has_a_series_for_each_figure(site):
    name, features = 'a "b"\n\\', [FeatureHealth("km", 0.9, 0.1, -4)]
    health = replace(WELL, features=features)
    site.publish(trips(model=name, health=health, time="1970-01-02T00:00:00.000Z"))
    found = scrape(site)
    assert {key: own[("stream", name)] for key, own in found.items() if key[:6] == "model_"} == {
        "model_loss": 1,
        "model_baseline_loss": 4,
        "model_usual_loss": 1.1,
        "model_loss_limit": 2,
        "model_bias": -0.2,
        "model_coverage_ratio": 0.9,
        "model_records": trips().records,
        "model_last_record_timestamp_seconds": 86_400,
        "model_paused": 0,
        "model_labels_expired_ratio": 0.1,
        "model_labels_stuck": 0,
    }
    figures = "missing_ratio", "usual_missing_ratio", "shift"
    assert [found[f"feature_{x}"][("km", name)] for x in figures] == [0.9, 0.1, -4]
    problems = {problem for (problem,), n in found["serve_models_with_problem"].items() if n}
    assert problems == {"silent", "feature_vanished", "feature_shifted"}
    site.apply(Deleted(f"stream/{name}"))
    assert scrape(site)["model_loss"] == {}


def test_each_learner_has_a_loss_also_from_an_earlier_release(site):
    site.publish(trips(metrics=Metrics(rmse=3)), boosted_trips(health=WELL), received=50)
    found = scrape(site)
    assert found["model_loss"] == {("stream", "trips"): 3, ("boosted", "trips"): 1}
    assert found["model_last_record_timestamp_seconds"] == {("boosted", "trips"): 50}


def shown(site):
    return {model for _, model in scrape(site)["model_loss"]}


def test_of_a_large_fleet_the_worst_are_shown_and_all_are_counted(site):
    site.publish(*(trips(model=f"m{n}", health=WELL, records=5000) for n in range(1000)))
    ill = {
        "worse": replace(WELL, loss=5, loss_limit=9),
        "sudden": replace(WELL, loss=3),
        "vanished": replace(WELL, features=[FeatureHealth("km", 1, 0)]),
        "shifted": replace(WELL, features=[FeatureHealth("km", 0, 0, -9)]),
        "expired": replace(WELL, expired_share=0.9),
        "stuck": replace(WELL, stuck=True),
    }
    site.publish(*(trips(model=name, health=each, records=5000) for name, each in ill.items()))
    site.publish(trips(model="silent", health=WELL), received=time.time() - 7200)
    # Neither of these is a problem, so they must not take the places of those above.
    young = replace(WELL, loss=99, loss_limit=None)
    site.publish(*(trips(model=f"y{n}", health=young, records=9) for n in range(50)))
    site.publish(*(trips(model=f"p{n}", health=WELL, paused=True) for n in range(50)), received=1)
    assert shown(site) >= {*ill, "silent"}
    assert len(shown(site)) <= MOST_MODELS
    assert set(scrape(site)["serve_models_with_problem"].values()) == {1}


def test_a_model_stays_shown_while_its_problem_lasts(site):
    def publish(names, loss):
        site.publish(*(trips(model=name, health=replace(WELL, loss=loss)) for name in names))

    publish([f"m{n}" for n in range(400)], 1)
    publish(["first"], 2.5)
    assert "first" in shown(site)
    publish(worse := [f"w{n}" for n in range(WORST)], 3)
    assert shown(site) >= {"first", *worse}
    publish(["first"], 1)
    assert "first" not in shown(site)
