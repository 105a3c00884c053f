"""List models, get a snapshot, predict and explain."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web

from stream_app.errors import InputError
from stream_app.records.limits import shown
from stream_app.snapshots.outline import spell_class
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.summary import Summary
from stream_app.web import shapes
from stream_app.web.requests import (
    STORE,
    RefusedError,
    find_snapshot,
    parse_body,
    read_body,
    respond,
    whole_number,
)
from stream_app.web.snapshot_store import preferred

RECORD_LIMIT = 10_000
_SMALL_BODY = 4096
"""Up to this many bytes, handing the work to a thread would cost more than doing it."""
_MODEL = r"/models/{model:[\s\S]+}"

routes = web.RouteTableDef()
Answerer = Callable[[Snapshot, dict[str, Any]], shapes.Prediction]


@routes.post(f"{_MODEL}/predict")
async def predict(request: web.Request) -> web.Response:
    return await _answer_request(request, _predict)


@routes.post(f"{_MODEL}/explain")
async def explain(request: web.Request) -> web.Response:
    return await _answer_request(request, _explain)


@routes.get(_MODEL)
async def get_snapshot(request: web.Request) -> web.Response:
    return respond(find_snapshot(request).to_json())


@routes.get("/models")
async def list_models(request: web.Request) -> web.Response:
    store, search = request.app[STORE], request.query.get("search", "").casefold()
    names = [name for name in store.models if search in name.casefold()]
    names.sort(key=lambda name: (name.casefold() != search, name))
    listed = names[: whole_number(request, "limit", len(names))]
    return respond([_describe(name, store.models[name]) for name in listed])


@routes.get("/healthz")
@routes.get("/readyz")
async def status(request: web.Request) -> web.Response:
    store = request.app[STORE]
    passes = store.ready or request.path == "/healthz"
    state = shapes.Status(store.ready, bool(store.connected), len(store.models))
    return respond(state, 200 if passes else 503)


def _describe(name: str, trees: dict[str, Summary]) -> shapes.Model:
    main = preferred(trees)
    score = main.score
    error = score.mae if main.task == "regression" else score.error_rate
    sizes = {x.learner: shapes.TreeSize(x.version, x.records, x.nodes) for x in trees.values()}
    return shapes.Model(
        name, main.task, main.targets, main.quantile, score, error, score.baseline, sizes
    )


async def _answer_request(request: web.Request, answer: Answerer) -> web.Response:
    snapshot, body = find_snapshot(request), await read_body(request)
    if len(body) <= _SMALL_BODY:
        return respond(_answer_body(snapshot, body, answer))
    return respond(await asyncio.to_thread(_answer_body, snapshot, body, answer))


def _answer_body(snapshot: Snapshot, body: bytes, answer: Answerer) -> bytes:
    given = parse_body(body)
    if not isinstance(given, list):
        return msgspec.json.encode(_answer_record(snapshot, given, answer))
    if len(given) > RECORD_LIMIT:
        raise RefusedError(413, f"The body has more than {RECORD_LIMIT:,} records.")
    return msgspec.json.encode(
        [_answer_record(snapshot, x, answer, f"Record {n}: ") for n, x in enumerate(given)]
    )


def _answer_record(
    snapshot: Snapshot, record: Any, answer: Answerer, where: str = ""
) -> shapes.Prediction:
    try:
        if not isinstance(record, dict):
            raise InputError(f"Expected an object of features, not {shown(record)}.")
        # An envelope would otherwise be answered as a record in which everything is missing.
        if isinstance(record.get("features"), dict) and not any(
            name in record or name.startswith("features.") for name in snapshot.features
        ):
            raise InputError('Send the features themselves, without "features" around them.')
        return answer(snapshot, record)
    except InputError as error:
        raise RefusedError(422, f"{where}{error}") from None


def _predict(snapshot: Snapshot, record: dict[str, Any]) -> shapes.Prediction:
    prediction, interval, probabilities = snapshot.answer_one(record)
    return shapes.Prediction(prediction, snapshot.version, interval, _text_keys(probabilities))


def _explain(snapshot: Snapshot, record: dict[str, Any]) -> shapes.ExplainedPrediction:
    parts = _predict(snapshot, record), snapshot.explain(record)
    answer, reasons = map(msgspec.structs.asdict, parts)
    return shapes.ExplainedPrediction(**answer | reasons)


def _text_keys(value: Any) -> Any:
    """JSON's keys are text, but classes need not be."""
    if not isinstance(value, dict):
        return value
    return {spell_class(key): _text_keys(inner) for key, inner in value.items()}
