"""The `dicewatch` command. Each subcommand is a module here with `add_arguments`, `run` and `EXAMPLES`.

Those modules import lazily what is slow to load, so that `--help` answers at once.
"""

import argparse
import atexit
import gc
import importlib
import os
import sys

from dicewatch import __version__
from dicewatch.errors import DicewatchError

COMMANDS = {
    "run": "watch the rolls topic: the daemon",
    "demo": "run the daemon on an embedded broker and a simulated floor",
    "scan": "run the detector over a file",
    "fit": "fit a model's transitions to a file of rolls",
    "simulate": "make a seeded floor with known truth",
    "model": "show, pin or unpin the live model",
    "forward": "send alerts to a webhook or Alertmanager",
    "operators": "add, remove or list the people who may sign in to the console",
    "topics": "print the topics, their settings and the ACLs to ask for",
    "gaps": "list lost data that holds the daemon up, or accept the loss",
}
EXAMPLES = """\
  dicewatch demo
  dicewatch scan rolls.csv --html report.html
  dicewatch run --bootstrap-servers kafka-1:9092 --rolls-topic rolls
  dicewatch scan --help"""


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """With the arguments of `command` alone."""
    parser = argparse.ArgumentParser(
        prog="dicewatch",
        description="Watches a casino floor for loaded dice.",
        epilog=f"examples:\n{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"dicewatch {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(
            name, help=summary, description=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if name == command:
            module = importlib.import_module(f"dicewatch.cli.{name}")
            module.add_arguments(subparser)
            subparser.epilog = f"examples:\n{module.EXAMPLES}"
            subparser.set_defaults(run=module.run)
    return parser


def main() -> int:
    # Neither imports nor the hot paths leave cycles, and the collector would walk every parsed event.
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)  # or the exit walks all that was imported
    words = sys.argv[1:] or ["--help"]
    arguments = build_parser(words[0]).parse_args(words)
    # Once it has freed a block this large, glibc reuses the memory of large buffers and stops mapping each anew.
    bytes(2**25 - 2**13)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except DicewatchError as error:
        print(f"dicewatch: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return 141
    return status
