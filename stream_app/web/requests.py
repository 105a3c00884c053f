"""Reading a request, and refusing one."""

import ipaddress
from collections.abc import Collection
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stream_app.errors import InputError
from stream_app.records.formats.schemaless import decode
from stream_app.records.limits import shown
from stream_app.snapshots.format import LEARNERS
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.summary import Summary
from stream_app.web.shapes import Problem
from stream_app.web.snapshot_store import SnapshotStore

BODY_LIMIT = 8 * 1024 * 1024
STORE = web.AppKey("store", SnapshotStore)


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def respond(value: Any, status: int = 200) -> web.Response:
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


def find_snapshot(request: web.Request) -> Snapshot:
    try:
        return find_summary(request).snapshot
    except InputError as error:
        raise RefusedError(503, f"The model's newest snapshot cannot be used. {error}") from None


def find_summary(request: web.Request) -> Summary:
    store, learner = request.app[STORE], request.query.get("learner")
    # Clients tidy a name such as ".." out of a path, so the query can give it instead.
    model = request.query.get("model", request.match_info.get("model", ""))
    if learner not in (None, *LEARNERS):
        raise RefusedError(400, f"The learners are {', '.join(LEARNERS)}, not {shown(learner)}.")
    if summary := store.find(model, learner):
        return summary
    if not store.ready:
        raise RefusedError(503, "The snapshots topic has not been read yet. Try again shortly.")
    if model in store.models:
        raise RefusedError(404, f"The model {shown(model)} has no {learner} tree.")
    if request.method == "GET" and model.endswith(("/predict", "/explain")):
        raise RefusedError(404, f"Send a record to {shown(request.path)} with POST, not GET.")
    raise RefusedError(404, f"There is no model {shown(model)}.")


def whole_number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 19):
        raise RefusedError(400, f"The {name} must be a whole number, not {shown(text)}.")
    return int(text)


async def read_body(request: web.Request) -> bytes:
    too_large = f"The body is larger than {BODY_LIMIT >> 20} MB."
    if (request.content_length or 0) > BODY_LIMIT:
        raise RefusedError(413, too_large)
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise RefusedError(413, too_large) from None
    except (web.RequestPayloadError, ConnectionError):
        raise RefusedError(400, "The body is cut short, or is not encoded as it says.") from None


def parse_body(body: bytes) -> Any:
    if not body:
        raise RefusedError(400, "The body is empty: send a JSON object of features.")
    try:
        return decode(body)
    except InputError as error:
        raise RefusedError(400, str(error).replace("The message", "The body")) from None


def refusals(host_names: Collection[str] | None) -> Middleware:
    """Turns every refusal into JSON. With `host_names`, refuses requests for any other name."""

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if host_names is not None:
                _check_host(request.host, host_names)
            return await handler(request)
        except RefusedError as error:
            return respond(Problem(str(error)), error.status)
        except web.HTTPClientError as error:
            message = f"{error.reason}: {request.method} {shown(request.path)}. See /docs."
            response = respond(Problem(message), error.status)
            if "Allow" in error.headers:
                response.headers["Allow"] = error.headers["Allow"]
            return response

    return middleware


def _check_host(header: str, host_names: Collection[str]) -> None:
    """A web page can point its own name at 127.0.0.1, and would then be let in by the browser."""
    name = header.lower()
    name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
    if name not in host_names:
        try:
            ipaddress.ip_address(name)
        except ValueError:
            message = f"To be reached as {shown(name)}, this server needs --allow-host."
            raise RefusedError(403, message) from None
