"""`dicewatch model`."""

import argparse
lazy import asyncio

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.errors import DicewatchError
from dicewatch.options.kafka import KafkaOptions
from dicewatch.printable import printable
lazy from dicewatch.detection.model import format_model
lazy from dicewatch.events.messages import ModelVersion, encode
lazy from dicewatch.logs import start_logging
lazy from dicewatch.stream import admin
lazy from dicewatch.stream.router.coordinator import model_of

EXAMPLES = """\
  dicewatch model show > floor.toml
  dicewatch model history
  dicewatch model pin 12
  dicewatch model unpin"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "history", "pin", "unpin"], default="show")
    parser.add_argument("version", nargs="?", type=int, help="for show and pin (default: the live model)")
    parser.add_argument("--json", action="store_true", help="print the models' messages, one a line")
    add_settings(parser, KafkaOptions)


def run(arguments: argparse.Namespace) -> int:
    settings, action, version = settings_from(arguments), arguments.action, arguments.version
    start_logging("warning", "text")
    if version is not None and action in ("history", "unpin"):
        raise DicewatchError(f"`model {action}` takes no version")
    if action == "history":
        models = asyncio.run(admin.model_history(settings))
    elif action != "show":
        live = asyncio.run(admin.pin_model(settings, version, pinned=action == "pin"))
        if live is None:
            print("Recorded. No daemon has acted on it yet; the next to run will.")
            return 0
        models = [live.model]
    elif version is None:
        models = [asyncio.run(admin.live_model(settings)).model]
    else:
        models = [model for model in asyncio.run(admin.model_history(settings)) if model.version == version][
            :1
        ]
        if not models:
            raise DicewatchError(f"there is no model {version}: see `dicewatch model history`")
    for model in models:
        if arguments.json:
            print(encode(model).decode())
        elif action == "show":
            print(
                f"# version {model.version}, {model.status} {model.created}\n{format_model(model_of(model))}",
                end="",
            )
        else:
            print(_summary(model))
    return 0


def _summary(model: ModelVersion) -> str:
    swaps = (
        f"{source}>{target} {model.transition[i][j]:.4f}"
        for i, source in enumerate(model.states)
        for j, target in enumerate(model.states)
        if i != j
    )
    return printable(f"version {model.version:<5} {model.created}  {model.status:<10}  {'  '.join(swaps)}")
