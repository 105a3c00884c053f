"""Redraws docs/dashboard.png: python -m scripts.draw_dashboard [FLIGHTS_FILE]

Without a file it uses the demo's flights.
"""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from stream_app.cluster.subscription import CaughtUp
from stream_app.snapshots.snapshot import Snapshot
from tests.web.serving import Site, chromium

ROOT = Path(__file__).parents[1]
FLIGHT = {
    "month": 7,
    "day": 12,
    "sched_dep_time": 1730,
    "dep_delay": 42,
    "sched_arr_time": 2015,
    "carrier": "UA",
    "origin": "EWR",
    "dest": "IAH",
    "distance": 1400,
}


def grow(command: str, file: str, *options: str) -> Snapshot:
    spec = ["--target=arr_delay", f"--features={','.join(FLIGHT)}", "--json"]
    arguments = [sys.executable, "-m", "stream_app", command, file, *spec, *options]
    return Snapshot.from_json(json.loads(subprocess.check_output(arguments)) | {"model": "flights"})


def main(file: str = str(ROOT / "stream_app/demo/flights.csv.gz")) -> None:
    with closing(Site()) as site, chromium() as browser:
        site.publish(grow("learn", file), grow("id3", file, "--max-depth=2"))
        site.apply(CaughtUp())
        page = browser.new_page(viewport={"width": 1440, "height": 1100}, device_scale_factor=1.5)
        page.goto(site.url)
        for name, value in FLIGHT.items():
            page.get_by_role("main").get_by_label(name, exact=True).fill(str(value))
        page.wait_for_timeout(3000)  # for the last answer to be drawn
        for tree in page.get_by_role("tree").all():
            tree.evaluate("rows => rows.scrollTo(0, 0)")
        page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
        page.set_viewport_size(
            {"width": 1440, "height": page.evaluate("document.body.scrollHeight")}
        )
        page.screenshot(path=ROOT / "docs/dashboard.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
