"""kafka-python's clients, opened and closed so that a failure is one clear sentence."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError
from kafka.net.compat import KafkaNetClient

from stream_app.cluster.connection import Connection
from stream_app.cluster.failures import explain

Client = TypeVar("Client", KafkaAdminClient, KafkaConsumer, KafkaProducer)

CONNECT_MS = 5_000
CLOSE_SECONDS = 5


def open_admin(connection: Connection) -> AbstractContextManager[KafkaAdminClient]:
    return _open(KafkaAdminClient, KafkaAdminClient.close, connection, request_timeout_ms=15_000)


def open_consumer(connection: Connection, **options: Any) -> AbstractContextManager[KafkaConsumer]:
    """Reads committed messages from the earliest, in no group unless `options` name one."""
    defaults = {
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "allow_auto_create_topics": False,
    }
    return _open(KafkaConsumer, KafkaConsumer.close, connection, **defaults | options)


def open_producer(connection: Connection, **options: Any) -> AbstractContextManager[KafkaProducer]:
    """Idempotent, and acknowledged by all replicas. Only a send's future says if it arrived."""
    defaults = {"allow_auto_create_topics": False, "max_block_ms": 15_000}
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
    try:
        client = _connect(kind, connection.client_options() | defaults | options)
        try:
            yield client
        finally:
            close(client)
    except KafkaError as error:
        raise explain(connection, error) from error


def _connect(kind: type[Client], options: dict[str, Any]) -> Client:
    # A constructor that fails leaves its network thread running, one more on each retry.
    networks: list[KafkaNetClient] = []

    def network(**settings: Any) -> KafkaNetClient:
        networks.append(KafkaNetClient(**settings))
        return networks[-1]

    try:
        return kind(kafka_client=network, **options)
    except BaseException:
        for abandoned in networks:
            abandoned.close()
        raise
