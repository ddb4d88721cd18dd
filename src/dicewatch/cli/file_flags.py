"""The arguments that `scan` and `fit` share."""

import argparse
import io
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from dicewatch.cli.flags import add_settings
from dicewatch.options.detection import DetectionOptions
from dicewatch.options.feed import FeedOptions

if TYPE_CHECKING:
    from dicewatch.detection.rules import Rules
    from dicewatch.offline.roll_file import RollFile
    from dicewatch.settings import Settings


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV, JSON Lines, a JSON array, Parquet, .xlsx or a run of digits, "
        "gzipped or not; - is standard input",
    )
    parser.add_argument(
        "--dates",
        choices=("day-first", "month-first", "serial", "unix"),
        help="settles ambiguous times: 03/04/2027, or 46389.5 as a spreadsheet's days or as seconds",
    )
    parser.add_argument("--encoding", type=_encoding, metavar="NAME", help="of a text file (utf-8)")
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the one that holds rolls)")
    add_settings(parser, DetectionOptions, FeedOptions)


def open_file(
    arguments: argparse.Namespace, settings: "Settings", rules: "Rules", interpret_up_to: int
) -> AbstractContextManager["RollFile"]:
    from dicewatch.offline.opening import open_rolls

    dialect = settings.dialect(rules.model.n_faces, rules.model.first_face)
    options = {name: getattr(arguments, name) for name in ("encoding", "dates", "sheet")}
    return open_rolls(arguments.file, dialect, interpret_up_to=interpret_up_to, **options)


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name
