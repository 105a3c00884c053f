import gzip
from contextlib import closing
from urllib.parse import quote

import jsonschema
import pytest
from msgspec import msgpack

from stream_app.cluster.subscription import CaughtUp, Deleted, Disconnected
from stream_app.errors import TreewireError
from stream_app.snapshots.format import Input, Metrics, Score
from stream_app.snapshots.snapshot import Snapshot
from stream_app.web.requests import BODY_LIMIT, RECORD_LIMIT
from tests.snapshots.made_up import boosted_trips, document, random_records, random_snapshot, trips
from tests.web.serving import Site

PREDICT = "/models/trips/predict"
TRIP = {"km": 6}


def test_one_record_gets_an_object_and_an_array_gets_an_array(site):
    site.publish(trips(version=7))
    answer = {"prediction": 12.5, "version": 7, "interval": [10.5, 14.5]}
    assert site.call(PREDICT, {"km": 6}) == (200, answer)
    assert site.call(PREDICT, [{"km": 6}] * 1000) == (200, [answer] * 1000)
    assert site.call(PREDICT, msgpack.encode({"km": 6})) == (200, answer)
    assert site.call(PREDICT, msgpack.encode([{"km": 6}] * 20)) == (200, [answer] * 20)
    assert site.call(PREDICT, []) == (200, [])


def test_pythons_nan_is_a_missing_value(site):
    site.publish(trips())
    assert site.call(PREDICT, {"km": float("nan")}) == site.call(PREDICT, {"km": None})


def test_classes_keep_their_type_and_come_with_probabilities(site):
    snapshot, (record,) = random_snapshot(1, "classification", targets=3), random_records(1, 1)
    site.publish(snapshot)
    _, answer = site.call(PREDICT, record)
    assert repr(answer["prediction"]) == repr(snapshot.predict_one(record))
    assert list(answer["probabilities"]['the "fare"']) == ["true", "false"]
    assert sum(answer["probabilities"]["minutes"].values()) == pytest.approx(1)


def test_an_explanation_adds_up_to_its_prediction(site):
    site.publish(trips())
    _, answer = site.call("/models/trips/explain", {"km": 25, "city": "Bodø"})
    assert answer["conditions"] == ["km > 10", 'city is "Bodø"']
    assert answer["base"] + sum(answer["contributions"].values()) == answer["prediction"] == 50.5


def test_a_model_that_has_learned_nothing_answers_null(site):
    site.publish(Snapshot(document()))
    assert site.call(PREDICT, {}) == (200, {"prediction": None, "version": 1})


def test_the_stream_tree_answers_unless_id3_is_asked_for_or_alone(site):
    site.publish(trips(learner="id3", version=3))
    assert site.call(PREDICT, TRIP)[1]["version"] == 3
    assert site.call(f"{PREDICT}?learner=stream", {})[0] == 404
    site.publish(trips(version=9))
    assert site.call(PREDICT, TRIP)[1]["version"] == 9
    assert Snapshot.from_json(site.call("/models/trips?learner=id3")[1]).version == 3


def test_models_are_listed_searched_and_deleted(site):
    site.publish(*(trips(model=name) for name in ("b", "Ab", "c")), trips(model="b", learner="id3"))

    def names(query=""):
        return [model["model"] for model in site.call(f"/models{query}")[1]]

    assert names() == ["Ab", "b", "c"]
    assert names("?search=B") == ["b", "Ab"]
    assert names("?limit=1") == ["Ab"]
    site.apply(Deleted("stream/b"))
    site.apply(Deleted("stream/c"))
    assert [list(model["trees"]) for model in site.call("/models")[1]] == [["stream"], ["id3"]]
    assert site.call("/models/c/predict", {}) == (404, {"error": "There is no model 'c'."})


NAMES = ["eu/oslo", "a/predict", "/", "50% off?#", "a%2Fb", "två\nrader", "{x}", "<b> +", ".."]


