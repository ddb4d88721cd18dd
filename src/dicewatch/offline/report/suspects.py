"""The rolls behind a finding, and the evidence along them, from a second pass over the file."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC

import numpy as np

from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.fields import read_time
from dicewatch.events.messages import Alert, Finding, Segment
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest

MOST_ALERTS = 50
MOST_WITHOUT_ALERT = 5
WINDOW_ROLLS = 1200

_ROLLS_AFTER_FOCUS = 300
_ROLLS_A_SAMPLE = 4


class Suspect:
    """One visit, replayed. Evidence is a gambler's own, so a detector fed only this gambler repeats it."""

    def __init__(self, finding: Finding, rules: Rules) -> None:
        self.finding = finding
        self.focus = finding.raised_at_roll if isinstance(finding, Alert) else finding.first_roll
        self.visit_rolls = 0
        self.first_roll = 0
        """Of the window: the part of the visit that is shown."""
        self.dice: list[Events] = []
        """The window's rolls, one a row, in pieces."""
        self.curve: list[tuple[int, float]] = []
        """The evidence after some of the window's rolls."""
        self.segments: list[Segment] = []
        self._window_end = max(self.focus + _ROLLS_AFTER_FOCUS, WINDOW_ROLLS)
        self._visit_start = self._last_time = read_time(finding.visit_start, UTC)
        self._gap = rules.visit_gap_ms
        self._detector = Detector(rules)
        self._over = False

    def follow(self, events: Events) -> None:
        """The gambler's next throws."""
        if self._over:
            return
        earlier = int(events.times.searchsorted(self._visit_start))
        self._feed(events.slice(0, earlier))
        pauses = np.flatnonzero(np.diff(events.times[earlier:], prepend=self._last_time) > self._gap)
        self._over = len(pauses) > 0
        visit = events.slice(earlier, earlier + pauses[0] if self._over else len(events))
        if not len(visit):
            return
        rolls = self.visit_rolls + visit.faces.offsets
        first, stop = rolls[:-1].searchsorted([self._window_end - WINDOW_ROLLS, self._window_end]).tolist()
        self._feed(visit.slice(0, first))
        if first < stop:
            if not self.dice:
                self.first_roll = int(rolls[first])
            self.dice.append(_die_by_die(visit.take(np.arange(first, stop))))
            self._trace(self.dice[-1], int(rolls[first]))
        self._feed(visit.slice(stop, len(visit)))
        self.visit_rolls, self._last_time = int(rolls[-1]), int(visit.times[-1])

    def finish(self) -> None:
        self._keep(self._detector.end_visits().findings)

    def _trace(self, dice: Events, first_roll: int) -> None:
        done = 0
        for count in range(1, len(dice) + 1):
            roll = first_roll + count - 1
            if roll % _ROLLS_A_SAMPLE == 0 or roll == self.focus or count == len(dice):
                self._feed(dice.slice(done, count))
                self.curve.append((roll, self._detector.summaries(0, 1)[0].evidence))
                done = count

    def _feed(self, events: Events) -> None:
        if len(events):
            self._keep(self._detector.feed(events).findings)

    def _keep(self, findings: list[Finding]) -> None:
        self.segments += [
            found
            for found in findings
            if isinstance(found, Segment)
            and (found.status, found.visit_start) == ("closed", self.finding.visit_start)
            and found.first_roll < self._window_end <= found.last_roll + WINDOW_ROLLS
        ]


def trace_suspects(file: RollFile, rules: Rules, digest: Digest) -> list[Suspect]:
    """The strongest alerts; then the strongest segment of a few gamblers who have no alert."""
    alerted = {alert.gambler_id for alert in digest.alerts}
    others: dict[str, Finding] = {}
    for segment in digest.segments:
        if segment.gambler_id not in alerted:
            others.setdefault(segment.gambler_id, segment)
    findings = [*digest.alerts[:MOST_ALERTS], *list(others.values())[:MOST_WITHOUT_ALERT]]
    ids = Ragged.of_texts([finding.gambler_id for finding in findings])
    names = DictionaryEncoder(ids)

    def consume(batches: Iterator[Events]) -> list[Suspect]:
        suspects = [Suspect(finding, rules) for finding in findings]
        for events in batches:
            codes = names.codes(events.gamblers, limit=0)
            rows = np.flatnonzero(codes != UNKNOWN)
            for suspect, code in zip(suspects, names.codes(ids), strict=True):
                suspect.follow(events.take(rows[codes[rows] == code]))
        for suspect in suspects:
            suspect.finish()
        return suspects

    return file.process("drawing the report", consume) if findings else []


def _die_by_die(events: Events) -> Events:
    copies = events.take(np.repeat(np.arange(len(events)), events.faces.lengths()))
    dice = Ragged(events.faces.data, np.arange(len(copies) + 1))
    return replace(copies, faces=dice)
