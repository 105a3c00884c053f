import pytest
from playwright.sync_api import expect

from tests.web.serving import chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, site):
    """Fails the test if the page raises, breaks its security policy or loads from elsewhere."""
    faults = []
    with browser.new_page(viewport={"width": 1400, "height": 1900}, timezone_id="UTC") as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda line: _is_fault(line) and faults.append(line.text))
        page.on("request", lambda x: x.url.startswith(site.url) or faults.append(x.url))
        yield page
    assert faults == []


@pytest.fixture
def update(page, site):
    """Publishes snapshots of the open model, and returns once the page has drawn them."""

    def update(*snapshots):
        site.publish(*snapshots)
        page.evaluate("document.onvisibilitychange()")  # and not at the next turn of its timer
        expect(page.locator("#figures")).to_contain_text(f"version {snapshots[0].version}")

    return update


def _is_fault(line):
    return line.type in ("error", "warning") and "Failed to load resource" not in line.text
