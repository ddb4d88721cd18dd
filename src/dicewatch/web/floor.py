"""The floor just now, from the instances' reports. Every part has its own bound, so none can crowd out another."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

from dicewatch.events.activity import FloorReport, Rejecting, TableActivity, VisitSummary
from dicewatch.events.messages import ModelVersion, format_time
from dicewatch.web.visits import Visit

MAX_VISITS = 5000
"""Of each kind: those with much evidence, and the others."""
MAX_TABLES = 5000
MAX_MODELS = 500

_MUCH_EVIDENCE = math.log(1000)
_RATE_MEMORY_MS = 60_000
_REPORT_PERIOD_MS = 1000
_DELIVERY_SLACK_MS = 10_000
_REJECTING_LASTS_MS = 10_000


@dataclass(slots=True)
class Table:
    latest: TableActivity
    heard: int
    faded_rolls: float
    """Its rolls, each faded by its age at `heard`."""
    reports: int = 0


class FloorState:
    """Times are Unix milliseconds."""

    def __init__(self) -> None:
        self.latest_visits: dict[str, Visit] = {}
        """By subject."""
        self.tables: OrderedDict[str, Table] = OrderedDict()
        self.models: dict[tuple[int, str], ModelVersion] = {}
        """In the order that they took effect. A pin brings back an earlier version."""
        self._strong: OrderedDict[tuple[str, str], Visit] = OrderedDict()
        self._weak: OrderedDict[tuple[str, str], Visit] = OrderedDict()
        self._rejecting: tuple[Rejecting | None, int] = None, 0
        self._first_report = math.inf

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
            self._add_summary(summary, heard)
        if report.rejecting:
            self._rejecting = report.rejecting, heard

    def visit(self, gambler_id: str, start: str) -> Visit | None:
        return self._strong.get((gambler_id, start)) or self._weak.get((gambler_id, start))

    def strong_visits(self) -> Iterator[Visit]:
        """Those that have had much evidence."""
        return iter(self._strong.values())

    def rejecting(self, now: int) -> Rejecting | None:
        rejecting, heard = self._rejecting
        return rejecting if now - heard < _REJECTING_LASTS_MS else None

    def rolls_per_minute(self, table: Table, now: int) -> float:
        # Reports that reach back only a short way have had less time to add up.
        watched = max(now - self._first_report, 0) + _REPORT_PERIOD_MS
        window = _RATE_MEMORY_MS * (1 - _fade(watched))
        return table.faded_rolls * _fade(max(now - table.heard, 0)) / window * 60_000

    def _add_summary(self, summary: VisitSummary, heard: int) -> None:
        key = summary.gambler_id, format_time(summary.visit_start)
        kind = self._strong if key in self._strong or summary.evidence >= _MUCH_EVIDENCE else self._weak
        visit = self._strong.pop(key, None) or self._weak.pop(key, None) or Visit(summary, heard)
        visit.add_summary(summary, heard)
        kind[key] = visit
        if visit.heard >= self.latest_visits.get(visit.gambler_id, visit).heard:
            self.latest_visits[visit.gambler_id] = visit
        if len(kind) > MAX_VISITS:
            _, oldest = kind.popitem(last=False)
            if self.latest_visits.get(oldest.gambler_id) is oldest:
                del self.latest_visits[oldest.gambler_id]

    def _add_activity(self, activity: TableActivity, heard: int) -> None:
        table = self.tables.setdefault(activity.table_id, Table(activity, heard, 0))
        rolls, table.reports = float(activity.rolls), table.reports + 1
        if heard >= table.heard:
            # A backlog brings hours of rolls in a second: take them at their own pace.
            played = activity.last_time - table.latest.last_time
            waited = heard - table.heard + _REPORT_PERIOD_MS
            rolls *= waited / played if played > waited + _DELIVERY_SLACK_MS else 1
            if table.reports == 2:  # nothing told how long the first report's rolls had taken
                table.faded_rolls = min(table.faded_rolls, rolls)
            table.faded_rolls *= _fade(heard - table.heard)
            table.latest, table.heard = activity, heard
            self.tables.move_to_end(activity.table_id)
        table.faded_rolls += rolls * _fade(table.heard - heard)
        if len(self.tables) > MAX_TABLES:
            self.tables.popitem(last=False)


def _fade(age_ms: float) -> float:
    return math.exp(-age_ms / _RATE_MEMORY_MS)
