"""Where Kafka is and how to log in: one set of settings for kafka-python and aiokafka."""

import logging
import os
import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from stream_app.errors import InputError
from stream_app.tls import client_context

if TYPE_CHECKING:
    from stream_app.cluster.tokens import Tokens

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM")
LOOPBACK = ("localhost", "127.0.0.1", "::1")
WIRE_LOGS = ("kafka.protocol.parser", "kafka.net.connection", "aiokafka.conn", "botocore.auth")
"""At debug level these log whole requests, which include the login."""

Role = Literal[
    "records",
    "blocks",
    "models-changelog",
    "windows",
    "identity",
    "history",
    "restore-points",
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
    """None turns it on with any setting below, so no password is sent unencrypted by accident."""
    tls_ca: str | Path | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    tls_key_password: str | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = None
    oauth_token_url: str | None = None
    oauth_scope: str | None = None
    oauth_extension: Sequence[str] = ()
    """Each is NAME=VALUE."""
    aws_region: str | None = None

    def __post_init__(self) -> None:
        for name in ("tls_key_password", "sasl_password"):
            if secret := getattr(self, name):
                object.__setattr__(self, name, Secret(secret))
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.app_id):
            raise InputError(
                f"The app id {self.app_id!r} cannot start a topic's name: use up to 200 ASCII "
                "letters, digits, dots, dashes and underscores."
            )
        self._check_login()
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
            context = client_context(self.tls_ca)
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

    @cached_property
    def tokens(self) -> "Tokens | None":
        """The source of tokens, for the mechanisms that log in with one."""
        if self.sasl_mechanism == "AWS_MSK_IAM":
            from stream_app.cluster.tokens import MskTokens

            return MskTokens(self._region())
        if self.sasl_mechanism == "OAUTHBEARER":
            from stream_app.cluster.tokens import OidcTokens

            context = client_context()  # a provider is often public while the brokers are not
            if self.tls_ca:
                context.load_verify_locations(self.tls_ca)
            return OidcTokens(
                self._token_url(),
                str(self.sasl_username),
                str(self.sasl_password),
                self.oauth_scope,
                dict(map(_extension, self.oauth_extension)),
                context,
            )
        return None

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments that every client of kafka-python takes."""
        protocol = "SSL" if self.ssl_context else "PLAINTEXT"
        options: dict[str, Any] = {
            "bootstrap_servers": self.servers,
            "security_protocol": f"SASL_{protocol}" if self.sasl_mechanism else protocol,
            "ssl_context": self.ssl_context,
        }
        if self.tokens:
            options["sasl_mechanism"] = "OAUTHBEARER"
            options["sasl_oauth_token_provider"] = self.tokens
        elif self.sasl_mechanism:
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"] = self.sasl_username
            options["sasl_plain_password"] = self.sasl_password
        return options

    def _check_login(self) -> None:
        mechanism = self.sasl_mechanism
        if mechanism and mechanism not in MECHANISMS:
            raise InputError(f"The SASL mechanism must be one of {', '.join(MECHANISMS)}.")
        login = (mechanism, self.sasl_username, self.sasl_password)
        if mechanism == "AWS_MSK_IAM":
            if self.sasl_username or self.sasl_password:
                raise InputError("AWS_MSK_IAM uses AWS's credentials, not a user and a password.")
        elif any(login) and not all(login):
            raise InputError("SASL needs --sasl-mechanism, --sasl-username and --sasl-password.")
        oauth = self.oauth_token_url or self.oauth_scope or self.oauth_extension
        if oauth and mechanism != "OAUTHBEARER":
            raise InputError("The --oauth options need --sasl-mechanism OAUTHBEARER.")

    def _token_url(self) -> str:
        try:
            parts = urlsplit(self.oauth_token_url or "")
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or "@" in parts.netloc:
            raise InputError(
                "OAUTHBEARER needs --oauth-token-url, an https:// address with no login in it."
            )
        if parts.scheme == "http" and parts.hostname not in LOOPBACK and self.tls is not False:
            raise InputError(
                "An http:// --oauth-token-url would send the client secret unencrypted: use "
                "https://, or give --no-tls."
            )
        return parts.geturl()

    def _region(self) -> str:
        named = re.search(r"\.kafka(?:-serverless)?\.([\w-]+)\.amazonaws\.", self.bootstrap_servers)
        default = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if region := self.aws_region or (named[1] if named else default):
            return region
        raise InputError("AWS_MSK_IAM needs --aws-region, since the brokers' names hold none.")


def _extension(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([A-Za-z]+)=([ -~]+)", text)  # as RFC 7628 allows
    if not match:
        raise InputError(f"--oauth-extension takes NAME=VALUE, with letters as NAME, not {text!r}.")
    return match[1], match[2]


def _is_above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


def _address(server: str) -> tuple[str, int]:
    # Providers' consoles print a listener's name in front, as in SASL_SSL://host:9093.
    match = re.fullmatch(r"(?:\w+://)?(\[[\w:.%]+\]|[\w.-]+)(?::(\d{1,5}))?", server)
    if not match or int(match[2] or 0) > 65535:
        shown = server.rpartition("@")[2]  # what precedes an @ may be a password
        raise InputError(f"A bootstrap server must be host:port and no more; check {shown!r}.")
    return match[1].strip("[]"), int(match[2] or 9092)
