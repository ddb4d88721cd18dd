"""Alert messages, from the state of a visit."""

import math
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dicewatch.detection.alerts.evidence import strongest_member
from dicewatch.detection.alerts.mixture import Mixture
from dicewatch.detection.alerts.suspicion import summarize, suspect
from dicewatch.detection.ids import MOST_TABLES, digest
from dicewatch.detection.rules import Rules
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.stamps import PLACE_SHIFT, Stamps
from dicewatch.detection.state.store import QUICK, RISING, SLOW, SPANS, SPANS_AT, TRAIL, Record, recent_faces
from dicewatch.events.messages import Alert, Span, format_time
from dicewatch.markov.arrays import Floats


class OpenAlert(Struct):
    """An alert that has not ended."""

    alert: Alert
    """As last sent, or as its evidence stood when that began to fall."""
    stretch: int
    bound: float


class Alerts:
    def __init__(self, rules: Rules, mixture: Mixture, open_alerts: dict[int, OpenAlert]) -> None:
        self._rules = rules
        self._mixture = mixture
        self.open_alerts = open_alerts
        """By the gambler's serial."""

    def open(self, roster: Roster, code: int, time: int) -> Alert:
        gambler = roster.store.gamblers[code]
        visit = roster.store.slots[gambler["slot"] - 1]
        gambler_id, roll = roster.names.text(code), int(visit["rolls"]) - 1
        previous = int(gambler["last_alert"])
        alert_id = digest(8, gambler_id, int(visit["start"]), int(visit["fingerprint"]), roll)
        gambler["last_alert"] = int.from_bytes(alert_id, signed=True)
        stretch = QUICK if self._strongest(roster, code)[1] else SLOW
        bound = self._rules.false_alarm_rolls
        alert = Alert(
            id=alert_id.hex(),
            revision=1,
            status="raised",
            gambler_id=gambler_id,
            visit_start=format_time(visit["start"]),
            previous_alert_id=previous.to_bytes(8, signed=True).hex() if previous else None,
            raised_at=format_time(time),
            raised_at_roll=roll,
            threshold=round(math.log(bound), 4),
            carried_evidence=round(float(visit["carried"]), 4),
            **self._picture(roster, code, stretch, bound, []),
        )
        self.open_alerts[int(gambler["serial"])] = OpenAlert(alert, stretch, bound)
        return alert

    def refresh(self, roster: Roster, code: int) -> OpenAlert:
        """Extend the alert to the visit's latest roll, without a message."""
        held = self.open_alerts[int(roster.store.gamblers[code]["serial"])]
        held.alert = replace(
            held.alert, **self._picture(roster, code, held.stretch, held.bound, held.alert.table_ids)
        )
        return held

    def update(self, roster: Roster, code: int) -> Alert:
        held = self.refresh(roster, code)
        held.alert = replace(held.alert, revision=held.alert.revision + 1, status="updated")
        return held.alert

    def end(self, roster: Roster, code: int) -> Alert:
        """Call while the gambler still has the slot."""
        gambler = roster.store.gamblers[code]
        if roster.store.slots[gambler["slot"] - 1]["alert"] == RISING:
            self.refresh(roster, code)
        alert = self.open_alerts.pop(int(gambler["serial"])).alert
        return replace(alert, revision=alert.revision + 1, status="ended")

    def _strongest(self, roster: Roster, code: int) -> tuple[Floats, bool]:
        return strongest_member(self._mixture, roster.store.evidence[code], roster.store.learnt[code])

    def _picture(
        self, roster: Roster, code: int, stretch: int, bound: float, tables: list[str]
    ) -> dict[str, Any]:
        """The fields that describe the stretch, from its first roll to the visit's latest."""
        store, places = roster.store, roster.places
        slot = store.gamblers[code]["slot"] - 1
        visit, stamps = store.slots[slot], store.stamps[slot].tolist()
        stays = range(visit["mark_stay"][stretch], visit["stays"])
        trail = [
            places.table(int(store.trails[slot, stay % TRAIL]) << PLACE_SHIFT) for stay in stays[-TRAIL:]
        ]
        spans = _spans(places, stamps, stays, stretch)
        start = format_time(places.time(stamps[stretch]))
        seen = store.face_counts[slot, stretch].tolist()
        rolls = sum(seen)
        expected = [rolls * chance for chance in self._rules.model.emission[0]]
        suspected = suspect(self._strongest(roster, code)[0])
        return {
            "start": min(start, *(span.start for span in spans)),
            "end": max(start, *(span.end for span in spans)),
            "table_ids": list(dict.fromkeys([*tables, places.table(stamps[stretch]), *trail]))[-MOST_TABLES:],
            "face_counts": seen,
            "expected_counts": [round(count, 4) for count in expected],
            "spans": spans,
            "evidence": round(float(visit["peak"]), 4),
            "suspected": suspected,
            "recent_faces": recent_faces(store, slot).tolist(),
            "summary": summarize(suspected, seen, expected, _leans_on_earlier_visits(visit, bound), bound),
        }


def _spans(places: Stamps, stamps: list[int], stays: range, stretch: int) -> list[Span]:
    spans = []
    for stay in stays[-SPANS:]:
        column = SPANS_AT + 2 * (stay % SPANS)
        first, last = stamps[stretch if stay == stays[0] else column], stamps[column + 1]
        start, end = sorted((places.time(first), places.time(last)))  # a late roll may come last
        spans.append(Span(places.table(last), format_time(start), format_time(end)))
    return spans


def _leans_on_earlier_visits(visit: Record, bound: float) -> bool:
    return float(visit["carried"]) > math.log(bound) / 2
