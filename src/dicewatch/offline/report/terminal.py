"""A scan's result as tables for a person."""

import unicodedata
from collections.abc import Iterator

from dicewatch.detection.rules import Rules
from dicewatch.events.messages import Alert, Segment
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest, totals
from dicewatch.offline.wording import clock, suspicion
from dicewatch.printable import printable
from dicewatch.wording import caveat

_MOST_TABLES = 3
_TIME_COLUMNS = ("raised (UTC)", "start (UTC)")
_NUMBER_COLUMNS = ("at roll", "evidence", "threshold", "rolls", "log ratio")


def describe(file: RollFile, rules: Rules, digest: Digest) -> Iterator[str]:
    if digest.alerts:
        yield "Alerts, strongest first"
        yield from _table([_alert_row(alert) for alert in digest.alerts], file.timed)
    if digest.segments:
        shown = len(digest.segments)
        some = f"The {shown} strongest of {digest.n_segments:,} segments (--json prints all)"
        yield "Segments" if shown == digest.n_segments else some
        segments = sorted(digest.segments, key=lambda item: (item.gambler_id, item.start, item.first_roll))
        yield from _table([_segment_row(segment) for segment in segments], file.timed)
    yield totals(file, digest)
    if digest.alerts or digest.segments:
        yield caveat(rules.false_alarm_rolls)


def _alert_row(alert: Alert) -> dict[str, str]:
    return {
        "gambler": alert.gambler_id,
        "tables": _tables(alert.table_ids),
        "raised (UTC)": clock(alert.raised_at),
        "at roll": str(alert.raised_at_roll),
        "evidence": f"{alert.evidence:.1f}",
        "threshold": f"{alert.threshold:.1f}",
        "suspected": suspicion(alert),
    }


def _segment_row(segment: Segment) -> dict[str, str]:
    return {
        "gambler": segment.gambler_id,
        "tables": _tables(segment.table_ids),
        "start (UTC)": clock(segment.start),
        "rolls": f"{segment.first_roll}-{segment.last_roll}",
        "state": segment.state,
        "log ratio": f"{segment.log_likelihood_ratio:.1f}",
        "face counts": " ".join(map(str, segment.face_counts)),
    }


def _tables(ids: list[str]) -> str:
    more = len(ids) - _MOST_TABLES
    return ", ".join(ids[:_MOST_TABLES]) + (f" +{more}" if more > 0 else "")


def _table(rows: list[dict[str, str]], timed: bool) -> Iterator[str]:
    names = [name for name in rows[0] if timed or name not in _TIME_COLUMNS]
    lines = [names, *([printable(row[name]) for name in names] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for name, cell, width in zip(names, line, widths, strict=True):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if name in _NUMBER_COLUMNS else cell + padding)
        yield "  " + "  ".join(cells).rstrip()
    yield ""


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
