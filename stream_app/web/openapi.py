"""The API's OpenAPI document."""

from functools import cache
from typing import Any

import msgspec

from stream_app.snapshots.format import LEARNERS, Document
from stream_app.web import shapes
from stream_app.web.requests import BODY_LIMIT, RECORD_LIMIT

Schema = dict[str, Any]

_PROBLEMS = {
    400: "The body cannot be parsed, or a parameter is unknown or not valid.",
    404: "There is no such model, or it has no tree of that learner.",
    408: "The body did not arrive in time.",
    413: f"The body has more than {BODY_LIMIT // 10**6} MB or {RECORD_LIMIT:,} records.",
    422: "A record is not an object, has no known feature, or holds a value that cannot be used.",
    503: "The snapshots topic has not been read yet, or the server is too busy.",
}
_TYPES = (Document, shapes.Model, shapes.Prediction, shapes.ExplainedPrediction)


@cache
def describe_api() -> Schema:
    types = [*_TYPES, shapes.Status, shapes.Problem]
    _, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    tree = [
        _parameter("model", "The model's name.") | {"in": "path", "required": True},
        _parameter("learner", "By default boosted, or else stream.", enum=list(LEARNERS)),
    ]
    listing = [
        _parameter("search", "Only names that hold this text, in any case."),
        _parameter("limit", "At most this many models.", type="integer", minimum=0),
    ]
    models, status = {"type": "array", "items": _named("Model")}, _named("Status")
    ready = _operation("getReadiness", "Whether the snapshots topic has been read", [], status)
    ready["responses"]["503"] = {"description": "Not yet.", **_json(status)}
    paths = {
        "/models": {"get": _operation("listModels", "List the models", listing, models, 400)},
        "/models/{model}": {
            "get": _operation(
                "getSnapshot", "Get a snapshot", tree, _named("Document"), 400, 404, 503
            )
        },
        "/models/{model}/predict": _post("predict", tree, "Prediction"),
        "/models/{model}/explain": _post("explain", tree, "ExplainedPrediction"),
        "/healthz": {"get": _operation("getHealth", "Whether the server runs", [], status)},
        "/readyz": {"get": ready},
    }
    about = "Predictions from the newest snapshot of each model."
    return {
        "openapi": "3.1.0",
        "info": {"title": "Treewire API", "version": "1", "description": about},
        "paths": paths,
        "components": {"schemas": schemas},
    }


def _post(verb: str, parameters: list[Schema], answer: str) -> Schema:
    summary = f"{verb.capitalize()} one record, or an array of them"
    operation = _operation(verb, summary, parameters, _one_or_many(_named(answer)), *_PROBLEMS)
    features = {"type": "object", "description": "Features by name.", "additionalProperties": True}
    return {
        "post": operation | {"requestBody": {"required": True, **_json(_one_or_many(features))}}
    }


def _operation(
    name: str, summary: str, parameters: list[Schema], answer: Schema, *problems: int
) -> Schema:
    responses = {"200": {"description": "The answer.", **_json(answer)}}
    for status in problems:
        responses[str(status)] = {"description": _PROBLEMS[status], **_json(_named("Problem"))}
    return {
        "operationId": name,
        "summary": summary,
        "parameters": parameters,
        "responses": responses,
    }


def _parameter(name: str, description: str, **schema: Any) -> Schema:
    schema = {"type": "string", **schema}
    return {"name": name, "in": "query", "description": description, "schema": schema}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(schema: Schema) -> Schema:
    return {"oneOf": [schema, {"type": "array", "items": schema, "maxItems": RECORD_LIMIT}]}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
