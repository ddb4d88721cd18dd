"""`dicewatch demo`."""

import argparse
import os
import sys
lazy import threading
lazy import webbrowser

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.cli.run import run_daemon
from dicewatch.errors import DicewatchError
from dicewatch.options.console import HttpOptions
from dicewatch.options.daemon import LoggingOptions
lazy from dicewatch.simulation import demo

EXAMPLES = """\
  dicewatch demo --open
  dicewatch demo --seconds 30 --http-port 8700"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds", type=float, metavar="N", help="stop after the floor has played this long"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the simulated floor (0)")
    parser.add_argument("--open", action="store_true", help="open the console in a browser")
    add_settings(parser, HttpOptions, LoggingOptions, log_level=None, log_format=None)


def run(arguments: argparse.Namespace) -> int:
    if arguments.seconds is not None and not 0 < arguments.seconds < 10**9:
        raise DicewatchError("--seconds must be above 0")
    settings = settings_from(arguments, **demo.FIXED_SETTINGS)
    unset = {
        name: value for name, value in demo.DEFAULT_SETTINGS.items() if name not in settings.model_fields_set
    }
    settings = settings.model_copy(update=unset)

    async def play(url: str) -> None:
        print(f"The console is at {url}. Ctrl-C stops the demo.\n{demo.STORY}", flush=True)
        # With no desktop, a text browser would take over the terminal.
        if arguments.open and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        await demo.play(settings, arguments.seed, arguments.seconds, lambda line: print(line, flush=True))

    print("Starting. The first run compiles the detector, which takes about half a minute.", flush=True)
    with demo.embedded_broker(settings) as address:
        settings = settings.model_copy(update={"bootstrap_servers": address})
        run_daemon(settings, play)
    return 0
