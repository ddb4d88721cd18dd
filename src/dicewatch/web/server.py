"""The daemon's HTTP port: metrics and health checks for anyone, the console and API for those let in."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import PurePath
from urllib.parse import parse_qs

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client.aiohttp import make_aiohttp_handler
from yarl import URL

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.monitoring.status import Status
from dicewatch.web.access import COOKIE, Access
from dicewatch.web.api import Api, failure
from dicewatch.web.listener import Listener

log = logging.getLogger(__name__)

_MONITORING = ("/metrics", "/healthz", "/readyz")
_SIGN_IN = ("/sign-in", "/static/console.css", "/static/icon.svg")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_MAX_BODY_BYTES = 8192


@asynccontextmanager
async def serve(settings: Settings, status: Status) -> AsyncIterator[str]:
    """Listen until the block ends, and yield the URL. Raises DicewatchError if the address cannot be had."""
    access, listener = Access(settings), Listener(settings)
    app = application(settings, status, access, listener)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    listening = None
    try:
        url = await _listen(runner, settings.http_host, settings.http_port)
        if access.is_off:
            log.warning("the console and API are off: set DICEWATCH_HTTP_TOKEN to open them on this address")
        else:
            listening = asyncio.create_task(listener.run())
        yield url
    finally:
        if listening:
            listening.cancel()
            await asyncio.wait([listening], timeout=1)
        await runner.cleanup()


def application(settings: Settings, status: Status, access: Access, listener: Listener) -> web.Application:
    pages = _Pages(access)

    async def health(_: web.Request) -> web.Response:
        return _verdict(status.problems())

    async def readiness(_: web.Request) -> web.Response:
        return _verdict(status.unready())

    app = web.Application(middlewares=[_guard(access, pages)], client_max_size=_MAX_BODY_BYTES)
    app.on_response_prepare.append(_add_headers)
    app.add_routes(
        [
            web.get("/metrics", make_aiohttp_handler(status.metrics.registry)),
            web.get("/healthz", health),
            web.get("/readyz", readiness),
            web.get("/", pages.console),
            web.get("/static/{name}", pages.asset),
            web.post("/sign-in", pages.sign_in),
            *Api(settings, status, listener).routes(),
        ]
    )
    return app


class _Pages:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._files = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    def file(self, name: str, status: int = 200) -> web.Response:
        content_type = _CONTENT_TYPES[PurePath(name).suffix]
        return web.Response(body=self._files[name], status=status, content_type=content_type, charset="utf-8")

    async def console(self, _: web.Request) -> web.Response:
        return self.file("index.html")

    async def asset(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return self.file(name) if name in self._files else failure(404, "no such file")

    async def sign_in(self, request: web.Request) -> web.Response:
        token = parse_qs((await request.read()).decode(errors="replace")).get("token", [""])[0]
        # Relative, so that it also works under a proxy's path.
        response = web.Response(status=303, headers={hdrs.LOCATION: "./"})
        if self._access.is_token(token):
            secure = request.headers.get(hdrs.X_FORWARDED_PROTO) == "https"
            response.set_cookie(COOKIE, self._access.cookie, httponly=True, samesite="Lax", secure=secure)
        else:
            response.headers[hdrs.LOCATION] = "./#refused"
        return response


def _guard(access: Access, pages: _Pages) -> Middleware:
    """Whatever is not listed as open is closed."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _MONITORING:
            return await handler(request)
        if reason := access.refusal(request):
            return failure(403, reason)
        if request.path in _SIGN_IN or access.admits(request):
            if unrouted := request.match_info.http_exception:
                return failure(unrouted.status, unrouted.reason.lower())
            return await handler(request)
        if request.path == "/":
            response = pages.file("sign-in.html", 401)
        else:
            response = failure(401, "send the token as Authorization: Bearer TOKEN")
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        return response

    return guard


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _verdict(reasons: list[str]) -> web.Response:
    return web.Response(status=503 if reasons else 200, text="\n".join(reasons or ["ok"]) + "\n")


async def _listen(runner: web.AppRunner, host: str, port: int) -> str:
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, UnicodeError) as error:
        raise DicewatchError(
            f"cannot listen on {host}:{port} (DICEWATCH_HTTP_HOST, DICEWATCH_HTTP_PORT): {error}"
        ) from None
    return str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
