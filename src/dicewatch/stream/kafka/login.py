"""Tokens for SASL/OAUTHBEARER: from an OAuth server, or signed for Amazon MSK."""

import asyncio
import base64
import logging
import math
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.client import HTTPException
from typing import Annotated, NamedTuple
from urllib.parse import quote_plus, urlencode, urlsplit

import msgspec
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 8
_RETRY_SECONDS = 2
_RENEW_AFTER = 0.5  # of a token's life, which leaves the rest for an outage of its issuer
_USE_UNTIL = 0.9


class TokenError(errors.KafkaError):  # type: ignore[misc]
    """aiokafka takes it for a connection that failed, and tries again."""


class Token(NamedTuple):
    text: str
    seconds: float


class RenewedToken(AbstractTokenProvider):  # type: ignore[misc]
    """One token for all of a process's connections. From its first use on, a thread keeps it fresh."""

    def __init__(self, issue: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._issue, self._extensions = issue, extensions
        self._text, self._trouble, self._usable_until = "", "", -math.inf
        self._first_answer = threading.Event()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    async def token(self) -> str:
        if self._renewing.ident is None:
            self._renewing.start()
        while not self._first_answer.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if time.time() > self._usable_until:
            raise TokenError(self._trouble or "the last one has expired")
        return self._text

    def _keep_renewing(self) -> None:
        while True:
            asked = time.time()  # not the monotonic clock, which stands still while a machine sleeps
            try:
                self._text, seconds = self._issue()
                self._usable_until, self._trouble = asked + _USE_UNTIL * seconds, ""
                due = asked + _RENEW_AFTER * seconds
            except TokenError as error:
                self._trouble, due = error.args[0], time.time() + _RETRY_SECONDS
                if self._text:
                    log.warning("cannot renew the token for Kafka", extra={"cause": self._trouble})
            self._first_answer.set()
            while asked <= time.time() < due:
                time.sleep(min(1, max(0, due - time.time())))


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[\w.~+/=-]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(ge=1)] = 60


class _Refusal(msgspec.Struct):
    error: Annotated[str, msgspec.Meta(pattern=r"^\w{1,64}\Z")]


def oauth_issuer(settings: Settings, tls: ssl.SSLContext) -> Callable[[], Token]:
    """The client credentials grant of RFC 6749."""
    url, secret = settings.oauth_token_url or "", settings.oauth_client_secret
    login = settings.oauth_client_id or "", secret.get_secret_value() if secret else ""
    basic = base64.b64encode(":".join(map(quote_plus, login)).encode()).decode()
    form = {
        "grant_type": "client_credentials",
        "scope": settings.oauth_scope,
        "audience": settings.oauth_audience,
    }
    body = urlencode({name: value for name, value in form.items() if value}).encode()
    server = f"{urlsplit(url).hostname} (DICEWATCH_OAUTH_TOKEN_URL)"

    def issue() -> Token:
        request = urllib.request.Request(url, body, {"Accept": "application/json"})
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=tls) as response:
                # Not strict: some servers put the seconds in quotes.
                grant = msgspec.json.decode(response.read(2**20), type=_Grant, strict=False)
        except urllib.error.HTTPError as error:
            raise TokenError(f"{server} answered HTTP {error.code}{_code_of(error)}") from None
        except (OSError, HTTPException) as error:
            raise TokenError(f"cannot reach {server}: {getattr(error, 'reason', error)}") from None
        except msgspec.DecodeError, UnicodeError:
            raise TokenError(f"the answer of {server} holds no token") from None
        return Token(grant.access_token, grant.expires_in)

    return issue


def _code_of(refusal: urllib.error.HTTPError) -> str:
    """Only the code, such as invalid_client: the description may repeat what was sent."""
    with refusal, suppress(OSError, HTTPException, msgspec.DecodeError, UnicodeError):
        return f", {msgspec.json.decode(refusal.read(2**16), type=_Refusal).error}"
    return ""


def msk_issuer(region: str) -> Callable[[], Token]:
    """With the credentials that AWS's own tools would find."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError:
        raise DicewatchError(
            "DICEWATCH_SASL_MECHANISM: AWS_MSK_IAM needs AWS's signer: install dicewatch with the extra [msk]"
        ) from None

    def issue() -> Token:
        try:
            text, expires_ms = generate_auth_token(region)
        except AttributeError:  # what the signer makes of having none
            raise TokenError("no AWS credentials were found") from None
        except Exception as error:
            raise TokenError(f"AWS's signer failed: {error}") from None
        return Token(text, expires_ms / 1000 - time.time())

    return issue
