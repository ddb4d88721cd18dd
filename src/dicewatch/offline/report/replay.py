"""The throws behind an alert, and the evidence along them.

A subject's evidence rests on its own throws, so a detector that is fed only those repeats it.
"""

from collections import deque
from collections.abc import Sequence
from datetime import UTC
from typing import NamedTuple

import numpy as np

from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.detection.tables.watch import TableWatch
from dicewatch.events.activity import VisitSummary
from dicewatch.events.columns import Events, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.fields import read_time
from dicewatch.events.messages import Alert, Finding, Segment, format_time

WINDOW_ROLLS = 1200

_CONTEXT_THROWS = 30  # shown on each side of those that the alert rests on


class TracedThrow(NamedTuple):
    time: str
    table_id: str
    faces: list[int]
    """As the dice show them."""
    visit_start: str
    first_roll: int
    """In that visit."""
    evidence: float
    """After the throw."""


class OneGambler:
    """Or one table's unrated players, who are pooled."""

    def __init__(self, rules: Rules) -> None:
        self._detector = Detector(rules)
        self._fed = 0
        self._clearances: deque[tuple[int, Clearance]] = deque()

    def clear_after(self, throws: int, clearance: Clearance) -> None:
        self._clearances.append((throws, clearance))

    def feed(self, events: Events) -> Sequence[Finding]:
        found = []
        while self._clearances and self._clearances[0][0] < self._fed + len(events):
            throws, clearance = self._clearances.popleft()
            before = throws - self._fed
            found += self._detector.feed(events.slice(0, before)).findings
            found += self._detector.clear(clearance).findings
            events, self._fed = events.slice(before, len(events)), throws
        self._fed += len(events)
        return found + self._detector.feed(events).findings

    def visits(self) -> list[VisitSummary]:
        return self._detector.summaries(0, 1)

    def end(self) -> Sequence[Finding]:
        return self._detector.end_visits().findings


class OneTable:
    def __init__(self, rules: Rules) -> None:
        self._watch = TableWatch(rules, max_tables=2)

    def feed(self, events: Events) -> Sequence[Finding]:
        return self._watch.watch(events).alerts

    def visits(self) -> list[VisitSummary]:
        return self._watch.summaries(0, 1)

    def end(self) -> Sequence[Finding]:
        return self._watch.end_sessions()


class Replay:
    """Runs behind the file, holding back enough throws to go through those around the finding one by one."""

    def __init__(self, finding: Finding, subject: OneGambler | OneTable, first_face: int) -> None:
        self.finding = finding
        self.focus = finding.raised_at_roll if isinstance(finding, Alert) else finding.first_roll
        """A roll of the finding's visit."""
        self.throws: list[TracedThrow] = []
        self.evidence_before = 0.0
        self.segments: list[Segment] = []
        """Those that reach into `throws`."""
        self.found_again = False
        self._subject = subject
        self._first_face = first_face
        self._visit_start = read_time(finding.visit_start, UTC)
        self._held: Events | None = Events.of_rows([])
        self._followed = 0
        self._rolls_from_focus = -self.focus

    def follow(self, events: Events) -> None:
        """The subject's next throws."""
        self._followed += len(events)
        if self._held is None:
            self._feed(events)
            return
        self._held = held = Events.concatenate([self._held, events])
        self._rolls_from_focus += int(events.faces.lengths()[events.times >= self._visit_start].sum())
        if self._rolls_from_focus > WINDOW_ROLLS:
            self._trace(held)
        elif (spare := len(held) - 2 * WINDOW_ROLLS) > 0:
            self._feed(held.slice(0, spare))
            self._held = held.take(np.arange(spare, len(held)))  # a slice would keep the whole alive

    def clear(self, clearance: Clearance) -> None:
        if isinstance(self._subject, OneGambler) and self.finding.gambler_id in clearance.gambler_ids:
            self._subject.clear_after(self._followed, clearance)

    def finish(self) -> None:
        if self._held is not None:
            self._trace(self._held)
        self._keep(self._subject.end())

    def _trace(self, held: Events) -> None:
        self._held = None
        first, stop = self._window(held)
        self._feed(held.slice(0, first))
        self.evidence_before = sum(visit.evidence for visit in self._subject.visits())
        found: list[Finding] = []
        for row in range(first, stop):
            found += self._subject.feed(held.slice(row, row + 1))
            faces = [face + self._first_face for face in held.faces[row]]
            self.throws += [
                TracedThrow(
                    time=format_time(held.times[row]),
                    table_id=held.tables.text(row),
                    faces=faces,
                    visit_start=format_time(visit.visit_start),
                    first_roll=visit.rolls - len(faces),
                    evidence=visit.evidence,
                )
                for visit in self._subject.visits()
            ]
        self._keep(found)
        self._feed(held.slice(stop, len(held)))

    def _window(self, held: Events) -> tuple[int, int]:
        """The rows to trace: with too many, three quarters of them come before the focus."""
        first, stop = 0, len(held)
        if isinstance(self.finding, Alert):
            start, end = (read_time(time, UTC) for time in (self.finding.start, self.finding.end))
            first = max(int(held.times.searchsorted(start)) - _CONTEXT_THROWS, first)
            stop = min(int(held.times.searchsorted(end, "right")) + _CONTEXT_THROWS, stop)
        rolls = held.faces.offsets
        focus = rolls[-1] - self._rolls_from_focus
        earliest = min(focus - 3 * WINDOW_ROLLS // 4, rolls[stop] - WINDOW_ROLLS)
        first = max(int(rolls.searchsorted(earliest)), first)
        return first, min(int(rolls.searchsorted(rolls[first] + WINDOW_ROLLS)), stop)

    def _feed(self, events: Events) -> None:
        if len(events):
            self._keep(self._subject.feed(events))

    def _keep(self, findings: Sequence[Finding]) -> None:
        if not self.throws:
            return
        self.found_again |= any(found.id == self.finding.id for found in findings)
        first, last = self.throws[0], self.throws[-1]
        self.segments += [
            found
            for found in findings
            if isinstance(found, Segment)
            and found.status == "closed"
            and (found.visit_start, found.last_roll) >= (first.visit_start, first.first_roll)
            and (found.visit_start, found.first_roll) < (last.visit_start, last.first_roll + len(last.faces))
        ]


class Dealer:
    """Hands each replay the throws that have its id in a column."""

    def __init__(self, replays: list[Replay], ids: list[str]) -> None:
        self._names = DictionaryEncoder()
        self._replays = list(zip(replays, self._names.codes(Ragged.of_texts(ids)).tolist(), strict=True))

    def deal(self, events: Events, column: Ragged) -> None:
        codes = self._names.codes(column, limit=0)
        rows = np.flatnonzero(codes != UNKNOWN)
        for replay, code in self._replays:
            if len(own := rows[codes[rows] == code]):
                replay.follow(events.take(own))
