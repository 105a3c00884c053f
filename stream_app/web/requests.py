"""Reading a request, and refusing one."""

import asyncio
import ipaddress
from collections.abc import Collection
from typing import Annotated, Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stream_app.errors import InputError
from stream_app.records.formats.schemaless import decode
from stream_app.records.formats.typed_decoder import MSGPACK_STARTS
from stream_app.records.limits import MESSAGE_BYTES, shown
from stream_app.snapshots.format import LEARNERS
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.summary import Summary
from stream_app.web import limits
from stream_app.web.shapes import Problem, RefusedError
from stream_app.web.snapshot_store import SnapshotStore

BODY_LIMIT = MESSAGE_BYTES
RECORD_LIMIT = 10_000
BRACKET_LIMIT = 200_000
PACKED_RECORD_LIMIT = 1_000_000
"""An empty object takes a byte or two to send and 70 to hold, so these two come before parsing."""
STORE = web.AppKey("store", SnapshotStore)

_TOO_MANY = f"The body has more than {RECORD_LIMIT:,} records."
_PACKED_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_split_packed = msgspec.msgpack.Decoder(
    Annotated[list[msgspec.Raw], msgspec.Meta(max_length=RECORD_LIMIT)]
).decode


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


def check_query(request: web.Request, *names: str) -> None:
    """A parameter that was passed over would look as if it had been heeded."""
    for name in request.query:
        if name not in names:
            known = " and ".join(names)
            raise RefusedError(400, f"There is no parameter {shown(name)} here, only {known}.")
        if len(request.query.getall(name)) > 1:
            raise RefusedError(400, f"The parameter {name} is given more than once.")


def whole_number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 19):
        raise RefusedError(400, f"The {name} must be a whole number, not {shown(text)}.")
    return int(text)


async def read_body(request: web.Request) -> bytes:
    too_large = f"The body is larger than {BODY_LIMIT // 10**6} MB."
    if (request.content_length or 0) > BODY_LIMIT:
        raise RefusedError(413, too_large)
    body = bytearray()
    try:
        async with asyncio.timeout(None if request.content.is_eof() else limits.REQUEST_SECONDS):
            while chunk := await request.content.readany():
                body += chunk
                if len(body) > BODY_LIMIT:
                    raise RefusedError(413, too_large)
                request.app[limits.CAPACITY].hold(request, len(body))
        return bytes(body)
    except TimeoutError:
        message = f"The body did not arrive within {limits.REQUEST_SECONDS:g} seconds."
        raise RefusedError(408, message) from None
    except (web.RequestPayloadError, ConnectionError):
        raise RefusedError(400, "The body is cut short, or is not encoded as it says.") from None
    finally:
        body.clear()  # an error's traceback would keep it until the next garbage collection


def parse_body(body: bytes) -> Any:
    """One value, or for an array a list or an iterator of values."""
    if not body:
        raise RefusedError(400, "The body is empty: send a JSON object of features.")
    if body[:1] in MSGPACK_STARTS:
        return _parse_packed(body)
    if body.count(b"{") + body.count(b"[") > BRACKET_LIMIT:
        raise RefusedError(413, f"The body has more than {BRACKET_LIMIT:,} objects and arrays.")
    if isinstance(given := _decode(body), list) and len(given) > RECORD_LIMIT:
        raise RefusedError(413, _TOO_MANY)
    return given


def _parse_packed(body: bytes) -> Any:
    if body[0] not in _PACKED_ARRAYS:
        return _unpack(body)
    try:
        records = _split_packed(body)
    except msgspec.ValidationError:
        raise RefusedError(413, _TOO_MANY) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise RefusedError(400, f"The body is not valid MessagePack: {error}.") from None
    # In an array of its own, since a bare number would be taken for JSON.
    return (_unpack(b"\x91" + record)[0] for record in records)


def _unpack(record: bytes) -> Any:
    if len(record) > PACKED_RECORD_LIMIT:
        raise RefusedError(413, f"A record is larger than {PACKED_RECORD_LIMIT // 10**6} MB.")
    return _decode(record)


def _decode(body: bytes) -> Any:
    try:
        return decode(body, "body")
    except InputError as error:
        raise RefusedError(400, str(error)) from None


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
