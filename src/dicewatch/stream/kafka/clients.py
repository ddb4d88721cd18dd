"""What aiokafka's clients do not do by themselves: heed a throttle, and stop when the broker is gone."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.client import ConnectionGroup

from dicewatch.stream.kafka.pacing import THROTTLES, Quota

_QUOTA_BY_API_KEY: dict[int, Quota] = {0: "produce", 1: "fetch"}
_HEARTBEAT = 12


class Mutes:
    """Makes a client wait out each throttle (KIP-219).

    The broker ignores a throttled connection for that long, so a request on it would time out and be sent again.
    """

    def __init__(self, client: Any) -> None:
        self._until: dict[tuple[int, int], float] = {}
        self._send, client.send = client.send, self._send_in_turn

    def remaining(self) -> float:
        return max(0, max(self._until.values(), default=0) - time.monotonic())

    async def _send_in_turn(self, node: int, request: Any, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        if (wait := self._until.get((node, group), 0) - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        response = await self._send(node, request, group=group)
        if (seconds := getattr(response, "throttle_time_ms", 0) / 1000) > 0:
            self._until[node, group] = time.monotonic() + seconds
            THROTTLES.note(_QUOTA_BY_API_KEY.get(request.API_KEY, "request"), seconds)
        return response


@asynccontextmanager
async def timeout_unless_throttled(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but it begins again if a broker has throttled this process meanwhile."""

    async def watch() -> None:
        seen = None
        while seen != THROTTLES.seconds:
            seen = THROTTLES.seconds
            await asyncio.sleep(seconds)
        timeout.reschedule(0)

    async with asyncio.timeout(None) as timeout:
        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            watching.cancel()


def spare_heartbeats(consumer: Any, seconds: float) -> None:
    """Under a quota on requests, send each that much later."""
    client, send = consumer._client, consumer._client.send

    async def send_later(node: int, request: Any, **options: Any) -> Any:
        if request.API_KEY == _HEARTBEAT and THROTTLES.sparing_requests:
            await asyncio.sleep(seconds)
        return await send(node, request, **options)

    client.send = send_later


def hidden_cause(producer: Any) -> BaseException | None:
    """What ended its sender, where aiokafka says only "Unexpected error during batch delivery"."""
    task = producer._sender.sender_task
    error = task.exception() if task and task.done() and not task.cancelled() else None
    return error.__cause__ if error else None


async def abandon(client: Any) -> None:
    """Stop a producer or a consumer. Its own `stop` can wait for ever on a broker that is gone."""
    stopping = asyncio.create_task(client.stop())
    await asyncio.wait([stopping], timeout=1)
    if stopping.done() and not stopping.cancelled() and not stopping.exception():
        return
    # Its tasks retry through the connections' owner, and end only when that raises something new.
    connections = getattr(client, "client", None) or client._client

    async def refuse(*_: object, **__: object) -> None:
        raise asyncio.CancelledError

    connections._get_conn = connections.coordinator_lookup = connections._maybe_wait_metadata = refuse
    connections.force_metadata_update = lambda: asyncio.ensure_future(refuse())
    if update := connections._md_update_fut:
        update.cancel()
    stopping.cancel()
    leftovers = [stopping, asyncio.create_task(connections.close())]
    if fetcher := getattr(client, "_fetcher", None):
        leftovers.append(asyncio.create_task(fetcher.close()))
    await asyncio.wait([asyncio.gather(*leftovers, return_exceptions=True)], timeout=0.5)
