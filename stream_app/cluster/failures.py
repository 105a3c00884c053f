"""Finds out why Kafka could not be used. Its clients report most causes as one timeout."""

import socket
import ssl

from kafka import errors

from stream_app.cluster.connection import Connection
from stream_app.errors import TreewireError

PROBE_SECONDS = 2
# The one request that a broker answers before any login: ApiVersions, version 0.
GREETING = bytes.fromhex("0000000a 0012 0000 00000001 ffff")
TLS_ALERT = b"\x15"
LOGIN_ERRORS = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


class UnreachableError(TreewireError):
    """Kafka does not answer. Unlike a refused login or a missing right, it may pass by itself."""


def explain(connection: Connection, error: errors.KafkaError) -> TreewireError:
    """The sentence for one of kafka-python's errors."""
    where = f"Kafka at {', '.join(connection.servers)}"
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return TreewireError(
            f"{where} refused the user {connection.sasl_username!r}: check --sasl-username, "
            "--sasl-password and --sasl-mechanism."
        )
    if isinstance(error, LOGIN_ERRORS):
        return TreewireError(
            f"{where} takes no {connection.sasl_mechanism} login on that port: check "
            "--sasl-mechanism."
        )
    if isinstance(error, errors.AuthorizationError):
        return TreewireError(
            f"{where} denied a right ({error}): `treewire check` lists those that are missing."
        )
    if not error.retriable:
        return TreewireError(f"{where} reported {error}.")

    failures = []
    for address in connection.addresses[:3]:
        if not (failure := _probe(connection, address, where)):
            return _explain_silence(connection, where)
        failures.append(failure)
    return failures[0]


def _explain_silence(connection: Connection, where: str) -> TreewireError:
    login = "" if connection.sasl_mechanism else "whether it needs a login (--sasl-mechanism) and "
    return UnreachableError(
        f"{where} accepts connections but did not answer in time: check {login}that its "
        "advertised addresses can be reached from here."
    )


def _probe(connection: Connection, address: tuple[str, int], where: str) -> TreewireError | None:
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
                f"{where} broke off the TLS handshake: check --tls-cert, or give --no-tls if that "
                "port does not use TLS."
            )
        answer = b""
    if answer == TLS_ALERT:
        return TreewireError(f"{where} demands TLS: give --tls, or --tls-ca with its authority.")
    if answer != b"\0":  # the first byte of a short answer's length
        return UnreachableError(f"{where} does not answer as a broker does: check the port.")
    return None
