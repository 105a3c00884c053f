"""The demo from start to end."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from stream_app.cluster.broker import LocalKafka
from stream_app.cluster.connection import Connection
from stream_app.cluster.processes import scratch_folder
from stream_app.cluster.subscription import Published, follow
from stream_app.demo.flights import CREDIT, QUESTION, read_flights, replay, timetable
from stream_app.demo.screen import Screen
from stream_app.demo.services import Services, run_services


def run_demo(
    records: int | None,
    seconds: float,
    dashboard_port: int | None,
    stay: bool,
    say: Callable[[str], None],
) -> None:
    flights = read_flights(records)
    say(
        f"{QUESTION}\n"
        "Each flight is asked about at its scheduled departure, with only its timetable to go by.\n"
        "Hours later it lands, and only then do the models learn whether it was late.\n"
        f"{CREDIT}\n"
    )
    with ExitStack() as stack:
        say("Starting Apache Kafka.")
        # Retention goes by the messages' timestamps, which are from 2013.
        kafka = stack.enter_context(LocalKafka(properties={"log.retention.ms": -1}, say=say))
        connection = Connection(kafka.bootstrap_servers)
        folder = stack.enter_context(scratch_folder())

        say("Starting the workers and the dashboard. The first run compiles the learners.")
        services = stack.enter_context(run_services(connection, folder, dashboard_port))
        services.wait_until_ready()

        stop = threading.Event()
        threads = stack.enter_context(ThreadPoolExecutor())
        stack.callback(stop.set)
        tasks = [
            threads.submit(replay, connection, timetable(flights), seconds, stop),
            threads.submit(_supervise, kafka, services, stop),
        ]
        for task in tasks:
            task.add_done_callback(lambda ended: stop.set() if ended.exception() else None)

        footer = (
            f"Dashboard: http://127.0.0.1:{services.dashboard_port}/  "
            f"Kafka: {connection.bootstrap_servers}  Ctrl-C stops all."
        )
        with Screen(len(flights), footer) as screen:
            _watch(connection, screen, stop)
        if screen.is_complete and stay:
            say("Every flight is learned, so updates end here. The dashboard stays until Ctrl-C.")
        elif screen.is_complete:
            stop.set()
        for task in tasks:
            task.result()


def _watch(connection: Connection, screen: Screen, stop: threading.Event) -> None:
    with closing(follow(connection, stop)) as events:
        for event in events:
            if isinstance(event, Published):
                screen.show(event.snapshot)
            if screen.is_complete:
                return


def _supervise(kafka: LocalKafka, services: Services, stop: threading.Event) -> None:
    while not stop.wait(0.5):
        kafka.check()
        services.check()
