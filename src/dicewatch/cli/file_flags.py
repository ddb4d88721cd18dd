"""The arguments that `scan` and `fit` share."""

import argparse
import io
from contextlib import AbstractContextManager

from dicewatch.cli.flags import add_settings
from dicewatch.errors import DicewatchError
from dicewatch.events.fields import MAX_TIME, FieldError, read_time
from dicewatch.options.detection import DetectionOptions
from dicewatch.options.feed import FeedOptions, RegistryOptions
from dicewatch.options.kafka import KafkaOptions
lazy from dicewatch.detection.rules import Rules
lazy from dicewatch.logs import start_logging
lazy from dicewatch.offline.opening import open_rolls
lazy from dicewatch.offline.roll_file import RollFile
lazy from dicewatch.offline.topic import Period, open_topic
lazy from dicewatch.settings import Settings

_FILE_FLAGS, _TOPIC_FLAGS = ("encoding", "dates", "sheet"), ("from", "to")


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="CSV, TSV, JSON Lines, a JSON array, Parquet, .xlsx or a run of digits, "
        "gzipped or not; - is standard input",
    )
    source.add_argument(
        "--kafka", action="store_true", help="read the rolls topic, and write nothing to Kafka"
    )
    parser.add_argument(
        "--from", metavar="TIME", help="with --kafka: the first event time, such as 2027-01-02"
    )
    parser.add_argument("--to", metavar="TIME", help="with --kafka: the event time to stop before")
    parser.add_argument(
        "--dates",
        choices=("day-first", "month-first", "serial", "unix"),
        help="settles ambiguous times: 03/04/2027, or 46389.5 as a spreadsheet's days or as seconds",
    )
    parser.add_argument("--encoding", type=_encoding, metavar="NAME", help="of a text file (utf-8)")
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the one that holds rolls)")
    add_settings(parser, DetectionOptions, FeedOptions, KafkaOptions, RegistryOptions)


def open_file(
    arguments: argparse.Namespace,
    settings: Settings,
    rules: Rules,
    interpret_up_to: int,
    warm_up_ms: int = 0,
) -> AbstractContextManager[RollFile]:
    """From a topic, the rolls of `warm_up_ms` before --from are read too."""
    for name in _FILE_FLAGS if arguments.kafka else _TOPIC_FLAGS:
        if getattr(arguments, name) is not None:
            raise DicewatchError(f"--{name} {'is for a file, not' if arguments.kafka else 'needs'} --kafka")
    dialect = settings.dialect(rules.model.n_faces, rules.model.first_face)
    if not arguments.kafka:
        options = {name: getattr(arguments, name) for name in _FILE_FLAGS}
        return open_rolls(arguments.file, dialect, interpret_up_to=interpret_up_to, **options)

    start, stop = _time(arguments, "from", settings, 0), _time(arguments, "to", settings, MAX_TIME)
    if start >= stop:
        raise DicewatchError("--to should be later than --from")

    start_logging("warning", "text")
    return open_topic(settings, dialect, Period(max(start - warm_up_ms, 0), start, stop))


def _time(arguments: argparse.Namespace, name: str, settings: Settings, otherwise: int) -> int:
    try:
        text = getattr(arguments, name)
        return otherwise if text is None else read_time(text, settings.timezone)
    except FieldError as error:
        raise DicewatchError(f"--{name}: {error}") from None


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name
