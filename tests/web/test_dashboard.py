"""What the dashboard is sent, without a browser."""

import time

import pytest

from stream_app import build_tree
from stream_app.snapshots.format import Input, Node
from stream_app.web.dashboard.form import form_fields
from tests.snapshots.made_up import random_boosted, trips
from tests.web.scored import scored


def table(site, **query):
    status, view = site.call("/dashboard/models", query)
    assert status == 200
    return view


@pytest.fixture
def shops(site):
    site.publish(
        scored(2, model="fine"),
        scored(9, model="worse", health={"usual_loss": 9, "loss_limit": 20}),
        scored(6, model="sudden", time="2020-01-01T00:00:00.000Z"),
        scored(9, model="young", records=20, health={"usual_loss": None, "loss_limit": None}),
        trips(model="unscored", warnings=["Look."]),
    )
    site.publish(scored(1, model="silent"), received=time.time() - 7200)
    return site


@pytest.mark.parametrize(
    ("sort", "order"),
    [
        ("loss", "silent fine sudden worse young unscored"),
        ("-loss", "worse young sudden fine silent unscored"),
        ("-trend", "sudden fine worse silent unscored young"),
        ("-warnings", "worse sudden silent unscored young fine"),
        ("-age", "sudden silent"),
    ],
)
def test_models_sort_with_unknown_figures_last(shops, sort, order):
    assert " ".join(table(shops, sort=sort)["order"]).startswith(order)


def test_each_flag_finds_its_models(shops):
    for flag, model in {"worse": "worse", "sudden": "sudden", "warnings": "unscored"}.items():
        assert table(shops, flag=flag)["order"] == [model]
    assert table(shops, search="S")["counts"] == {
        "all": 4,
        "worse": 1,
        "sudden": 1,
        "silent": 1,
        "warnings": 1,
    }


def test_a_page_holds_fifty_models_and_those_that_the_browser_still_shows(site):
    site.publish(*(trips(model=f"{n:03}") for n in range(120)))
    view = table(site, page=9, shown=["007", "deleted"])
    assert (view["page"], view["matches"]) == (3, 120)
    assert [row["model"] for row in view["rows"]] == [*map(str, range(100, 120)), "007"]
    assert site.call("/dashboard/models", {"sort": "colour"})[0] == 400


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_contributions_that_are_shown_add_up_to_the_answer(site, task):
    snapshot = random_boosted(3, task, targets=2)
    site.publish(snapshot)
    record = {field["name"]: field["example"] for field in form_fields([snapshot.document])}
    _, view = site.call("/dashboard/answer?model=trips", record)
    said = snapshot.predict_one(record)["minutes"]
    expected = said if task == "regression" else snapshot.probabilities_one(record)["minutes"][said]
    assert view["base"] + sum(part for _, part in view["contributions"]) == pytest.approx(expected)
    assert view["notes"] == []


def test_an_example_is_whole_where_the_feature_is():
    inputs = [Input("month", "number", 1, 12), Input("rain", "number", 0, 9.3)]
    leaf = Node(9, [1], terms=[0, 1], centers=[6.48, 2.345678], slopes=[[1, 1]])
    fields = form_fields([trips(inputs=inputs, nodes=[leaf]).document])
    assert [field["example"] for field in fields] == ["6", "2.35"]
    (field,) = form_fields(
        [build_tree([{"month": n, "y": n > 6} for n in range(1, 13)], "y").document]
    )
    assert field["example"] in ("6", "7")


def test_a_list_is_one_field_of_the_form(site):
    rows = [
        {"tags": ["new", "red"][: n % 3], "place": [n % 5, 0.5], "y": n % 3 + n % 5 + 0.5}
        for n in range(60)
    ]
    site.publish(snapshot := build_tree(rows, "y"))
    assert {field["name"] for field in form_fields([snapshot.document])} == {"tags", "place"}
    typed = {"tags": '["new"]', "place": "[4, 0.5]"}
    _, view = site.call(f"/dashboard/answer?model={snapshot.model}", typed)
    expected = snapshot.predict_one({"tags": ["new"], "place": [4, 0.5]})
    assert (view["learners"][0]["words"], view["notes"]) == (f"{expected:.4g}", [])