def test_any_model_name_can_be_reached(site):
    site.publish(*(trips(model=name, version=n) for n, name in enumerate(NAMES)))
    for version, name in enumerate(NAMES):
        encoded = quote(name, safe="")
        assert site.call(f"/models/{encoded}/predict", TRIP)[1]["version"] == version
        assert site.call(f"/models/{encoded}")[1]["model"] == name
        assert site.call(f"/models/-/predict?model={encoded}", TRIP)[1]["version"] == version
    assert site.call("/models/eu/oslo/predict", TRIP)[1]["version"] == 0


BAD_REQUESTS = {
    "empty": (PREDICT, b"", 400, "empty"),
    "broken": (PREDICT, b'{"km": ', 400, "not valid JSON"),
    "not text": (PREDICT, b'{"city": "\xff"}', 400, "not valid JSON"),
    "deep": (PREDICT, b"[" * 100_000, 400, "nests"),
    "a number": (PREDICT, b"3", 422, "object of features"),
    "among others": (PREDICT, [TRIP, [1]], 422, "Record 1: Expected an object"),
    "array value": (PREDICT, {"km": [1]}, 422, "'km' holds an array"),
    "long value": (PREDICT, {"city": "x" * 20_000}, 422, "'city' holds text of over"),
    "envelope": (PREDICT, {"features": {"km": 3}}, 422, 'without "features"'),
    "no field": (PREDICT, {}, 422, "none of the model's features, such as 'km', 'city'"),
    "misspelt": (PREDICT, [TRIP, {"KM": 1}], 422, "Record 1: The record has none"),
    "nested too far": (PREDICT, {"trip": TRIP}, 422, "It has 'trip.km'."),
    "wide": (PREDICT, {"a": dict.fromkeys(range(20_000))}, 413, "20,000 fields"),
    "too many": (PREDICT, [{}] * (RECORD_LIMIT + 1), 413, "10,000 records"),
    "learner": (f"{PREDICT}?learner=forest", {}, 400, "'forest'"),
    "unknown parameter": (f"{PREDICT}?version=5", {"km": 1}, 400, "no parameter 'version'"),
    "unknown for a snapshot": ("/models/trips?version=5", None, 400, "no parameter 'version'"),
    "unknown for the list": ("/models?learner=id3", None, 400, "only search and limit"),
    "twice": (f"{PREDICT}?learner=stream&learner=id3", {"km": 1}, 400, "more than once"),
    "many packed": (PREDICT, msgpack.encode([{}] * 20_000), 413, "10,000 records"),
    "packed within": (PREDICT, msgpack.encode([{"a": [0] * 10**6}]), 413, "larger than 1 MB"),
    "packed, cut short": (PREDICT, b"\x92\x80", 400, "not valid MessagePack"),
    "packed, deep": (PREDICT, b"\x91" * 100_000, 400, "not valid MessagePack"),
    "packed number": (PREDICT, msgpack.encode([123]), 422, "not 123"),
    "many within": (PREDICT, b'{"a": [' + b"{}," * 300_000 + b"1]}", 413, "objects and arrays"),
    "limit": ("/models?limit=-1", None, 400, "whole number"),
    "name not text": ("/models/%ff/predict", {}, 404, "no model"),
    "GET for POST": (PREDICT, None, 404, "with POST"),
    "node": ("/dashboard/rule?model=trips&node=5", None, 404, "no node 5"),
    "method": ("/models", {}, 405, "POST '/models'"),
    "path": ("/assets/../api.py", None, 404, "Not Found"),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_a_bad_request_is_refused_with_its_cause(site, case):
    path, body, status, cause = BAD_REQUESTS[case]
    site.publish(trips())
    given, answer = site.call(path, body)
    assert given == status
    assert cause in answer["error"]


def test_a_large_body_is_refused_however_it_is_sent(site):
    site.publish(trips())
    refusal = (413, {"error": "The body is larger than 8 MB."})
    body = b" " * BODY_LIMIT + b"{}"
    assert site.call(PREDICT, b"", {"Content-Length": str(len(body))}) == refusal
    assert site.call(PREDICT, iter([body])) == refusal
    assert site.call(PREDICT, gzip.compress(body), {"Content-Encoding": "gzip"}) == refusal


def test_on_loopback_other_host_names_must_be_allowed(site):
    assert site.call("/models", headers={"Host": "localhost:1"})[0] == 200
    assert site.call("/models", headers={"Host": "[::1]:1"})[0] == 200
    status, answer = site.call("/models", headers={"Host": "trees.example"})
    assert (status, "--allow-host" in answer["error"]) == (403, True)
    with closing(Site(allowed_hosts=["Trees.example"])) as allowing:
        assert allowing.call("/models", headers={"Host": "trees.example:80"})[0] == 200


def test_it_is_ready_once_the_topic_is_read_and_stays_so():
    with closing(Site()) as site:
        assert [site.call(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
        assert site.call(PREDICT, {})[0] == 503  # not 404: the model may well exist
        site.apply(CaughtUp())
        site.apply(Disconnected(TreewireError("Kafka is down.")))
        assert site.call("/readyz") == (200, {"ready": True, "connected": False, "models": 0})


def test_every_operation_answers_as_the_openapi_document_says(site):
    site.publish(trips())
    _, api = site.call("/openapi.json")
    assert len(api["paths"]) == 6
    for path, methods in api["paths"].items():
        ((method, operation),) = methods.items()
        for model in ("trips", "absent"):
            for body in [None] if method == "get" else [{"km": 1}, [TRIP], {}, b"{"]:
                status, answer = site.call(path.format(model=model), body)
                schema = operation["responses"][str(status)]["content"]["application/json"]
                validator = jsonschema.Draft202012Validator
                validator(schema["schema"] | {"components": api["components"]}).validate(answer)


def test_the_list_gives_the_recent_score_or_else_the_overall_one(site):
    overall = {"rmse": 3, "mae": 2, "baseline": 5}
    recent = Metrics(**overall, recent=Score(rmse=1))
    site.publish(trips(model="a", metrics=Metrics(**overall, expired=1)))
    site.publish(trips(model="b", metrics=recent, quantile=0.9))
    _, (a, b) = site.call("/models")
    assert (a["score"], a["error"], a["baseline"], a["quantile"]) == (overall, 2, 5, None)
    assert (b["score"], b["quantile"]) == ({"rmse": 1}, 0.9)


def test_a_boosted_model_answers_unless_another_learner_is_named(site):
    site.publish(trips(), boosted_trips(metrics=Metrics(rmse=2)))
    record = {"km": 5, "city": "Oslo"}
    assert site.call("/models/trips/predict", record)[1]["prediction"] == 4
    assert site.call("/models/trips/predict?learner=stream", record)[1]["prediction"] == 12
    _, (listed,) = site.call("/models")
    assert (listed["score"], set(listed["trees"])) == ({"rmse": 2}, {"stream", "boosted"})


def test_a_snapshot_whose_trees_are_damaged_is_named_when_it_is_asked_for(site):
    site.publish(Snapshot(document(nodes=[])))
    status, answer = site.call(PREDICT, {"km": 1})
    assert (status, "no nodes" in answer["error"]) == (503, True)


@pytest.mark.filterwarnings("ignore::stream_app.errors.UnusedInputWarning")
@pytest.mark.parametrize("verb", ["predict", "explain"])
def test_an_answer_names_the_fields_that_it_did_not_read(site, verb):
    site.publish(trips())
    _, answer = site.call(f"/models/trips/{verb}", {"km": "15,000", "cty": "Oslo", "city": None})
    assert list(answer["unread"]) == ["km", "cty"]
    assert "learned numbers" in answer["unread"]["km"]
    assert "not one of the model's features" in answer["unread"]["cty"]
    _, answer = site.call(f"/models/trips/{verb}", TRIP | dict.fromkeys(map(str, range(999)), 1))
    assert len(answer["unread"]) == 20


def test_a_nested_feature_counts_as_one(site):
    site.publish(Snapshot(document(inputs=[Input("trip.km", "number")])))
    assert site.call(PREDICT, {"trip": TRIP}) == (200, {"prediction": None, "version": 1})
