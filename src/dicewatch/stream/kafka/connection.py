"""How to reach the cluster, and why it cannot be reached."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aiokafka import errors

from dicewatch.errors import DicewatchError
from dicewatch.options.declaring import Secret
from dicewatch.settings import Settings
from dicewatch.stream.kafka.login import RenewedToken, TokenError, msk_issuer, oauth_issuer
from dicewatch.stream.kafka.login_sessions import watch_sessions
from dicewatch.stream.kafka.wire import Broker, KafkaError, connection_errors, describe

_LOGIN_ERRORS = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError)
_providers: dict[int, tuple[Settings, RenewedToken]] = {}
"""By the id of the settings, which are kept so that it stays theirs."""


def client_options(settings: Settings) -> dict[str, Any]:
    """Keyword arguments that every aiokafka client takes."""
    watch_sessions()
    password = settings.sasl_password
    return {
        "bootstrap_servers": settings.bootstrap_servers,
        "client_id": settings.app_id,
        "request_timeout_ms": 10_000,
        "retry_backoff_ms": 50,
        "security_protocol": settings.security_protocol,
        "ssl_context": _ssl_context(settings) if settings.security_protocol.endswith("SSL") else None,
        "sasl_mechanism": "OAUTHBEARER" if settings.uses_tokens() else settings.sasl_mechanism,
        "sasl_oauth_token_provider": _token_provider(settings) if settings.uses_tokens() else None,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": password.get_secret_value() if password else None,
    }


def _token_provider(settings: Settings) -> RenewedToken:
    if id(settings) not in _providers:
        if settings.sasl_mechanism == "AWS_MSK_IAM":
            issue = msk_issuer(settings.msk_region() or "")
        else:
            issue = oauth_issuer(settings, tls_context("DICEWATCH_OAUTH", settings.oauth_cafile))
        _providers[id(settings)] = settings, RenewedToken(issue, settings.oauth_extensions)
    return _providers[id(settings)][1]


def _ssl_context(settings: Settings) -> ssl.SSLContext:
    files = settings.ssl_cafile, settings.ssl_certfile, settings.ssl_keyfile
    return tls_context("DICEWATCH_SSL", *files, settings.ssl_key_password)


def tls_context(
    prefix: str,
    cafile: Path | None = None,
    certfile: Path | None = None,
    keyfile: Path | None = None,
    key_password: Secret | None = None,
) -> ssl.SSLContext:
    """Verifies the chain and the host name. Raises DicewatchError, naming the settings by their `prefix`."""
    names = f"{prefix}_CAFILE"
    try:
        context = ssl.create_default_context(cafile=cafile)
        # Python also asks for extensions that many private authorities leave out.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if certfile:
            names = f"{prefix}_CERTFILE, {prefix}_KEYFILE or {prefix}_KEY_PASSWORD"
            # Never None, or OpenSSL would wait for somebody to type it.
            password = key_password.get_secret_value() if key_password else ""
            context.load_cert_chain(certfile, keyfile, password)
    except OSError as error:
        raise DicewatchError(f"{names}: cannot be loaded: {error.strerror}") from None
    return context


async def check_connection(settings: Settings) -> None:
    """Raises DicewatchError unless a bootstrap server answers."""
    failures = await connection_errors(client_options(settings) | {"request_timeout_ms": 5000})
    if failures:
        raise DicewatchError(
            "; ".join(_explain(server, error, settings) for server, error in failures.items())
        )


def _explain(server: str, error: BaseException, settings: Settings) -> str:
    if isinstance(error, TokenError):
        return f"no token to log in to Kafka at {server}: {error.args[0]}"
    if isinstance(error, _LOGIN_ERRORS):
        if isinstance(error, errors.UnsupportedSaslMechanismError):
            cause = "the broker lacks that mechanism"
        elif settings.sasl_mechanism == "OAUTHBEARER":
            cause = "the broker refused the token; check its audience, scope and issuer, and the extensions"
        else:
            cause = "authentication failed"
        user = settings.sasl_username or settings.oauth_client_id or "this AWS identity"
        return f"login to Kafka at {server} failed for {user!r} by {settings.sasl_mechanism}: {cause}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate of Kafka at {server} is not trusted: {error.verify_message}"
    if isinstance(error, TimeoutError):
        cause = "no answer in time"
    elif isinstance(error, ConnectionRefusedError) or "Connect call failed" in str(error):
        cause = "connection refused"
    elif isinstance(error, KafkaError | ConnectionError | ssl.SSLError):
        cause = (
            f"{describe(error.__cause__ or error)}; check that it speaks {settings.security_protocol}"
            " (DICEWATCH_SECURITY_PROTOCOL), and whether it wants a client certificate or a login"
        )
    else:
        cause = describe(error)
    return f"cannot connect to Kafka at {server} (DICEWATCH_BOOTSTRAP_SERVERS): {cause}"


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Broker]:
    """For start-up and commands, where a fault ends the program with one line."""
    await check_connection(settings)
    try:
        async with Broker(client_options(settings)) as broker:
            yield broker
    except (errors.KafkaError, TimeoutError) as error:
        raise DicewatchError(f"Kafka at {settings.bootstrap_servers}: {explain(error)}") from None


def explain(error: BaseException) -> str:
    hint = " (`dicewatch topics` lists the rights needed)" if "Authorization" in type(error).__name__ else ""
    return describe(error) + hint
