"""The JSON API. Ids travel in the query, where a slash or two dots mean nothing."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import get_args

import msgspec
from aiohttp import hdrs, web

from dicewatch import __version__
from dicewatch.cases.archive import Wish
from dicewatch.cases.history import Filed, Query, State
from dicewatch.cases.people import MOST_NAME
from dicewatch.cases.throws import Throws, unix_ms
from dicewatch.events.columns import Events
from dicewatch.events.messages import encode, format_time
from dicewatch.fairness import Tally
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.monitoring.status import Status
from dicewatch.web import asking
from dicewatch.web.asking import VISITOR, Json, RefusedError, answer
from dicewatch.web.evidence import as_csv, rows_of
from dicewatch.web.listener import Listener
from dicewatch.web.overview import Overview
from dicewatch.web.sheet import evidence_sheet
from dicewatch.web.subjects import Subjects
from dicewatch.web.views import Views

_SHARED_SECONDS = 0.5
_ALERTS_PER_PAGE, _MOST_ALERTS_PER_PAGE = 500, 2000
_THROWS_PER_PAGE, _MOST_THROWS_PER_PAGE = 400, 5000
_OTHER_ALERTS = 50
_SHIFT_MS = 8 * 3_600_000
_PATIENCE_SECONDS = 10
_OVERTAKING_MS = 60_000  # a fresh alert can get here before its throws
_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "txt": "text/plain"}


class Api:
    def __init__(self, settings: Settings, status: Status, listener: Listener) -> None:
        self._settings, self._status, self._listener = settings, status, listener
        self._archive, self._history = listener.archive, listener.archive.history
        self._model = settings.read_model()
        self._answers: dict[object, tuple[float, asyncio.Future[Json]]] = {}

    def routes(self) -> list[web.RouteDef]:
        of_the_floor = (self.status, self.floor, self.alerts, self.handover, self.models, self.search)
        of_one = (self.alert, self.cases, self.evidence, self.throws, self.gambler, self.table, self.fairness)
        reads = [web.get(f"/api/{handler.__name__}", handler) for handler in of_the_floor + of_one]
        return [*reads, web.post("/api/cases", self.act)]

    async def status(self, request: web.Request) -> web.Response:
        listener, status, archive = self._listener, self._status, self._archive
        return answer(
            {
                "version": __version__,
                "app_id": self._settings.app_id,
                "now": format_time(now_ms()),
                "kafka_connected": listener.connected,
                "kafka_heard": listener.heard and format_time(listener.heard),
                "problems": status.problems(),
                "unready": status.unready(),
                "waiting_seconds": round(status.waiting_seconds(), 1),
                "notices": [notice._asdict() for notice in status.notices()],
                "rejecting": listener.floor.rejecting(now_ms()),
                "loading": listener.loading(),
                "missing_topics": [self._settings.topic(name) for name in listener.missing_topics()],
                "out_of_room": archive.throws.crowded or archive.segments.crowded,
                "model_version": next((version for version, _ in reversed(listener.floor.models)), None),
                "first_face": self._model.first_face,
                "faces": self._model.n_faces,
                "visitor": request[VISITOR]._asdict(),
            }
            | await self._shared(Overview.counts)
        )

    async def floor(self, _: web.Request) -> web.Response:
        return answer(await self._shared(Overview.floor))

    async def alerts(self, request: web.Request) -> web.Response:
        if not request.query:
            return answer(await self._shared(Overview.latest_alerts))
        asking.allow_only(request, "from", "to", "table", "gambler", "state", "id", "limit", "after")
        start, end = map(format_time, asking.period(request))
        given = {name: value for name, value in request.query.items() if value}
        state = asking.choice(request, "state", get_args(State))
        query = Query(
            start=start if "from" in given else None,
            end=end if "to" in given else None,
            table=given.get("table"),
            subject=given.get("gambler"),
            states=[state] if state else [],
            ids=[given["id"]] if "id" in given else None,
        )
        raised, comma, last_id = given.get("after", "").partition(",")
        if raised and not comma:
            raise RefusedError(400, "after should be the `next` of the page before")
        most = asking.number(request, "limit", 1, _MOST_ALERTS_PER_PAGE) or _ALERTS_PER_PAGE
        found = await self._history.find(query._replace(after=(raised, last_id) if comma else None), most + 1)
        last = found[most - 1].alert if len(found) > most else None
        paging = {"total": await self._history.count(query), "next": last and f"{last.raised_at},{last.id}"}
        return answer(self._views().listing(found[:most]) | paging)

    async def handover(self, request: web.Request) -> web.Response:
        asking.allow_only(request, "from")
        since = asking.period(request)[0] if request.query.get("from") else now_ms() - _SHIFT_MS
        return answer(await Overview(self._listener, self._views()).handover(format_time(since)))

    async def models(self, _: web.Request) -> web.Response:
        return answer(self._views().models())

    async def search(self, request: web.Request) -> web.Response:
        return answer(await self._subjects().search(asking.text(request, "q")))

    async def gambler(self, request: web.Request) -> web.Response:
        return answer(await self._subjects().gambler(asking.text(request, "id"), request.query.get("visit")))

    async def table(self, request: web.Request) -> web.Response:
        return answer(await self._subjects().table(asking.text(request, "id")))

    async def fairness(self, request: web.Request) -> web.Response:
        asking.allow_only(request, "table", "from", "to")
        table_id, period = asking.text(request, "table"), asking.period(request)
        tally = Tally(self._model.emission[0], self._model.first_face)
        times = await (await self._kept_throws()).tally(tally, table_id, *period)
        first, last = map(format_time, times) if times else (None, None)
        return answer({"table_id": table_id, "first": first, "last": last, "fairness": tally.fairness()})

    async def alert(self, request: web.Request) -> web.Response:
        filed = await self._filed(asking.text(request, "id"))
        case = await self._history.case_of(filed.alert)
        views = self._views()
        others = await self._history.find(Query(subject=filed.alert.gambler_id), _OTHER_ALERTS)
        return answer(
            views.glance(filed, ())
            | {
                "case": case,
                "visit": await self._subjects().visit_of(filed.alert),
                "others": views.listing([each for each in others if each.alert.id != filed.alert.id]),
            }
        )

    async def cases(self, request: web.Request) -> web.Response:
        asking.allow_only(request, "alert")
        filed = await self._filed(asking.text(request, "alert"))
        return answer(await self._history.case_of(filed.alert))

    async def act(self, request: web.Request) -> web.Response:
        visitor = request[VISITOR]
        if visitor.role != "operator":
            raise RefusedError(403, "viewers, and the shared token, may only read")
        if request.content_type != "application/json":
            raise RefusedError(415, "send JSON, with Content-Type: application/json")
        try:
            wish = msgspec.json.decode(await request.read(), type=Wish)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise RefusedError(400, str(error)) from None
        user = visitor.name or (wish.user or "").strip() or "anonymous"
        if len(user) > MOST_NAME:
            raise RefusedError(400, f"user is longer than {MOST_NAME} characters")
        case = await self._archive.act((await self._filed(wish.alert)).alert, wish, user)
        self._answers.clear()
        return answer(case)

    async def throws(self, request: web.Request) -> web.Response:
        """With no `skip`: for an alert, from a little before its first throw; for a gambler, the latest."""
        asking.allow_only(request, "alert", "gambler", "skip", "limit")
        most = asking.number(request, "limit", 1, _MOST_THROWS_PER_PAGE) or _THROWS_PER_PAGE
        skip = asking.number(request, "skip", 0, 10**9)
        if "gambler" in request.query:
            events = await (await self._kept_throws()).of_subject(request.query["gambler"])
            usual = len(events) - most
        else:
            filed = await self._filed(asking.text(request, "alert"))
            alert, events = filed.alert, await self._throws_of(filed)
            start, raised = (
                int(events.times.searchsorted(unix_ms(each))) for each in (alert.start, alert.raised_at)
            )
            usual = max(start - most // 20, raised - most * 3 // 4) if len(events) > most else 0
        skip = min(max(usual, 0) if skip is None else skip, len(events))
        page = events.slice(skip, min(skip + most, len(events)))
        return answer(
            {
                "total": len(events),
                "skip": skip,
                "limit": most,
                "first": format_time(events.times[0]) if len(events) else None,
                "throws": rows_of(page, self._model.first_face),
            }
        )

    async def evidence(self, request: web.Request) -> web.Response:
        form = asking.choice(request, "format", _MEDIA_TYPES) or "json"
        filed = await self._filed(asking.text(request, "alert"))
        alert, events = filed.alert, await self._throws_of(filed)
        case, visit = await self._history.case_of(alert), await self._subjects().visit_of(alert)
        figure, first_face = self._views().figure_of(alert), self._model.first_face

        def write() -> bytes:
            throws = rows_of(events, first_face)
            if form == "json":
                return encode({"alert": alert, "visit": visit, "case": case, "throws": throws})
            if form == "csv":
                return as_csv(throws)
            return evidence_sheet(alert, figure, case, visit["segments"], throws, first_face).encode()

        response = web.Response(
            body=await asyncio.to_thread(write), content_type=_MEDIA_TYPES[form], charset="utf-8"
        )
        name = re.sub(r"[^A-Za-z0-9-]", "_", alert.id)
        response.headers[hdrs.CONTENT_DISPOSITION] = f'attachment; filename="alert-{name}.{form}"'
        return response

    async def _filed(self, alert_id: str) -> Filed:
        if filed := await self._history.one(alert_id):
            return filed
        # A link from a pager can be followed before this instance has read the alert.
        await _patiently(self._archive.alerts.complete(time.monotonic()), "alerts")
        if filed := await self._history.one(alert_id):
            return filed
        raise RefusedError(404, "the console holds no such alert")

    async def _kept_throws(self) -> Throws:
        """Once they are read, because a part must not pass for the whole."""
        await _patiently(self._archive.blocks.complete(), "throws")
        return self._archive.throws

    async def _throws_of(self, filed: Filed) -> Events:
        throws, blocks, asked = await self._kept_throws(), self._archive.blocks, time.monotonic()
        while True:
            read_to, events = blocks.complete_at, await throws.of_alert(filed.alert)
            is_whole = len(events) and events.times[-1] >= unix_ms(filed.alert.end)
            if is_whole or read_to > asked or now_ms() - filed.revised > _OVERTAKING_MS:
                return events
            await _patiently(blocks.complete(read_to), "throws")

    def _views(self) -> Views:
        # Time stands still while Kafka is away, or every table would seem to go quiet.
        return Views(self._listener.floor, self._settings, self._model, self._listener.heard or now_ms())

    def _subjects(self) -> Subjects:
        return Subjects(self._listener, self._views())

    async def _shared(self, view: Callable[[Overview], Awaitable[Json]]) -> Json:
        """Many open consoles cost the stream no more than two."""
        key = view, tuple(self._listener.loading())  # or what was read in part could pass for the whole
        self._answers = {
            each: kept
            for each, kept in self._answers.items()
            if time.monotonic() < kept[0] or not kept[1].done()
        }
        if key not in self._answers:
            future = asyncio.ensure_future(view(Overview(self._listener, self._views())))
            self._answers[key] = time.monotonic() + _SHARED_SECONDS, future
        return await asyncio.shield(self._answers[key][1])


async def _patiently(reading: Awaitable[None], what: str) -> None:
    try:
        await asyncio.wait_for(reading, _PATIENCE_SECONDS)
    except TimeoutError:
        raise RefusedError(
            503, f"this instance is still reading {what} from Kafka: try again shortly"
        ) from None
