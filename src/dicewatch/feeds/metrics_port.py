"""The forwarder's HTTP port, which has only its metrics."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from dicewatch.errors import DicewatchError
from dicewatch.feeds.receiver import ForwardMetrics
from dicewatch.stream.monitoring.connections import Connections


@asynccontextmanager
async def serve_metrics(metrics: ForwardMetrics, host: str, port: int) -> AsyncIterator[None]:
    async def on_answer(request: web.Request, _: web.StreamResponse) -> None:
        connections.note_use(request.transport)

    app = web.Application()
    app.router.add_get("/{path:.*}", make_aiohttp_handler(metrics.registry))
    app.on_response_prepare.append(on_answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    connections = Connections(lambda: runner.server())  # type: ignore[misc]
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            stack.callback((await connections.listen(host, port)).close)
        except (OSError, OverflowError, UnicodeError) as error:
            raise DicewatchError(f"--metrics-port: cannot listen on {port}: {error}") from None
        stack.callback(asyncio.create_task(connections.close_idle()).cancel)
        yield
