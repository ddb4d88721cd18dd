"""Settings as flags."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dicewatch.settings import Settings

_PREFIX = "setting_"


def add_settings(parser: argparse.ArgumentParser, *groups: dict[str, str]) -> None:
    """Give the parser a flag for each setting in these groups from `setting_help`."""
    section = parser.add_argument_group("settings", "Each is also a variable: --a-b is DICEWATCH_A_B.")
    for group in groups:
        for name, purpose in group.items():
            section.add_argument(
                f"--{name.replace('_', '-')}", dest=_PREFIX + name, metavar="X", help=purpose
            )


def settings_from(arguments: argparse.Namespace, **fixed: Any) -> "Settings":
    """Flags win over the environment, and `fixed` over both."""
    from dicewatch.settings import load_settings

    flags = {
        name.removeprefix(_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_PREFIX) and value is not None
    }
    return load_settings(**flags | fixed)
