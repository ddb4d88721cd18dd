"""`dicewatch scan`."""

import argparse
import shutil
import sys
from pathlib import Path

from dicewatch.cli.file_flags import add_file_arguments, open_file
from dicewatch.cli.flags import settings_from
from dicewatch.errors import DicewatchError
from dicewatch.printable import printable
lazy from dicewatch.offline.report.html import render_report
lazy from dicewatch.offline.report.terminal import describe
lazy from dicewatch.offline.scan import scan
lazy from dicewatch.offline.spill import SpooledFile

EXAMPLES = """\
  dicewatch scan rolls.csv
  dicewatch scan rolls.xlsx --html report.html --timezone Europe/London --dates day-first
  dicewatch scan rolls.jsonl.gz --json --fields '{"gambler_id": "playerId"}'
  dicewatch scan --kafka --from 2027-01-02 --to 2027-01-03 --model other.toml
  echo 3152466166636664666266 | dicewatch scan -"""

_ROLLS_FASTER_WITHOUT_NUMBA = 2500


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the daemon's messages, one a line")
    parser.add_argument("--html", metavar="OUT", help="also write a self-contained report")
    add_file_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.html:
        _check_target(arguments.html, arguments.file)
    settings = settings_from(arguments)
    rules = settings.rules()
    with (
        open_file(arguments, settings, rules, _ROLLS_FASTER_WITHOUT_NUMBA, rules.evidence_ms) as file,
        SpooledFile() as messages,
    ):
        digest = scan(file, rules, messages if arguments.json else None)
        # The report comes first: a reader such as `head` may end this process once it prints.
        failure = None
        if arguments.html:
            failure = _write(arguments.html, render_report(file, rules, digest))
        try:
            if arguments.json:
                messages.seek(0)
                shutil.copyfileobj(messages, sys.stdout.buffer)
            else:
                print(*describe(file, rules, digest), sep="\n")
            sys.stdout.flush()
        except BrokenPipeError:
            if not failure:
                raise
        status = file.conclude()
    if failure:
        raise failure
    return status


def _write(report: str, page: str) -> DicewatchError | None:
    try:
        Path(report).write_text(page, encoding="utf-8")
    except OSError as error:
        return DicewatchError(f"cannot write {printable(report)}: {error.strerror}")
    return None


def _check_target(report: str, rolls: str | None) -> None:
    """Before a long scan, not after it."""
    if not Path(report).parent.is_dir():
        raise DicewatchError(f"cannot write {printable(report)}: its folder does not exist")
    if rolls and Path(report).resolve() == Path(rolls).resolve():
        raise DicewatchError("--html names the file of rolls itself")
