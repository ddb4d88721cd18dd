"""The schemas of a Schema Registry, fetched when a message first names one. While it is away, messages wait."""

import asyncio
import base64
import http.client
import logging
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Set
from urllib.parse import quote

import msgspec

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Integers, Ragged
from dicewatch.events.decoders.registered import (
    Schema,
    SchemaError,
    Transcoder,
    UnknownSchemasError,
    Unusable,
    transcoder_of,
)
from dicewatch.events.dialect import Dialect
from dicewatch.events.reader import EventReader, Reading
from dicewatch.options.feed import RegistryOptions
from dicewatch.printable import printable
from dicewatch.stream.kafka.connection import tls_context

_TIMEOUT_SECONDS = 4
_RETRY_SECONDS = 1
_FORGET_UNUSABLE_SECONDS = 60
_MOST_UNUSABLE = 100_000
_MOST_REFERENCES = 1000
_MOST_BYTES = 2**24
# For a subject, a version and a schema. Any other 404 is a wrong address or a proxy's, and says nothing of the schema.
_NO_SUCH = (40401, 40402, 40403)

_log = logging.getLogger(__name__)


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Complaint(msgspec.Struct):
    error_code: int


class _NoSuchSchemaError(SchemaError):
    pass


class SchemaRegistry:
    """`reader` reads the feed. With no registry in the settings, it never asks for a schema."""

    def __init__(self, settings: RegistryOptions, dialect: Dialect) -> None:
        self._url, self._dialect = settings.schema_registry_url, dialect
        self._authorization = _authorization(settings)
        self._tls = _tls_context(settings)
        self._transcoders: dict[int, Transcoder] = {}
        self._unusable: dict[int, Unusable] = {}
        self._fetching: asyncio.Future[None] | None = None
        self._trouble: str | None = None
        self._fetched_at = -float("inf")
        self.reader = EventReader(dialect, self._known if self._url else None)

    async def fetch(self, ids: Set[int]) -> str | None:
        """For UnknownSchemasError. Returns why messages have to wait, or None if it is worth reading again."""
        if self._fetching is None:
            if self._trouble and time.monotonic() - self._fetched_at < _RETRY_SECONDS:
                await asyncio.sleep(_RETRY_SECONDS / 5)
                return self._trouble
            self._fetching = asyncio.ensure_future(asyncio.to_thread(self._try_to_fetch, ids))
        done, _ = await asyncio.wait(
            [self._fetching], timeout=_RETRY_SECONDS / 5 if self._trouble else _TIMEOUT_SECONDS
        )
        if done:
            fetching, self._fetching = self._fetching, None
            fetching.result()
        else:
            self._trouble = self._trouble or self._waiting("it has not answered yet")
        return self._trouble

    def has_answered_for(self, ids: Set[int]) -> bool:
        return all(map(self._known, ids))

    def read(self, payloads: Ragged, fallback_times: Integers) -> Reading:
        """For a command, which blocks. Raises DicewatchError if the registry is away."""
        while True:
            try:
                return self.reader.read(payloads, fallback_times)
            except UnknownSchemasError as unknown:
                self._try_to_fetch(unknown.ids)
            if self._trouble:
                raise DicewatchError(self._trouble)

    def _known(self, schema_id: int) -> Transcoder | Unusable | None:
        if self._unusable and time.monotonic() - self._fetched_at > _FORGET_UNUSABLE_SECONDS:
            self._unusable = {}
        return self._transcoders.get(schema_id) or self._unusable.get(schema_id)

    def _waiting(self, cause: object) -> str:
        return printable(f"events wait for the Schema Registry at {self._url}: {cause}")

    def _try_to_fetch(self, ids: Set[int]) -> None:
        """As many as a moment allows."""
        if len(self._unusable) > _MOST_UNUSABLE:
            self._unusable = {}
        try:
            self._fetch(ids)
            self._trouble = None
        except (OSError, http.client.HTTPException, msgspec.DecodeError, UnicodeError, ImportError) as error:
            self._trouble = self._waiting(_explain(error))
        self._fetched_at = time.monotonic()

    def _fetch(self, ids: Set[int]) -> None:
        asked_twice, deadline = False, time.monotonic() + _TIMEOUT_SECONDS / 2
        for schema_id in sorted(ids):
            try:
                try:
                    schema = self._schema(schema_id)
                except _NoSuchSchemaError:
                    if asked_twice:
                        raise
                    asked_twice = True
                    time.sleep(
                        _RETRY_SECONDS
                    )  # the server that we ask may trail the one that the producer did
                    schema = self._schema(schema_id)
                self._transcoders[schema_id] = transcoder_of(schema, self._dialect)
                _log.info("fetched schema %d (%s)", schema_id, schema.kind)
            except SchemaError as error:
                self._unusable[schema_id] = Unusable(str(error))
            self._fetched_at = time.monotonic()
            if self._fetched_at > deadline:
                return

    def _schema(self, schema_id: int) -> Schema:
        answer = self._get(f"schemas/ids/{schema_id}", "is not in the registry")
        kind = answer.schema_type or "AVRO"
        references: dict[str, str] = {}
        seen: set[str] = set()

        def follow(referrer: _Answer) -> None:
            for reference in referrer.references or ():
                if reference.name not in seen and len(seen) < _MOST_REFERENCES:
                    seen.add(reference.name)
                    path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                    referred = self._get(
                        f"{path}?deleted=true", f"refers to {reference.name}, which is not there"
                    )
                    follow(referred)
                    references[reference.name] = referred.schema

        if kind != "JSON":
            follow(answer)
        return Schema(kind, answer.schema, references)

    def _get(self, path: str, if_missing: str) -> _Answer:
        accepted = "application/vnd.schemaregistry.v1+json, application/json"
        request = urllib.request.Request(f"{self._url}/{path}", headers={"Accept": accepted})
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls) as response:
                return msgspec.json.decode(response.read(_MOST_BYTES), type=_Answer)
        except urllib.error.HTTPError as error:
            with error:
                if error.code == 404 and _error_code(error.read(_MOST_BYTES)) in _NO_SUCH:
                    raise _NoSuchSchemaError(if_missing) from None
            raise


