"""The whole floor as the console knows it. Every part has its own bound, so none can crowd out another."""

import math
from collections import OrderedDict
from dataclasses import dataclass

from dicewatch.events.activity import FloorReport, TableActivity
from dicewatch.events.messages import Alert, ModelVersion, Segment, format_time
from dicewatch.web.visits import Visit

MAX_LIVE_ALERTS = 2000
MAX_ENDED_ALERTS = 500
MAX_VISITS = 5000  # well above the alerts, whose visits are never dropped
MAX_TABLES = 5000
MAX_MODELS = 500

_RATE_MEMORY_MS = 60_000
_REPORT_PERIOD_MS = 1000


@dataclass(slots=True)
class Table:
    latest: TableActivity
    heard: int
    faded_rolls: float
    """Its rolls, each faded by its age at `heard`."""


class FloorState:
    """Times are Unix milliseconds."""

    def __init__(self) -> None:
        self.live_alerts: dict[str, Alert] = {}
        """By gambler: each has at most one."""
        self.ended_alerts: OrderedDict[str, Alert] = OrderedDict()
        self.overflowed = False
        """Whether a live alert had to be dropped since there last were none."""
        self.visits: OrderedDict[tuple[str, str], Visit] = OrderedDict()
        self.tables: OrderedDict[str, Table] = OrderedDict()
        self.models: dict[tuple[int, str], ModelVersion] = {}
        """In the order that they took effect. A pin brings back an earlier version."""
        self._ended_visits: set[tuple[str, str]] = set()
        self._first_report = math.inf

    def add_alert(self, alert: Alert) -> None:
        live = self.live_alerts.get(alert.gambler_id)
        if alert.id in self.ended_alerts or (live and live.id == alert.id and live.revision > alert.revision):
            return
        if alert.status == "ended":
            if live and live.id == alert.id:
                del self.live_alerts[alert.gambler_id]
                self.overflowed &= bool(self.live_alerts)
            self._keep_ended(alert)
        else:
            self._keep_live(alert)

    def add_segment(self, segment: Segment) -> None:
        self._visit(segment.gambler_id, segment.visit_start).add_segment(segment)

    def add_model(self, model: ModelVersion) -> None:
        self.models[model.version, model.created] = model
        if len(self.models) > MAX_MODELS:
            del self.models[next(iter(self.models))]

    def add_report(self, report: FloorReport, now: int) -> None:
        heard = min(report.sent, now)  # the sender's clock may be ahead of ours
        self._first_report = min(self._first_report, heard)
        for activity in report.tables[:MAX_TABLES]:
            self._add_activity(activity, heard)
        for summary in report.gamblers:
            self._visit(summary.gambler_id, format_time(summary.visit_start)).add_summary(summary, heard)

    def alerts(self) -> list[Alert]:
        """The live ones, strongest first, and then the ended ones, latest first."""
        live = sorted(self.live_alerts.values(), key=lambda alert: -alert.evidence)
        return live + sorted(self.ended_alerts.values(), key=lambda alert: alert.end, reverse=True)

    def visit_of(self, alert: Alert) -> Visit:
        key = alert.gambler_id, alert.visit_start
        return self.visits.get(key) or Visit(*key)

    def rolls_per_minute(self, table: Table, now: int) -> float:
        # Reports that reach back only a short way have had less time to add up.
        watched = max(now - self._first_report, 0) + _REPORT_PERIOD_MS
        window = _RATE_MEMORY_MS * (1 - _fade(watched))
        return table.faded_rolls * _fade(max(now - table.heard, 0)) / window * 60_000

    def _keep_live(self, alert: Alert) -> None:
        self.live_alerts[alert.gambler_id] = alert
        if len(self.live_alerts) > MAX_LIVE_ALERTS:
            # A tenth at a time, so that a flood does not cost a search for each alert.
            weakest = sorted(self.live_alerts.values(), key=lambda alert: alert.evidence)
            for dropped in weakest[: MAX_LIVE_ALERTS // 10]:
                del self.live_alerts[dropped.gambler_id]
            self.overflowed = True

    def _keep_ended(self, alert: Alert) -> None:
        self.ended_alerts[alert.id] = alert
        self._ended_visits.add((alert.gambler_id, alert.visit_start))
        if len(self.ended_alerts) > MAX_ENDED_ALERTS:
            _, oldest = self.ended_alerts.popitem(last=False)
            self._ended_visits.discard((oldest.gambler_id, oldest.visit_start))

    def _visit(self, gambler_id: str, start: str) -> Visit:
        key = gambler_id, start
        if key not in self.visits:
            self._make_room_for_a_visit()
            self.visits[key] = Visit(*key)
        self.visits.move_to_end(key)
        return self.visits[key]

    def _make_room_for_a_visit(self) -> None:
        while len(self.visits) >= MAX_VISITS:
            key, visit = self.visits.popitem(last=False)
            live = self.live_alerts.get(visit.gambler_id)
            if key in self._ended_visits or (live and live.visit_start == visit.start):
                self.visits[key] = visit

    def _add_activity(self, activity: TableActivity, heard: int) -> None:
        table = self.tables.setdefault(activity.table_id, Table(activity, heard, 0))
        if heard >= table.heard:
            table.faded_rolls *= _fade(heard - table.heard)
            table.latest, table.heard = activity, heard
            self.tables.move_to_end(activity.table_id)
        table.faded_rolls += activity.rolls * _fade(table.heard - heard)
        if len(self.tables) > MAX_TABLES:
            self.tables.popitem(last=False)


def _fade(age_ms: float) -> float:
    return math.exp(-age_ms / _RATE_MEMORY_MS)
