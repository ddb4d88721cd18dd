"""`dicewatch gaps`."""

import argparse
lazy import asyncio

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.options.kafka import KafkaOptions
lazy from dicewatch.logs import start_logging
lazy from dicewatch.stream.admin import accept_gaps, list_gaps

EXAMPLES = """\
  dicewatch gaps
  dicewatch gaps accept 3f9c01ab27de
  dicewatch gaps accept"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "accept"], default="list")
    parser.add_argument("ids", nargs="*", metavar="ID", help="the gaps to accept (default: all that wait)")
    add_settings(parser, KafkaOptions)


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    start_logging("warning", "text")
    accepting = arguments.action == "accept"
    gaps = asyncio.run(accept_gaps(settings, arguments.ids) if accepting else list_gaps(settings))
    for gap in gaps:
        state = (
            "WAITING"
            if gap.waiting
            else f"accepted {gap.accepted}"
            if gap.accepted
            else f"cleared {gap.cleared}"
        )
        effect = " Watching went on." if gap.went_on else ""
        print(f"{gap.id}  found {gap.found}  {state}\n  {gap.description}.{effect}")
    if not gaps:
        print("No gap is waiting.")
    return 0
