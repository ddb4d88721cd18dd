"""The throws around one finding, with the evidence after each."""

from collections.abc import Sequence
from datetime import UTC
from typing import NamedTuple

from dicewatch.events.columns import Events
from dicewatch.events.fields import read_time
from dicewatch.events.messages import Alert, Finding, Segment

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


class Trace:
    def __init__(self, finding: Finding) -> None:
        self.finding = finding
        self.focus = finding.raised_at_roll if isinstance(finding, Alert) else finding.first_roll
        """A roll of the finding's visit."""
        self.window: range | None = None
        """Which of the subject's throws to trace, once enough have come to tell."""
        self.throws: list[TracedThrow] = []
        self.evidence_before = 0.0
        self.segments: list[Segment] = []
        """Those that reach into `throws`."""
        self.found_again = False
        self._visit_start = read_time(finding.visit_start, UTC)
        self._rolls_from_focus = -self.focus

    def count(self, events: Events) -> bool:
        """Takes the subject's next throws. Returns whether they reach beyond any window."""
        self._rolls_from_focus += int(events.faces.lengths()[events.times >= self._visit_start].sum())
        return self._rolls_from_focus > WINDOW_ROLLS

    def choose_window(self, latest: Events, throws_before: int) -> None:
        """Of too many throws, three quarters come before the focus."""
        first, stop = 0, len(latest)
        if isinstance(self.finding, Alert):
            start, end = (read_time(time, UTC) for time in (self.finding.start, self.finding.end))
            first = max(int(latest.times.searchsorted(start)) - _CONTEXT_THROWS, first)
            stop = min(int(latest.times.searchsorted(end, "right")) + _CONTEXT_THROWS, stop)
        rolls = latest.faces.offsets
        focus = rolls[-1] - self._rolls_from_focus
        earliest = min(focus - 3 * WINDOW_ROLLS // 4, rolls[stop] - WINDOW_ROLLS)
        first = max(int(rolls.searchsorted(earliest)), first)
        stop = min(int(rolls.searchsorted(rolls[first] + WINDOW_ROLLS)), stop)
        self.window = range(throws_before + first, throws_before + stop)

    def add(self, throw: TracedThrow, evidence_before: float) -> None:
        """Keeps only the visits that the finding reaches into: another may hold another alert."""
        if not self.throws:
            self.evidence_before = evidence_before
        elif self.throws[-1].visit_start < throw.visit_start and self.throws[-1].time < self.finding.start:
            self.throws, self.segments, self.evidence_before = [], [], min(evidence_before, throw.evidence)
        if throw.visit_start <= self.finding.visit_start:
            self.throws.append(throw)

    def hear(self, findings: Sequence[Finding]) -> None:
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
