"""The detector: rolls and time in, segments and alerts out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from dicewatch.detection import visits
from dicewatch.detection.alerts.messages import Alerts, OpenAlert
from dicewatch.detection.alerts.mixture import mixture_for
from dicewatch.detection.model import Model
from dicewatch.detection.refit.estimate import Counts
from dicewatch.detection.rules import Rules
from dicewatch.detection.segments.decoding import decoder_for
from dicewatch.detection.segments.messages import Segments
from dicewatch.detection.snapshot.arrays import read_snapshot, write_snapshot
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.stamps import Stamps
from dicewatch.detection.state.store import NO_ALERT, empty_store
from dicewatch.detection.summaries import strongest_summaries
from dicewatch.errors import DicewatchError
from dicewatch.events.activity import VisitSummary
from dicewatch.events.columns import Events, Integers
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.messages import Finding, Segment

DETECTOR_VERSION = 1
"""Raised when the same input would give other output."""

_NEVER = 2**62
_MOST_ROWS = 65_536  # at a time, so that a batch of ever-new ids reserves little


@dataclass(slots=True)
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    """Each gambler's are in order."""
    rolls: int = 0
    late: int = 0
    forced: int = 0
    refused: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    """The rows that were not decoded, because `max_gamblers` others are in a visit."""


def check_change(old: Rules, new: Rules) -> None:
    """Raises DicewatchError if state kept under `old` cannot go on under `new`."""
    if new.model.n_faces != old.model.n_faces:
        raise DicewatchError(
            f"DICEWATCH_MODEL: its dice have {new.model.n_faces} faces, but the stored evidence is for "
            f"{old.model.n_faces}; use another DICEWATCH_APP_ID for other dice"
        )


