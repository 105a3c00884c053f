"""kafka-python's clients, opened and closed so that a failure is one clear sentence."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import count
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient

from stream_app.cluster.connection import Connection
from stream_app.cluster.failures import explain, working_servers
from stream_app.cluster.tokens import TokenError

Client = TypeVar("Client", KafkaAdminClient, KafkaConsumer, KafkaProducer)

CONNECT_MS = 5_000
CLOSE_SECONDS = 5
FAILOVER_SECONDS = 20
"""Kafka lists a dead broker until its session ends, which by default takes 9 s."""
BLIND_ATTEMPTS = 5
"""How often a request is tried while no broker at all is connected."""
BROKER_FAILURES = (
    errors.KafkaConnectionError,
    errors.KafkaTimeoutError,
    errors.NodeNotReadyError,
    errors.RequestTimedOutError,
    errors.UnknownBrokerIdError,
)


class _Admin(KafkaAdminClient):
    """Tries another broker when the one that it picked is down. kafka-python's own gives up."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._manager.run = partial(self._run_with_failover, self._manager.run)

    def _run_with_failover(self, run: Callable[..., Any], *call: Any) -> Any:
        deadline = time.monotonic() + FAILOVER_SECONDS
        for attempt in count(1):
            try:
                return run(*call)
            except BROKER_FAILURES:
                is_connected = run(self._forget_routes)
                if time.monotonic() > deadline or (attempt >= BLIND_ATTEMPTS and not is_connected):
                    raise
                time.sleep(0.1)

    async def _forget_routes(self) -> bool:
        """Also says whether any broker is connected."""
        self._controller_id = None
        self._manager.cluster._coordinators.clear()
        return bool(self._manager.least_used_connections())


def open_admin(connection: Connection) -> AbstractContextManager[KafkaAdminClient]:
    return _open(_Admin, KafkaAdminClient.close, connection, request_timeout_ms=15_000)


def open_consumer(connection: Connection, **options: Any) -> AbstractContextManager[KafkaConsumer]:
    """Reads committed messages from the earliest, in no group unless `options` name one."""
    defaults = {
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        # `end_offsets` goes on asking a broker that is no longer the leader until this has passed.
        "metadata_max_age_ms": 2_000,
    }
    return _open(KafkaConsumer, KafkaConsumer.close, connection, **defaults | options)


def open_producer(connection: Connection, **options: Any) -> AbstractContextManager[KafkaProducer]:
    """Idempotent, and acknowledged by all replicas. Only a send's future says if it arrived."""
    defaults = {"max_block_ms": 15_000}
    return _open(
        KafkaProducer,
        lambda producer: producer.close(timeout=CLOSE_SECONDS),
        connection,
        **defaults | options,
    )


@contextmanager
def _open(
    kind: type[Client], close: Callable[[Client], None], connection: Connection, **options: Any
) -> Iterator[Client]:
    defaults = {
        "client_id": connection.app_id,
        "bootstrap_timeout_ms": CONNECT_MS,
        "reconnect_backoff_max_ms": 2_000,
    }
    options = connection.client_options() | defaults | options
    try:
        if connection.tokens:
            connection.tokens.token()  # inside the client, a failure would only show as a timeout
        try:
            client = _connect(kind, options)
        except errors.KafkaTimeoutError:  # one server that stays silent can take all the time
            client = _connect(kind, options | {"bootstrap_servers": working_servers(connection)})
        try:
            yield client
        finally:
            close(client)
    except (errors.KafkaError, TokenError) as error:
        raise explain(connection, error) from error


def _connect(kind: type[Client], options: dict[str, Any]) -> Client:
    # A constructor that fails leaves its network thread running, one more on each retry.
    networks: list[KafkaNetClient] = []

    def network(**settings: Any) -> KafkaNetClient:
        networks.append(KafkaNetClient(**settings, socket_connection_setup_timeout_ms=CONNECT_MS))
        # kafka-python 3.0 takes this setting, but does not pass it on.
        networks[-1].cluster.config["allow_auto_create_topics"] = False
        return networks[-1]

    try:
        return kind(kafka_client=network, **options)
    except BaseException:
        for abandoned in networks:
            abandoned.close()
        raise
