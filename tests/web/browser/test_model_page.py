import shlex
import time

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from stream_app.cluster.subscription import CaughtUp, Deleted, Disconnected
from stream_app.errors import TreewireError
from stream_app.snapshots.format import Drift, Input, Metrics, Node, Output, Score
from stream_app.snapshots.health import CalibrationBin, FeatureHealth, Health, ModelEvent
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import boosted_trips, document, random_snapshot, trips
from tests.web.scored import scored, yes_or_no

pytestmark = pytest.mark.outside

CUT_OFF = """() => [...document.querySelectorAll("td, .value, #figures b, .amount")]
    .filter((cell) => cell.scrollWidth > cell.clientWidth).map((cell) => cell.textContent)"""


def conditions(page, selector):
    return page.locator(f"{selector} .condition")


def test_the_page_follows_a_model_from_birth_to_deletion(page, site, update):
    page.goto(site.url)
    expect(page.locator("#notice")).to_contain_text("No models yet")
    site.publish(Snapshot(document(version=0)))
    expect(page.locator("#trial")).to_contain_text("learned nothing yet")

    update(scored(warnings=["'id' looks like a row id."]), trips(learner="id3"))
    expect(page.locator("#about p")).to_have_text(
        [
            "Predicts the number minutes from km and city.",
            "On recent records its typical error (RMSE) is 2. That is 75% better than the "
            "baseline, which always answers the average and scores 8.",
        ]
    )
    expect(page.locator("#events")).to_have_text("'id' looks like a row id.")
    expect(conditions(page, "#id3")).to_have_count(5)

    site.apply(Deleted("id3/trips"))
    expect(page.locator("#id3 .rows")).to_be_hidden()
    site.apply(Deleted("stream/trips"))
    expect(page.locator("#notice")).to_have_text("There is no model “trips”.")


def test_a_model_that_is_suddenly_worse_is_not_praised_for_beating_its_baseline(page, site):
    site.publish(scored(6))
    page.goto(site.url)
    expect(page.locator("#about")).to_contain_text("is 6. That is 3× worse than its usual 2.")
    expect(page.locator("#figures")).not_to_contain_text("better")


def test_a_quantile_is_named_and_judged_by_its_own_loss(page, site):
    site.publish(trips(quantile=0.9, health=Health("pinball", "minutes", 3, 2), version=2))
    page.goto(site.url)
    expect(page.locator("#about")).to_contain_text(
        "a value that minutes stays below 90% of the time"
    )
    expect(page.locator("#about")).to_contain_text("pinball loss is 3. That is 50% worse")


def test_events_are_marked_where_they_happened_on_an_axis_of_time(page, site):
    days = {1000: "01", 2000: "02", 3000: "09", 5000: "11"}
    times = {records: f"2024-03-{day}T00:00:00.000Z" for records, day in days.items()}
    history = [Score(records, rmse=2, rmse_baseline=8) for records in times]
    events = [
        ModelEvent("drift", 2000, "A subtree was replaced."),
        ModelEvent("burst", 2500, "Wild targets came.", "2024-03-04T00:00:00.000Z"),
        ModelEvent("rollback", 3000, "Rolled back today.", "2027-01-01T00:00:00.000Z"),
    ]
    site.publish(
        scored(history=history, events=events, times=list(times.items()), time=times[5000])
    )
    page.goto(site.url)
    expect(page.locator("#errors .tick").first).to_contain_text("Mar")
    marks = page.locator("#errors .mark").evaluate_all("all => all.map((x) => x.style.left)")
    assert marks == ["10%", "30%", "80%"]
    expect(page.locator("#events p")).to_have_text([event.text for event in reversed(events)])


