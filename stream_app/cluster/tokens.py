"""Tokens for SASL OAUTHBEARER: from an OIDC provider, or signed for Amazon MSK."""

import base64
import ssl
import threading
import time
from abc import abstractmethod
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_app.errors import InputError, TreewireError

TIMEOUT_SECONDS = 10
RENEWAL_SHARE = 0.5
"""A token is renewed after this share of its life, so that an outage of its source can pass."""
REFUSALS = (400, 401, 403)


class TokenError(TreewireError, ConnectionError):
    """No token could be had. The Kafka clients take it for a failed connection, and try again."""

    def __init__(self, message: str, may_pass: bool) -> None:
        super().__init__(message)
        self.may_pass = may_pass


class Tokens(AbstractTokenProvider):
    """One current token, which all the clients of a connection share."""

    def __init__(self, extensions: Mapping[str, str]) -> None:
        self._extensions = dict(extensions)
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0
        self._lock = threading.Lock()

    def token(self) -> str:
        with self._lock:
            # The wall clock, since tokens also expire while the machine is suspended.
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token, lifetime = self._issue()
                except TokenError:
                    if time.time() >= self._expires_at:
                        raise
                    self._renew_at = min(time.time() + TIMEOUT_SECONDS, self._expires_at)
                else:
                    self._renew_at = now + RENEWAL_SHARE * lifetime
                    self._expires_at = now + lifetime
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions

    @abstractmethod
    def _issue(self) -> tuple[str, float]:
        """A new token, and its lifetime in seconds."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class _Refusal(msgspec.Struct):
    error: str
    error_description: str | None = None


class OidcTokens(Tokens):
    """The client credentials grant of RFC 6749, section 4.4."""

    def __init__(
        self,
        url: str,
        client_id: str,
        secret: str,
        scope: str | None,
        extensions: Mapping[str, str],
        context: ssl.SSLContext,
    ) -> None:
        super().__init__(extensions)
        self._url, self._secret, self._context = url, secret, context
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._login = base64.b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode())

    def _issue(self) -> tuple[str, float]:
        request = Request(self._url, urlencode(self._form).encode(), {"Accept": "application/json"})
        request.add_unredirected_header("Authorization", f"Basic {self._login.decode()}")
        may_pass = True
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS, context=self._context) as response:
                grant = msgspec.json.decode(response.read(), type=_Grant, strict=False)
            return grant.access_token, grant.expires_in
        except HTTPError as error:
            reason = f"it answered {error.code}, {_reason(error)}".replace(self._secret, "***")
            may_pass = error.code not in REFUSALS
        except (OSError, HTTPException) as error:
            reason = str(getattr(error, "reason", error))
        except (msgspec.MsgspecError, UnicodeDecodeError):
            reason = "its answer holds no access_token"
        raise TokenError(f"{self._url} gave no token: {reason.rstrip('.')}.", may_pass)


class MskTokens(Tokens):
    """Signed on this machine, with the credentials that AWS's libraries find."""

    def __init__(self, region: str) -> None:
        super().__init__({})
        try:
            from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        except ImportError as error:
            raise InputError(
                'AWS_MSK_IAM needs the "msk" extra: run `pip install ".[msk]"` in a clone.'
            ) from error
        self._sign, self._region = generate_auth_token, region

    def _issue(self) -> tuple[str, float]:
        try:
            token, expiry_ms = self._sign(self._region)
        except AttributeError:  # how the signer fails when there are no credentials
            raise TokenError("AWS_MSK_IAM found no AWS credentials.", may_pass=True) from None
        except Exception as error:  # botocore's errors have no common class
            raise TokenError(f"AWS's signer failed: {error}", may_pass=True) from error
        return token, expiry_ms / 1000 - time.time()


def _reason(error: HTTPError) -> str:
    try:
        refusal = msgspec.json.decode(error.read(), type=_Refusal)
    except (OSError, HTTPException, msgspec.MsgspecError, UnicodeDecodeError):
        return str(error.reason)
    return ": ".join(filter(None, (refusal.error, refusal.error_description)))[:300]
