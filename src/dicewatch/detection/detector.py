"""The detector: rolls and time in, segments and alerts out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from dicewatch.detection import visits
from dicewatch.detection.alerts import rule
from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.alerts.messages import Alerts, Dossier, Occasion
from dicewatch.detection.evidence.arrays import no_evidence
from dicewatch.detection.evidence.mixture import gamblers_mixture
from dicewatch.detection.ids import digest
from dicewatch.detection.limits import Limits
from dicewatch.detection.model import Model
from dicewatch.detection.refit.estimate import Counts
from dicewatch.detection.rules import Rules, check_change
from dicewatch.detection.segments.decoding import decoder_for
from dicewatch.detection.segments.messages import Segments
from dicewatch.detection.snapshot.gamblers import read_snapshot, write_snapshot
from dicewatch.detection.snapshot.header import Header
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.stamps import Stamps
from dicewatch.detection.state.store import empty_store
from dicewatch.detection.summaries import strongest_summaries
from dicewatch.errors import DicewatchError
from dicewatch.events.activity import VisitSummary
from dicewatch.events.columns import Events, Integers, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.messages import Alert, Finding

DETECTOR_VERSION = 2
"""Raised when the same input would give other output."""

_NEVER = 2**62
_FIT_IN_CACHE = 200  # gamblers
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


class Detector:
    """Its output is the same however rolls are batched, and across a snapshot. For one thread at a time."""

    def __init__(self, rules: Rules) -> None:
        mixture = gamblers_mixture(rules.model)
        self._roster = Roster(
            empty_store(rules), no_evidence(mixture), mixture, DictionaryEncoder(), Stamps()
        )
        self._adopt(rules, Segments(rules.model, 1, {}), {})

    def _adopt(self, rules: Rules, segments: Segments, dossiers: dict[int, Dossier]) -> None:
        self.rules, self._segments, self._alerts = rules, segments, Alerts(rules)
        self._dossiers = dossiers
        """By the gambler's serial."""
        decoder = decoder_for(segments.model, rules.lag)
        self._machinery = visits.Machinery(
            decoder, self._roster.mixture, self._roster.scratch, Limits.of(rules)
        )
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
            raise DicewatchError(
                f"a roll shows face {int(events.faces.data.max()) + self.rules.model.first_face}, which the model lacks"
            )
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
        codes, stamps = roster.codes(events.gamblers), roster.stamps.of(events.tables, events.times)
        faces, places = events.faces, roster.stamps.places
        changes = (codes[1:] != codes[:-1]).nonzero()[0] + 1 if self.active > _FIT_IN_CACHE else codes[:0]
        newcomers = np.append(changes, len(codes))
        batch = visits.RollColumns(
            codes, stamps, events.times, faces.data, faces.offsets, events.excused, places, newcomers, now
        )
        row = die = 0
        while True:
            stop, row, die = visits.take_rolls(
                roster.store, roster.evidence, self._machinery, batch, row, die
            )
            self._segments.read(roster, self._machinery.decoder, findings)
            match stop:
                case visits.DONE:
                    return codes
                case visits.NO_ROOM:
                    self._drop_dossiers(roster.evict(self.rules.max_gamblers))
                case visits.ALERTED_VISIT_OVER:
                    self._end(codes[row : row + 1], findings)
                case rule.RAISE:
                    findings.append(self._raise(codes.item(row)))
                case rule.REVISE | rule.MAKE_ROOM | rule.END:
                    findings += self._act(codes.item(row), stop)

    def _raise(self, code: int) -> Alert:
        roster, gambler = self._roster, self._roster.gamblers[code]
        visit, gambler_id = roster.store.slots[gambler["slot"] - 1], roster.names.text(code)
        start, roll = int(visit["start"]), int(visit["rolls"]) - 1
        alert_id = digest(8, gambler_id, start, int(visit["fingerprint"]), roll)
        occasion = Occasion(
            alert_id, gambler_id, int(gambler["last_alert"]), start, roll, float(visit["carried"])
        )
        gambler["last_alert"], visit["carried"] = int.from_bytes(alert_id, signed=True), 0
        dossier = self._alerts.open(roster.subject(code), roster.stamps.tables.text, occasion)
        self._dossiers[int(gambler["serial"])] = dossier
        return dossier.alert

    def _act(self, code: int, action: int) -> list[Alert]:
        roster = self._roster
        dossier = self._dossiers[int(roster.gamblers[code]["serial"])]
        return self._alerts.act(dossier, roster.subject(code), roster.stamps.tables.text, action)

    def _drop_dossiers(self, serials: list[int]) -> None:
        for serial in self._dossiers.keys() & serials:
            del self._dossiers[serial]

    def _end(self, codes: Integers, findings: list[Finding]) -> None:
        roster, decoder = self._roster, self._machinery.decoder
        alerted = codes[roster.evidence.subjects["alerted"][codes] != 0]
        ended = [alert for code in alerted.tolist() for alert in self._act(code, rule.END)]
        while len(codes):
            codes = codes[visits.end_visits(roster.store, decoder, roster.stamps.places, codes) :]
            self._segments.read(roster, decoder, findings)
        findings += ended

    def clear(self, clearance: Clearance) -> Outcome:
        """Withdraw the alerts, and take back the evidence, that a table's fault explains."""
        outcome, roster = Outcome(), self._roster
        codes = roster.names.codes(Ragged.of_texts(clearance.gambler_ids), limit=0)
        for code in codes[codes != UNKNOWN].tolist():
            dossier = self._dossiers.get(int(roster.gamblers[code]["serial"]))
            if dossier and clearance.explains(dossier):
                if dossier.live:
                    outcome.findings += self._act(code, rule.END)
                outcome.findings.append(dossier.withdraw(clearance.alert_id))
            if not (dossier and dossier.live):
                clearance.discount(roster.subject(code), roster.stamps.tables.text)
        return outcome

    def advance(self, now: int) -> Outcome:
        """End the visits of gamblers who have been silent for the gap, and forget those long gone."""
        outcome, roster = Outcome(), self._roster
        if now < self._next_due:
            return outcome
        gap, expiry = self.rules.visit_gap_ms, self.rules.evidence_ms
        heard, slot_of = roster.gamblers["heard"].copy(), roster.gamblers["slot"]
        self._end(roster.by_arrival((slot_of != 0) & (heard <= now - gap)), outcome.findings)
        absent = roster.absent()
        self._drop_dossiers(roster.forget(np.flatnonzero(absent & (heard <= now - expiry))))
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
        self._machinery = self._machinery._replace(decoder=decoder_for(model, self.rules.lag))
        self._segments = Segments(model, version, self._segments.opened)

    def change_rules(self, rules: Rules, model: Model, version: int) -> Outcome:
        """Keeps the gamblers' evidence. Another lag, or other states, end every visit first."""
        check_change(self.rules, rules)
        _check_live_model(rules, model)
        outcome = Outcome()
        if (rules.lag, rules.model.states) != (self.rules.lag, self.rules.model.states):
            outcome = self.end_visits()
            self._roster.reshape(empty_store(rules))
        self._roster.use_mixture(gamblers_mixture(rules.model))
        self._adopt(rules, Segments(model, version, self._segments.opened), self._dossiers)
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
        return strongest_summaries(self._roster, self.rules, heard_since, most)

    def snapshot(self) -> Iterator[bytes]:
        """Chunks of at most 900,000 bytes. They are made as they are read: change nothing until the last."""
        roster = self._roster
        sizes = (
            len(roster.names),
            int(roster.counters["slots"]),
            len(roster.stamps.tables),
            roster.stamps.count,
        )
        header = Header(
            self.rules, self.model, self.model_version, self._segments.opened, self._dossiers, *sizes
        )
        return write_snapshot(header, roster)

    @classmethod
    def restore(cls, chunks: Iterable[bytes]) -> Detector:
        """Raises DicewatchError if the chunks are damaged, cut short or of an unknown format."""
        detector = cls.__new__(cls)
        header, detector._roster = read_snapshot(chunks)
        detector._adopt(
            header.rules, Segments(header.model, header.version, header.segments), header.dossiers
        )
        return detector


def _check_live_model(rules: Rules, model: Model) -> None:
    if (model.states, model.n_faces) != (rules.model.states, rules.model.n_faces):
        raise DicewatchError("the model to decode with must have the states and faces of DICEWATCH_MODEL")
