"""Flights' arrival delays, asked at scheduled departure and labelled at landing.

The peer is a LightGBM that is fitted each night on the flights that have landed. Neither side
sees the real time of departure.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from benchmarks.figures import Figure, print_table
from benchmarks.job import START, Timed, new_app, release, wait_for
from benchmarks.refitted import fit_and_predict, for_lightgbm
from stream_app.cluster.broker import LocalKafka
from stream_app.learner.settings import LearnerSettings
from stream_app.models.stream import StreamModel
from stream_app.records.frames import to_batch

TARGET = "arr_delay"
DAY = 24 * 60
NIGHT = 8 * 60
"""The minute of the day, in UTC, at which LightGBM is fitted: 3 or 4 in New York."""
MODELS = {"tree": "stream tree", "boosted": "boosted model"}


@dataclass(frozen=True)
class Flights:
    """In the order of their questions. Times are minutes since 1970."""

    features: pd.DataFrame
    delays: np.ndarray
    asked: np.ndarray
    landed: np.ndarray

    @classmethod
    def read(cls, data: Path, rows: int) -> "Flights":
        table = pd.read_csv(data / "flights.csv.gz", parse_dates=["time_hour"])
        table = table.dropna(subset=TARGET)
        hours = table["time_hour"].dt.tz_localize(None).to_numpy("datetime64[m]").astype(int)
        table = table.assign(asked=hours + table["minute"]).sort_values("asked", kind="stable")
        table = table[:rows].reset_index(drop=True)
        asked, delays = table.pop("asked").to_numpy(), table.pop(TARGET).to_numpy()
        landed = asked + _scheduled_minutes(table) + delays.astype(int)
        return cls(table.drop(columns=["dep_time", "dep_delay", "year"]), delays, asked, landed)

    @property
    def first_scored(self) -> int:
        return len(self.delays) // 5

    def events(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In time order: each one's minute, its flight, and whether it is the label."""
        minutes = np.concatenate([self.asked, self.landed])
        order = np.argsort(minutes, kind="stable")
        is_label, flight = np.divmod(order, len(self.delays))
        return minutes[order], flight, is_label.astype(bool)

    def rmse(self, predictions: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predictions - self.delays)[self.first_scored :] ** 2)))


def _scheduled_minutes(table: pd.DataFrame) -> np.ndarray:
    """Both ends are in local time. The hours between the zones follow from the distance."""
    departs, arrives = (
        table[name] // 100 * 60 + table[name] % 100 for name in ("sched_dep_time", "sched_arr_time")
    )
    by_clock = (arrives - departs) % DAY
    gap = (45 + table["distance"] / 7.5 - by_clock).groupby(table["dest"]).transform("median")
    return (by_clock + 60 * (gap / 60).round()).to_numpy(int)


def nightly_lightgbm(flights: Flights) -> np.ndarray:
    table, predictions = for_lightgbm(flights.features), np.full(len(flights.delays), np.nan)
    nights = (flights.asked - NIGHT) // DAY * DAY + NIGHT
    for night in np.unique(nights[flights.first_scored :]):
        known, asked = flights.landed <= night, nights == night
        said = fit_and_predict(table[known], flights.delays[known], table[asked])
        predictions[asked] = said[:, 0]
    return predictions


def in_process(flights: Flights, settings: LearnerSettings) -> np.ndarray:
    _, flight, is_label = flights.events()
    batch = to_batch(flights.features, pd.Series(flights.delays, name=TARGET))
    events = replace(batch.take(flight), targets=batch.targets.take_or_empty(flight, is_label))
    model = StreamModel("flights", settings, "regression")
    answers = model.learn(events, places=flight, report=True).answers
    return answers.arrays[TARGET][: len(flights.delays)]


def _messages(flights: Flights) -> Iterator[Timed]:
    times = flights.features["time_hour"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    records, delays = flights.features.assign(time_hour=times).to_dict("records"), flights.delays
    minutes, *events = flights.events()
    stamps = START + 60_000 * (minutes - minutes[-1])
    for stamp, flight, is_label in zip(*(x.tolist() for x in (stamps, *events)), strict=True):
        role, fields = "records", records[flight]
        if is_label:
            role, fields = "labels", {TARGET: float(delays[flight])}
        yield stamp, role, msgspec.json.encode({"id": flight} | fields)


def through_kafka(flights: Flights, settings: LearnerSettings) -> np.ndarray:
    predictions = np.full(len(flights.delays), np.nan)
    with LocalKafka() as kafka, new_app(kafka, retention_ms=-1) as app:
        app.create("labels", retention_ms=-1)
        options = ["--target", TARGET, "--task", "regression", "--id-field", "id", "--predict"]
        options += ["--label-topic", app.topic("labels"), "--label-wait", "2d"]
        app.ready(*options, *["--boost"] * settings.boost, quick=False)
        release(app, _messages(flights))
        wait_for(lambda: len(app.messages("predictions")) >= len(predictions))
        for message in app.messages("predictions"):
            answer = msgspec.json.decode(message.value())
            predictions[answer["id"]] = answer["prediction"]
    return predictions


def compare(flights: Flights, options: argparse.Namespace) -> Iterator[Figure]:
    peer = options.lightgbm or flights.rmse(nightly_lightgbm(flights))
    routes = {"in process": in_process} | (
        {"through Kafka": through_kafka} if options.kafka else {}
    )
    for model in options.models:
        settings = LearnerSettings(boost=True) if model == "boosted" else LearnerSettings()
        for route, predict in routes.items():
            own = flights.rmse(predict(flights, settings))
            yield Figure(
                f"{len(flights.delays):,} flights, {MODELS[model]}, {route}",
                own / peer,
                "× nightly LightGBM's RMSE",
                at_most=0.95 if model == "boosted" else None,
                detail=f"RMSE {own:.3f}; LightGBM {peer:.3f}",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data sets")
    parser.add_argument("--rows", type=int, default=100_000, help="the year's first flights")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--lightgbm", type=float, metavar="RMSE", help="from an earlier run")
    parser.add_argument("--kafka", action="store_true", help="also run a worker on a local broker")
    options = parser.parse_args()
    print_table(compare(Flights.read(options.data, options.rows), options))


if __name__ == "__main__":
    main()
