"""Finds out why Kafka could not be used. kafka-python reports most causes as one timeout."""

import asyncio
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

from kafka.errors import AuthorizationError, KafkaError

from stream_app.cluster.connection import Connection
from stream_app.errors import TreewireError

PROBED_SERVERS = 3
PROBE_SECONDS = 3
# The one request that a broker answers before any login: ApiVersions, version 0.
GREETING = bytes.fromhex("0000000a 0012 0000 00000001 ffff")
TLS_ALERT = b"\x15"

Address = tuple[str, int]


class UnreachableError(TreewireError):
    """Kafka does not answer. Unlike a refused login or a missing right, it may pass by itself."""


def explain(connection: Connection, error: KafkaError) -> TreewireError:
    where = f"Kafka at {', '.join(connection.servers)}"
    if isinstance(error, AuthorizationError):
        return TreewireError(
            f"{where} denied a right ({error}): `treewire check` lists those that are missing."
        )
    if not error.retriable:
        return TreewireError(f"{where} reported {error}.")

    def probe(address: Address) -> TreewireError | None:
        failure = _greet(connection, address, where)
        if failure or not connection.sasl_mechanism:
            return failure
        return asyncio.run(_log_in(connection, address, where))

    # In threads, since the caller's own may be running an event loop.
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(probe, connection.addresses[:PROBED_SERVERS]))
    failures = [failure for failure in results if failure]
    if len(failures) == len(results):
        return min(failures, key=lambda failure: isinstance(failure, UnreachableError))
    login = "" if connection.sasl_mechanism else "whether it needs a login (--sasl-mechanism) and "
    return UnreachableError(
        f"{where} accepts connections but did not answer in time: check {login}that its "
        "advertised addresses can be reached from here."
    )


def _greet(connection: Connection, address: Address, where: str) -> TreewireError | None:
    try:
        plain = socket.create_connection(address, PROBE_SECONDS)
    except OSError as error:
        return UnreachableError(
            f"{where} cannot be reached ({error.strerror or error}): check --bootstrap-servers, "
            "or start one with `treewire broker`."
        )
    context = connection.ssl_context
    try:
        with context.wrap_socket(plain, server_hostname=address[0]) if context else plain as link:
            link.sendall(GREETING)
            answer = link.recv(1)
    except ssl.SSLCertVerificationError as error:
        return TreewireError(
            f"The certificate of {where} is not trusted ({error.verify_message.rstrip('.')}): "
            "check --tls-ca and the host's name."
        )
    except OSError as error:
        if "ALERT" in str(error):
            return TreewireError(
                f"{where} demands a client certificate that it trusts: check --tls-cert."
            )
        if context and not isinstance(error, TimeoutError):
            return UnreachableError(
                f"{where} broke off the TLS handshake: check the client certificate (--tls-cert), "
                "or give --no-tls if that port does not use TLS."
            )
        answer = b""
    if answer == TLS_ALERT:
        return TreewireError(f"{where} demands TLS: give --tls, or --tls-ca with its authority.")
    if answer != b"\0":  # the first byte of a short answer's length
        return UnreachableError(f"{where} does not answer as a broker does: check the port.")
    return None


async def _log_in(connection: Connection, address: Address, where: str) -> TreewireError | None:
    """With aiokafka: kafka-python loses a refusal that arrives together with the hang-up."""
    from aiokafka import errors
    from aiokafka.conn import create_conn

    options = connection.client_options()
    del options["bootstrap_servers"]
    try:
        link = await create_conn(*address, request_timeout_ms=PROBE_SECONDS * 1000, **options)
        await link.close()
    except errors.SaslAuthenticationFailed:
        return TreewireError(
            f"{where} refused the user {connection.sasl_username!r}: check --sasl-username, "
            "--sasl-password and --sasl-mechanism."
        )
    except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        return TreewireError(
            f"{where} takes no {connection.sasl_mechanism} login on that port: check "
            "--sasl-mechanism."
        )
    except (errors.KafkaError, OSError):
        return UnreachableError(f"{where} broke off the login.")
    return None
