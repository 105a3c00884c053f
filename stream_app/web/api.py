"""List models, get a snapshot, predict and explain."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from aiohttp import web

from stream_app.errors import InputError
from stream_app.records.limits import shown
from stream_app.records.values import flatten
from stream_app.snapshots.outline import spell_class
from stream_app.snapshots.snapshot import Snapshot
from stream_app.snapshots.summary import Summary
from stream_app.web import limits, shapes
from stream_app.web.requests import (
    STORE,
    RefusedError,
    check_query,
    find_snapshot,
    find_summary,
    parse_body,
    read_body,
    respond,
    whole_number,
)
from stream_app.web.snapshot_store import preferred

ANSWER_LIMIT = 32_000_000
FIELD_LIMIT = 20_000
MOST_UNREAD = 20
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
    check_query(request, "learner", "model")
    return respond(find_summary(request).json)


@routes.get("/models")
async def list_models(request: web.Request) -> web.Response:
    check_query(request, "search", "limit")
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
    check_query(request, "learner", "model")
    snapshot, body = find_snapshot(request), await read_body(request)
    work = partial(_answer_body, snapshot, body, answer)
    if len(body) <= _SMALL_BODY:
        return respond(work(math.inf))
    return respond(await request.app[limits.CAPACITY].run(work))


def _answer_body(snapshot: Snapshot, body: bytes, answer: Answerer, deadline: float) -> bytes:
    limits.check_deadline(deadline)
    given = parse_body(body)
    if not isinstance(given, list | Iterator):
        return msgspec.json.encode(_answer_record(snapshot, given, answer))
    answers, size = [], 0
    for number, record in enumerate(given):
        limits.check_deadline(deadline)
        each = _answer_record(snapshot, record, answer, f"Record {number}: ")
        answers.append(msgspec.json.encode(each))
        if (size := size + len(answers[-1])) > ANSWER_LIMIT:
            message = f"The answer would be over {ANSWER_LIMIT // 10**6} MB: send fewer records."
            raise RefusedError(413, message)
    return b"[%b]" % b",".join(answers)


def _answer_record(
    snapshot: Snapshot, record: Any, answer: Answerer, where: str = ""
) -> shapes.Prediction:
    try:
        if not isinstance(record, dict):
            raise InputError(f"Expected an object of features, not {shown(record)}.")
        if _count_fields(record) > FIELD_LIMIT:
            raise RefusedError(413, f"{where}The record has more than {FIELD_LIMIT:,} fields.")
        unread = snapshot.unread(record)
        _require_a_feature(snapshot, record, unread)
        answered = answer(snapshot, record)
    except InputError as error:
        raise RefusedError(422, f"{where}{error}") from None
    answered.unread = dict(islice(unread.items(), MOST_UNREAD))
    return answered


def _count_fields(record: dict[str, Any]) -> int:
    """With those of nested objects, before each is given a dotted name and a sentence."""
    objects = [record]
    for each in objects:
        objects += [value for value in each.values() if type(value) is dict]
    return sum(map(len, objects))


def _require_a_feature(snapshot: Snapshot, record: dict[str, Any], unread: dict[str, str]) -> None:
    """Without one, every record would get the same plausible answer."""
    if not (features := snapshot.features) or any(name in record for name in features):
        return
    names = flatten(record).keys()
    if names - unread.keys() or names & features:
        return
    if isinstance(record.get("features"), dict):
        raise InputError('Send the features themselves, without "features" around them.')
    examples = ", ".join(map(shown, features[:5]))
    given = f" It has {', '.join(map(shown, islice(unread, 5)))}." if unread else ""
    raise InputError(f"The record has none of the model's features, such as {examples}.{given}")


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
