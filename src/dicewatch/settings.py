"""Settings, from flags, the environment, `.env` and secret files, in that order of precedence."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import msgspec
from pydantic import (
    BeforeValidator,
    DirectoryPath,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from dicewatch.detection.model import DEFAULT_MODEL, Model, parse_model
from dicewatch.detection.rules import Rules
from dicewatch.errors import DicewatchError
from dicewatch.events.fields import FIELD_NAMES, Dialect

_DEFAULT_SECRETS_DIR = Path("/run/secrets")
_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>[0-9]{1,5}))?")


def _listed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return [str(item) for item in msgspec.json.decode(value, type=list[str | int])]
    return [item.strip() for item in value.split(",") if item.strip()]


def _mapped(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, str) else value


TextList = Annotated[list[str], NoDecode, BeforeValidator(_listed)]
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=200)]


class _Secrets(BaseSettings):
    """Read first, because it says where the others may be."""

    model_config = SettingsConfigDict(
        env_prefix="DICEWATCH_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    secrets_dir: DirectoryPath | None = None


class Settings(_Secrets):
    """`setting_help` says what each is for."""

    model: Path | None = None
    lag: int = Field(64, ge=0, le=4096)
    visit_gap: float = Field(600, ge=0.001, le=1e9)
    false_alarm_rolls: float = Field(1e6, ge=10, le=1e18)
    evidence_days: float = Field(30, ge=0, le=36_500)
    fields: Annotated[dict[str, str], NoDecode, BeforeValidator(_mapped)] = {}
    unrated_ids: TextList = []
    timezone: ZoneInfo = ZoneInfo("UTC")

    bootstrap_servers: str = "localhost:9092"
    rolls_topic: TopicName = "rolls"
    app_id: TopicName = "dicewatch"
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    ssl_cafile: Path | None = None
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None
    ssl_key_password: SecretStr | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None

    refit_interval: float = Field(60, ge=0)
    shards: int = Field(4, ge=1, le=256)
    routers: int = Field(1, ge=1, le=64)
    max_gamblers: int = Field(2_000_000, ge=1, le=2**31)
    max_tables: int = Field(100_000, ge=1, le=250_000)
    session_timeout: float = Field(8, ge=1, le=300)
    stall_timeout: float = Field(30, ge=2)
    http_host: str = "127.0.0.1"
    http_port: int = Field(8600, ge=0, le=65535)
    http_token: SecretStr | None = None
    http_allowed_hosts: TextList = []
    quiet_table: float = Field(120, gt=0)

    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    alertmanager_url: SecretStr | None = None

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] = "json"

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _lower(cls, value: str) -> str:
        return value.lower()

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _upper(cls, value: str) -> str:
        return value.upper()

    @field_validator("bootstrap_servers")
    @classmethod
    def _check_servers(cls, value: str) -> str:
        servers = [server.strip() for server in value.split(",")]
        for server in servers:
            match = _SERVER.fullmatch(server)
            if not match or int(match["port"] or 0) > 65535:
                raise ValueError("should be host:port, or several separated by commas")
        return ",".join(servers)

    @field_validator("fields")
    @classmethod
    def _check_fields(cls, names: dict[str, str]) -> dict[str, str]:
        if unknown := sorted(set(names) - set(FIELD_NAMES)):
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(FIELD_NAMES)}")
        if len({names.get(name, name) for name in FIELD_NAMES}) < len(FIELD_NAMES):
            raise ValueError("two fields would have the same name")
        if any(re.search(r'["\\\x00-\x1f]', name) for name in names.values()):
            raise ValueError("a name may not hold a quote, a backslash or a control character")
        return names

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        uses_sasl = self.security_protocol.startswith("SASL")
        if uses_sasl and not (self.sasl_username and self.sasl_password):
            raise ValueError(
                f"{self.security_protocol} needs DICEWATCH_SASL_USERNAME and DICEWATCH_SASL_PASSWORD"
            )
        # Whoever set these believes that the connection is protected.
        if not uses_sasl and (self.sasl_username or self.sasl_password):
            raise ValueError("a SASL login needs DICEWATCH_SECURITY_PROTOCOL=SASL_SSL or SASL_PLAINTEXT")
        if not self.security_protocol.endswith("SSL") and (self.ssl_cafile or self.ssl_certfile):
            raise ValueError("certificates need DICEWATCH_SECURITY_PROTOCOL=SSL or SASL_SSL")
        return self

    def topic(self, name: str) -> str:
        """The full name of one of this deployment's topics, groups or transactional ids."""
        return f"{self.app_id}.{name}"

    def read_model(self) -> Model:
        if self.model is None:
            return DEFAULT_MODEL
        try:
            return parse_model(self.model.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError, DicewatchError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise DicewatchError(f"DICEWATCH_MODEL: {self.model}: {cause}") from None

    def rules(self) -> Rules:
        """Reads the model file. Sets no limit on gamblers: that is the daemon's."""
        return Rules(
            model=self.read_model(),
            lag=self.lag,
            visit_gap_ms=round(self.visit_gap * 1000),
            false_alarm_rolls=self.false_alarm_rolls,
            evidence_ms=round(self.evidence_days * 86_400_000),
        )

    def dialect(self, n_faces: int) -> Dialect:
        return Dialect(n_faces, self.fields, frozenset(self.unrated_ids), self.timezone)


def load_settings(**flags: Any) -> Settings:
    """Raises DicewatchError, naming the setting but never its value."""
    try:
        named = _Secrets(**flags).secrets_dir
        folder = named or (_DEFAULT_SECRETS_DIR if os.access(_DEFAULT_SECRETS_DIR, os.R_OK) else None)
        return Settings(_secrets_dir=folder, **flags)  # type: ignore[call-arg]
    except ValidationError as error:
        first = error.errors()[0]
        setting = f"DICEWATCH_{str(first['loc'][0]).upper()}: " if first["loc"] else ""
        raise DicewatchError(setting + first["msg"].removeprefix("Value error, ")) from None
    except (SettingsError, OSError, UnicodeError) as error:
        raise DicewatchError(f"cannot read the settings: {error}") from None
