"""The dashboard's requests. A model is named in the query, where any name is safe."""

import asyncio
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from stream_app.errors import InputError
from stream_app.web.dashboard.form import form_fields
from stream_app.web.dashboard.overview import choose_target, classes_of, overview
from stream_app.web.dashboard.standing import status
from stream_app.web.dashboard.table import Query, Standings, table_view
from stream_app.web.dashboard.trees import node_views, rule_text
from stream_app.web.dashboard.trial import trial_view
from stream_app.web.dashboard.versions import ShownVersions, Trees, newest, versions_of
from stream_app.web.requests import (
    STORE,
    find_summary,
    parse_body,
    read_body,
    respond,
    whole_number,
)
from stream_app.web.shapes import RefusedError

SHOWN = web.AppKey("shown", ShownVersions)
STANDINGS = web.AppKey("standings", Standings)
T = TypeVar("T")

routes = web.RouteTableDef()


def add_to(app: web.Application) -> None:
    app[SHOWN], app[STANDINGS] = ShownVersions(), Standings()
    app.add_routes(routes)


@routes.post("/dashboard/models")
async def models(request: web.Request) -> web.Response:
    query = await _body(request, Query)
    return respond(table_view(request.app[STORE], request.app[STANDINGS], query))


@routes.get("/dashboard/model")
async def model(request: web.Request) -> web.Response:
    _shown(request)  # which keeps them
    store = request.app[STORE]
    if not (trees := newest(store, request.query.get("model", ""))):
        return respond({"status": status(store, None), "model": None})
    target = choose_target(trees, request.query.get("target"))
    state = status(store, trees[0]) | {"paused": trees[0].paused}
    return respond({"status": state, "model": await _in_thread(overview, trees, target)})


@routes.get("/dashboard/inside")
async def inside(request: web.Request) -> web.Response:
    trees = _newest(request)
    request.app[SHOWN].keep(request.query.get("model", ""), trees)
    target = choose_target(trees, request.query.get("target"))
    return respond(await _in_thread(_inside_view, trees, target))


@routes.get("/dashboard/rule")
async def rule(request: web.Request) -> web.Response:
    trees, index = _shown(request) or _newest(request), whole_number(request, "node", 0)
    if request.query.get("versions") not in (None, versions_of(trees)):
        raise RefusedError(404, "The server no longer has this version. Show the newest.")
    for tree in trees:
        if request.query.get("learner") in (None, tree.learner) and index < tree.nodes:
            return respond(await _in_thread(lambda x: rule_text(x.snapshot.document, index), tree))
    raise RefusedError(404, f"The tree has no node {index}.")


@routes.post("/dashboard/answer")
async def answer(request: web.Request) -> web.Response:
    typed, trees = await _body(request, dict[str, str]), _shown(request) or _newest(request)
    target = choose_target(trees, request.query.get("target"))
    return respond(await _in_thread(trial_view, trees, target, typed))


def _inside_view(trees: Trees, target: str | None) -> dict[str, Any]:
    documents = [tree.snapshot.document for tree in trees]
    return {
        "model": trees[0].model,
        "versions": versions_of(trees),
        "task": trees[0].task,
        "target": target,
        "classes": classes_of(trees, target),
        # A boosted model's nodes are those of its stream tree.
        "trees": {x.learner: node_views(x, target) for x in documents if not x.boosting},
        "features": form_fields(documents),
    }


def _newest(request: web.Request) -> Trees:
    find_summary(request)  # which refuses if there is none
    return newest(request.app[STORE], request.query.get("model", ""))


def _shown(request: web.Request) -> Trees | None:
    query = request.query
    return request.app[SHOWN].find(query.get("model", ""), query.get("versions", ""))


async def _body(request: web.Request, shape: type[T]) -> T:
    try:
        return msgspec.convert(parse_body(await read_body(request)), shape)
    except msgspec.ValidationError as error:
        raise RefusedError(400, f"The body is not valid: {error}.") from None


async def _in_thread(view: Any, *arguments: Any) -> Any:
    """A large snapshot takes a while to read, and may turn out to be damaged."""
    try:
        return await asyncio.to_thread(view, *arguments)
    except InputError as error:
        raise RefusedError(422, str(error)) from None
