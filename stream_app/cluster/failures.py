"""Finds out why Kafka could not be used. kafka-python reports most causes as one timeout."""

import asyncio
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

from kafka import errors as kafka_errors

from stream_app.cluster.connection import Connection
from stream_app.cluster.tokens import TokenError
from stream_app.errors import TreewireError

PROBE_SECONDS = 3
# The one request that a broker answers before any login: ApiVersions, version 0.
GREETING = bytes.fromhex("0000000a 0012 0000 00000001 ffff")
TLS_ALERT = b"\x15"
MAY_PASS = (kafka_errors.UnknownBrokerIdError, kafka_errors.SaslAuthenticationFailedError)
"""kafka-python calls these final, but a broker may be back, or a token renewed, by now."""

Address = tuple[str, int]


class UnreachableError(TreewireError):
    """Kafka does not answer. Unlike a refused login or a missing right, it may pass by itself."""


def describe(error: BaseException) -> str:
    """A Kafka error's name and the broker's message, or else what the protocol says it means."""
    name = type(error).__name__
    detail = ", ".join(map(str, filter(None, error.args))) or getattr(error, "description", None)
    return f"{name}: {detail.rstrip('.')}" if detail else name


def explain(connection: Connection, error: kafka_errors.KafkaError | TokenError) -> TreewireError:
    where = _where(connection)
    if isinstance(error, TokenError):
        return (UnreachableError if error.may_pass else TreewireError)(str(error))
    if isinstance(error, kafka_errors.AuthorizationError):
        return TreewireError(
            f"{where} denied a right ({describe(error)}): `treewire check` lists those that are "
            "missing."
        )
    if not (error.retriable or isinstance(error, MAY_PASS)):
        return TreewireError(f"{where} reported {describe(error)}.")
    try:
        working_servers(connection)
    except TreewireError as failure:
        return failure
    return UnreachableError(
        f"{where} answers, but a request failed ({describe(error)}): check that its brokers are "
        "up, and that their advertised addresses can be reached from here."
    )


def working_servers(connection: Connection) -> list[str]:
    """The bootstrap servers that accept this client. If none does, raises the reason."""

    def probe(address: Address) -> TreewireError | None:
        return _greet(connection, address) or asyncio.run(_log_in(connection, address))

    # In threads, since the caller's own may be running an event loop.
    with ThreadPoolExecutor(len(connection.addresses)) as threads:
        results = dict(
            zip(connection.servers, threads.map(probe, connection.addresses), strict=True)
        )
    if working := [server for server, failure in results.items() if not failure]:
        return working
    failures = [failure for failure in results.values() if failure]
    raise min(failures, key=lambda failure: isinstance(failure, UnreachableError))


def _where(connection: Connection) -> str:
    return f"Kafka at {', '.join(connection.servers)}"


def _greet(connection: Connection, address: Address) -> TreewireError | None:
    where = _where(connection)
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


async def _log_in(connection: Connection, address: Address) -> TreewireError | None:
    """With aiokafka: kafka-python loses a refusal that arrives together with the hang-up."""
    from aiokafka import errors
    from aiokafka.protocol.metadata import MetadataRequest

    from stream_app.cluster.aio import BrokerLink, aiokafka_options

    where, options = _where(connection), aiokafka_options(connection)
    del options["bootstrap_servers"]
    link = BrokerLink(*address, request_timeout_ms=PROBE_SECONDS * 1000, **options)
    try:
        await link.connect()
        try:
            await link.send(MetadataRequest([]))
        except errors.KafkaConnectionError:
            if connection.sasl_mechanism:
                raise
            return UnreachableError(
                f"{where} hung up after the greeting, as it does when it needs a login: check "
                "--sasl-mechanism."
            )
        finally:
            await link.close()
    except TokenError as error:
        return explain(connection, error)
    except errors.SaslAuthenticationFailed as error:
        user = f"the user {connection.sasl_username!r}" if connection.sasl_username else "the login"
        settings = "--sasl-username, --sasl-password and --sasl-mechanism"
        advice = "what the token is issued for" if connection.tokens else settings
        return TreewireError(f"{where} refused {user} ({describe(error)}): check {advice}.")
    except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        return TreewireError(
            f"{where} takes no {connection.sasl_mechanism} login on that port: check "
            "--sasl-mechanism."
        )
    except (errors.KafkaError, OSError) as error:
        return UnreachableError(f"{where} broke off the connection ({describe(error)}).")
    return None
