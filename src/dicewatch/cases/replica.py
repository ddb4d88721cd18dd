"""Copies topics to whatever holds them here, and forgets what Kafka has forgotten."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from dicewatch.events.columns import OFFSET_BITS
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.batches import Records
from dicewatch.stream.kafka.connection import client_options, explain
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.producing import Outgoing, Producer
from dicewatch.stream.kafka.wire import Broker, KafkaError, LogChangedError

log = logging.getLogger(__name__)

_FETCH_BYTES = 2**21
_TURN_BYTES = 2**17  # unpacking this much holds the event loop for a few milliseconds at most
_SURVEY_SECONDS = 60
_RETRY_SECONDS = 0.5
_FAULT_SECONDS = 5
_GIVING_WAY_SECONDS = 4
_EVERYTHING = 2**OFFSET_BITS - 1


class Copy(NamedTuple):
    """What to do with one topic. A record may be taken twice."""

    take: Callable[[int, Records], Awaitable[None]]
    """Gets a partition and its next records."""
    expire: Callable[[int, int], Awaitable[None]] | None = None
    """Gets a partition and the first offset that it still holds."""
    reach: int = _EVERYTHING
    """How many offsets before each partition's end a start reads."""


class Replica:
    """`copies` go by the topics' short names. A longer `pause` between fetches makes for fewer, larger ones."""

    def __init__(self, settings: Settings, copies: Mapping[str, Copy], pause: float = 0) -> None:
        self._settings = settings
        self.copies = copies
        self._pause = pause
        self._cursors: dict[tuple[str, int], Cursor] = {}
        self._topic_ids: dict[str, str] = {}
        self._taken_to: dict[tuple[str, int], int] = {}
        self._news = asyncio.Event()
        self.missing: list[str] = []
        """The topics that the cluster lacks."""
        self.heard: int | None = None
        """When Kafka last answered, in Unix milliseconds."""
        self.complete_at = -math.inf
        """All that Kafka held at this time, on the monotonic clock, has been taken."""

    @property
    def loaded(self) -> bool:
        return self.complete_at > -math.inf

    def blockages(self) -> list[str]:
        return [cursor.blockage for cursor in self._cursors.values() if cursor.blockage]

    async def run(self, must_give_way: Callable[[], bool] = bool) -> None:
        """Until cancelled. No fault here may stop the daemon. While it must give way, it fetches seldom."""
        while True:
            try:
                async with Broker(client_options(self._settings)) as broker:
                    await self._follow(broker, must_give_way)
            except (KafkaError, LogChangedError, TimeoutError) as error:
                log.debug("cannot follow", extra={"topics": list(self.copies), "cause": explain(error)})
                await asyncio.sleep(_RETRY_SECONDS)
            except Exception:
                log.exception("the console's copy failed and is read again")
                self._cursors, self.complete_at = {}, -math.inf
                await asyncio.sleep(_FAULT_SECONDS)

    async def complete(self, since: float = -math.inf) -> None:
        """Waits until all that Kafka held at some time after `since` has been taken."""
        await self.until(lambda: self.complete_at > since)

    async def until(self, condition: Callable[[], object]) -> None:
        """It is tried again after each fetch."""
        while not condition():
            await self._news.wait()

    async def append(self, name: str, entries: Mapping[bytes, bytes | None]) -> None:
        """Write to a topic's first partition, and wait until the copy has it. None deletes a key."""
        records = [Outgoing(self._settings.topic(name), 0, key, value) for key, value in entries.items()]
        async with Producer(client_options(self._settings)) as producer:
            offsets = await producer.send(records)
        await self.taken(name, max(offsets))

    async def taken(self, name: str, offset: int) -> None:
        """Waits until the copy has this offset of a topic's first partition."""
        await self.until(lambda: self._taken_to.get((name, 0), 0) > offset)

    async def _follow(self, broker: Broker, must_give_way: Callable[[], bool]) -> None:
        patience = _RETRY_SECONDS / 4
        while True:
            await self._survey(broker)
            # A new deployment's topics are made in a moment. Those that take a provisioning tool may take months.
            patience = min(1.5 * patience, _SURVEY_SECONDS / 6) if self.missing else _SURVEY_SECONDS
            until, wait = time.monotonic() + patience, 0.0
            while time.monotonic() < until:
                wait = min(patience, 1.0) if await self._fetch(broker, wait) else 0.05
                if must_give_way():
                    await asyncio.sleep(_GIVING_WAY_SECONDS)

    async def _survey(self, broker: Broker) -> None:
        topic = self._settings.topic
        found = await broker.topics([topic(name) for name in self.copies])
        self.missing = [name for name in self.copies if topic(name) not in found]
        self._cursors = {key: cursor for key, cursor in self._cursors.items() if key[0] not in self.missing}
        for name in self.copies.keys() - self.missing:
            copy, info = self.copies[name], found[topic(name)]
            made_again = self._topic_ids.get(name, info.id) != info.id
            for partition in range(info.partitions):
                start, end = await broker.bounds(topic(name), partition)
                known = self._cursors.get((name, partition))
                anew = made_again or (known is not None and await _was_cut(broker, known, end))
                if anew:
                    self.complete_at = -math.inf
                if copy.expire:
                    await copy.expire(partition, _EVERYTHING if anew else start)
                if anew or known is None or known.offset < start:
                    self._cursors[name, partition] = Cursor(
                        topic(name), partition, max(start, end - copy.reach)
                    )
            self._topic_ids[name] = info.id

    async def _fetch(self, broker: Broker, wait: float) -> bool:
        """Returns whether that was all for now."""
        asked, cursors = time.monotonic(), list(self._cursors.values())
        await (broker.poll(cursors, wait, _FETCH_BYTES) if cursors else asyncio.sleep(wait))
        if any(cursor.fetched for cursor in cursors) or not any(cursor.trouble for cursor in cursors):
            self.heard = now_ms()
        for (name, partition), cursor in self._cursors.items():
            while cursor.fetched:
                if len(records := cursor.take(_TURN_BYTES)):
                    await self.copies[name].take(partition, records)
                    await asyncio.sleep(0)
            self._taken_to[name, partition] = cursor.offset
        caught_up = not any(cursor.behind or cursor.trouble for cursor in cursors)
        if caught_up:
            self.complete_at = asked
        self._news.set()
        self._news = asyncio.Event()
        await asyncio.sleep(self._pause if caught_up else 0)
        return caught_up


async def _was_cut(broker: Broker, cursor: Cursor, end: int) -> bool:
    cut = await broker.epoch_end(cursor.topic, cursor.partition, cursor.epoch)
    return cursor.offset > (end if cut is None else min(cut, end))
