"""The daemon's HTTP port: metrics and health checks for anyone, the console and API for those let in."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler
from yarl import URL

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.status import Status


@asynccontextmanager
async def serve(settings: Settings, status: Status) -> AsyncIterator[str]:
    """Listen until the block ends, and yield the URL. Raises DicewatchError if the address cannot be had."""
    runner = web.AppRunner(_monitoring(status), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        yield await _listen(runner, settings.http_host, settings.http_port)
    finally:
        await runner.cleanup()


def _monitoring(status: Status) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return _verdict(status.problems())

    async def readiness(_: web.Request) -> web.Response:
        return _verdict(status.unready())

    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler(status.metrics.registry))
    app.router.add_get("/healthz", health)
    app.router.add_get("/readyz", readiness)
    return app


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
