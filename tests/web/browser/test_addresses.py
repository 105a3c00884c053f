import pytest
from playwright.sync_api import expect

from tests.web.scored import scored

pytestmark = pytest.mark.outside


def test_the_table_and_the_typed_record_survive_back_and_reload(page, site):
    site.publish(*(scored(1 + n / 10, model=f"shop {n}") for n in range(120)), scored(model=".."))
    page.goto(site.url)
    links, km = page.locator("#model-rows a"), page.get_by_label("km", exact=True)
    expect(page.locator("#range")).to_have_text("1–50 of 121")
    page.get_by_label("Next page").click()
    expect(links.first).to_have_text("shop 69")
    page.get_by_role("button", name="Worse than baseline").click()
    page.get_by_label("Find a model").fill("p 9")
    page.get_by_role("button", name="Model", exact=True).click()
    expected = [f"shop {n}" for n in range(90, 100)]
    expect(links).to_have_text(expected)

    links.first.click()
    km.fill("25")
    page.get_by_label("city", exact=True).fill("Bodø")
    page.reload()
    expect(page.locator("#name")).to_have_text("shop 90")
    expect(page.locator(".prediction")).to_have_text("50.5")
    page.go_back()
    expect(links).to_have_text(expected)
    expect(page.locator("#model")).to_be_hidden()
    page.go_forward()
    expect(km).to_have_value("25")

    page.get_by_role("link", name="All models").click()
    page.get_by_role("button", name="All", exact=False).click()
    page.get_by_label("Find a model").fill("..")
    page.get_by_role("link", name="..").click()
    expect(page.locator("#name")).to_have_text("..")
    expect(km).not_to_have_value("25")


def test_the_only_model_stays_open_when_a_second_comes(page, site, update):
    site.publish(scored(model="oslo"))
    page.goto(site.url)
    expect(page.locator("#name")).to_have_text("oslo")
    update(scored(model="oslo", version=2), scored(model="alta"))
    page.reload()
    expect(page.locator("#name")).to_have_text("oslo")


def test_an_address_that_was_cut_short_still_opens(page, site):
    site.publish(scored())
    page.goto(site.url + '/#model=trips&target=gone&record={"km":')
    expect(page.locator(".prediction")).to_have_text("10.5")
    page.goto(site.url + "/#sort=nothing&page=0&flag=constructor")
    expect(page.locator("#model-rows a")).to_have_text(["trips"])