class Detector:
    """Its output is the same however rolls are batched, and across a snapshot. For one thread at a time."""

    def __init__(self, rules: Rules) -> None:
        self._roster = Roster(empty_store(rules, mixture_for(rules.model)), DictionaryEncoder(), Stamps())
        self._adopt(rules, rules.model, 1, {}, {})

    def _adopt(
        self,
        rules: Rules,
        model: Model,
        version: int,
        opened: dict[int, Segment],
        open_alerts: dict[int, OpenAlert],
    ) -> None:
        self.rules = rules
        self._limits = visits.Limits(
            rules.visit_gap_ms, rules.evidence_ms, rules.max_gamblers, float(rules.false_alarm_rolls)
        )
        self._mixture = mixture_for(rules.model)
        self._decoder = decoder_for(model, rules.lag)
        self._segments = Segments(model, version, opened)
        self._alerts = Alerts(rules, self._mixture, open_alerts)
        # These two only spare `advance` and `summaries` a search.
        self._next_due = -_NEVER
        self._last_heard = int(self._roster.gamblers["heard"].max(initial=-_NEVER))

    @property
    def active(self) -> int:
        """Gamblers in a visit."""
        return int(self._roster.counters["active"])

    @property
    def tracked(self) -> int:
        return int(self._roster.counters["tracked"])

    @property
    def model(self) -> Model:
        """The one that it decodes with."""
        return self._segments.model

    @property
    def model_version(self) -> int:
        return self._segments.version

    def feed(self, events: Events, now: int = 0) -> Outcome:
        """Take in throws in decoding order. `now` is on the clock that `advance` is given."""
        outcome, counters = Outcome(), self._roster.counters
        if events.faces.data.max(initial=0) >= self.rules.model.n_faces:
            raise DicewatchError(f"a roll shows face {events.faces.data.max() + 1}, which the model lacks")
        rolls_before = counters["all_rolls"]
        for first in range(0, len(events), _MOST_ROWS):
            piece = events if len(events) <= _MOST_ROWS else events.slice(first, first + _MOST_ROWS)
            codes = self._take(piece, now, outcome.findings)
            if self.active >= self.rules.max_gamblers:
                outcome.refused = np.append(outcome.refused, first + np.flatnonzero(codes == visits.REFUSED))
            self._roster.tidy()
        outcome.rolls = int(counters["all_rolls"] - rolls_before)
        outcome.late, outcome.forced = int(counters["late"]), int(counters["forced"])
        counters["late"] = counters["forced"] = 0
        self._next_due = min(self._next_due, now + self.rules.visit_gap_ms)
        self._last_heard = max(self._last_heard, now)
        return outcome

    def _take(self, events: Events, now: int, findings: list[Finding]) -> Integers:
        roster = self._roster
        codes, stamps = roster.codes(events.gamblers), roster.places.stamps(events.tables, events.times)
        faces = events.faces
        batch = visits.RollColumns(
            codes, stamps, events.times, faces.data, faces.offsets, roster.places.rows, now
        )
        row = die = 0
        while True:
            stop, row, die = visits.take_rolls(
                roster.store, self._decoder, self._mixture, self._limits, batch, row, die
            )
            self._read_notes(findings)
            match stop:
                case visits.DONE:
                    return codes
                case visits.NO_ROOM:
                    roster.evict(self.rules.max_gamblers)
                case visits.ALERTED_VISIT_OVER:
                    self._end(codes[row : row + 1], findings)
                case visits.ALERT_RAISED:
                    findings.append(self._alerts.open(roster, codes[row], events.times[row]))
                case visits.ALERT_GREW:
                    findings.append(self._alerts.update(roster, codes[row]))
                case visits.ALERT_FADED:
                    self._alerts.refresh(roster, codes[row])

    def _read_notes(self, findings: list[Finding]) -> None:
        counters = self._roster.counters
        if count := counters["notes"]:
            counters["notes"] = 0
            self._segments.read(self._roster, self._decoder.notes[:count].tolist(), findings)

    def _end(self, codes: Integers, findings: list[Finding]) -> None:
        roster, store = self._roster, self._roster.store
        alerted = codes[store.slots["alert"][store.gamblers["slot"][codes] - 1] != NO_ALERT]
        ended = [self._alerts.end(roster, code) for code in alerted]
        while len(codes):
            codes = codes[visits.end_visits(store, self._decoder, roster.places.rows, codes) :]
            self._read_notes(findings)
        findings += ended

    def advance(self, now: int) -> Outcome:
        """End the visits of gamblers who have been silent for the gap, and forget those long gone."""
        outcome, roster = Outcome(), self._roster
        if now < self._next_due:
            return outcome
        gap, expiry = self.rules.visit_gap_ms, self.rules.evidence_ms
        heard, slot_of = roster.gamblers["heard"].copy(), roster.gamblers["slot"]
        self._end(roster.by_arrival((slot_of != 0) & (heard <= now - gap)), outcome.findings)
        absent = roster.absent()
        roster.forget(np.flatnonzero(absent & (heard <= now - expiry)))
        self._next_due = min(
            int(heard.min(where=slot_of != 0, initial=_NEVER)) + gap,
            int(heard.min(where=absent & (heard > now - expiry), initial=_NEVER)) + expiry,
        )
        roster.tidy()
        return outcome

    def end_visits(self) -> Outcome:
        """End every visit, as at the end of the input."""
        outcome = Outcome()
        self._end(self._roster.by_arrival(self._roster.gamblers["slot"] != 0), outcome.findings)
        self._next_due = -_NEVER
        self._roster.tidy()
        return outcome

    def use_model(self, model: Model, version: int) -> None:
        """Decode with a refitted or pinned model from the next roll on. Alerts are not affected."""
        _check_live_model(self.rules, model)
        self._decoder = decoder_for(model, self.rules.lag)
        self._segments = Segments(model, version, self._segments.opened)

    def change_rules(self, rules: Rules, model: Model, version: int) -> Outcome:
        """Keeps the gamblers' evidence. Another lag, or other states, end every visit first."""
        check_change(self.rules, rules)
        _check_live_model(rules, model)
        outcome = Outcome()
        if (rules.lag, rules.model.states) != (self.rules.lag, self.rules.model.states):
            outcome = self.end_visits()
            self._roster.reshape(empty_store(rules, mixture_for(rules.model)))
        self._adopt(rules, model, version, self._segments.opened, self._alerts.open_alerts)
        return outcome

    def take_counts(self) -> Counts:
        """The refit's statistics since the last call."""
        store, counters = self._roster.store, self._roster.counters
        counts = Counts(
            store.transitions.tolist(), int(counters["counted_rolls"]), float(counters["gate_gain"])
        )
        store.transitions[:] = counters["counted_rolls"] = counters["gate_gain"] = 0
        return counts

    def summaries(self, heard_since: int, most: int) -> list[VisitSummary]:
        """Of gamblers in a visit who were heard at or after that time, strongest evidence first."""
        if heard_since > self._last_heard:
            return []
        return strongest_summaries(self._roster, self._limits.threshold, heard_since, most)

    def snapshot(self) -> Iterator[bytes]:
        """Chunks of at most 900,000 bytes. They are made as they are read: change nothing until the last."""
        return write_snapshot(
            self.rules,
            self.model,
            self.model_version,
            self._segments.opened,
            self._alerts.open_alerts,
            self._roster,
        )

    @classmethod
    def restore(cls, chunks: Iterable[bytes]) -> "Detector":
        """Raises DicewatchError if the chunks are damaged, cut short or of an unknown format."""
        detector = cls.__new__(cls)
        header, detector._roster = read_snapshot(chunks)
        detector._adopt(header.rules, header.model, header.version, header.segments, header.open_alerts)
        return detector


def _check_live_model(rules: Rules, model: Model) -> None:
    if (model.states, model.n_faces) != (rules.model.states, rules.model.n_faces):
        raise DicewatchError("the model to decode with must have the states and faces of DICEWATCH_MODEL")
