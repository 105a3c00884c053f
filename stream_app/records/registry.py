"""Schemas by id, from a registry with Confluent's API."""

import base64
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

import fastavro
import msgspec

from stream_app.errors import InputError, TreewireError
from stream_app.records.limits import RecordError

TIMEOUT_SECONDS = 5
REFUSAL_SECONDS = 60
"""How long an unusable schema is not asked for again."""
_UNKNOWN_SCHEMA = 40403
_MOST_KEPT = 10_000


class RegistryUnavailableError(TreewireError):
    """Says nothing about the records: read the same ones again later."""


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Failure(msgspec.Struct):
    error_code: int


class Schemas:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.netloc:
            raise InputError("The schema registry's address must start with http:// or https://.")
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._login = unquote(f"{parts.username}:{parts.password or ''}") if parts.username else ""
        self._schemas: dict[int, Any] = {}
        self._refused: dict[int, tuple[float, str]] = {}

    def get(self, schema_id: int) -> Any:
        """A parsed schema. RecordError if the registry itself says that it has none to use."""
        if schema_id not in self._schemas:
            until, reason = self._refused.get(schema_id, (0.0, ""))
            if time.monotonic() < until:
                raise RecordError(reason, "unknown_schema")
            try:
                self._schemas[schema_id] = self._load(f"schemas/ids/{schema_id}", {}, set())
            except RecordError as error:
                reason = f"The record's schema, with id {schema_id}, {error}."
                if len(self._refused) > _MOST_KEPT:
                    self._refused.clear()
                self._refused[schema_id] = time.monotonic() + REFUSAL_SECONDS, reason
                raise RecordError(reason, "unknown_schema") from None
        return self._schemas[schema_id]

    def _load(self, path: str, named: dict[str, Any], loaded: set[str]) -> Any:
        loaded.add(path)
        answer = self._fetch(path)
        if answer.schema_type not in (None, "AVRO"):
            raise RecordError(f"is {answer.schema_type[:20]}, not Avro")
        for reference in answer.references or ():
            other = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
            if other not in loaded:
                self._load(other, named, loaded)
        try:
            return fastavro.parse_schema(msgspec.json.decode(answer.schema), named)
        except Exception as error:  # fastavro raises many kinds
            raise RecordError(f"is not valid Avro: {str(error)[:200]}") from None

    def _fetch(self, path: str) -> _Answer:
        request = Request(f"{self.url}/{path}")
        if self._login:
            login = base64.b64encode(self._login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                return msgspec.json.decode(response.read(), type=_Answer)
        except HTTPError as error:
            if error.code == 404 and _error_code(error) == _UNKNOWN_SCHEMA:
                raise RecordError("is not in the registry") from None
            # A bare 404 is a proxy or a wrong path, and must not cost any records.
            reason = f"it answered {error.code} {error.reason}"
        except (OSError, HTTPException) as error:
            reason = str(getattr(error, "reason", error))
        except msgspec.MsgspecError:
            reason = "its answer was not a schema"
        raise RegistryUnavailableError(f"The schema registry at {self.url} failed: {reason}.")


def _error_code(error: HTTPError) -> int | None:
    try:
        return msgspec.json.decode(error.read(), type=_Failure).error_code
    except (OSError, HTTPException, msgspec.MsgspecError):
        return None
