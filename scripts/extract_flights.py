"""Writes the demo's file from the whole data set: python -m scripts.extract_flights DATA_FOLDER"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.late_flights import Flights

ROOT = Path(__file__).parents[1]
FIRST_DAY, LAST_DAY = "2013-06-03", "2013-07-21"


def main(folder: str) -> None:
    flights = Flights.read(Path(folder), sys.maxsize)
    table, delays = flights.features, flights.delays.astype(int)
    departs = pd.to_datetime(flights.asked, unit="m", utc=True).tz_convert("America/New_York")
    extract = table[["carrier", "origin", "dest", "distance"]].assign(
        duration=flights.landed - flights.asked - delays, arr_delay=delays
    )
    extract.insert(0, "departs", [at.isoformat(timespec="minutes") for at in departs])
    extract[extract["departs"].str[:10].between(FIRST_DAY, LAST_DAY)].to_csv(
        ROOT / "stream_app/demo/flights.csv.gz",
        index=False,
        compression={"method": "gzip", "mtime": 0},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