def _error_code(body: bytes) -> int | None:
    try:
        return msgspec.json.decode(body, type=_Complaint).error_code
    except msgspec.DecodeError:
        return None


def _explain(error: Exception) -> str:
    if isinstance(error, ImportError):
        extra = "avro" if error.name == "fastavro" else "protobuf"
        return f"its schema needs a library that is not installed: pip install 'dicewatch[{extra}]'"
    if isinstance(error, urllib.error.HTTPError):
        suspect = {401: "the login", 403: "the login's rights", 404: "DICEWATCH_SCHEMA_REGISTRY_URL"}.get(
            error.code
        )
        return f"it answers {error.code}" + (f": check {suspect}" if suspect else "")
    if isinstance(error, msgspec.DecodeError | UnicodeError):
        return "its answer is no schema: check DICEWATCH_SCHEMA_REGISTRY_URL"
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {cause.verify_message} (DICEWATCH_SCHEMA_REGISTRY_CAFILE)"
    return str(getattr(cause, "strerror", None) or cause)


def _authorization(settings: RegistryOptions) -> str | None:
    user, password, token = (
        settings.schema_registry_username,
        settings.schema_registry_password,
        settings.schema_registry_token,
    )
    if bool(user) != bool(password) or (user and token):
        raise DicewatchError(
            "give DICEWATCH_SCHEMA_REGISTRY_USERNAME with DICEWATCH_SCHEMA_REGISTRY_PASSWORD, "
            "or DICEWATCH_SCHEMA_REGISTRY_TOKEN alone"
        )
    if user and password:
        return "Basic " + base64.b64encode(f"{user}:{password.get_secret_value()}".encode()).decode()
    if token and not ((text := token.get_secret_value().strip()).isascii() and text.isprintable()):
        raise DicewatchError("DICEWATCH_SCHEMA_REGISTRY_TOKEN: should be one line of ASCII")
    return f"Bearer {text}" if token else None


def _tls_context(settings: RegistryOptions) -> ssl.SSLContext | None:
    cafile, certfile = settings.schema_registry_cafile, settings.schema_registry_certfile
    if not (settings.schema_registry_url or "").startswith("https:"):
        if cafile or certfile:  # whoever set these believes that the connection is protected
            raise DicewatchError(
                "certificates need a DICEWATCH_SCHEMA_REGISTRY_URL that starts with https://"
            )
        return None
    keyfile, password = settings.schema_registry_keyfile, settings.schema_registry_key_password
    return tls_context("DICEWATCH_SCHEMA_REGISTRY", cafile, certfile, keyfile, password)
