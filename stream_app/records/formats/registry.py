"""A client of a schema registry with Confluent's API."""

import base64
import re
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import Request, urlopen
from uuid import UUID

import msgspec

from stream_app.errors import InputError, TreewireError
from stream_app.records.formats.deserializer import Schema
from stream_app.records.limits import RecordError
from stream_app.tls import client_context

Query = dict[str, str]
TIMEOUT_SECONDS = 5
_LARGEST_ID = 2**31 - 1
"""A registry answers a request for a larger one as it does a wrong address."""
_DENIED = 40301
_CONTEXT = re.compile(r":\.[^:]*:")
"""What a subject starts with, if it names its context."""


class RegistryUnavailableError(TreewireError):
    """Says nothing about the records: read the same ones again later."""


class _NoSuchPageError(RegistryUnavailableError):
    pass


class _Reference(msgspec.Struct):
    subject: str
    version: int
    name: str = ""


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None
    subject: str | None = None


class _Failure(msgspec.Struct):
    error_code: int = 0
    message: str = ""


class Registry:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.netloc:
            raise InputError("The schema registry's address must start with http:// or https://.")
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._login = unquote(f"{parts.username}:{parts.password or ''}") if parts.username else ""
        self._context = client_context() if parts.scheme == "https" else None
        self._has_answered = False

    def schemas(self, schema_id: int | UUID, subject: str) -> tuple[str, list[Schema]]:
        """A schema's type; and the schemas that it refers to, followed by itself.

        Raises RecordError only if the registry itself says that it has no such schema to give.
        """
        path, query, answer = self._find(schema_id, subject)
        kind, form = answer.schema_type or "AVRO", {}
        if kind == "JSON":  # its messages can be read without it
            return kind, []
        if kind == "PROTOBUF":  # protoc does not accept all the text that Confluent's registry has
            form = {"format": "serialized"}
            with suppress(RecordError):
                answer = self._fetch(path, query | form)
        return kind, self._with_references(f"{schema_id}.proto", answer, form, set())

    def _find(self, schema_id: int | UUID, subject: str) -> tuple[str, Query, _Answer]:
        """The request that gives the schema, and its answer."""
        if isinstance(schema_id, UUID):
            path = f"schemas/guids/{schema_id}"
            try:
                return path, {}, self._fetch(path, {})
            except _NoSuchPageError:  # if the address is right, the registry is older than GUIDs
                with suppress(RecordError):
                    self._find(_LARGEST_ID, "")
                raise RecordError("is not in the registry, which has no GUIDs") from None
        if schema_id > _LARGEST_ID:
            raise RecordError("is not in the registry")
        path = f"schemas/ids/{schema_id}"
        # Each context has ids of its own, and the subject finds the right one. But a topic need
        # not use the subject that is named after it.
        if subject:
            with suppress(RecordError):
                return path, {"subject": subject}, self._fetch(path, {"subject": subject})
        return path, {}, self._fetch(path, {})

    def _with_references(
        self, name: str, answer: _Answer, form: Query, fetched: set[tuple[str, str]]
    ) -> list[Schema]:
        schemas, context = [], _CONTEXT.match(answer.subject or "")
        for reference in answer.references or ():
            subject = reference.subject
            if context and not _CONTEXT.match(subject):
                subject = context[0] + subject
            path = f"subjects/{quote(subject, safe='')}/versions/{reference.version}"
            # Protobuf needs a file under each name by which it is imported.
            if (key := (path, reference.name if form else "")) not in fetched:
                fetched.add(key)
                # Schemas go on referring to a version that was soft-deleted.
                referred = self._fetch(path, {"deleted": "true"} | form)
                referred.subject = subject
                schemas += self._with_references(reference.name, referred, form, fetched)
        return [*schemas, Schema(name, answer.schema)]

    def _fetch(self, path: str, query: Query) -> _Answer:
        request = Request(f"{self.url}/{path}?{urlencode(query)}".rstrip("?"))
        unavailable = RegistryUnavailableError
        if self._login:
            login = base64.b64encode(self._login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS, context=self._context) as response:
                answer = msgspec.json.decode(response.read(), type=_Answer)
            self._has_answered = True
            return answer
        except HTTPError as error:
            failure = _failure(error)
            reason = f"it answered {error.code} {failure.message[:200].rstrip('.') or error.reason}"
            # The registry's own codes add two digits to the status. A bare 404 is a proxy or a
            # wrong path, and must not cost any records; nor must a login that is denied everything.
            if error.code in (404, 422) and failure.error_code // 100 == error.code:
                raise RecordError(f"is not in the registry ({reason})") from None
            if failure.error_code == _DENIED and self._has_answered:
                raise RecordError(f"is not open to this user ({reason})") from None
            if error.code == 404:
                unavailable = _NoSuchPageError
        except (OSError, HTTPException) as error:
            reason = str(getattr(error, "reason", error))
        except msgspec.MsgspecError:
            reason = "its answer was not a schema"
        raise unavailable(f"The schema registry at {self.url} failed: {reason}.")


def _failure(error: HTTPError) -> _Failure:
    try:
        return msgspec.json.decode(error.read(), type=_Failure)
    except (OSError, HTTPException, msgspec.MsgspecError, UnicodeDecodeError):
        return _Failure()
