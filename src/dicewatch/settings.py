"""Settings, from flags, the environment, `.env` and secret files, in that order of precedence."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import DirectoryPath, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from dicewatch.detection.model import BUILT_IN_MODELS, DEFAULT_MODEL, Model, parse_model
from dicewatch.detection.rules import DAY_MS, Rules
from dicewatch.errors import DicewatchError
from dicewatch.options.console import ConsoleOptions, HttpOptions
from dicewatch.options.daemon import DaemonOptions, LayoutOptions, LoggingOptions
from dicewatch.options.detection import DetectionOptions
from dicewatch.options.feed import FeedOptions, RegistryOptions
from dicewatch.options.forwarding import ForwardingOptions
from dicewatch.options.kafka import KafkaOptions

_DEFAULT_SECRETS_DIR = Path("/run/secrets")


class _Sources(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DICEWATCH_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        enable_decoding=False,
        extra="ignore",
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )


class _SecretsFolder(_Sources):
    """Read first, because it says where the others may be."""

    secrets_dir: DirectoryPath | None = None


class Settings(
    _Sources,
    DetectionOptions,
    FeedOptions,
    RegistryOptions,
    KafkaOptions,
    LayoutOptions,
    DaemonOptions,
    HttpOptions,
    ConsoleOptions,
    ForwardingOptions,
    LoggingOptions,
):
    @model_validator(mode="after")
    def _check_together(self) -> Self:
        self.check_security()
        return self

    def read_model(self) -> Model:
        if self.model is None:
            return DEFAULT_MODEL
        if str(self.model) in BUILT_IN_MODELS and not self.model.is_file():
            return BUILT_IN_MODELS[str(self.model)]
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
            evidence_ms=round(self.evidence_days * DAY_MS),
        )


def load_settings(**flags: Any) -> Settings:
    """Raises DicewatchError, naming the setting but never its value."""
    try:
        named = _SecretsFolder(**flags).secrets_dir
        folder = named or (_DEFAULT_SECRETS_DIR if os.access(_DEFAULT_SECRETS_DIR, os.R_OK) else None)
        return Settings(_secrets_dir=folder, **flags)  # type: ignore[call-arg]
    except ValidationError as error:
        first = error.errors()[0]
        setting = f"DICEWATCH_{str(first['loc'][0]).upper()}: " if first["loc"] else ""
        raise DicewatchError(setting + first["msg"].removeprefix("Value error, ")) from None
    except (SettingsError, OSError, UnicodeError) as error:
        raise DicewatchError(f"cannot read the settings: {error}") from None
