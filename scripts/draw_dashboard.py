"""Runs the demo and redraws docs/dashboard.png from it: python -m scripts.draw_dashboard"""

import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.web.serving import chromium

ROOT = Path(__file__).parents[1]
WIDTH = 1440
FLIGHT = {
    "hour": "17",
    "carrier": "UA",
    "origin": "EWR",
    "dest": "ORD",
    "distance": "719",
    "duration": "155",
}


def draw(url: str) -> None:
    with chromium() as browser:
        size = {"width": WIDTH, "height": 900}
        page = browser.new_page(
            viewport=size, device_scale_factor=1.25, timezone_id="America/New_York"
        )
        page.goto(url)
        expect(page.locator("#learners table").first).to_contain_text("ID3", timeout=30_000)
        for name, value in FLIGHT.items():
            with page.expect_response("**/answer*"):
                page.get_by_label(name, exact=True).fill(value)
        page.wait_for_timeout(1000)  # for the last answer to be drawn
        page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
        for tree in page.get_by_role("tree").all():
            tree.evaluate("rows => rows.scrollTo(0, 0)")
        above_rules = {
            "x": 0,
            "y": 0,
            "width": WIDTH,
            "height": page.locator(".rule").first.bounding_box()["y"],
        }
        page.screenshot(path=ROOT / "docs/dashboard.png", full_page=True, clip=above_rules)


def main() -> None:
    command = [sys.executable, "-m", "stream_app", "demo", "--seconds=15"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as demo:
        try:
            output = ""
            for line in demo.stdout:
                output += line
                if "Every flight is learned" in line:
                    return draw(re.search(r"Dashboard: (\S+)", output)[1])
            sys.exit("The demo stopped early.")
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
