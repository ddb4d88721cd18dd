"""A scan's result as tables for a person."""

import shutil
import sys
from collections.abc import Iterator

lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from dicewatch.detection.rules import Rules
from dicewatch.events.messages import Alert, Segment
from dicewatch.offline.report.clock import Clock
from dicewatch.offline.report.outcome import standing, totals, withdrawn
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest
from dicewatch.printable import printable
from dicewatch.wording import alert_words, caveat

_MOST_LISTED = 3
_UNFOLDED_WIDTH = 100_000
_NUMBER_COLUMNS = ("at roll", "evidence", "threshold", "rolls", "log ratio")

Row = dict[str, str]


def describe(file: RollFile, rules: Rules, digest: Digest) -> Iterator[str]:
    clock = Clock.of(file, digest)
    segments = sorted(digest.segments, key=lambda item: (item.gambler_id, item.start, item.first_roll))
    some = f" The {len(segments)} strongest of {digest.n_segments:,} (--json prints all):"
    sections = {
        "Alerts on gamblers, strongest first": [_gambler_row(a, clock) for a in standing(digest, "gambler")],
        "Alerts on tables, strongest first": [_table_row(a, clock) for a in standing(digest, "table")],
        "Withdrawn alerts accuse nobody: a table's alert explains each.": [
            _withdrawn_row(alert, clock) for alert in withdrawn(digest)
        ],
        "Segments accuse nobody." + some * (len(segments) < digest.n_segments): [
            _segment_row(segment, clock) for segment in segments
        ],
    }
    for heading, rows in sections.items():
        if rows:
            yield heading
            yield from _in_columns(rows)
            yield ""
    yield totals(file, digest)
    if digest.alerts or digest.segments:
        yield caveat(rules.false_alarm_rolls)


def _gambler_row(alert: Alert, clock: Clock) -> Row:
    return {
        "gambler": alert.gambler_id,
        "tables": _first_few(alert.table_ids),
        "raised": clock(alert.raised_at),
        "at roll": str(alert.raised_at_roll),
        **_grounds(alert),
    }


def _table_row(alert: Alert, clock: Clock) -> Row:
    words = alert_words(alert)
    return {
        "table": words.name,
        "raised": clock(alert.raised_at),
        **_grounds(alert),
        "throwers": _first_few(words.throwers),
    }


def _grounds(alert: Alert) -> Row:
    return {
        "evidence": f"{alert.evidence:.1f}",
        "threshold": f"{alert.threshold:.1f}",
        "suspected": alert_words(alert).suspicion,
    }


def _withdrawn_row(alert: Alert, clock: Clock) -> Row:
    return {
        "subject": alert_words(alert).title,
        "tables": _first_few(alert.table_ids),
        "raised": clock(alert.raised_at),
    }


def _segment_row(segment: Segment, clock: Clock) -> Row:
    return {
        "gambler": segment.gambler_id,
        "tables": _first_few(segment.table_ids),
        "start": clock(segment.start),
        "rolls": f"{segment.first_roll}-{segment.last_roll}",
        "state": segment.state,
        "log ratio": f"{segment.log_likelihood_ratio:.1f}",
        "face counts": " ".join(map(str, segment.face_counts)),
    }


def _first_few(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" +{more}" if more > 0 else "")


def _in_columns(rows: list[Row]) -> Iterator[str]:
    """Cells fold to fit a terminal. In a pipe a row stays one line, for grep."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    table = Table(box=None, padding=(0, 0, 0, 2))
    for name in names:
        table.add_column(name, justify="right" if name in _NUMBER_COLUMNS else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(row[name])) for name in names))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNFOLDED_WIDTH
    console = Console(width=width, force_terminal=False)
    with console.capture() as capture:
        console.print(table)
    return (line.rstrip(" ") for line in capture.get().splitlines())
