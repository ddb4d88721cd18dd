"""The floor as a whole: what is live, what waits for somebody, and what a shift hands over."""

from collections import defaultdict
from collections.abc import Iterable

from dicewatch.cases.history import Filed, Live, Query
from dicewatch.events.messages import Segment
from dicewatch.web.asking import Json
from dicewatch.web.listener import Listener
from dicewatch.web.views import LOOK_ROLLS, MAX_LISTED, Views

_MOST_RANKED = 5000
_MOST_LIVE = 2000
_MOST_ENDED = 500
_ENDED_ON_THE_FLOOR = 20
_UNTAKEN_ON_THE_FLOOR = 50
_SEGMENT_MESSAGES_AT_A_GLANCE = 6
_UNTAKEN = Query(states=["untaken"])


class Overview:
    """For one answer."""

    def __init__(self, listener: Listener, views: Views) -> None:
        self._floor, self._archive, self._history = listener.floor, listener.archive, listener.archive.history
        self.views = views
        self._ranked: list[Live] | None = None

    async def _on_the_floor(self) -> list[Live]:
        if self._ranked is None:
            self._ranked = self.views.on_the_floor(await self._history.live(_MOST_RANKED))
        return self._ranked

    async def live_subjects(self) -> set[str]:
        return {alert.subject for alert in await self._on_the_floor()}

    async def live(self, most: int) -> list[Filed]:
        """Strongest first."""
        ids = [alert.id for alert in (await self._on_the_floor())[:most]]
        found = {filed.alert.id: filed for filed in await self._history.find(Query(ids=ids), most)}
        return [found[each] for each in ids if each in found]

    async def counts(self) -> Json:
        live = await self._history.live(_MOST_RANKED + 1)
        newest = await self._history.find(_UNTAKEN, 3, "latest arrived")
        return {
            "live_alerts": len(self.views.on_the_floor(live)),
            "alerts_dropped": len(live) > _MOST_RANKED,
            "untaken_alerts": await self._history.count(_UNTAKEN),
            "newest_untaken": [self.views.details(filed) | {"id": filed.alert.id} for filed in newest],
        }

    async def floor(self) -> Json:
        history, views, tables = self._history, self.views, self._floor.tables.values()
        live = await self.live(MAX_LISTED)
        in_hand = await history.find(Query(states=["acknowledged"]), MAX_LISTED)
        untaken = await history.find(_UNTAKEN, _UNTAKEN_ON_THE_FLOOR, "latest arrived")
        ended = await history.find(Query(states=["ended"]), _ENDED_ON_THE_FLOOR, "latest ended")
        segments: dict[str, list[Segment]] = defaultdict(list)
        subjects = {filed.alert.gambler_id for filed in live}
        for segment in await self._archive.segments.of(subjects, _SEGMENT_MESSAGES_AT_A_GLANCE):
            segments[segment.gambler_id].append(segment)
        waiting = {filed.alert.id: filed for filed in (*untaken, *in_hand)}
        for filed in live:
            waiting.pop(filed.alert.id, None)
        return {
            "live_alerts": [views.glance(filed, segments[filed.alert.gambler_id]) for filed in live],
            "waiting_alerts": [views.glance(filed, ()) for filed in waiting.values()],
            "ended_alerts": [filed.alert for filed in ended],
            "worth_a_look": views.worth_a_look(await self.live_subjects()),
            "worth_a_look_rolls": LOOK_ROLLS,
            "tables": views.tables(tables, (filed.alert for filed in live)),
            "total_tables": len(tables),
            "quiet_tables": sum(map(views.is_quiet, tables)),
        }

    async def latest_alerts(self) -> Json:
        """Those that have not ended, strongest first, and then the others, latest first."""
        live = await self._history.find(Query(states=["live"]), _MOST_LIVE, "strongest")
        live.sort(key=lambda filed: -self.views.figure_of(filed.alert).evidence)
        ended = await self._history.find(Query(states=["ended"]), _MOST_ENDED, "latest ended")
        found = {filed.alert.id: filed for filed in (*live, *ended)}  # one may end between the two queries
        return self.views.listing([*found.values()]) | {
            "total": await self._history.count(Query()),
            "next": None,
        }

    async def handover(self, since: str) -> Json:
        history = self._history
        cases = await history.cases_worked(since, MAX_LISTED)
        worked = await history.find(Query(ids=[case.alerts[-1] for case in cases]), len(cases))
        untaken = await history.find(_UNTAKEN, _UNTAKEN_ON_THE_FLOOR, "latest arrived")
        troubled = (
            table
            for table in self._floor.tables.values()
            if table.latest.faults or self.views.is_quiet(table)
        )
        return {
            "from": since,
            "alerts_in_period": await history.count(Query(start=since)),
            "untaken": self._items(untaken),
            "cases": cases,
            "latest_alerts": self._items(worked),
            "worth_a_look": self.views.worth_a_look(await self.live_subjects()),
            "worth_a_look_rolls": LOOK_ROLLS,
            "tables": self.views.tables(troubled, ()),
        }

    def _items(self, found: Iterable[Filed]) -> list[Json]:
        return [self.views.details(filed) | {"alert": filed.alert} for filed in found]
