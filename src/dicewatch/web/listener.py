"""Keeps the console's floor up to date from the topics that every instance writes."""

import asyncio
import logging
import time
from contextlib import aclosing

import msgspec
from msgspec.json import decode

from dicewatch.events.activity import FloorReport
from dicewatch.events.messages import Alert, ModelVersion, Segment
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.follow import follow
from dicewatch.web.floor import MAX_MODELS, FloorState

log = logging.getLogger(__name__)

# How far back a starting instance reads in each partition. Transaction markers take about half.
_HISTORY = {"alerts": 20_000, "segments": 4000, "models": 2 * MAX_MODELS, "floor": 1800}
_LOST_AFTER_MS = 6000
_TURN_SECONDS = 0.005
_RETRY_SECONDS = 5


class Listener:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.floor = FloorState()
        self.heard: int | None = None
        """When Kafka last answered, in Unix milliseconds."""

    @property
    def connected(self) -> bool:
        return self.heard is not None and now_ms() - self.heard < _LOST_AFTER_MS

    async def run(self) -> None:
        """Until cancelled. No fault here may stop the daemon."""
        while True:
            try:
                async with aclosing(follow(self._settings, _HISTORY)) as batches:
                    async for batch in batches:
                        await self.take(batch)
            except Exception:
                log.exception("the console lost the floor and reads it again")
            await asyncio.sleep(_RETRY_SECONDS)
            self.floor = FloorState()

    async def take(self, batch: list[tuple[str, bytes]]) -> None:
        """Gives the stream a turn every few milliseconds."""
        self.heard = now_ms()
        turn_began = time.monotonic()
        for topic, value in batch:
            try:
                self._add(topic, value)
            except (msgspec.DecodeError, UnicodeError) as error:
                log.warning("the console skipped a message", extra={"topic": topic, "cause": str(error)})
            if time.monotonic() - turn_began > _TURN_SECONDS:
                await asyncio.sleep(0)
                turn_began = time.monotonic()

    def _add(self, topic: str, value: bytes) -> None:
        match topic:
            case "alerts":
                self.floor.add_alert(decode(value, type=Alert))
            case "segments":
                self.floor.add_segment(decode(value, type=Segment))
            case "models":
                self.floor.add_model(decode(value, type=ModelVersion))
            case "floor":
                self.floor.add_report(decode(value, type=FloorReport), now_ms())
