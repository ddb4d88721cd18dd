"""How the API describes an alert, a visit or a table at one moment. Pure."""

import heapq
import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from dicewatch.cases.history import Filed, Live
from dicewatch.detection.model import Model
from dicewatch.detection.rules import DAY_MS
from dicewatch.events.fields import UNRATED_PREFIX
from dicewatch.events.messages import Alert, Segment, format_time
from dicewatch.settings import Settings
from dicewatch.web.asking import Json
from dicewatch.web.floor import FloorState, Table
from dicewatch.web.visits import MAX_ROLLS, UNSEEN, Visit
from dicewatch.wording import alert_words

MAX_LISTED = 200
LOOK_ROLLS = 10_000
"""A subject is worth a look past the level that fair dice reach once in this many rolls."""

_GLANCE_ROLLS = 40
_DIGITS = re.compile(r"[0-9]+")


class Figure(NamedTuple):
    """The one number for an alert's evidence, wherever it is shown or ranked."""

    evidence: float
    is_current: bool
    """Else it is the alert's own, the peak."""
    last_roll: str
    is_present: bool
    """Whether its subject may still be playing."""


class Views:
    def __init__(self, floor: FloorState, settings: Settings, model: Model, now: int) -> None:
        self._floor, self._settings, self._model, self._now = floor, settings, model, now
        self._visit_gap_ms = round(settings.visit_gap * 1000)
        # By event time, but generous: a table's clock can be hours slow.
        self._gone_before = format_time(max(now - max(DAY_MS, self._visit_gap_ms), 0))

    def figure(self, alert: Live) -> Figure:
        visit = self._floor.visit(alert.subject, alert.visit_start)
        if visit and (last_roll := format_time(visit.summary.last_time)) >= alert.end:
            return Figure(visit.summary.evidence, True, last_roll, self._is_present(visit))
        return Figure(alert.evidence, False, alert.end, alert.end >= self._gone_before)

    def on_the_floor(self, alerts: Iterable[Live]) -> list[Live]:
        """Strongest first. Alerts from replayed history may not have ended yet, but their people are long gone."""
        figures = [(self.figure(alert), alert) for alert in alerts]
        figures.sort(key=lambda each: (-each[0].evidence, each[1].id))
        return [alert for figure, alert in figures if figure.is_present]

    def figure_of(self, alert: Alert) -> Figure:
        if alert.status == "ended":
            return Figure(alert.evidence, False, alert.end, False)
        return self.figure(Live(alert.id, alert.gambler_id, alert.visit_start, alert.evidence, alert.end))

    def details(self, filed: Filed) -> Json:
        """What is known of an alert beyond its message."""
        alert, figure = filed.alert, self.figure_of(filed.alert)
        return {
            "words": alert_words(alert),
            "evidence": figure.evidence,
            "evidence_is": "current" if figure.is_current else "peak",
            "last_roll": figure.last_roll,
            "on_the_floor": figure.is_present,
            "arrived": format_time(max(filed.arrived, 0)),
            "case": filed.case,
            "state": filed.state,
            "untaken": bool(filed.untaken),
            "taken_by": filed.taken_by,
            "outcome": filed.outcome,
        }

    def listing(self, found: Sequence[Filed]) -> Json:
        return {
            "alerts": [filed.alert for filed in found],
            "details": {filed.alert.id: self.details(filed) for filed in found},
        }

    def glance(self, filed: Filed, segments: Iterable[Segment]) -> Json:
        alert = filed.alert
        visit = self._floor.visit(alert.gambler_id, alert.visit_start)
        own = [segment for segment in segments if segment.visit_start == alert.visit_start]
        return self.details(filed) | {
            "alert": alert,
            "table_id": self.whereabouts(alert),
            "heard": visit and format_time(visit.heard),
            "dice": self._dice(visit, own, _GLANCE_ROLLS),
        }

    def whereabouts(self, alert: Alert) -> str | None:
        """An alert is revised sparingly, so a summary knows better where the gambler is now."""
        visit = self._floor.visit(alert.gambler_id, alert.visit_start)
        if visit and self.figure_of(alert).is_current:
            return visit.summary.table_id
        return max(alert.spans, key=lambda span: span.end).table_id if alert.spans else None

    def worth_a_look(self, alerted: Collection[str]) -> list[Json]:
        below_threshold = math.log(self._settings.false_alarm_rolls / LOOK_ROLLS)
        summaries = [
            summary
            for visit in self._floor.strong_visits()
            if (summary := visit.summary).threshold - below_threshold <= summary.evidence < summary.threshold
            and summary.gambler_id not in alerted
            and UNRATED_PREFIX + summary.table_id not in alerted  # or it would list the table's victims
            and self._now - visit.heard < self._visit_gap_ms
            and self._is_present(visit)
        ]
        strongest: dict[str, Json] = {}
        for summary in heapq.nlargest(MAX_LISTED, summaries, key=lambda summary: summary.evidence):
            found = {
                "gambler_id": summary.gambler_id,
                "subject": "table" if summary.gambler_id.startswith(UNRATED_PREFIX) else "gambler",
                "table_id": summary.table_id,
                "evidence": summary.evidence,
                "threshold": summary.threshold,
                "last_roll": format_time(summary.last_time),
            }
            strongest.setdefault(summary.gambler_id, found)
        return list(strongest.values())

    def visit(self, gambler_id: str, start: str, segments: Iterable[Segment]) -> Json:
        visit = self._floor.visit(gambler_id, start)
        own = [segment for segment in segments if segment.visit_start == start]
        return {
            "start": start,
            "heard": visit and format_time(visit.heard),
            "latest": visit and self._latest(visit),
            "dice": self._dice(visit, own, MAX_ROLLS),
            "evidence_curve": visit.curve() if visit else [],
            "segments": own,
        }

    def gambler(self, gambler_id: str, alerted: Collection[str]) -> Json:
        visit = self._floor.latest_visits.get(gambler_id)
        return {
            "gambler_id": gambler_id,
            "table_id": visit and visit.summary.table_id,
            "heard": visit and format_time(visit.heard),
            "last_roll": visit and format_time(visit.summary.last_time),
            "alerted": gambler_id in alerted,
        }

    def tables(self, tables: Iterable[Table], live: Iterable[Alert]) -> list[Json]:
        """In the order that people count them. If there are too many, those that need a look."""
        alerted_at: dict[str | None, dict[str, None]] = {}
        for alert in live:
            alerted_at.setdefault(self.whereabouts(alert), {})[alert.gambler_id] = None
        listed = heapq.nsmallest(
            MAX_LISTED,
            tables,
            key=lambda table: (
                table.latest.table_id not in alerted_at,
                not table.latest.faults,
                not self.is_quiet(table),
                table.latest.table_id,
            ),
        )
        listed.sort(key=lambda table: _DIGITS.sub(lambda run: run[0].zfill(20), table.latest.table_id))
        return [self._table(table, alerted_at.get(table.latest.table_id, ())) for table in listed]

    def is_quiet(self, table: Table) -> bool:
        return self._now - table.heard > self._settings.quiet_table * 1000

    def models(self) -> Json:
        """Only what changes with a refit, and only for the states of the live model."""
        models = list(self._floor.models.values())
        states = models[-1].states if models else []
        fields = ("version", "status", "created", "transition")
        history = [{name: getattr(each, name) for name in fields} for each in models if each.states == states]
        return {"states": states, "history": history}

    def _is_present(self, visit: Visit) -> bool:
        """Not if the table has played on without them for longer than a visit's gap, by its own clock."""
        table, last = self._floor.tables.get(visit.summary.table_id), visit.summary.last_time
        left = table is not None and table.latest.last_time - last > self._visit_gap_ms
        return not left and format_time(last) >= self._gone_before

    def _table(self, table: Table, alerted: Iterable[str]) -> Json:
        return {
            "table_id": table.latest.table_id,
            "gambler_id": table.latest.gambler_id,
            "rolls_per_minute": round(self._floor.rolls_per_minute(table, self._now), 1),
            "heard": format_time(table.heard),
            "last_time": format_time(table.latest.last_time),
            "quiet": self.is_quiet(table),
            "alerted_gamblers": list(alerted),
            "faults": table.latest.faults,
        }

    def _latest(self, visit: Visit) -> Json:
        summary = visit.summary
        return {
            "table_id": summary.table_id,
            "time": format_time(summary.last_time),
            "rolls": summary.rolls,
            "evidence": summary.evidence,
            "threshold": summary.threshold,
            "face_counts": summary.face_counts,
            "expected_counts": [share * summary.rolls for share in self._model.emission[0]],
        }

    def _dice(self, visit: Visit | None, segments: list[Segment], most: int) -> Json:
        unseen = 0 if self._model.first_face else -1
        faces = [unseen if face == UNSEEN else face for face in visit.faces[-most:]] if visit else []
        first_roll = visit.summary.rolls - len(faces) if visit else 0
        marks = [
            {"first_roll": segment.first_roll, "last_roll": segment.last_roll, "status": segment.status}
            for segment in segments
            if segment.last_roll >= first_roll or segment.status == "open"
        ]
        return {"first_roll": first_roll, "faces": faces, "marks": marks}