def test_calibration_and_a_vanished_feature_are_shown(page, site):
    bins = [CalibrationBin(500, 10, 11), CalibrationBin(500, 30, 28)]
    features = [FeatureHealth("city", 0.98, 0.02), FeatureHealth("km", 0, 0, shift=0.4)]
    site.publish(scored(health={"calibration": bins, "features": features}))
    page.goto(site.url)
    expect(page.locator("#flags")).to_have_text("Feature vanished")
    expect(page.locator("#events")).to_contain_text("'city' is missing from 98% of recent records")
    expect(page.locator("#features tbody tr")).to_have_text(["city25%98%–", "km75%0%+0.4 σ"])
    expect(page.get_by_title("500 records: predicted 30, observed 28")).to_be_visible()


def test_only_learners_that_were_scored_on_the_same_records_share_a_table(page, site):
    site.publish(scored(2, boosted_trips), scored(3), scored(5, learner="id3", version=4000))
    page.goto(site.url)
    together, apart = (page.locator("#learners table").nth(place) for place in range(2))
    expect(together.locator("td:first-child")).to_have_text(
        ["Boosted model", "Stream tree", "Baseline"]
    )
    expect(apart).to_contain_text("other records")
    site.publish(scored(5, learner="id3", version=5000))
    expect(page.locator("#learners td:nth-child(2)")).to_have_text(["2", "3", "5", "8"])


def test_figures_are_plainly_stale_when_the_worker_kafka_or_the_server_stops(page, site):
    status, stale = page.locator("#status"), page.locator("body.stale")
    site.publish(scored(), received=time.time() - 600)
    site.publish(trips(learner="id3"))  # the rebuild worker still runs
    page.goto(site.url)
    expect(stale.locator(status)).to_contain_text("These figures are 10 min old. No records")
    site.publish(scored(version=2))
    expect(status).to_contain_text("Updated")
    expect(stale).to_have_count(0)

    site.apply(Disconnected(TreewireError("Kafka is down.")))
    expect(stale.locator(status)).to_contain_text("s old. Kafka is unreachable.")
    site.apply(CaughtUp())
    page.context.set_offline(True)
    expect(stale.locator(status)).to_contain_text("s old. The server does not answer.")
    page.context.set_offline(False)
    expect(status).not_to_contain_text("server")


def test_a_damaged_snapshot_is_called_that(page, site):
    site.publish(Snapshot(replace(trips().document, nodes=[Node(1, [1, 2, 3])])))
    page.goto(site.url)
    expect(page.locator("#notice")).to_contain_text("snapshot")
    expect(page.locator("#status")).not_to_contain_text("server")


def test_the_form_answers_by_each_learner_and_its_parts_add_up(page, site):
    site.publish(trips(), boosted_trips())
    page.goto(site.url)
    page.get_by_label("km", exact=True).fill("5")
    page.get_by_label("city", exact=True).fill("Oslo")
    expect(page.locator(".prediction")).to_have_text("4")
    expect(page.locator("#answer li")).to_have_text("Stream tree12")
    expect(page.locator("#contributions .sum").last).to_have_text("This record4")

    conditions(page, "#stream").get_by_text("km ≤ 10").click()
    for part in ("gets 12", "= 10 + 2 × (km - 5)", "+ 0.5 + effects", '+ 1.5 if city is "Oslo"'):
        expect(page.locator("#stream .rule")).to_contain_text(part)


def test_the_form_says_when_it_cannot_use_what_was_typed(page, site):
    site.publish(trips())
    page.goto(site.url)
    km = page.get_by_label("km", exact=True)
    page.get_by_label("city", exact=True).fill("Bodø")
    for text in ("15,000", "0955", "NA"):
        km.fill(text)
        expect(page.locator("#answer .warning")).to_contain_text("read as missing")
        expect(km).to_have_attribute("aria-invalid", "true")
        km.fill("25 ")
        expect(page.locator(".prediction")).to_have_text("50.5")
        expect(km).to_have_attribute("aria-invalid", "false")


