"""`dicewatch simulate`."""

import argparse
import math
from contextlib import nullcontext
from pathlib import Path

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.errors import DicewatchError
from dicewatch.options.kafka import KafkaOptions
from dicewatch.simulation.cheats import CHEATS

EXAMPLES = """\
  dicewatch simulate --out rolls.csv --truth truth.jsonl
  dicewatch simulate --out - --rolls 5000 --kind mis-spot | dicewatch scan -
  dicewatch simulate --kafka --rolls 1000000 --tables 100 --gamblers 1000 --swappers 20
  dicewatch simulate --live --rate 500 --seconds 60 --bootstrap-servers localhost:9092"""

_DEFAULT_ROLLS = 100_000
_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Nothing goes to Kafka unasked: made-up rolls on a real floor's topic would raise real alerts.
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--out", metavar="FILE", help="write a .csv or .jsonl file; - is standard output")
    where.add_argument("--kafka", action="store_true", help="send to the rolls topic, all at once")
    where.add_argument("--live", action="store_true", help="send to the rolls topic at --rate, on the clock")
    parser.add_argument("--format", choices=["csv", "jsonl"], help="default: by the file's name; jsonl for -")
    parser.add_argument("--truth", metavar="FILE", help="write every run of crooked rolls, as JSON Lines")
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--rolls", type=int, metavar="N", help=f"how many ({_DEFAULT_ROLLS}; with --live, until Ctrl-C)"
    )
    length.add_argument("--seconds", type=float, metavar="N", help="or for how long, in event time")

    floor = parser.add_argument_group("the floor")
    for flag, kind, default, purpose in (
        ("--seed", int, 0, "the same seed and flags give the same rolls"),
        ("--tables", int, 8, "tables in play"),
        ("--gamblers", int, 32, "gamblers on the floor at any time"),
        ("--swappers", int, 3, "how many of them cheat"),
        ("--dice", int, 2, "dice in a throw"),
        ("--visit-rolls", float, 1500, "mean rolls before a gambler leaves; inf for never"),
        ("--move", float, 0.1, "the chance of changing places after a hand"),
        ("--rate", float, 200, "rolls a second on the whole floor"),
    ):
        floor.add_argument(flag, type=kind, default=default, metavar="N", help=f"{purpose} ({default})")
    floor.add_argument(
        "--kind",
        action="append",
        choices=[cheat.kind for cheat in CHEATS],
        help="the swappers' dice; may be repeated (each kind in turn)",
    )
    add_settings(parser, KafkaOptions)


def run(arguments: argparse.Namespace) -> int:
    from dicewatch.simulation.files import truth_file, write_rolls
    from dicewatch.simulation.floor import Floor

    floor = Floor(
        arguments.seed,
        arguments.tables,
        arguments.gamblers,
        arguments.swappers,
        cheats=[cheat for cheat in CHEATS if not arguments.kind or cheat.kind in arguments.kind],
        dice=arguments.dice,
        visit_rolls=arguments.visit_rolls,
        move=arguments.move,
        rate=arguments.rate,
    )
    rolls = _rolls(arguments)
    batches = floor.batches(rolls or _DEFAULT_ROLLS)
    as_csv = arguments.out is not None and _file_format(arguments) == "csv"
    with truth_file(floor, arguments.truth) if arguments.truth else nullcontext() as witness:
        if arguments.out is not None:
            write_rolls(batches, arguments.out, as_csv, witness)
            return 0

        import asyncio

        from dicewatch.logs import start_logging
        from dicewatch.simulation.sending import send_at_once, send_live

        settings = settings_from(arguments)
        start_logging(settings.log_level, settings.log_format)
        if arguments.live:
            asyncio.run(send_live(floor, settings, arguments.rate, rolls and rolls / arguments.rate, witness))
        else:
            asyncio.run(send_at_once(batches, settings, witness))
    return 0


def _rolls(arguments: argparse.Namespace) -> int | None:
    rolls = arguments.rolls if arguments.seconds is None else arguments.seconds * arguments.rate
    if rolls is None:
        return None
    if not 0 < rolls < 2**63:
        raise DicewatchError("--rolls and --seconds should be above 0, and finite")
    return max(1, math.ceil(round(rolls, 6)))


def _file_format(arguments: argparse.Namespace) -> str:
    if arguments.truth and Path(arguments.truth).resolve() == Path(arguments.out).resolve():
        raise DicewatchError("--out and --truth name the same file")
    by_name = "jsonl" if arguments.out == "-" else _FORMATS.get(Path(arguments.out).suffix.lower())
    chosen: str | None = arguments.format or by_name
    if chosen is None:
        raise DicewatchError("--out should end in .csv or .jsonl; for another name, give --format")
    return chosen
