"""The throws behind a gambler's alert, and the evidence along them."""

from datetime import UTC
from typing import NamedTuple

import numpy as np

from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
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


class Replay:
    """A gambler's evidence is their own, so a detector that is fed only this gambler repeats it.

    It runs behind the file, holding back enough throws to go through those around the finding one by one.
    """

    def __init__(self, finding: Finding, rules: Rules) -> None:
        self.finding = finding
        self.focus = finding.raised_at_roll if isinstance(finding, Alert) else finding.first_roll
        """A roll of the finding's visit."""
        self.throws: list[TracedThrow] = []
        self.evidence_before = 0.0
        self.segments: list[Segment] = []
        """Those that reach into `throws`."""
        self._detector = Detector(rules)
        self._first_face = rules.model.first_face
        self._visit_start = read_time(finding.visit_start, UTC)
        self._held = Events.of_rows([])
        self._rolls_from_focus = -self.focus

    def follow(self, events: Events) -> None:
        """The gambler's next throws."""
        if self.throws:
            self._feed(events)
            return
        self._held = held = Events.concatenate([self._held, events])
        self._rolls_from_focus += int(events.faces.lengths()[events.times >= self._visit_start].sum())
        if self._rolls_from_focus > WINDOW_ROLLS:
            self._trace_window()
        elif (spare := len(held) - 2 * WINDOW_ROLLS) > 0:
            self._feed(held.slice(0, spare))
            self._held = held.take(np.arange(spare, len(held)))

    def finish(self) -> None:
        if not self.throws:
            self._trace_window()
        self._keep(self._detector.end_visits().findings)

    def _trace_window(self) -> None:
        held, self._held = self._held, Events.of_rows([])
        first, stop = self._window(held)
        self._feed(held.slice(0, first))
        self.evidence_before = sum(visit.evidence for visit in self._detector.summaries(0, 1))
        found = []
        for row in range(first, stop):
            found += self._detector.feed(held.slice(row, row + 1)).findings
            [visit] = self._detector.summaries(0, 1)
            faces = [face + self._first_face for face in held.faces[row]]
            time, visit_start = format_time(held.times[row]), format_time(visit.visit_start)
            self.throws.append(
                TracedThrow(
                    time, held.tables.text(row), faces, visit_start, visit.rolls - len(faces), visit.evidence
                )
            )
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
            self._keep(self._detector.feed(events).findings)

    def _keep(self, findings: list[Finding]) -> None:
        if not self.throws:
            return
        first, last = self.throws[0], self.throws[-1]
        self.segments += [
            found
            for found in findings
            if isinstance(found, Segment)
            and found.status == "closed"
            and (found.visit_start, found.last_roll) >= (first.visit_start, first.first_roll)
            and (found.visit_start, found.first_roll) < (last.visit_start, last.first_roll + len(last.faces))
        ]


class Replays:
    """Hands each replay its gambler's throws."""

    def __init__(self, findings: list[Finding], rules: Rules) -> None:
        self._replays = [Replay(finding, rules) for finding in findings]
        self._names = DictionaryEncoder()
        self._codes = self._names.codes(Ragged.of_texts([finding.gambler_id for finding in findings]))

    def follow(self, events: Events) -> None:
        codes = self._names.codes(events.gamblers, limit=0)
        rows = np.flatnonzero(codes != UNKNOWN)
        for replay, code in zip(self._replays, self._codes, strict=True):
            if len(own := rows[codes[rows] == code]):
                replay.follow(events.take(own))

    def finish(self) -> list[Replay]:
        for replay in self._replays:
            replay.finish()
        return self._replays
