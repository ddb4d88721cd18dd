"""What the API says about the floor. Pure: a floor and a time in, JSON-ready values out."""

import heapq
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from dicewatch.events.messages import Alert, format_time
from dicewatch.web.floor import FloorState, Table
from dicewatch.web.visits import MAX_ROLLS, Visit

Json = dict[str, Any]

MAX_LISTED = 200
_ENDED_LISTED = 20
_GLANCE_ROLLS = 40
_DIGITS = re.compile(r"[0-9]+")


class _Sighting(NamedTuple):
    gambler_id: str
    table_id: str | None
    heard: int


class Views:
    def __init__(self, floor: FloorState, now: int, quiet_ms: float, fair_die: list[float]) -> None:
        self._floor = floor
        self._now = now
        self._quiet_ms = quiet_ms
        self._fair_die = fair_die
        self._alerted_at: dict[str | None, list[str]] = {}
        for alert in floor.live_alerts.values():
            self._alerted_at.setdefault(self._whereabouts(alert), []).append(alert.gambler_id)

    def overview(self) -> Json:
        floor = self._floor
        alerts, n_live = floor.alerts(), len(floor.live_alerts)
        return {
            "live_alerts": [self._glance(alert) for alert in alerts[: min(n_live, MAX_LISTED)]],
            "ended_alerts": alerts[n_live : n_live + _ENDED_LISTED],
            "tables": self._tables(floor.tables.values()),
            "total_tables": len(floor.tables),
            "quiet_tables": sum(map(self._is_quiet, floor.tables.values())),
        }

    def alerts(self) -> Json:
        return {"alerts": self._floor.alerts()}

    def models(self) -> Json:
        """Only what changes with a refit, and only for the states of the live model."""
        models = list(self._floor.models.values())
        states = models[-1].states if models else []
        fields = ("version", "status", "created", "transition")
        history = [
            {name: getattr(model, name) for name in fields} for model in models if model.states == states
        ]
        return {"states": states, "history": history}

    def gambler(self, gambler_id: str, visit_start: str | None) -> Json | None:
        """That visit, or else the one with a live alert, or else the latest."""
        alerts = [alert for alert in self._floor.alerts() if alert.gambler_id == gambler_id]
        visits = {alert.visit_start: self._floor.visit_of(alert) for alert in alerts}
        visits |= {start: visit for (who, start), visit in self._floor.visits.items() if who == gambler_id}
        if not visit_start and visits:
            live = self._floor.live_alerts.get(gambler_id)
            visit_start = live.visit_start if live else max(visits.values(), key=_recency).start
        if visit_start not in visits:
            return None
        return {"gambler_id": gambler_id, "visit": self._visit(visits[visit_start]), "alerts": alerts}

    def table(self, table_id: str) -> Json | None:
        table = self._floor.tables.get(table_id)
        alerts = [
            alert
            for alert in self._floor.alerts()
            if table_id in alert.table_ids
            or (alert.status != "ended" and self._whereabouts(alert) == table_id)
        ]
        if not table and not alerts:
            return None
        seated = [seen for seen in self._sightings() if seen.table_id == table_id]
        seated.sort(key=lambda seen: -seen.heard)
        return {
            "table_id": table_id,
            "table": self._table(table) if table else None,
            "gamblers": self._gamblers(seated),
            "alerts": alerts[:MAX_LISTED],
        }

    def search(self, text: str) -> Json:
        """Ids that contain the text, in any case; the shortest, and so an exact match, first."""
        wanted = text.strip().casefold()
        gamblers = [seen for seen in self._sightings() if wanted in seen.gambler_id.casefold()]
        gamblers.sort(key=lambda seen: (len(seen.gambler_id), seen.gambler_id))
        tables = [table for name, table in self._floor.tables.items() if wanted in name.casefold()]
        return {
            "gamblers": self._gamblers(gamblers),
            "tables": self._tables(tables),
            "total_gamblers": len(gamblers),
            "total_tables": len(tables),
        }

    def evidence(self, alert_id: str) -> Json | None:
        for alert in self._floor.alerts():
            if alert.id == alert_id:
                return {"alert": alert, "visit": self._visit(self._floor.visit_of(alert))}
        return None

    def _glance(self, alert: Alert) -> Json:
        visit = self._floor.visit_of(alert)
        return {
            "alert": alert,
            "table_id": self._whereabouts(alert),
            "heard": _time(visit.heard),
            "dice": _dice(visit, _GLANCE_ROLLS),
        }

    def _whereabouts(self, alert: Alert) -> str | None:
        """An alert is updated sparingly, so a summary knows better where the gambler is now."""
        visit = self._floor.visits.get((alert.gambler_id, alert.visit_start))
        if visit and visit.summary and format_time(visit.summary.last_time) >= alert.end:
            return visit.summary.table_id
        return _last_table(alert)

    def _visit(self, visit: Visit) -> Json:
        summary = visit.summary
        return {
            "start": visit.start,
            "heard": _time(visit.heard),
            "latest": summary
            and {
                "table_id": summary.table_id,
                "time": format_time(summary.last_time),
                "rolls": summary.rolls,
                "evidence": summary.evidence,
                "threshold": summary.threshold,
                "face_counts": summary.face_counts,
                "expected_counts": [share * summary.rolls for share in self._fair_die],
            },
            "dice": _dice(visit, MAX_ROLLS),
            "evidence_curve": visit.curve(),
            "segments": list(visit.segments.values()),
        }

    def _sightings(self) -> Iterable[_Sighting]:
        """Where each known gambler was last."""
        seen = {
            alert.gambler_id: _Sighting(alert.gambler_id, _last_table(alert), 0)
            for alert in reversed(self._floor.alerts())
        }
        for visit in self._floor.visits.values():
            who = visit.gambler_id
            if who not in seen or visit.heard > seen[who].heard:
                seen[who] = _Sighting(who, visit.summary.table_id if visit.summary else None, visit.heard)
        return seen.values()

    def _gamblers(self, sightings: list[_Sighting]) -> list[Json]:
        live = self._floor.live_alerts
        return [
            seen._asdict() | {"heard": _time(seen.heard), "alerted": seen.gambler_id in live}
            for seen in sightings[:MAX_LISTED]
        ]

    def _tables(self, tables: Iterable[Table]) -> list[Json]:
        """In the order that people count them. If there are too many, those that need a look."""
        listed = heapq.nsmallest(
            MAX_LISTED,
            tables,
            key=lambda table: (
                table.latest.table_id not in self._alerted_at,
                not self._is_quiet(table),
                table.latest.table_id,
            ),
        )
        listed.sort(key=lambda table: _DIGITS.sub(lambda run: run[0].zfill(20), table.latest.table_id))
        return [self._table(table) for table in listed]

    def _table(self, table: Table) -> Json:
        return {
            "table_id": table.latest.table_id,
            "gambler_id": table.latest.gambler_id,
            "rolls_per_minute": round(self._floor.rolls_per_minute(table, self._now), 1),
            "heard": format_time(table.heard),
            "last_time": format_time(table.latest.last_time),
            "quiet": self._is_quiet(table),
            "alerted_gamblers": self._alerted_at.get(table.latest.table_id, []),
        }

    def _is_quiet(self, table: Table) -> bool:
        return self._now - table.heard > self._quiet_ms


def _dice(visit: Visit, most: int) -> Json:
    faces = list(visit.faces[-most:])
    first_roll = visit.rolls - len(faces)
    marks = [
        {"first_roll": segment.first_roll, "last_roll": segment.last_roll, "status": segment.status}
        for segment in visit.segments.values()
        if segment.last_roll >= first_roll or segment.status == "open"
    ]
    return {"first_roll": first_roll, "faces": faces, "marks": marks}


def _recency(visit: Visit) -> tuple[int, str]:
    return visit.heard, visit.start


def _last_table(alert: Alert) -> str | None:
    return alert.spans[-1].table_id if alert.spans else None


def _time(unix_ms: int) -> str | None:
    return format_time(unix_ms) if unix_ms else None
