"""The daemon's detector over a file."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.detection.tables.watch import TableWatch
from dicewatch.events.columns import Events
from dicewatch.events.messages import Alert, Finding, Segment, encode, format_time
from dicewatch.events.order import rows_by_shard
from dicewatch.offline.formats.parsed import NO_TABLE
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.threads import ahead
from dicewatch.options.daemon import DaemonOptions

MOST_SEGMENTS = 20

_PLACEHOLDERS = {"null", "none", "nan", "n/a", "na", "\\n", "unknown", "-"}


@dataclass
class Digest:
    """What a person is shown."""

    alerts: list[Alert] = field(default_factory=list)
    """Each one's last revision, strongest first."""
    segments: list[Segment] = field(default_factory=list)
    """The strongest closed ones, strongest first."""
    n_segments: int = 0


def watched(batches: Iterator[Events], rules: Rules) -> Iterator[Events | Clearance]:
    """What the gamblers' detector is given: the throws, with those at faulty tables excused, and clearances."""
    return (step for step in _past_tables(batches, rules) if not isinstance(step, Alert | int))


def _past_tables(batches: Iterator[Events], rules: Rules) -> Iterator[Events | Clearance | Alert | int]:
    """Also the tables' alerts; and after each batch, the time."""
    tables = TableWatch(rules, DaemonOptions.max_tables, unwatched=NO_TABLE)
    for events in batches:
        # The file's own time serves as the clock. Rolls come in order, so it ends only visits that the next
        # roll would end anyway, and frees their memory.
        now = int(events.times.max())
        result = tables.watch(events, now)
        yield from [*result.alerts, *result.steps(), *tables.advance(now - 1), now]
    yield from tables.end_sessions()


def findings(batches: Iterator[Events], rules: Rules) -> Iterator[list[Finding]]:
    detector = Detector(rules)
    steps = _past_tables(batches, rules)
    for step in ahead(_by_gambler(step) if isinstance(step, Events) else step for step in steps):
        match step:
            case Alert():
                yield [step]
            case Clearance():
                yield detector.clear(step).findings
            case Events():
                yield detector.feed(step, int(step.times.max())).findings
            case int():
                yield detector.advance(step - 1).findings
    yield detector.end_visits().findings


def scan(file: RollFile, rules: Rules, messages: IO[bytes] | None = None) -> Digest:
    """`messages`, if given, must be seekable, and gets the daemon's messages, one a line."""

    def consume(batches: Iterator[Events]) -> Digest:
        digest, alerts = Digest(), {}
        if messages:
            messages.seek(0)
            messages.truncate()
        for found in findings(batches, rules):
            if file.since:
                found = [finding for finding in found if finding.end >= format_time(file.since)]
            if messages:
                messages.writelines(encode(finding) + b"\n" for finding in found)
            alerts.update({item.id: item for item in found if isinstance(item, Alert)})
            closed = [item for item in found if isinstance(item, Segment) and item.status == "closed"]
            digest.n_segments += len(closed)
            digest.segments = heapq.nsmallest(MOST_SEGMENTS, digest.segments + closed, key=_segment_rank)
        digest.alerts = sorted(alerts.values(), key=lambda alert: (-alert.evidence, alert.id))
        return digest

    digest = file.process("scanning", consume)
    for name in sorted({alert.gambler_id for alert in digest.alerts}):
        if name.lower() in _PLACEHOLDERS:
            file.progress.note(
                f"{name!r} is taken for one gambler: if it marks unrated players, see --unrated-ids"
            )
    return digest


def _by_gambler(events: Events) -> Events:
    (rows,) = rows_by_shard(events.gamblers, 1)
    return events.take(rows)


def _segment_rank(segment: Segment) -> tuple[float, str]:
    return -segment.log_likelihood_ratio, segment.id
