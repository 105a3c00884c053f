"""Where Kafka is and how to log in: one set of settings for kafka-python and aiokafka."""

import logging
import re
import ssl
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from stream_app.errors import InputError

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
WIRE_LOGS = ("kafka.protocol.parser", "kafka.net.connection", "aiokafka.conn")
"""At debug level these write out every request, and so the login."""

Role = Literal[
    "records",
    "blocks",
    "models-changelog",
    "windows",
    "identity",
    "snapshots",
    "predictions",
    "dead-letters",
]
"""What one of the app's own topics holds, and the last part of its name."""


class Secret(str):
    """Text that hides in a repr. kafka-python logs its whole configuration at debug level."""

    def __repr__(self) -> str:
        return "'***'"


@dataclass(frozen=True)
class Connection:
    bootstrap_servers: str = "localhost:9092"
    app_id: str = "treewire"
    tls: bool | None = None
    """None turns it on with any other setting below, so no password travels bare by accident."""
    tls_ca: str | Path | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    tls_key_password: str | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = None

    def __post_init__(self) -> None:
        for name in ("tls_key_password", "sasl_password"):
            if secret := getattr(self, name):
                object.__setattr__(self, name, Secret(secret))
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.app_id):
            raise InputError(
                f"The app id {self.app_id!r} cannot start a topic's name: use up to 200 ASCII "
                "letters, digits, dots, dashes and underscores."
            )
        login = (self.sasl_mechanism, self.sasl_username, self.sasl_password)
        if any(login) and not all(login):
            raise InputError("SASL needs --sasl-mechanism, --sasl-username and --sasl-password.")
        if self.sasl_mechanism and self.sasl_mechanism not in MECHANISMS:
            raise InputError(f"The SASL mechanism must be one of {', '.join(MECHANISMS)}.")
        for name in WIRE_LOGS if self.sasl_mechanism else ():
            logging.getLogger(name).addFilter(_is_above_debug)
        if self.tls_key and not self.tls_cert:
            raise InputError("--tls-key needs its certificate, --tls-cert.")
        if self.tls is False and (self.tls_ca or self.tls_cert):
            raise InputError("--no-tls cannot be used with --tls-ca or --tls-cert.")
        self.client_options()  # a bad address or certificate shows now, not in a retry loop

    def topic(self, role: Role) -> str:
        return f"{self.app_id}.{role}"

    @cached_property
    def addresses(self) -> list[tuple[str, int]]:
        return [_address(server.strip()) for server in self.bootstrap_servers.split(",")]

    @property
    def servers(self) -> list[str]:
        return [
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.addresses
        ]

    @cached_property
    def ssl_context(self) -> ssl.SSLContext | None:
        implied = bool(self.tls_ca or self.tls_cert or self.sasl_mechanism)
        if not (implied if self.tls is None else self.tls):
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
        except OSError as error:
            raise InputError(f"{self.tls_ca} holds no certificates in PEM form.") from error
        if self.tls_cert:
            try:  # without a password OpenSSL would ask the terminal for one
                context.load_cert_chain(self.tls_cert, self.tls_key, self.tls_key_password or "")
            except OSError as error:
                raise InputError(
                    f"{self.tls_cert} cannot be used: it must be a PEM certificate, with its own "
                    "key in it or in --tls-key, and --tls-key-password if the key is encrypted."
                ) from error
        return context

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments that every client of kafka-python and of aiokafka takes."""
        protocol = "SSL" if self.ssl_context else "PLAINTEXT"
        options: dict[str, Any] = {
            "bootstrap_servers": self.servers,
            "security_protocol": f"SASL_{protocol}" if self.sasl_mechanism else protocol,
            "ssl_context": self.ssl_context,
        }
        if self.sasl_mechanism:
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"] = self.sasl_username
            options["sasl_plain_password"] = self.sasl_password
        return options


def _is_above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


def _address(server: str) -> tuple[str, int]:
    # Providers' consoles print a listener's name in front, as in SASL_SSL://host:9093.
    match = re.fullmatch(r"(?:\w+://)?(\[[\w:.%]+\]|[\w.-]+)(?::(\d{1,5}))?", server)
    if not match or int(match[2] or 0) > 65535:
        shown = server.rpartition("@")[2]  # what precedes an @ may be a password
        raise InputError(f"A bootstrap server must be host:port and no more; check {shown!r}.")
    return match[1].strip("[]"), int(match[2] or 9092)
