"""What aiokafka needs to use a Connection, and a connection class that mends two of its faults."""

import asyncio
from typing import Any

from aiokafka import conn
from aiokafka.abc import AbstractTokenProvider

from stream_app.cluster.connection import Connection
from stream_app.cluster.tokens import Tokens


def aiokafka_options(connection: Connection) -> dict[str, Any]:
    options = connection.client_options()
    if connection.tokens:
        options["sasl_oauth_token_provider"] = _AsyncTokens(connection.tokens)
    return options


class _AsyncTokens(AbstractTokenProvider):
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def token(self) -> str:
        return await asyncio.to_thread(self._tokens.token)

    def extensions(self) -> dict[str, str]:
        return self._tokens.extensions()


class _OAuthAuthenticator(conn.OAuthAuthenticator):
    async def step(self, payload: bytes | None) -> tuple[bytes, bool] | None:
        # aiokafka takes a refusal for success. Once it is acknowledged (RFC 7628, section 3.2.3),
        # the broker fails the login and gives its reason.
        return (b"\x01", True) if payload else await super().step(payload)


class BrokerLink(conn.AIOKafkaConnection):
    """A request times out only once no bytes move, so a large one can cross a slow link."""

    _reader: Any
    _writer: Any

    def authenticator_oauth(self) -> _OAuthAuthenticator:
        return _OAuthAuthenticator(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    def send(self, request: Any, expect_response: bool = True) -> Any:
        waiting = super().send(request, expect_response)
        if not expect_response:
            return waiting
        waiting.close()
        return self._wait_for(self._requests[-1][-1])

    async def _wait_for(self, response: asyncio.Future[Any]) -> Any:
        try:
            while not response.done():
                before = self._traffic()
                await asyncio.wait([response], timeout=self._request_timeout)
                if not response.done() and self._traffic() == before:
                    raise TimeoutError
            return response.result()
        finally:
            response.cancel()

    def _traffic(self) -> object:
        """A value that changes whenever bytes are sent or received."""
        if not self._writer:
            return None
        unsent = self._writer.transport.get_write_buffer_size()
        return unsent, len(self._reader._buffer), self._last_action
