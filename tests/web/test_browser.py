import pytest
from playwright.sync_api import expect

from stream_app.cluster.subscription import Deleted, Disconnected
from stream_app.errors import TreewireError
from stream_app.snapshots.format import Drift, Input, Metrics, Node, Output, Score
from stream_app.snapshots.snapshot import Snapshot
from tests.snapshots.made_up import boosted_trips, document, random_snapshot, trips
from tests.web.serving import chromium

pytestmark = pytest.mark.outside
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, site):
    """Fails the test if the page raises, breaks its security policy or loads from elsewhere."""
    faults = []
    with browser.new_page(viewport={"width": 1400, "height": 1100}) as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda line: _is_fault(line) and faults.append(line.text))
        page.on("request", lambda x: x.url.startswith(site.url) or faults.append(x.url))
        yield page
    assert faults == []


def _is_fault(line):
    return line.type in ("error", "warning") and "Failed to load resource" not in line.text


def conditions(page, selector):
    return page.locator(f"{selector} .condition")


def test_the_page_follows_a_model_from_birth_to_deletion(page, site):
    page.goto(site.url)
    expect(page.locator("#notice")).to_contain_text("No models yet")
    site.publish(Snapshot(document(version=0)))
    expect(page.locator("#trial")).to_contain_text("learned nothing yet")

    history = [Score(n, mae=300 / n, baseline=9) for n in (25, 50, 100)]
    site.publish(
        trips(
            metrics=Metrics(100, mae=3.25, baseline=9, history=history),
            drifts=[Drift(70, "km > 10", 8, 4)],
            warnings=["'id' looks like a row id."],
        ),
        trips(learner="id3"),
    )
    expect(page.locator("#figures")).to_contain_text("Overall MAE3.25baseline 9")
    expect(page.locator("#errors .series")).to_have_count(2)
    expect(page.locator("#errors .mark")).to_have_count(1)
    expect(page.locator("#drifts")).to_have_text("km > 10at 70 · error 8 → 4")
    expect(page.locator("#importances")).to_have_text("km75%city25%")
    expect(page.locator("#warnings")).to_have_text("'id' looks like a row id.")
    expect(conditions(page, "#id3")).to_have_count(5)

    site.apply(Disconnected(TreewireError("Kafka is down.")))
    expect(page.locator("#status")).to_have_text("Kafka is unreachable")
    site.apply(Deleted("id3/trips"))
    expect(page.locator("#id3 .rows")).to_be_hidden()
    site.apply(Deleted("stream/trips"))
    expect(page.locator("#model")).to_be_hidden()


def test_the_page_leads_with_rmse_and_gives_each_target_a_line(page, site):
    own = {"mae": 1.5, "baseline": 4, "rmse": 2, "rmse_baseline": 5, "bias": -0.25}
    history = [Score(n, **own) for n in (50, 100)]
    metrics = Metrics(100, **own, targets={"minutes": Score(100, **own)}, history=history)
    site.publish(trips(metrics=metrics, quantile=0.9))
    page.goto(site.url)
    expect(page.locator("#figures")).to_contain_text("Overall RMSE2baseline 5")
    line = "minutes: RMSE 2 (baseline 5) · bias -0.25 · MAE 1.5 (baseline 4)"
    expect(page.locator("#scores")).to_have_text(line)
    expect(page.locator("#about")).to_contain_text("predicts the 0.9 quantile of minutes")
    expect(page.locator("#models")).to_contain_text("RMSE 2")
    expect(page.locator("#errors .legend")).to_contain_text("RMSE")


def test_a_boosted_model_answers_beside_its_stream_tree(page, site):
    site.publish(trips(metrics=Metrics(rmse=3)), boosted_trips(metrics=Metrics(rmse=2)))
    page.goto(site.url)
    expect(page.locator("#figures")).to_contain_text("Overall RMSE2Unboosted RMSE3")
    expect(page.locator("#about")).to_contain_text("2 boosted trees")
    page.get_by_label("km", exact=True).fill("5")
    page.get_by_label("city", exact=True).fill("Oslo")
    expect(page.locator(".prediction")).to_have_text("4")
    expect(page.locator("#trial .answer")).to_contain_text("The stream tree says 12")
    site.apply(Deleted("boosted/trips"))
    expect(page.locator(".prediction")).to_have_text("12")


def test_the_form_shows_a_records_path_and_keeps_it_when_the_tree_changes(page, site):
    site.publish(trips())
    page.goto(site.url)
    page.get_by_label("km", exact=True).fill("25")
    page.get_by_label("city", exact=True).fill("Bodø")
    expect(page.locator(".prediction")).to_have_text("50.5")
    expect(page.locator(".contributions .bars")).to_have_text("km+20city+10")
    path = ["all records", "km > 10", 'city is one of ["Bergen", "Bodø"]']
    expect(conditions(page, "#stream .taken")).to_have_text(path)
    site.publish(trips(version=2, outputs=[Output("minutes", offset=3)]))
    expect(page.locator(".prediction")).to_have_text("53")
    expect(conditions(page, "#stream .taken")).to_have_text(path)


def test_nodes_fold_by_mouse_and_keyboard_and_stay_folded(page, site):
    site.publish(trips())
    page.goto(site.url)
    page.locator("#stream .row", has_text="km > 10").locator(".toggle").click()
    expect(conditions(page, "#stream")).to_have_count(3)
    site.publish(trips(version=2))
    expect(page.locator("#about")).to_contain_text("version 2")
    expect(conditions(page, "#stream")).to_have_count(3)
    for key in ("End", "ArrowRight", "ArrowDown"):
        page.get_by_role("tree", name="Stream tree").press(key)
    expect(page.locator("#stream .rule")).to_contain_text('AND city is "Oslo"')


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
    expect(page.locator("h1")).to_have_text(model)
    expect(page.locator(".prediction")).to_have_text(answer)
    conditions(page, "#stream").get_by_text(f'{feature} is "{label}"').click()
    expect(page.locator("#stream .rule")).to_contain_text(f"THEN {target} = {answer}")
    for part, text in {"#warnings": feature, "#drifts": label, "#importances": feature}.items():
        expect(page.locator(part)).to_contain_text(text)
    assert page.locator(".planted").count() == 0


def test_one_model_among_many_is_found_and_linked_to(page, site):
    site.publish(*(trips(model=f"shop {n}") for n in range(1000)), trips(model=".."))
    page.goto(f"{site.url}/#model=shop+999")
    expect(page.locator("h1")).to_have_text("shop 999")
    page.get_by_label("Find a model").fill("..")
    expect(page.locator("nav a")).to_have_count(1)
    page.locator("nav a").click()
    expect(page.locator("h1")).to_have_text("..")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".prediction")).to_have_text("10.5")


def test_the_api_page_sends_a_request(page, site):
    site.publish(trips(model="eu/oslo"))
    page.goto(f"{site.url}/docs")
    operation = page.locator("details", has_text="/models/{model}/predict")
    operation.locator("summary").click()
    operation.locator("[name=model]").fill("eu/oslo")
    operation.locator("[name=body]").fill('{"km": 6}')
    operation.get_by_role("button").click()
    expect(operation.locator("output")).to_contain_text('"prediction": 12.5')
