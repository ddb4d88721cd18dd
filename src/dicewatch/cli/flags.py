"""Settings as flags."""

import argparse
from typing import Any

from dicewatch.options.declaring import options_of
lazy from dicewatch.settings import Settings, load_settings

_PREFIX = "setting_"


def add_settings(parser: argparse.ArgumentParser, *groups: type, **defaults: object) -> None:
    """Give the parser a flag for each setting in these groups. `defaults` are the command's own, to show."""
    section = parser.add_argument_group("settings", "Each is also a variable: --a-b is DICEWATCH_A_B.")
    for name, purpose, default, secret in options_of(*groups):
        default = defaults.get(name, default)
        if not secret:
            text = purpose if default in (None, [], {}) else f"{purpose} ({default})"
            section.add_argument(f"--{name.replace('_', '-')}", dest=_PREFIX + name, metavar="X", help=text)


def settings_from(arguments: argparse.Namespace, **fixed: Any) -> Settings:
    """Flags win over the environment, and `fixed` over both."""
    flags = {
        name.removeprefix(_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_PREFIX) and value is not None
    }
    return load_settings(**flags | fixed)
