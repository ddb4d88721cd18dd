"""`dicewatch scan`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from dicewatch.cli.file_flags import add_file_arguments, open_file
from dicewatch.cli.flags import settings_from
from dicewatch.errors import DicewatchError
from dicewatch.printable import printable

EXAMPLES = """\
  dicewatch scan rolls.csv
  dicewatch scan rolls.xlsx --html report.html --timezone Europe/London --dates day-first
  dicewatch scan rolls.jsonl.gz --json --fields '{"gambler_id": "playerId"}'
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
        open_file(arguments, settings.dialect(rules.model.n_faces), _ROLLS_FASTER_WITHOUT_NUMBA) as file,
        tempfile.SpooledTemporaryFile(1 << 24) as messages,
    ):
        from dicewatch.offline.report.terminal import describe
        from dicewatch.offline.scan import scan

        digest = scan(file, rules, messages if arguments.json else None)
        if arguments.json:
            messages.seek(0)
            shutil.copyfileobj(messages, sys.stdout.buffer)
        else:
            print(*describe(file, rules, digest), sep="\n")
        sys.stdout.flush()
        status = file.conclude()
        if not arguments.html:
            return status
        from dicewatch.offline.report.html import render_report

        page = render_report(file, rules, digest)
    try:
        Path(arguments.html).write_text(page, encoding="utf-8")
    except OSError as error:
        raise DicewatchError(f"cannot write {printable(arguments.html)}: {error.strerror}") from None
    return status


def _check_target(report: str, rolls: str) -> None:
    """Before a long scan, not after it."""
    if not Path(report).parent.is_dir():
        raise DicewatchError(f"cannot write {printable(report)}: its folder does not exist")
    if Path(report).resolve() == Path(rolls).resolve():
        raise DicewatchError("--html names the file of rolls itself")
