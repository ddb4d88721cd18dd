"""A bound on HTTP connections, so that idle ones can use up neither a process's files nor its health checks."""

import asyncio
import resource
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import cast

MOST_CONNECTIONS = 512
IDLE_SECONDS = 60.0
_BACKLOG = 64  # asyncio accepts this many at a time, before any can be turned out


class Connections:
    """A protocol factory. A newcomer always gets in: the connection that has gone longest unused makes room."""

    def __init__(self, make_handler: Callable[[], asyncio.Protocol]) -> None:
        self._make_handler = make_handler
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = (
            MOST_CONNECTIONS if files == resource.RLIM_INFINITY else min(MOST_CONNECTIONS, files // 4)
        )
        self._used: OrderedDict[asyncio.Transport, float] = OrderedDict()

    def __call__(self) -> asyncio.Protocol:
        return _Counted(self, self._make_handler())

    async def listen(self, host: str, port: int) -> asyncio.Server:
        return await asyncio.get_running_loop().create_server(self, host, port, backlog=_BACKLOG)

    def add(self, transport: asyncio.Transport) -> None:
        self._used[transport] = time.monotonic()
        if len(self._used) > self._most:
            self._used.popitem(last=False)[0].abort()

    def note_use(self, transport: asyncio.Transport | None) -> None:
        """For a whole request, or an answer under way. Bytes that only trickle in do not count."""
        if transport and transport in self._used:
            self._used[transport] = time.monotonic()
            self._used.move_to_end(transport)

    def remove(self, transport: asyncio.Transport) -> None:
        self._used.pop(transport, None)

    async def close_idle(self) -> None:
        """Until cancelled."""
        unsent: dict[asyncio.Transport, int] = {}
        while True:
            await asyncio.sleep(IDLE_SECONDS / 4)
            before, unsent = (
                unsent,
                {transport: transport.get_write_buffer_size() for transport in self._used},
            )
            for transport, size in unsent.items():
                if size != before.get(transport, 0):
                    self.note_use(transport)
                elif time.monotonic() - self._used[transport] > IDLE_SECONDS:
                    transport.abort()


class _Counted(asyncio.Protocol):
    def __init__(self, connections: Connections, handler: asyncio.Protocol) -> None:
        self._connections, self._handler = connections, handler

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._handler.connection_made(transport)
        self._connections.add(self._transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.remove(self._transport)
        self._handler.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._handler.data_received(data)

    def eof_received(self) -> bool | None:
        return self._handler.eof_received()

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()
