"""The settings that all instances of a deployment should share, and how two sets of them differ. No I/O."""

from collections.abc import Iterator, Mapping

import msgspec

from dicewatch.detection.rules import DAY_MS, Rules
from dicewatch.options.declaring import options_of
from dicewatch.options.detection import DetectionOptions
from dicewatch.options.feed import FeedOptions
from dicewatch.settings import Settings
from dicewatch.stream.stored.control import Live

_OTHERS = ("rolls_topic", "refit_interval", "max_gamblers", "max_tables")
_OWN = "schema_registry"  # each instance may reach it in its own way


def shared_settings(settings: Settings, rules: Rules) -> dict[str, str]:
    """As text, by name. The model counts by its content, wherever its file is."""
    names = [
        o.name for o in options_of(DetectionOptions, FeedOptions) if not (o.secret or o.name.startswith(_OWN))
    ]
    return {name: _text(getattr(settings, name)) for name in (*names, *_OTHERS)} | _of_rules(rules)


def differences(live: Live, own: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each setting's variable, its value in force, and this instance's."""
    for name, value in (live.settings | _of_rules(live.rules)).items():
        if own.get(name, value) != value:
            yield f"DICEWATCH_{name.upper()}", value, own[name]


def _of_rules(rules: Rules) -> dict[str, str]:
    values = {
        "model": rules.model,
        "lag": rules.lag,
        "visit_gap": rules.visit_gap_ms / 1000,
        "false_alarm_rolls": rules.false_alarm_rolls,
        "evidence_days": rules.evidence_ms / DAY_MS,
    }
    return {name: _text(value) for name, value in values.items()}


def _text(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=str, order="deterministic").decode().removesuffix(".0")
