"""Messages in Confluent's framing, whose schemas come by id from a registry with its API."""

import base64
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

import msgspec
import numpy as np

from stream_app.errors import InputError, TreewireError
from stream_app.records import limits
from stream_app.records.batch import pick
from stream_app.records.formats.avro import Avro
from stream_app.records.formats.deserializer import PREFIX_BYTES, Decoded, Deserializer
from stream_app.records.limits import RecordError
from stream_app.records.spec import RecordSpec
from stream_app.tls import client_context

FORMATS: dict[str, Callable[[list[str]], Deserializer]] = {"AVRO": Avro}
"""By the registry's `schemaType`. Each is given a schema's references, and then the schema."""
TIMEOUT_SECONDS = 5
REFUSAL_SECONDS = 60
"""How long an unusable schema is not asked for again."""
_LARGEST_ID = 2**31 - 1
"""A registry answers a request for a larger one as it does a wrong address."""
_DENIED = 40301
_MOST_KEPT = 10_000
_FEWEST_FOR_FAST_PATH = 64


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
    error_code: int = 0
    message: str = ""


class Registry(Deserializer):
    """Reads each message by the schema that it was written with, so schemas may evolve freely."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.netloc:
            raise InputError("The schema registry's address must start with http:// or https://.")
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._login = unquote(f"{parts.username}:{parts.password or ''}") if parts.username else ""
        self._context = client_context() if parts.scheme == "https" else None
        self._schemas: dict[int, Deserializer] = {}
        self._refused: dict[int, tuple[float, str]] = {}

    @staticmethod
    def accepts(value: bytes) -> bool:
        return PREFIX_BYTES <= len(value) <= limits.MESSAGE_BYTES and value[0] == 0

    def decode(self, value: bytes) -> Any:
        return self._deserializer(value).decode(value)

    def decode_many(self, values: Sequence[bytes], spec: RecordSpec, labels: bool) -> Decoded:
        # NumPy cuts each message to its first eight bytes, of which the shift keeps the prefix.
        prefixes = np.array(values, "S8").view(">u8") >> 8 * (8 - PREFIX_BYTES)
        distinct, counts = np.unique(prefixes, return_counts=True)
        batches, left = [], np.ones(len(values), bool)
        for prefix in distinct[counts >= _FEWEST_FOR_FAST_PATH]:
            own = np.flatnonzero(prefixes == prefix)
            if self.accepts(first := values[own[0]]):
                with suppress(RecordError):  # `decode` then refuses each of these messages
                    decoded = self._deserializer(first).decode_many(pick(values, own), spec, labels)
                    for batch in decoded[0]:
                        batch.positions = own[batch.positions]
                        left[batch.positions] = False
                        batches.append(batch)
        return batches, np.flatnonzero(left).tolist()

    def _deserializer(self, value: bytes) -> Deserializer:
        """Raises RecordError only if the registry itself says that it has no schema to use."""
        schema_id = int.from_bytes(value[1:PREFIX_BYTES])
        if schema_id not in self._schemas:
            until, reason = self._refused.get(schema_id, (0.0, ""))
            if time.monotonic() < until:
                raise RecordError(reason, "unknown_schema")
            try:
                self._schemas[schema_id] = self._load(schema_id)
            except RecordError as error:
                reason = f"The record's schema, with id {schema_id}, {error}."
                if len(self._refused) > _MOST_KEPT:
                    self._refused.clear()
                self._refused[schema_id] = time.monotonic() + REFUSAL_SECONDS, reason
                raise RecordError(reason, "unknown_schema") from None
        return self._schemas[schema_id]

    def _load(self, schema_id: int) -> Deserializer:
        if schema_id > _LARGEST_ID:
            raise RecordError("is not in the registry")
        answer = self._fetch(f"schemas/ids/{schema_id}")
        if (kind := answer.schema_type or "AVRO") not in FORMATS:
            raise RecordError(f"is {kind[:20]}, not Avro")
        return FORMATS[kind](self._with_references(answer, set()))

    def _with_references(self, answer: _Answer, fetched: set[str]) -> list[str]:
        schemas = []
        for reference in answer.references or ():
            path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
            if path not in fetched:
                fetched.add(path)
                # Schemas go on referring to a version that was soft-deleted.
                schemas += self._with_references(self._fetch(f"{path}?deleted=true"), fetched)
        return [*schemas, answer.schema]

    def _fetch(self, path: str) -> _Answer:
        request = Request(f"{self.url}/{path}")
        if self._login:
            login = base64.b64encode(self._login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS, context=self._context) as response:
                return msgspec.json.decode(response.read(), type=_Answer)
        except HTTPError as error:
            failure = _failure(error)
            reason = f"it answered {error.code} {failure.message[:200].rstrip('.') or error.reason}"
            # The registry's own codes add two digits to the status. A bare 404 is a proxy or a
            # wrong path, and must not cost any records; nor must a login that is denied everything.
            if error.code in (404, 422) and failure.error_code // 100 == error.code:
                raise RecordError(f"is not in the registry ({reason})") from None
            if failure.error_code == _DENIED and self._schemas:
                raise RecordError(f"is not open to this user ({reason})") from None
        except (OSError, HTTPException) as error:
            reason = str(getattr(error, "reason", error))
        except msgspec.MsgspecError:
            reason = "its answer was not a schema"
        raise RegistryUnavailableError(f"The schema registry at {self.url} failed: {reason}.")


def _failure(error: HTTPError) -> _Failure:
    try:
        return msgspec.json.decode(error.read(), type=_Failure)
    except (OSError, HTTPException, msgspec.MsgspecError, UnicodeDecodeError):
        return _Failure()
