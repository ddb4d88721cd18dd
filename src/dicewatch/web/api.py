"""The JSON API. Ids travel in the query, where a slash or two dots mean nothing."""

import re
import time
from collections.abc import Callable

from aiohttp import hdrs, web

from dicewatch import __version__
from dicewatch.events.messages import encode, format_time
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.monitoring.status import Status
from dicewatch.web.listener import Listener
from dicewatch.web.sheet import evidence_sheet
from dicewatch.web.views import Json, Views

_SHARED_SECONDS = 0.5


def failure(status: int, reason: str) -> web.Response:
    return web.json_response({"error": reason}, status=status)


class Api:
    def __init__(self, settings: Settings, status: Status, listener: Listener) -> None:
        self._settings = settings
        self._status = status
        self._listener = listener
        self._fair_die = settings.read_model().emission[0]
        self._answers: dict[Callable[[Views], Json], tuple[float, bytes]] = {}

    def routes(self) -> list[web.RouteDef]:
        handlers = (self.status, self.floor, self.alerts, self.models)
        by_query = (self.gambler, self.table, self.search, self.evidence)
        return [web.get(f"/api/{handler.__name__}", handler) for handler in handlers + by_query]

    async def status(self, _: web.Request) -> web.Response:
        listener = self._listener
        return _json(
            {
                "version": __version__,
                "app_id": self._settings.app_id,
                "now": format_time(now_ms()),
                "kafka_connected": listener.connected,
                "kafka_heard": listener.heard and format_time(listener.heard),
                "problems": self._status.problems(),
                "unready": self._status.unready(),
                "live_alerts": len(listener.floor.live_alerts),
                "alerts_dropped": listener.floor.overflowed,
                "model_version": next((version for version, _ in reversed(listener.floor.models)), None),
            }
        )

    async def floor(self, _: web.Request) -> web.Response:
        return self._shared(Views.overview)

    async def alerts(self, _: web.Request) -> web.Response:
        return self._shared(Views.alerts)

    async def models(self, _: web.Request) -> web.Response:
        return self._shared(Views.models)

    async def gambler(self, request: web.Request) -> web.Response:
        found = self._views().gambler(_parameter(request, "id"), request.query.get("visit"))
        return _json(found) if found else failure(404, "the console holds no such gambler or visit")

    async def table(self, request: web.Request) -> web.Response:
        found = self._views().table(_parameter(request, "id"))
        return _json(found) if found else failure(404, "the console holds no such table")

    async def search(self, request: web.Request) -> web.Response:
        return _json(self._views().search(_parameter(request, "q")))

    async def evidence(self, request: web.Request) -> web.Response:
        form = request.query.get("format", "json")
        if form not in ("json", "txt"):
            return failure(400, "format should be json or txt")
        found = self._views().evidence(_parameter(request, "alert"))
        if not found:
            return failure(404, "the console holds no such alert")
        response = _json(found) if form == "json" else web.Response(text=evidence_sheet(**found))
        name = re.sub(r"[^A-Za-z0-9-]", "_", found["alert"].id)
        response.headers[hdrs.CONTENT_DISPOSITION] = f'attachment; filename="alert-{name}.{form}"'
        return response

    def _views(self) -> Views:
        # Time stands still while Kafka is away, or every table would seem to go quiet.
        now = self._listener.heard or now_ms()
        return Views(self._listener.floor, now, self._settings.quiet_table * 1000, self._fair_die)

    def _shared(self, view: Callable[[Views], Json]) -> web.Response:
        """Many open consoles cost the stream no more than two."""
        expires, body = self._answers.get(view, (0, b""))
        if time.monotonic() >= expires:
            body = encode(view(self._views()))
            self._answers[view] = time.monotonic() + _SHARED_SECONDS, body
        return web.Response(body=body, content_type="application/json")


def _json(value: Json) -> web.Response:
    return web.Response(body=encode(value), content_type="application/json")


def _parameter(request: web.Request, name: str) -> str:
    if name not in request.query:
        body = encode({"error": f"the query lacks {name}"})
        raise web.HTTPBadRequest(text=body.decode(), content_type="application/json")
    return request.query[name]
