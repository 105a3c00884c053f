"""An update never moves what the user reads, types or points at."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from stream_app.snapshots.format import Input, Output
from stream_app.snapshots.health import ModelEvent
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import boosted_trips, random_snapshot, trips
from tests.web.scored import scored

pytestmark = pytest.mark.outside

PLACES = """() => [...document.querySelectorAll("#model .card, #figures div, #record input")]
    .map((element) => JSON.stringify(element.getBoundingClientRect()))"""


def another_tree(version, learner):
    grown = random_snapshot(version, nodes=300, plain=learner == "id3").document
    return Snapshot(replace(grown, version=version))


@pytest.mark.parametrize("learner", ["stream", "id3"])
def test_a_chosen_leaf_stays_while_the_tree_is_replaced(page, site, update, learner):
    site.publish(another_tree(1, learner))
    page.goto(site.url)
    panel = page.locator(f"#{learner}")
    panel.get_by_role("button", name="Expand").click()
    panel.get_by_role("tree").press("End")
    leaf, rule = panel.get_by_role("treeitem", selected=True), panel.locator(".rule")
    expect(rule).to_contain_text("THEN")
    before = leaf.bounding_box(), leaf.inner_text(), rule.inner_text()
    page.mouse.move(0, 0)

    for version in range(2, 22):  # more than the server keeps
        update(another_tree(version, learner))
    with page.expect_response("**/answer*"):
        page.get_by_label("km", exact=True).press("7")
    assert (leaf.bounding_box(), leaf.inner_text(), rule.inner_text()) == before
    expect(page.locator("#hold")).to_contain_text("Held")
    panel.get_by_role("tree").press("Home")
    expect(rule).to_contain_text("IF any record")

    panel.get_by_role("tree").press("End")
    page.get_by_role("button", name="Show the newest").click()
    expect(rule).to_contain_text("no longer has the rule")
    expect(leaf).to_have_count(0)


def test_a_tree_waits_under_the_pointer_and_keeps_its_folds(page, site, update):
    site.publish(trips())
    page.goto(site.url)
    root = page.locator("#stream .records").first
    root.hover()
    grown = trips().nodes
    grown[0].records = 200
    update(trips(version=2, nodes=grown))
    expect(root).to_have_text("100")
    page.mouse.move(0, 0)
    expect(root).to_have_text("200")

    page.locator("#stream .row", has_text="km > 10").locator(".toggle").click()
    update(trips(version=3))
    page.get_by_role("button", name="Show the newest").click()
    expect(root).to_have_text("100")
    expect(page.locator("#stream .row")).to_have_count(3)


def test_typing_goes_on_while_the_answer_and_the_suggestions_follow(page, site, update):
    site.publish(trips())
    page.goto(site.url)
    page.get_by_label("city", exact=True).fill("Bodø")
    km = page.get_by_label("km", exact=True)
    km.fill("5")
    km.press("Home")
    inputs = trips().inputs
    inputs[1].effects["Alta"] = [1]
    inputs.append(Input("rain", "number", importance=0.9))
    update(trips(version=2, inputs=inputs, outputs=[Output("minutes", offset=3)]))
    page.keyboard.press("2")
    expect(km).to_have_value("25")
    expect(page.locator(".prediction")).to_have_text("53")
    path = ["all records", "km > 10", 'city is one of ["Bergen", "Bodø"]']
    expect(page.locator("#stream .taken .condition")).to_have_text(path)
    expect(page.locator("option[value=Alta]")).to_have_count(1)
    expect(page.locator("#record label > span")).to_have_text(["km", "city", "rain"])


def test_selected_text_stays_until_it_is_let_go(page, site, update):
    site.publish(scored(2))
    page.goto(site.url)
    page.locator("#about p").last.select_text()
    selected = page.evaluate("getSelection().toString()")
    update(scored(4, version=2))
    assert page.evaluate("getSelection().toString()") == selected
    page.evaluate("getSelection().empty()")
    expect(page.locator("#about")).to_contain_text("50% better")


@pytest.mark.parametrize("width", [375, 1280])
def test_new_warnings_events_and_learners_move_no_part_of_the_page(page, site, update, width):
    site.publish(trips())
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(site.url)
    expect(page.locator(".prediction")).to_be_visible()
    before = page.evaluate(PLACES)
    events = [ModelEvent("drift", n, "A subtree was replaced.") for n in range(30)]
    news = {"version": 2, "events": events, "warnings": ["A long warning. " * 40], "paused": True}
    update(scored(80, boosted_trips, **news), scored(90, **news), trips(learner="id3"))
    expect(page.locator("#id3 .row")).to_have_count(5)
    assert page.evaluate(PLACES) == before


def test_a_click_and_the_focus_outlast_an_update_of_the_table(page, site):
    site.publish(scored(3, model="oslo"), scored(2, model="bergen"))
    page.goto(site.url)
    link = page.get_by_role("link", name="bergen")
    link.hover()
    page.mouse.down()
    site.publish(scored(80, model="bergen", version=2), scored(90, model="alta"))
    expect(page.locator("#model-rows a")).to_have_text(["oslo", "bergen", "alta"])
    expect(page.get_by_role("row").filter(has=link)).to_contain_text("10× worse")
    expect(link).to_be_focused()
    page.mouse.up()
    expect(page.locator("#name")).to_have_text("bergen")

    page.go_back()
    page.get_by_role("button", name="Sort again").click()
    expect(page.locator("#model-rows a")).to_have_text(["alta", "bergen", "oslo"])
