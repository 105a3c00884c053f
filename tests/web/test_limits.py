"""Slow clients and large requests hold a bounded share of the server, for a bounded time."""

import socket
from contextlib import ExitStack

from stream_app.web import api, limits
from tests.snapshots.made_up import trips

PREDICT = "/models/trips/predict"
MANY = [{"km": 6}] * 10_000


def upload(site, declared, body):
    link = socket.create_connection(("127.0.0.1", site.port), timeout=30)
    head = f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {declared}\r\n\r\n"
    link.sendall(head.encode() + body)
    return link


def test_a_stalled_upload_is_refused_in_time(site, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_SECONDS", 0.05)
    site.publish(trips())
    with upload(site, 100, b"{") as link:
        assert link.recv(12) == b"HTTP/1.1 408"


def test_stalled_uploads_fill_only_the_room_of_large_requests(site, monkeypatch, wait_for):
    monkeypatch.setattr(limits, "HELD_BYTES", 1_000_000)
    site.publish(trips())
    capacity = site.app[limits.CAPACITY]
    with ExitStack() as links:
        for _ in range(2):
            links.enter_context(upload(site, 7_000_000, b" " * 480_000))
        wait_for(lambda: capacity.held == 960_000)
        status, answer = site.call(PREDICT, MANY)
        assert (status, "Too many large requests" in answer["error"]) == (503, True)
        assert site.call(PREDICT, {"km": 6})[0] == 200
    wait_for(lambda: capacity.held == 0)
    assert site.call(PREDICT, MANY)[0] == 200


def test_a_client_that_does_not_read_is_let_go(site, monkeypatch, wait_for):
    monkeypatch.setattr(limits, "REQUEST_SECONDS", 0.3)
    site.publish(trips(warnings=["x" * 20_000_000]))
    with socket.create_connection(("127.0.0.1", site.port), timeout=30) as link:
        link.sendall(b"GET /models/trips HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert link.recv(12) == b"HTTP/1.1 200"
        wait_for(lambda: site.app[limits.CAPACITY].held == 0)
        assert len(link.makefile("rb").read()) < 20_000_000


def test_work_ends_at_its_deadline(site, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_SECONDS", 0)
    site.publish(trips())
    assert site.call(PREDICT, MANY[:1000])[0] in (408, 503)


def test_an_answer_has_a_limit(site, monkeypatch):
    monkeypatch.setattr(api, "ANSWER_LIMIT", 1000)
    site.publish(trips())
    status, answer = site.call(PREDICT, MANY[:100])
    assert (status, "send fewer records" in answer["error"]) == (413, True)
