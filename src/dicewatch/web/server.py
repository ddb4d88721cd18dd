"""The daemon's HTTP port: metrics and health checks for anyone, the console and API for those let in."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.resources import files
from pathlib import PurePath
from urllib.parse import parse_qsl

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client.aiohttp import make_aiohttp_handler
from yarl import URL

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.kafka.connection import explain
from dicewatch.stream.kafka.wire import KafkaError
from dicewatch.stream.monitoring.connections import Connections
from dicewatch.stream.monitoring.status import Status
from dicewatch.web.access import COOKIE, Access
from dicewatch.web.api import Api
from dicewatch.web.asking import VISITOR, RefusedError, answer, failure
from dicewatch.web.attempts import TooManyAttemptsError
from dicewatch.web.listener import Listener

log = logging.getLogger(__name__)

_MONITORING = ("/metrics", "/healthz", "/readyz", "/livez")
_SIGN_IN = ("/sign-in", "/sign-out", "/static/console.css", "/static/icon.svg", "/static/sign-in.js")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser would not name our own pages in Origin
    "X-Content-Type-Options": "nosniff",
}
_MAX_BODY_BYTES = 2**16
_REQUEST_SECONDS = 30


@asynccontextmanager
async def serve(settings: Settings, status: Status, listener: Listener | None = None) -> AsyncIterator[str]:
    """Listen until the block ends, and yield the URL. Raises DicewatchError if the address cannot be had."""
    listener = listener or Listener(settings)
    access = Access(settings, listener.people)
    app = _application(settings, status, access, listener)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    connections = Connections(lambda: runner.server())  # type: ignore[misc]

    async def on_answer(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        connections.note_use(request.transport)

    async def warn_if_off() -> None:
        await listener.people.replica.complete()
        if access.is_off:
            log.warning(
                "the console and API are off: add an operator or set DICEWATCH_HTTP_TOKEN to open them"
            )

    app.on_response_prepare.append(on_answer)
    async with AsyncExitStack() as stack:
        stack.callback(listener.archive.close)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        server = await _listen(connections, settings.http_host, settings.http_port)
        stack.callback(server.close)
        jobs = listener.run(status), connections.close_idle(), warn_if_off()
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            yield str(
                URL.build(scheme="http", host=settings.http_host, port=server.sockets[0].getsockname()[1])
            )
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)


def _application(settings: Settings, status: Status, access: Access, listener: Listener) -> web.Application:
    pages = _Pages(settings, access)

    async def health(_: web.Request) -> web.Response:
        return _verdict(status.problems())

    async def readiness(_: web.Request) -> web.Response:
        return _verdict(status.unready())

    async def liveness(_: web.Request) -> web.Response:
        return _verdict([])

    app = web.Application(
        middlewares=[_explain_failures, _guard(access, pages)], client_max_size=_MAX_BODY_BYTES
    )
    app.add_routes(
        [
            web.get("/metrics", make_aiohttp_handler(status.metrics.registry)),
            web.get("/healthz", health),
            web.get("/readyz", readiness),
            web.get("/livez", liveness),
            web.get("/", pages.console),
            web.get("/static/{name}", pages.asset),
            web.get("/sign-in", pages.ways_in),
            web.post("/sign-in", pages.sign_in),
            web.post("/sign-out", pages.sign_out),
            *Api(settings, status, listener).routes(),
        ]
    )
    return app


class _Pages:
    def __init__(self, settings: Settings, access: Access) -> None:
        self._session_seconds = round(settings.sign_in_hours * 3600)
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

    async def ways_in(self, _: web.Request) -> web.Response:
        return answer({"ways": self._access.ways_in})

    async def sign_in(self, request: web.Request) -> web.Response:
        form = dict(parse_qsl((await request.read()).decode(errors="replace")))
        name = form.get("name", "")
        cookie = await self._access.sign_in(request, name, form.get("password" if name else "token", ""))
        if cookie is None:
            return failure(401, "that name and password do not match" if name else "that is not the token")
        # Relative, so that it also works under a proxy's path.
        response = web.Response(status=303, headers={hdrs.LOCATION: "./"})
        secure = request.headers.get(hdrs.X_FORWARDED_PROTO) == "https"
        response.set_cookie(
            COOKIE, cookie, max_age=self._session_seconds, httponly=True, samesite="Lax", secure=secure
        )
        return response

    async def sign_out(self, request: web.Request) -> web.Response:
        await self._access.sign_out(request.cookies.get(COOKIE, ""))
        response = web.Response(status=204)
        response.del_cookie(COOKIE)
        return response


@web.middleware
async def _explain_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        async with asyncio.timeout(_REQUEST_SECONDS):
            return await handler(request)
    except RefusedError as error:
        return failure(error.status, str(error))
    except UnicodeEncodeError:
        return failure(400, "the query is not UTF-8")
    except web.HTTPClientError as error:
        return failure(error.status, error.reason.lower())
    except TooManyAttemptsError as error:
        response = failure(429, str(error))
        response.headers[hdrs.RETRY_AFTER] = str(error.seconds)
        return response
    except DicewatchError as error:
        return failure(503, str(error))
    except (KafkaError, TimeoutError) as error:
        return failure(503, f"Kafka did not answer, so a write may or may not be stored: {explain(error)}")


def _guard(access: Access, pages: _Pages) -> Middleware:
    """Whatever is not listed as open is closed."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _MONITORING:
            return await handler(request)
        if reason := access.refusal(request):
            return failure(403, reason)
        if request.path in _SIGN_IN:
            return await handler(request)
        if visitor := await access.identify(request):
            request[VISITOR] = visitor
            return await handler(request)
        if request.path == "/":
            response = pages.file("sign-in.html", 401)
        else:
            response = failure(401, "sign in, or send the token as Authorization: Bearer TOKEN")
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        return response

    return guard


def _verdict(reasons: list[str]) -> web.Response:
    return web.Response(status=503 if reasons else 200, text="\n".join(reasons or ["ok"]) + "\n")


async def _listen(connections: Connections, host: str, port: int) -> asyncio.Server:
    try:
        return await connections.listen(host, port)
    except (OSError, UnicodeError) as error:
        raise DicewatchError(
            f"cannot listen on {host}:{port} (DICEWATCH_HTTP_HOST, DICEWATCH_HTTP_PORT): {error}"
        ) from None