def test_a_class_has_one_colour_in_both_trees_and_contributions_name_it(page, site):
    site.publish(yes_or_no("stream", [True, False]), yes_or_no("id3", [False, True]))
    page.goto(site.url)
    page.get_by_label("km", exact=True).fill("25")
    expect(page.locator("#contributions h3")).to_contain_text("probability of “true”")
    expect(page.locator("#colours")).to_contain_text("falsetrue")
    colours = "all => all.slice(1).map((swatch) => swatch.style.background)"
    stream, id3 = (page.locator(f"{x} .swatch").evaluate_all(colours) for x in ("#stream", "#id3"))
    assert stream == id3 and len(set(stream)) == 2


@pytest.mark.parametrize("width", [375, 1280])
def test_each_of_three_targets_can_be_chosen_and_nothing_is_cut_off(page, site, width):
    snapshot = random_snapshot(1, targets=3)
    site.publish(snapshot)
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(site.url)
    page.get_by_label("Target").select_option("tip's")
    expect(page.locator("#answer h3")).to_contain_text("tip's")
    expect(page.locator("#stream .value").first).to_have_text(f"{snapshot.nodes[0].value[2]:.4g}")
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_five_thousand_nodes_can_be_opened_with_few_elements(page, site):
    site.publish(random_snapshot(1, nodes=5001, targets=3))
    page.goto(site.url)
    expect(page.locator("#stream h2")).to_contain_text("5,001 nodes")
    page.locator("#stream").get_by_role("button", name="Expand").click()
    rows = page.get_by_role("tree", name="Stream tree")
    rows.press("End")
    expect(rows.get_by_role("treeitem", selected=True)).to_be_in_viewport()
    assert (
        rows.evaluate("rows => rows.scrollHeight / rows.querySelector('.row').offsetHeight") == 5001
    )
    assert rows.get_by_role("treeitem").count() < 50


def test_names_that_look_like_html_are_shown_as_they_are(page, site):
    model, feature, label, target, answer = (
        f'"><img src=x class=planted>{{{part}}}&amp;/../#?' for part in "mfltc"
    )
    nodes = [
        Node(9, [0.4, 0.6], None, feature, 0, groups=[[label]], children=[1]),
        Node(5, [1.0, 0.0]),
    ]
    grown = document(
        model=model,
        task="classification",
        targets=[target],
        inputs=[Input(feature, "category", importance=1)],
        outputs=[Output(target, answer), Output(target, "__proto__")],
        nodes=nodes,
        warnings=[feature],
        drifts=[Drift(3, label, 0.5, 0.1)],
        metrics=Metrics(9, error_rate=0.2),
    )
    site.publish(trips(model="!first"), Snapshot(grown))
    page.goto(site.url)
    page.get_by_role("link", name=model).click()
    expect(page.locator("#name")).to_have_text(model)
    expect(page.locator(".prediction")).to_contain_text(answer)
    conditions(page, "#stream").get_by_text(f'{feature} is "{label}"').click()
    expect(page.locator("#stream .rule")).to_contain_text(f"THEN {target} = {answer}")
    for part, text in [("#events", feature), ("#events", label), ("#features", feature)]:
        expect(page.locator(part)).to_contain_text(text)
    assert page.locator(".planted").count() == 0


def test_the_api_page_offers_a_real_model_a_body_and_a_curl_line(page, site):
    site.publish(trips(model="eu/o'slo"))
    page.goto(f"{site.url}/docs")
    operation = page.locator("details", has_text="/models/{model}/predict")
    expect(operation.locator("[name=model]")).to_have_value("eu/o'slo")
    operation.get_by_role("button").click()
    expect(operation.locator("output")).to_contain_text("200 OK")

    operation.locator("[name=body]").fill('{"km": 6}')
    _, url, _, body = shlex.split(operation.locator(".curl").inner_text())
    assert site.call(url.removeprefix(site.url), body.encode())[1]["prediction"] == 12.5
