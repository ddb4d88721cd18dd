"""One gambler or one table, and the search for them."""

from dicewatch.cases.history import Query
from dicewatch.events.fields import UNRATED_PREFIX
from dicewatch.events.messages import Alert
from dicewatch.web.asking import Json, RefusedError
from dicewatch.web.listener import Listener
from dicewatch.web.overview import Overview
from dicewatch.web.views import MAX_LISTED, Views

_MOST_SEGMENT_MESSAGES = 2000


class Subjects:
    def __init__(self, listener: Listener, views: Views) -> None:
        self._floor, self._archive, self._history = listener.floor, listener.archive, listener.archive.history
        self._views, self._overview = views, Overview(listener, views)

    async def visit_of(self, alert: Alert) -> Json:
        segments = await self._archive.segments.of([alert.gambler_id], _MOST_SEGMENT_MESSAGES)
        return self._views.visit(alert.gambler_id, alert.visit_start, segments)

    async def gambler(self, gambler_id: str, visit_start: str | None) -> Json:
        """That visit, or else the one with a live alert, or else the latest."""
        found = await self._history.find(Query(subject=gambler_id), MAX_LISTED)
        segments = await self._archive.segments.of([gambler_id], _MOST_SEGMENT_MESSAGES)
        alerts = [filed.alert for filed in found]
        starts = {each.visit_start for each in alerts} | {each.visit_start for each in segments}
        if latest := self._floor.latest_visits.get(gambler_id):
            starts.add(latest.start)
        if visit_start and not (visit_start in starts or self._floor.visit(gambler_id, visit_start)):
            raise RefusedError(404, "the console holds no such visit")
        if not (visit_start or starts or await self._archive.throws.has(gambler_id)):
            raise RefusedError(404, "the console holds no such gambler")
        live = next((alert.visit_start for alert in alerts if alert.status != "ended"), None)
        start = visit_start or live or max(starts, default=None)
        visit = self._views.visit(gambler_id, start, segments) if start else None
        return {"gambler_id": gambler_id, "visit": visit} | self._views.listing(found)

    async def table(self, table_id: str) -> Json:
        views, table = self._views, self._floor.tables.get(table_id)
        live = await self._overview.live(MAX_LISTED)
        here = [filed for filed in live if views.whereabouts(filed.alert) == table_id]
        involved = await self._history.find(Query(table=table_id), MAX_LISTED)
        found = {filed.alert.id: filed for filed in (*here, *involved)}
        if not (table or found or await self._archive.throws.has(UNRATED_PREFIX + table_id)):
            raise RefusedError(404, "the console holds no such table")
        seated = [
            visit
            for who, visit in self._floor.latest_visits.items()
            if visit.summary.table_id == table_id and not who.startswith(UNRATED_PREFIX)
        ]
        seated.sort(key=lambda visit: -visit.summary.last_time)
        alerted = {filed.alert.gambler_id for filed in live}
        return {
            "table_id": table_id,
            "table": views.tables([table], (filed.alert for filed in here))[0] if table else None,
            "gamblers": [views.gambler(visit.gambler_id, alerted) for visit in seated[:MAX_LISTED]],
        } | views.listing([*found.values()][:MAX_LISTED])

    async def search(self, text: str) -> Json:
        """Ids that contain the text, in any case; the shortest, and so an exact match, first."""
        typed, views = text.strip(), self._views
        wanted = typed.casefold()
        subjects = {who for who in self._floor.latest_visits if wanted in who.casefold()}
        subjects.update(await self._history.subjects_like(wanted))
        if typed and typed not in subjects and await self._archive.throws.has(typed):
            subjects.add(typed)
        gamblers = sorted(
            (who for who in subjects if not who.startswith(UNRATED_PREFIX)), key=lambda who: (len(who), who)
        )
        tables = [table for name, table in self._floor.tables.items() if wanted in name.casefold()]
        silent = {who.removeprefix(UNRATED_PREFIX) for who in subjects if who.startswith(UNRATED_PREFIX)}
        if (
            typed
            and typed not in self._floor.tables
            and await self._archive.throws.has(UNRATED_PREFIX + typed)
        ):
            silent.add(typed)
        live = [filed.alert for filed in await self._overview.live(MAX_LISTED)]
        alerted = await self._overview.live_subjects()
        return {
            "gamblers": [views.gambler(who, alerted) for who in gamblers[:MAX_LISTED]],
            "tables": views.tables(tables, live),
            "silent_tables": sorted(
                name for name in silent - self._floor.tables.keys() if wanted in name.casefold()
            )[:MAX_LISTED],
            "total_gamblers": len(gamblers),
            "total_tables": len(tables),
        } | views.listing(await self._history.find(Query(ids=[typed]), 1))
