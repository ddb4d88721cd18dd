"""`dicewatch fit`."""

import argparse

from dicewatch.cli.file_flags import add_file_arguments, open_file
from dicewatch.cli.flags import settings_from
lazy from dicewatch.detection.model import format_model
lazy from dicewatch.offline.fit import fit

EXAMPLES = """\
  dicewatch fit rolls.csv > model.toml
  dicewatch fit rolls.parquet --model three-dice.toml > model.toml
  dicewatch fit --kafka --from 2027-01-01 > model.toml
  DICEWATCH_MODEL=model.toml dicewatch scan rolls.csv"""

_ROLLS_FASTER_WITHOUT_NUMBA = 1500


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    rules = settings.rules()
    with open_file(arguments, settings, rules, _ROLLS_FASTER_WITHOUT_NUMBA) as file:
        result = fit(file, rules)
        file.progress.note(result.verdict(file.rolls))
        print(format_model(result.model), end="")
        return file.conclude()
