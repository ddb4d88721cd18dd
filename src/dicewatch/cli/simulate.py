"""`dicewatch simulate`."""

import argparse
import math
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any
lazy import asyncio

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.errors import DicewatchError
from dicewatch.options.kafka import KafkaOptions
from dicewatch.simulation.cheats import CHEATS
from dicewatch.simulation.plots import PLOTS
lazy from dicewatch.logs import start_logging
lazy from dicewatch.simulation.files import truth_file, write_rolls
lazy from dicewatch.simulation.floor import Floor
lazy from dicewatch.simulation.real_floor import RealFloor
lazy from dicewatch.simulation.sending import send_at_once, send_live
lazy from dicewatch.simulation.throws import Throws
lazy from dicewatch.simulation.truth import RealTruth, Truth

EXAMPLES = """\
  dicewatch simulate --real --days 30 --out month.csv --truth truth.jsonl
  dicewatch simulate --real --plot misread --plot pair --live --speed 60
  dicewatch simulate --out - --rolls 5000 --kind mis-spot | dicewatch scan -
  dicewatch simulate --kafka --rolls 1000000 --tables 100 --gamblers 1000 --swappers 20
  dicewatch simulate --live --rate 500 --seconds 60 --bootstrap-servers localhost:9092"""

_DEFAULT_ROLLS = 100_000
_ENDLESS = 2**62
_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FAST_FLAGS = ("gamblers", "swappers", "dice", "visit_rolls", "move", "rate", "kind")
_REAL_FLAGS = ("machines", "plot", "speed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Nothing goes to Kafka unasked: made-up rolls on a real floor's topic would raise real alerts.
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--out", metavar="FILE", help="write a .csv or .jsonl file; - is standard output")
    where.add_argument("--kafka", action="store_true", help="send to the rolls topic, all at once")
    where.add_argument("--live", action="store_true", help="send to the rolls topic, on the clock")
    parser.add_argument("--format", choices=["csv", "jsonl"], help="default: by the file's name; jsonl for -")
    parser.add_argument("--truth", metavar="FILE", help="write every run of crooked rolls, as JSON Lines")
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--rolls", type=int, metavar="N", help=f"how many ({_DEFAULT_ROLLS}; with --live, until Ctrl-C)"
    )
    length.add_argument("--seconds", type=float, metavar="N", help="or for how long, on the floor's clock")
    length.add_argument("--days", type=float, metavar="N", help="the same, in days")
    parser.add_argument(
        "--seed", type=int, metavar="N", help="the same seed and flags give the same rolls (0)"
    )
    parser.add_argument("--tables", type=int, metavar="N", help="tables in play (8; with --real, 12)")

    real = parser.add_argument_group("the real floor")
    real.add_argument(
        "--real", action="store_true", help="craps and sic bo, by their rules and at their pace"
    )
    real.add_argument("--machines", type=int, metavar="N", help="sic bo machines (2)")
    real.add_argument(
        "--plot",
        action="append",
        choices=[*PLOTS, "none"],
        help="what goes wrong, each at a table of its own; may be repeated (all of them)",
    )
    real.add_argument("--speed", type=float, metavar="N", help="with --live, play N times as fast (1)")

    fast = parser.add_argument_group("the fast floor, without --real")
    for flag, kind, purpose in (
        ("--gamblers", int, "gamblers on the floor at any time (32)"),
        ("--swappers", int, "how many of them cheat (3)"),
        ("--dice", int, "dice in a throw (2)"),
        ("--visit-rolls", float, "mean rolls before a gambler leaves; inf for never (1500)"),
        ("--move", float, "the chance of changing places after a hand (0.1)"),
        ("--rate", float, "rolls a second on the whole floor (200)"),
    ):
        fast.add_argument(flag, type=kind, metavar="N", help=purpose)
    fast.add_argument(
        "--kind",
        action="append",
        choices=[cheat.kind for cheat in CHEATS],
        help="the swappers' dice; may be repeated (each kind in turn)",
    )
    add_settings(parser, KafkaOptions)


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    batches, truth = (_real_floor if arguments.real else _fast_floor)(arguments)
    as_csv = arguments.out is not None and _file_format(arguments) == "csv"
    with truth_file(truth, arguments.truth) if arguments.truth else nullcontext() as witness:
        if arguments.out is not None:
            write_rolls(batches, arguments.out, as_csv, witness)
            return 0

        settings = settings_from(arguments)
        start_logging(settings.log_level, settings.log_format)
        if arguments.live:
            asyncio.run(send_live(batches, settings, arguments.speed or 1, witness))
        else:
            asyncio.run(send_at_once(batches, settings, witness))
    return 0


def _check_flags(arguments: argparse.Namespace) -> None:
    for name in _given(arguments, *(_FAST_FLAGS if arguments.real else _REAL_FLAGS)):
        flag = f"--{name.replace('_', '-')}"
        raise DicewatchError(f"{flag} does not go with --real" if arguments.real else f"{flag} needs --real")
    for name, value in _given(arguments, "rolls", "seconds", "days", "speed").items():
        if not 0 < value < _ENDLESS:
            raise DicewatchError(f"--{name} should be above 0, and finite")
    if arguments.speed and not arguments.live:
        raise DicewatchError("--speed needs --live")


def _real_floor(arguments: argparse.Namespace) -> tuple[Iterator[Throws], RealTruth]:
    kinds = arguments.plot or [kind for kind in PLOTS if kind != "machine" or arguments.machines != 0]
    plots = [PLOTS[kind] for kind in kinds if kind != "none"]
    floor = RealFloor(**_given(arguments, "seed", "tables", "machines"), plots=plots)
    seconds = _seconds(arguments)
    return floor.batches(seconds=seconds) if seconds else floor.batches(_rolls(arguments)), RealTruth(
        floor.plots
    )


def _fast_floor(arguments: argparse.Namespace) -> tuple[Iterator[Throws], Truth]:
    shape = _given(arguments, "seed", "tables", *_FAST_FLAGS)
    kinds = shape.pop("kind", None)
    floor = Floor(**shape, cheats=[cheat for cheat in CHEATS if not kinds or cheat.kind in kinds])
    seconds = _seconds(arguments)
    rolls = max(1, math.ceil(round(seconds * floor.rate, 6))) if seconds else _rolls(arguments)
    return floor.batches(rolls), Truth(floor.cheats)


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _seconds(arguments: argparse.Namespace) -> float | None:
    seconds: float | None = arguments.days * 86_400 if arguments.days else arguments.seconds
    return seconds


def _rolls(arguments: argparse.Namespace) -> int:
    return arguments.rolls or (_ENDLESS if arguments.live else _DEFAULT_ROLLS)


def _file_format(arguments: argparse.Namespace) -> str:
    if arguments.truth and Path(arguments.truth).resolve() == Path(arguments.out).resolve():
        raise DicewatchError("--out and --truth name the same file")
    by_name = "jsonl" if arguments.out == "-" else _FORMATS.get(Path(arguments.out).suffix.lower())
    chosen: str | None = arguments.format or by_name
    if chosen is None:
        raise DicewatchError("--out should end in .csv or .jsonl; for another name, give --format")
    return chosen
